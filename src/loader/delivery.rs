//! The trainer's end of the pipeline: which pass is under way, and its next batch.

use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use futures::Stream;

use super::messages::{Contents, Loaded, Run, Slot, actor_died, shut};
use super::pipeline::Pipeline;
use super::rows::batch_failure;
use super::stats::{Stats, Tally};
use super::{monitor::Stage, watchdog};
use crate::batch::{Cursor, Held, Put, Summary};
use crate::error::catch;
use crate::sampler::Pass;
use crate::{Batch, Error, ErrorKind, Result, State};

/// The slots of the coming batches, in order.
struct Slots {
    run: Run,
    queue: Pin<Box<async_channel::Receiver<Run>>>,
}

enum Next {
    Pass(Arc<Pass>),
    Batch(Loaded),
}

impl Slots {
    fn new(queue: async_channel::Receiver<Run>) -> Self {
        Self { run: Run::default(), queue: Box::pin(queue) }
    }

    /// A slot leaves the queue only with its result, which makes this cancel-safe.
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Next>> {
        loop {
            if let Some(pass) = self.run.starts.take() {
                return Poll::Ready(Ok(Next::Pass(pass)));
            }
            if let Some(slot) = self.run.slots.front_mut() {
                let reply = ready!(Pin::new(slot).poll(cx));
                self.run.slots.pop_front();
                let loaded = reply.unwrap_or_else(|_| Err(actor_died("loader or prefetch")));
                return Poll::Ready(loaded.map(Next::Batch));
            }
            match ready!(self.queue.as_mut().poll_next(cx)) {
                Some(run) => self.run = run,
                None => return Poll::Ready(Err(actor_died("sampler"))),
            }
        }
    }
}

