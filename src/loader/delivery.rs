//! The trainer's end of the pipeline: which pass is under way, and its next batch.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_core::Stream;

use super::messages::{Contents, Loaded, Payload, Slot, actor_died};
use super::pipeline::Pipeline;
use super::rows::batch_failure;
use super::stats::{Stats, Tally};
use super::{monitor::Stage, watchdog};
use crate::batch::{Cursor, Summary};
use crate::error::catch;
use crate::sampler::Pass;
use crate::{Batch, Error, ErrorKind, Result, State};

/// The slots of the coming batches, in order.
struct Slots {
    run: VecDeque<Slot>,
    queue: Pin<Box<async_channel::Receiver<Vec<Slot>>>>,
}

impl Slots {
    fn new(queue: async_channel::Receiver<Vec<Slot>>) -> Self {
        Self { run: VecDeque::new(), queue: Box::pin(queue) }
    }

    /// A slot leaves the queue only with its result, which makes this cancel-safe.
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Loaded>> {
        loop {
            if let Some(slot) = self.run.front_mut() {
                let reply = ready!(Pin::new(slot).poll(cx));
                self.run.pop_front();
                return Poll::Ready(
                    reply.unwrap_or_else(|_| Err(actor_died("loader or prefetch"))),
                );
            }
            match ready!(self.queue.as_mut().poll_next(cx)) {
                Some(run) => self.run = run.into(),
                None => return Poll::Ready(Err(actor_died("sampler"))),
            }
        }
    }
}

impl Drop for Slots {
    fn drop(&mut self) {
        // A closed queue keeps its messages, and so their batches.
        self.queue.close();
        while self.queue.try_recv().is_ok() {}
    }
}

enum Progress {
    /// No pass is under way, and the slots start at `Delivery::next`.
    Between,
    Running {
        step: u64,
        skipped: u64,
    },
    /// The pass could not be planned, and the trainer has not been told yet.
    Failed(Error),
}

pub(super) struct Delivery {
    // Dropped before the pipeline, which waits for actors that these would block.
    slots: Slots,
    pipeline: Pipeline,
    /// The latest pass that was planned.
    pass: Arc<Pass>,
    progress: Progress,
    /// Where the pass after the one under way starts.
    next: Cursor,
    state: State,
    tally: Tally,
}

impl Delivery {
    pub(super) fn new(pipeline: Pipeline, pass: Arc<Pass>) -> Self {
        let (next, state) = (pass.start.cursor, pass.start.clone());
        let slots = Slots::new(pipeline.restart(next));
        Self {
            slots,
            pipeline,
            pass,
            progress: Progress::Between,
            next,
            state,
            tally: Tally::new(),
        }
    }

    /// Starts the pass over `epoch`, or over the next one.
    pub(super) fn begin(&mut self, epoch: Option<u64>) {
        self.abandon();
        if let Some(epoch) = epoch.filter(|&epoch| epoch != self.next.epoch) {
            self.next = Cursor::start_of(epoch);
            self.restart();
        }
        let from = self.next;
        self.next = from.next_epoch();
        self.state.cursor = from;
        self.progress = match self.pipeline.shared.schedule.pass(from) {
            Err(error) => Progress::Failed(error),
            Ok(pass) => {
                (self.state, self.pass) = (pass.start.clone(), pass);
                match self.pass.plan.remaining().next() {
                    Some(step) => Progress::Running { step, skipped: 0 },
                    None => {
                        // A resume on more ranks can leave only what the epoch's end cuts off.
                        self.state.cursor = self.next;
                        Progress::Between
                    }
                }
            }
        };
    }

    /// Gives up the pass under way, if any, and turns the actors to the next.
    pub(super) fn abandon(&mut self) {
        if !matches!(std::mem::replace(&mut self.progress, Progress::Between), Progress::Between) {
            self.restart();
        }
    }

    fn restart(&mut self) {
        self.tally.waited += self.pipeline.shared.watchdog.stop_waiting();
        self.slots = Slots::new(self.pipeline.restart(self.next));
    }

