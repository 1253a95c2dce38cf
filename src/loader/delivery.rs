//! The trainer's end of the pipeline: which pass is under way, and its next batch.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, ready};

use futures::{FutureExt, Stream};

use super::actors::{Contents, Entry, Inbox, Loaded, Slot, actor_died};
use super::assemble::unpack;
use super::pipeline::Pipeline;
use super::source::{Drawn, End, Label, Outline, Skipped, Source, Verdict, Vote};
use super::stats::{Stats, Tally};
use super::wakeup::Wakeup;
use crate::batch::{Cursor, Stage, Summary};
use crate::error::catch;
use crate::sys::fork::{Owned, Owner};
use crate::{Batch, Result, State};

/// The coming passes and batches, in order.
struct Coming {
    /// Taken from the channel, and kept here until its result is, which makes polling cancel-safe.
    batch: Option<(Label, Slot)>,
    /// What waits for the other ranks' word. In a mutex only so that a loader is `Sync`.
    voting: Mutex<Option<(Vote, Result<Next>)>>,
    entries: Inbox<Entry>,
}

#[allow(clippy::large_enum_variant, reason = "a box would cost every batch an allocation")]
enum Next {
    Pass(Box<Outline>),
    Batch(Label, Loaded, Skipped),
    End(Box<End>),
}