impl Drop for Slots {
    fn drop(&mut self) {
        shut(&self.queue);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    /// No pass is under way, and the slots start at `Delivery::next`.
    Between,
    /// A pass has begun, and its plan has yet to come from the sampler actor.
    Planning,
    Running,
}

pub(super) struct Delivery {
    // Dropped before the pipeline, which waits for actors that these would block.
    slots: Slots,
    pipeline: Pipeline,
    /// The latest pass that was planned.
    pass: Arc<Pass>,
    progress: Progress,
    /// The running pass's next step, and the bad samples that it has been charged.
    step: u64,
    skipped: u64,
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
            step: 0,
            skipped: 0,
            next,
            state,
            tally: Tally::new(),
        }
    }

    /// Starts the pass over `epoch`, or over the next one.
    pub(super) fn begin(&mut self, epoch: Option<u64>) {
        self.abandon();
        if let Some(epoch) = epoch.filter(|&epoch| epoch != self.next.epoch) {
            // Only a resume leaves the next pass in the middle of an epoch.
            if epoch < self.next.epoch && self.next != Cursor::start_of(self.next.epoch) {
                let saved = self.next.epoch;
                tracing::warn!(
                    "`epoch_at({epoch})` gives up the resumed place in epoch {saved}; to go on \
                     from there, start the loop at `loader.state().epoch()`"
                );
            }
            self.next = Cursor::start_of(epoch);
            self.restart();
        }
        self.state.cursor = self.next;
        self.next = self.next.next_epoch();
        self.progress = Progress::Planning;
    }

    /// Gives up the pass under way, if any, and turns the actors to the next.
    pub(super) fn abandon(&mut self) {
        if std::mem::replace(&mut self.progress, Progress::Between) != Progress::Between {
            self.restart();
        }
    }

    fn restart(&mut self) {
        self.tally.waited += self.pipeline.shared.watchdog.stop_waiting();
        self.slots = Slots::new(self.pipeline.restart(self.next));
    }

    /// For a trainer that is about to block for the next batch.
    pub(super) fn doze(&mut self) {
        if self.progress == Progress::Running
            && self.slots.run.slots.front().is_some_and(Slot::is_empty)
        {
            let (shared, since) = (&self.pipeline.shared, Instant::now());
            shared.doze.take(&shared.monitor);
            self.tally.waited += since.elapsed();
        }
    }

    /// The pass's next batch. An error ends the pass.
    pub(super) fn poll_next<T: 'static>(
        &mut self,
        cx: &mut Context<'_>,
        put: Option<Put<T>>,
    ) -> Poll<Option<Result<Batch<T>>>> {
        let batch = loop {
            if self.progress == Progress::Between {
                return Poll::Ready(None);
            }
            match ready!(self.poll_slots(cx)) {
                Ok(Next::Pass(pass)) => self.run(pass),
                Ok(Next::Batch(loaded)) => break self.deliver(loaded, put),
                Err(error) => break Err(error),
            }
        };
        Poll::Ready(Some(batch.inspect_err(|_| self.abandon())))
    }

    fn run(&mut self, pass: Arc<Pass>) {
        (self.state, self.step, self.skipped) =
            (pass.start.clone(), pass.plan.remaining().start, 0);
        self.progress = Progress::Running;
        // A resume on more ranks can leave only what the epoch's end cuts off.
        if pass.plan.remaining().is_empty() {
            (self.state.cursor, self.progress) = (self.next, Progress::Between);
        }
        self.pass = pass;
    }

    fn poll_slots(&mut self, cx: &mut Context<'_>) -> Poll<Result<Next>> {
        let shared = &*self.pipeline.shared;
        self.tally.start(&shared.monitor);
        if let Poll::Ready(next) = self.slots.poll_next(cx) {
            self.tally.waited += shared.watchdog.stop_waiting();
            return Poll::Ready(next);
        }
        let waited = shared.watchdog.keep_waiting(cx.waker());
        let Some(timeout) = shared.limits.timeout.filter(|&timeout| waited >= timeout) else {
            return Poll::Pending;
        };
        let (culprit, sample) = watchdog::culprit(shared);
        let error = Error::new(ErrorKind::Timeout, format!("no batch in {timeout:?}: {culprit}"));
        Poll::Ready(Err(sample.into_iter().fold(error, Error::with_sample)))
    }

    fn deliver<T: 'static>(&mut self, loaded: Loaded, put: Option<Put<T>>) -> Result<Batch<T>> {
        let Loaded { contents, indices, valid, skipped: failures, ticket, bin, _ready } = loaded;
        let allowed = self.pipeline.shared.limits.bad_samples.allowed(&self.pass);
        if let Some(failure) =
            failures.get((allowed - self.skipped).try_into().unwrap_or(usize::MAX))
        {
            let note = format!("more than the {allowed} bad samples allowed in an epoch");
            return Err(failure.clone().context(note));
        }
        let data = match contents {
            Contents::OnHost(payload) => payload,
            Contents::Uploaded(handover) => catch(|| Ok(handover()?))
                .map_err(|cause| batch_failure(Stage::Upload, &indices, cause))?,
        };
        let data = data.downcast().map_err(|_| Error::config("wrong payload type"))?;
        let data = Held::returning_to(*data, put.map(|put| (bin, put)));
        ticket.deliver();
        let step = self.step;
        (self.step, self.skipped) = (step + 1, self.skipped + failures.len() as u64);
        self.tally.count(indices.len(), failures);
        self.state = self.pass.state_after(step);
        if self.step == self.pass.plan.steps() {
            self.progress = Progress::Between;
        }
        let (epoch, state) = (self.pass.spec.epoch(), self.state.clone());
        Ok(Batch { data, indices, valid, epoch, step, state })
    }

    /// The epoch that the next pass is over.
    pub(super) fn next_epoch(&self) -> u64 {
        self.next.epoch
    }

    /// The steps that the latest pass has yet to give, up to its epoch's end. Asking before its
    /// plan has come waits for the plan.
    fn steps_left(&self) -> Range<u64> {
        let steps = self.pass.plan.steps();
        match self.progress {
            Progress::Between => steps..steps,
            Progress::Running => self.step..steps,
            Progress::Planning => (self.pipeline.shared.schedule.pass(self.state.cursor))
                .map_or(0..0, |pass| pass.plan.remaining()),
        }
    }

    pub(super) fn steps(&self) -> u64 {
        self.steps_left().end
    }

    pub(super) fn remaining(&self) -> u64 {
        let left = self.steps_left();
        left.end - left.start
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
