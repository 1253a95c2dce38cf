//! What the actors send each other.

use std::any::Any;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::Poll;

use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::monitor::ReadyMark;
use crate::batch::{Bin, Cursor, Ticket};
use crate::dataset::{Fetch, Fetched, Task};
use crate::sampler::{IndexBatch, Pass};
use crate::sys::park::block_on;
use crate::{BoxError, Error, ErrorKind, Result};

/// A collator's output. Hiding its type keeps the actors out of every user's compile times.
pub(super) type Payload = Box<dyn Any + Send>;

/// The last step of an upload, which runs on the trainer's thread as the batch is delivered.
pub(super) type Handover = Box<dyn FnOnce() -> Result<Payload> + Send>;

pub(super) type Reply = oneshot::Sender<Result<Loaded>>;
pub(super) type Slot = oneshot::Receiver<Result<Loaded>>;

/// From the trainer to the sampler actor: drop the passes under way, and go on from here.
pub(super) struct Restart {
    pub(super) from: Cursor,
    pub(super) first_serial: u64,
    pub(super) slots: async_channel::Sender<Run>,
}

/// From the sampler actor to the trainer: slots of one pass, several at a time so that the actor
/// need not wake for every batch.
#[derive(Default)]
pub(super) struct Run {
    /// Set on a pass's first run, unless planning failed; the only slot then says why.
    pub(super) starts: Option<Arc<Pass>>,
    pub(super) slots: VecDeque<Slot>,
}

/// From the sampler actor to a loader actor.
pub(super) struct Job {
    pub(super) serial: u64,
    pub(super) pass: Arc<Pass>,
    pub(super) step: u64,
    pub(super) batch: IndexBatch,
    pub(super) fetch: Option<RunningFetch>,
    pub(super) reply: Reply,
}

/// From the sampler actor to the prefetch actor.
pub(super) struct Upload {
    pub(super) serial: u64,
    pub(super) host: Slot,
    pub(super) reply: Reply,
}

pub(super) enum Contents {
    OnHost(Payload),
    Uploaded(Handover),
}

/// A finished batch on its way to the trainer.
pub(super) struct Loaded {
    pub(super) contents: Contents,
    pub(super) indices: Vec<u64>,
    pub(super) valid: Vec<bool>,
    /// The failures of the samples that were replaced.
    pub(super) skipped: Vec<Error>,
    pub(super) ticket: Ticket,
    /// The bin of the actor that made the payload.
    pub(super) bin: Weak<Bin>,
    pub(super) _ready: ReadyMark,
}

/// A fetch on the runtime, cancelled when this is dropped.
pub(super) struct RunningFetch(Task<Result<Vec<Fetched>, BoxError>>);

impl RunningFetch {
    pub(super) fn spawn(runtime: &Handle, fetch: Fetch, count: usize) -> Self {
        Self(Task(runtime.spawn(fetch.run(count))))
    }

    pub(super) fn wait(mut self, reply: &mut Reply) -> Result<Vec<Fetched>, BoxError> {
        wait_while_wanted(&mut self.0.0, reply)?.map_err(|failure| {
            match failure.try_into_panic() {
                Ok(payload) => Error::from_panic(&*payload),
                Err(_) => actor_died("I/O"),
            }
        })?
    }
}

/// Blocks on `future`, but only as long as someone waits for `reply`.
pub(super) fn wait_while_wanted<F: Future + Unpin>(
    future: &mut F,
    reply: &mut Reply,
) -> Result<F::Output> {
    block_on(poll_fn(|cx| match Pin::new(&mut *future).poll(cx) {
        Poll::Ready(output) => Poll::Ready(Ok(output)),
        Poll::Pending => reply.poll_closed(cx).map(|()| Err(Ticket::unwanted())),
    }))
}

pub(super) fn actor_died(actor: &str) -> Error {
    Error::new(ErrorKind::Disconnected, format!("the loader's {actor} actor has died"))
}

/// Closes a queue and drops its messages, which closing alone would keep.
pub(super) fn shut<T>(queue: &async_channel::Receiver<T>) {
    queue.close();
    while queue.try_recv().is_ok() {}
}

/// An actor's end of its queue. It is shut when the actor ends for any reason, so that no one
/// waits for the replies to its messages.
pub(super) struct Inbox<T>(pub(super) async_channel::Receiver<T>);

impl<T> Drop for Inbox<T> {
    fn drop(&mut self) {
        shut(&self.0);
    }
}
