//! The prefetch actor: host batches in, device batches out, in order, on one thread.

use std::sync::Arc;
use std::time::Instant;

use super::messages::{
    Contents, Handover, Inbox, Loaded, Payload, Upload, actor_died, wait_while_wanted,
};
use super::monitor::{Activity, Stage, Time};
use super::pipeline::Shared;
use super::rows::batch_failure;
use crate::Result;
use crate::batch::{HostMemory, Ticket};
use crate::error::catch;

/// Starts the upload of a payload, given its validity mask and the ticket to charge.
pub(super) type StartUpload = dyn FnMut(Payload, &[bool], &mut Ticket) -> Result<Handover> + Send;

/// A device, with its types hidden. It is dropped on the prefetch actor's thread.
pub(super) struct Transfer {
    /// How many uploaded batches may wait for the trainer, at least 1.
    pub(super) depth: usize,
    /// Where the loader actors' arrays should come from.
    pub(super) host_memory: Option<Arc<dyn HostMemory>>,
    pub(super) upload: Box<StartUpload>,
}

pub(super) fn run(shared: &Shared, mut transfer: Transfer, inbox: &Inbox<Upload>) {
    let Some(activity) = &shared.monitor.prefetch else { return };
    while let Ok(Upload { serial, mut host, mut reply }) = inbox.0.recv_blocking() {
        let Ok(loaded) = wait_while_wanted(&mut host, &mut reply) else { continue };
        activity.start_batch(serial);
        let loaded = loaded.unwrap_or_else(|_| Err(actor_died("loader")));
        let _ = reply.send(loaded.and_then(|loaded| upload(&mut transfer, activity, loaded)));
    }
}

fn upload(transfer: &mut Transfer, activity: &Activity, mut loaded: Loaded) -> Result<Loaded> {
    let Contents::OnHost(payload) = loaded.contents else { return Ok(loaded) };
    let mut clock = Instant::now();
    loaded.ticket.wait_for_turn(transfer.depth as u64)?;
    activity.lap(Time::Ahead, &mut clock);
    let _span = tracing::debug_span!("upload").entered();
    activity.start_sample(loaded.indices[0]);
    activity.enter(Stage::Upload);
    let handover = catch(|| Ok((transfer.upload)(payload, &loaded.valid, &mut loaded.ticket)?));
    activity.finish_batch(clock, loaded.ticket.take_starved());
    let handover =
        handover.map_err(|cause| batch_failure(Stage::Upload, &loaded.indices, cause))?;
    Ok(Loaded { contents: Contents::Uploaded(handover), ..loaded })
}