impl Coming {
    fn new(entries: Inbox<Entry>) -> Self {
        Self { batch: None, voting: Mutex::default(), entries }
    }

    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Next>> {
        let (label, mut slot) = match self.batch.take() {
            Some(batch) => batch,
            None => match ready!(self.entries.0.as_mut().poll_next(cx)) {
                Some(Entry::Batch(label, slot)) => (label, slot),
                Some(Entry::Pass(outline)) => return Poll::Ready(Ok(Next::Pass(outline))),
                Some(Entry::End(end)) => return Poll::Ready(Ok(Next::End(end))),
                Some(Entry::Failed(error)) => return Poll::Ready(Err(error)),
                None => return Poll::Ready(Err(actor_died("sampler"))),
            },
        };
        match slot.poll_unpin(cx) {
            Poll::Ready(Ok(loaded)) => Poll::Ready(loaded.map(|mut loaded| {
                let mut skipped =
                    label.progress.as_ref().map(|it| it.skipped.clone()).unwrap_or_default();
                skipped.extend(loaded.skipped.drain(..));
                Next::Batch(label, loaded, skipped)
            })),
            Poll::Ready(Err(_)) => Poll::Ready(Err(actor_died("worker or upload"))),
            Poll::Pending => {
                self.batch = Some((label, slot));
                Poll::Pending
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    /// No pass is under way. Whatever is coming starts at `Delivery::next`.
    Between,
    /// A pass has begun, and its outline has yet to come from the sampler actor.
    Planning,
    Running,
}

pub(super) struct Delivery {
    // Dropped before the pipeline, which waits for actors that this would block.
    coming: Owned<Option<Coming>>,
    source: Arc<dyn Source>,
    pipeline: Owned<Pipeline>,
    is_lazy: bool,
    /// Of the latest pass that was planned.
    outline: Outline,
    progress: Progress,
    /// Whether the source has ended for good.
    pub(super) is_exhausted: bool,
    /// The running pass's next step, and the bad samples that it has been charged.
    step: u64,
    skipped: u64,
    /// Where the pass after the one under way starts.
    next: Cursor,
    state: State,
    tally: Tally,
}

impl Delivery {
    pub(super) fn new(
        source: Arc<dyn Source>,
        pipeline: Pipeline,
        first: Outline,
        is_lazy: bool,
    ) -> Self {
        let (next, state) = (first.start.cursor, first.start.clone());
        let owner = Owner::new();
        Self {
            coming: owner.bind((!is_lazy).then(|| Coming::new(pipeline.restart(next)))),
            source,
            pipeline: owner.bind(pipeline),
            is_lazy,
            outline: first,
            progress: Progress::Between,
            is_exhausted: false,
            step: 0,
            skipped: 0,
            next,
            state,
            tally: Tally::default(),
        }
    }

    /// Starts the pass over `epoch`, or over the next one.
    pub(super) fn begin(&mut self, epoch: Option<u64>) {
        self.abandon();
        let is_resumed = |next: Cursor| next != Cursor::start_of(next.epoch);
        let jumps_to = epoch.filter(|&epoch| epoch != self.next.epoch);
        if let Some(epoch) = jumps_to {
            if epoch < self.next.epoch && is_resumed(self.next) {
                let saved = self.next.epoch;
                tracing::warn!(
                    "`epoch_at({epoch})` gives up the resumed place in epoch {saved}; to go on \
                     from there, start the loop at `loader.state().epoch()`"
                );
            }
            self.next = Cursor::start_of(epoch);
        }
        if (self.is_lazy || jumps_to.is_some()) && !self.is_forked() {
            if self.is_lazy && !is_resumed(self.next) {
                self.source.refresh();
            }
            self.restart();
        }
        self.source.move_state(&mut self.state, self.next);
        self.next = self.next.next_epoch();
        if !self.is_exhausted {
            self.progress = Progress::Planning;
        }
    }

    /// Gives up the pass under way, if any, and turns the actors to the next.
    pub(super) fn abandon(&mut self) {
        let progress = std::mem::replace(&mut self.progress, Progress::Between);
        if progress == Progress::Between || self.is_forked() {
            return;
        }
        self.pipeline.monitor.trainer.stop_waiting();
        if self.is_lazy {
            self.pipeline.cancel();
            *self.coming = None;
        } else {
            self.restart();
        }
    }

    fn restart(&mut self) {
        *self.coming = Some(Coming::new(self.pipeline.restart(self.next)));
    }

    /// A child of `fork` has no actors, and any of their locks may be held for good.
    fn is_forked(&self) -> bool {
        self.pipeline.owner().is_forked()
    }

    pub(super) fn wakeup(&self) -> Arc<Wakeup> {
        Arc::clone(&self.pipeline.wakeup)
    }

    /// The pass's next batch. An error ends the pass.
    pub(super) fn poll_next<T: 'static>(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Batch<T>>>> {
        let batch = loop {
            match ready!(self.poll_agreed(cx)) {
                None => return Poll::Ready(None),
                Some(Ok(Next::Pass(outline))) => self.run(*outline),
                Some(Ok(Next::Batch(label, loaded, skipped))) => {
                    break self.deliver(label, loaded, skipped);
                }
                Some(Ok(Next::End(end))) => self.end(*end),
                Some(Err(error)) => break Err(error),
            }
        };
        Poll::Ready(Some(batch.inspect_err(|_| self.abandon())))
    }

    /// What comes next, once the skip budget and any other ranks have had their say.
    fn poll_agreed(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Next>>> {
        let (mut vote, next) = match self.voting().and_then(Option::take) {
            Some(voting) => voting,
            None => {
                let Some(next) = ready!(self.poll_coming(cx)) else { return Poll::Ready(None) };
                let next = next.and_then(|next| self.check_skipped(&next).map(|()| next));
                let vote = match &next {
                    Ok(Next::Batch(label, ..)) => self.source.vote(Ok(label)),
                    Err(error) if !self.is_forked() => self.source.vote(Err(error)),
                    _ => None,
                };
                let Some(vote) = vote else { return Poll::Ready(Some(next)) };
                (vote, next)
            }
        };
        Poll::Ready(Some(match (vote.poll_unpin(cx), next) {
            (Poll::Pending, next) => {
                self.voting().map(|voting| voting.replace((vote, next)));
                return Poll::Pending;
            }
            (
                Poll::Ready(Ok(Verdict::Deliver(state_after))),
                Ok(Next::Batch(label, loaded, skipped)),
            ) => Ok(Next::Batch(Label { state_after, ..label }, loaded, skipped)),
            (Poll::Ready(Ok(Verdict::End(end))), unwanted) => {
                drop(unwanted);
                // The actors would go on filling up this pass.
                self.abandon();
                Ok(Next::End(Box::new(end)))
            }
            (Poll::Ready(verdict), next) => verdict.and(next),
        }))
    }

    fn voting(&mut self) -> Option<&mut Option<(Vote, Result<Next>)>> {
        let is_forked = self.is_forked();
        let coming = self.coming.as_mut().filter(|_| !is_forked)?;
        Some(coming.voting.get_mut().unwrap_or_else(PoisonError::into_inner))
    }

    fn check_skipped(&self, next: &Next) -> Result<()> {
        let skipped = match next {
            Next::Pass(_) => return Ok(()),
            Next::Batch(.., skipped) => skipped,
            Next::End(end) => &end.skipped,
        };
        skipped.check(self.skipped, self.outline.skip_budget)
    }

    fn poll_coming(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Next>>> {
        if self.progress == Progress::Between {
            return Poll::Ready(None);
        }
        self.pipeline.owner().check("Loader")?;
        let Some(coming) = self.coming.as_mut() else { return Poll::Ready(None) };
        let Pipeline { monitor, watchdog, .. } = &*self.pipeline;
        self.tally.start(|| self.pipeline.read());
        if let Poll::Ready(next) = coming.poll_next(cx) {
            monitor.trainer.stop_waiting();
            return Poll::Ready(Some(next));
        }
        match monitor.trainer.keep_waiting(cx.waker()) {
            true => Poll::Pending,
            false => Poll::Ready(Some(Err(watchdog.timed_out()))),
        }
    }

    fn run(&mut self, outline: Outline) {
        (self.state, self.step, self.skipped) = (outline.start.clone(), outline.steps.start, 0);
        self.progress = Progress::Running;
        // A resume on more ranks can leave only what the epoch's end cuts off.
        if outline.steps.is_empty() {
            self.end(End { skipped: Skipped::default(), is_last: false });
        }
        self.outline = outline;
    }

    fn end(&mut self, End { skipped, is_last }: End) {
        self.tally.count_skipped(skipped);
        self.source.move_state(&mut self.state, self.next);
        (self.progress, self.is_exhausted) = (Progress::Between, is_last);
    }

    fn deliver<T: 'static>(
        &mut self,
        label: Label,
        loaded: Loaded,
        skipped: Skipped,
    ) -> Result<Batch<T>> {
        let Loaded { contents, indices, valid, counts, ticket, _ready, .. } = loaded;
        let data = unpack(match contents {
            Contents::OnHost(payload) => payload,
            Contents::Uploaded(handover) => catch(|| Ok(handover()?))
                .map_err(|cause| Stage::Upload.failed_on(&indices, cause))?,
        })?;
        drop(_ready);
        self.source.note_delivered(&label);
        self.pipeline.deliver(ticket);
        let Label { place, state_after: state, ends_optimizer_step, ends_pass, .. } = label;
        (self.step, self.skipped) = (place.step + 1, self.skipped + skipped.count);
        self.tally.count(indices.len(), counts);
        self.tally.count_skipped(skipped);
        self.state.clone_from(&state);
        if ends_pass {
            self.progress = Progress::Between;
        }
        let (epoch, step) = (place.epoch, place.step);
        Ok(Batch { data, indices, valid, epoch, step, ends_optimizer_step, state })
    }

    /// The epoch that the next pass is over.
    pub(super) fn next_epoch(&self) -> u64 {
        self.next.epoch
    }

    /// The steps that the latest pass has yet to give, up to its epoch's end. Asking before its
    /// outline has come waits for that.
    pub(super) fn steps_left(&self) -> Range<u64> {
        let steps = self.outline.steps.end;
        match self.progress {
            Progress::Between => steps..steps,
            Progress::Running => self.step..steps,
            Progress::Planning if self.is_forked() => self.outline.steps.clone(),
            Progress::Planning => {
                self.source.outline(self.state.cursor).map_or(0..0, |outline| outline.steps)
            }
        }
    }

    pub(super) fn state(&self) -> &State {
        &self.state
    }

    pub(super) fn drawn(&self) -> Vec<Drawn> {
        self.source.drawn(&self.state)
    }

    pub(super) fn summary(&self) -> Summary {
        Summary::new(&self.state, self.outline.dealing, self.steps_left().end)
    }

    pub(super) fn stats(&self) -> Stats {
        match self.is_forked() {
            true => Stats::new(&Tally::default(), Default::default(), Default::default()),
            false => Stats::new(&self.tally, self.pipeline.read(), self.pipeline.gauges()),
        }
    }

    pub(super) fn reset_stats(&mut self) {
        self.tally = Tally::after(self.source.traffic());
    }
}