    /// The pass's next batch. An error ends the pass.
    pub(super) fn poll_next<T: 'static>(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Batch<T>>>> {
        let batch = match self.progress {
            Progress::Between => return Poll::Ready(None),
            Progress::Failed(ref error) => Err(error.clone()),
            Progress::Running { step, skipped } => {
                ready!(self.poll_loaded(cx)).and_then(|loaded| self.deliver(loaded, step, skipped))
            }
        };
        let batch = batch.and_then(|batch| {
            let Batch { data, indices, valid, epoch, step, state } = batch;
            let data = *data.downcast().map_err(|_| Error::config("wrong payload type"))?;
            Ok(Batch { data, indices, valid, epoch, step, state })
        });
        Poll::Ready(Some(batch.inspect_err(|_| self.abandon())))
    }

    fn poll_loaded(&mut self, cx: &mut Context<'_>) -> Poll<Result<Loaded>> {
        let shared = &*self.pipeline.shared;
        self.tally.start();
        if let Poll::Ready(loaded) = self.slots.poll_next(cx) {
            self.tally.waited += shared.watchdog.stop_waiting();
            return Poll::Ready(loaded);
        }
        let waited = shared.watchdog.keep_waiting(cx.waker());
        let Some(timeout) = shared.limits.timeout.filter(|&timeout| waited >= timeout) else {
            return Poll::Pending;
        };
        let (culprit, sample) = watchdog::culprit(shared)
            .unwrap_or_else(|| ("the loader's threads got no CPU time".to_owned(), None));
        let error = Error::new(ErrorKind::Timeout, format!("no batch in {timeout:?}: {culprit}"));
        Poll::Ready(Err(sample.into_iter().fold(error, Error::with_sample)))
    }

    fn deliver(
        &mut self,
        loaded: Loaded,
        step: u64,
        skipped_before: u64,
    ) -> Result<Batch<Payload>> {
        let Loaded { contents, indices, valid, skipped: failures, ticket, _ready } = loaded;
        let allowed = self.pipeline.shared.limits.bad_samples.allowed(&self.pass);
        if let Some(failure) =
            failures.get((allowed - skipped_before).try_into().unwrap_or(usize::MAX))
        {
            let note = format!("more than the {allowed} bad samples allowed in an epoch");
            return Err(failure.clone().context(note));
        }
        let data = match contents {
            Contents::OnHost(payload) => payload,
            Contents::Uploaded(handover) => catch(|| Ok(handover()?))
                .map_err(|cause| batch_failure(Stage::Upload, &indices, cause))?,
        };
        ticket.deliver();
        let skipped = skipped_before + failures.len() as u64;
        self.tally.count(indices.len(), failures);
        self.state = self.pass.state_after(step);
        self.progress = match step + 1 {
            step if step < self.pass.plan.steps() => Progress::Running { step, skipped },
            _ => Progress::Between,
        };
        let (epoch, state) = (self.pass.spec.epoch(), self.state.clone());
        Ok(Batch { data, indices, valid, epoch, step, state })
    }

    pub(super) fn is_between_passes(&self) -> bool {
        matches!(self.progress, Progress::Between)
    }

    /// The epoch that the next pass is over.
    pub(super) fn next_epoch(&self) -> u64 {
        self.next.epoch
    }

    pub(super) fn steps(&self) -> u64 {
        self.pass.plan.steps()
    }

    /// The batches that the pass under way has yet to give, if none fails.
    pub(super) fn remaining(&self) -> u64 {
        match self.progress {
            Progress::Running { step, .. } => self.steps() - step,
            Progress::Between | Progress::Failed(_) => 0,
        }
    }

    pub(super) fn state(&self) -> &State {
        &self.state
    }

    pub(super) fn summary(&self) -> Summary {
        let spec = &self.pass.spec;
        Summary::new(&self.state, spec.topology().world_size(), spec.batch_size(), self.steps())
    }

    pub(super) fn stats(&self) -> Stats {
        Stats::new(&self.tally, &self.pipeline.shared)
    }

    pub(super) fn reset_stats(&mut self) {
        self.tally = Tally::new();
        self.pipeline.shared.monitor.reset();
    }
}
