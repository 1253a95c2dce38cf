//! What the actors send each other.

use std::pin::Pin;

use tokio::sync::oneshot;

use crate::batch::Counts;
use crate::batch::{Cursor, Ticket};
use crate::loader::assemble::{Payload, Work, WorkerState};
use crate::loader::fetcher::Fetching;
use crate::loader::queue::WorkQueue;
use crate::loader::source::{Chore, End, Label, Outline};
use crate::loader::wakeup::ReadyMark;
use crate::sys::lend::Loan;
use crate::{Error, ErrorKind, Result};

/// The last step of an upload, which runs on the trainer's thread as the batch is delivered.
pub(crate) type Handover = Box<dyn FnOnce() -> Result<Payload> + Send>;

pub(crate) type Reply = oneshot::Sender<Result<Loaded>>;
pub(crate) type Slot = oneshot::Receiver<Result<Loaded>>;

pub(crate) type Queue = WorkQueue<Request, Loan<WorkerState>, Chore>;

/// From the trainer to the sampler actor: drop the passes under way, and go on from here.
pub(crate) struct Restart {
    pub(crate) from: Cursor,
    pub(crate) first_serial: u64,
    pub(crate) entries: async_channel::Sender<Entry>,
}

/// From the sampler actor to the trainer, in order.
pub(crate) enum Entry {
    Pass(Box<Outline>),
    Batch(Label, Slot),
    End(Box<End>),
    /// In the place of the pass or batch that could not be planned.
    Failed(Error),
}

/// From the sampler actor to a worker.
pub(crate) struct Request {
    pub(super) work: Work,
    pub(super) fetching: Option<Fetching>,
    pub(super) reply: Reply,
}

/// From the sampler actor to the upload actor.
pub(crate) struct Upload {
    pub(super) serial: u64,
    pub(super) host: Slot,
    pub(super) reply: Reply,
}

pub(crate) enum Contents {
    OnHost(Payload),
    Uploaded(Handover),
}

/// A finished batch on its way to the trainer.
pub(crate) struct Loaded {
    pub(crate) contents: Contents,
    pub(crate) indices: Vec<u64>,
    pub(crate) valid: Vec<bool>,
    /// The failures of the samples that were replaced.
    pub(crate) skipped: Vec<Error>,
    pub(crate) counts: Counts,
    pub(crate) ticket: Ticket,
    pub(crate) _ready: ReadyMark,
}

pub(crate) fn actor_died(actor: &str) -> Error {
    Error::new(ErrorKind::Disconnected, format!("the loader's {actor} actor has died"))
}

/// The receiving end of a channel. When it is dropped, for any reason, so are its messages, which
/// closing alone would keep, and no one waits for the replies to them.
pub(crate) struct Inbox<T>(pub(crate) Pin<Box<async_channel::Receiver<T>>>);

impl<T> Drop for Inbox<T> {
    fn drop(&mut self) {
        self.0.close();
        while self.0.try_recv().is_ok() {}
    }
}
