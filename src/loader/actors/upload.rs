//! The upload actor: host batches in, device batches out, in order, on one thread.

use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use futures::executor::block_on;
use futures::future::{Either, select};

use super::messages::{Contents, Handover, Inbox, Loaded, Upload, actor_died};
use crate::Result;
use crate::batch::{HostMemory, Returnable, Stage, Ticket};
use crate::error::catch;
use crate::loader::assemble::{Payload, unpack};
use crate::loader::monitor::{Activity, Spent};

type StartUpload = dyn FnMut(Payload, &[bool], &mut Ticket) -> Result<Handover> + Send;

/// A device, with its types hidden. It is dropped on the upload actor's thread.
pub(crate) struct Transfer {
    /// How many uploaded batches may wait for the trainer, at least 1.
    pub(crate) depth: usize,
    /// Where the workers' arrays should come from.
    pub(crate) host_memory: Option<Arc<dyn HostMemory>>,
    start: Box<StartUpload>,
}

impl Transfer {
    pub(crate) const DEFAULT_DEPTH: usize = 2;

    /// `start` is given a payload, its validity mask and the ticket to charge. What it returns
    /// runs on the trainer's thread.
    pub(crate) fn new<T: 'static, U: Send + 'static, Finish>(
        mut start: impl FnMut(T, &[bool], &mut Ticket) -> Result<Finish> + Send + 'static,
    ) -> Self
    where
        Finish: FnOnce() -> Result<U> + Send + 'static,
    {
        let start = Box::new(move |payload, valid: &[bool], ticket: &mut Ticket| {
            let finish = start(unpack(payload)?.into_inner(), valid, ticket)?;
            Ok(Box::new(|| Ok(Box::new(Returnable::new(finish()?)) as Payload)) as Handover)
        });
        Self { depth: Self::DEFAULT_DEPTH, host_memory: None, start }
    }
}

pub(crate) struct UploadActor {
    pub(crate) transfer: Transfer,
    pub(crate) activity: Arc<Activity>,
}

impl UploadActor {
    pub(crate) fn run(mut self, inbox: &Inbox<Upload>) {
        while let Ok(Upload { serial, host, mut reply }) = inbox.0.recv_blocking() {
            let loaded = match block_on(select(host, pin!(reply.closed()))) {
                Either::Left((loaded, _)) => loaded.unwrap_or_else(|_| Err(actor_died("worker"))),
                Either::Right(_) => continue,
            };
            self.activity.start_batch(serial);
            let _ = reply.send(loaded.and_then(|loaded| self.upload(loaded)));
        }
    }

    fn upload(&mut self, mut loaded: Loaded) -> Result<Loaded> {
        let Contents::OnHost(payload) = loaded.contents else { return Ok(loaded) };
        let (Self { transfer, activity }, arrived) = (self, Instant::now());
        loaded.ticket.wait_for_turn(transfer.depth as u64)?;
        let ahead = arrived.elapsed();
        let _span = tracing::debug_span!("upload").entered();
        activity.start_sample(loaded.indices[0]);
        activity.stage.enter(Stage::Upload);
        let handover = catch(|| Ok((transfer.start)(payload, &loaded.valid, &mut loaded.ticket)?));
        activity.stage.enter(Stage::Idle);
        let memory = loaded.ticket.take_starved();
        let busy = arrived.elapsed().saturating_sub(ahead + memory);
        activity.book(Spent { busy, ahead, memory, ..Spent::default() });
        let handover = handover.map_err(|cause| Stage::Upload.failed_on(&loaded.indices, cause))?;
        Ok(Loaded { contents: Contents::Uploaded(handover), ..loaded })
    }
}
