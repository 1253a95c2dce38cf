//! One batch in the making. Any number of workers may run its rows at once.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::stand_ins::StandIns;
use super::worker_state::WorkerState;
use crate::batch::{Attempt, Budget, Place, RowRunner, Stage};
use crate::dataset::{Fetched, InHand};
use crate::error::catch;
use crate::loader::fetcher::Fetcher;
use crate::loader::source::{Keys, Samples, Source};
use crate::sampler::IndexBatch;
use crate::sys::lock::Lock;
use crate::{BoxError, Error, Result};

/// The part of a job that workers need.
pub(crate) struct Work {
    pub(crate) serial: u64,
    pub(crate) rows: IndexBatch,
    pub(crate) samples: Arc<dyn Samples>,
    pub(crate) in_hand: Option<InHand>,
    pub(crate) keys: Keys,
    pub(crate) place: Place,
}

/// What is needed to deal with a sample that fails.
#[derive(Clone)]
pub(crate) struct Failures {
    pub(crate) may_skip: bool,
    /// Names the sample.
    pub(crate) source: Arc<dyn Source>,
    /// Fetches its stand-in.
    pub(crate) fetcher: Arc<Fetcher>,
}

pub(crate) struct Assembly<'a> {
    pub(super) work: Work,
    pub(super) stand_ins: StandIns,
    budget: &'a Budget,
    failures: &'a Failures,
    has_fetched: AtomicBool,
    fetched: Mutex<Vec<Fetched>>,
    /// That of the lowest row, so that timing does not choose it. No collator can swallow it.
    failure: Mutex<Option<(usize, Error)>>,
}

impl<'a> Assembly<'a> {
    /// `fetched` is empty if the samples needed no fetch.
    pub(crate) fn new(
        work: Work,
        fetched: Vec<Fetched>,
        budget: &'a Budget,
        failures: &'a Failures,
    ) -> Self {
        Self {
            has_fetched: AtomicBool::new(!fetched.is_empty()),
            fetched: Mutex::new(fetched),
            stand_ins: StandIns::default(),
            failure: Mutex::default(),
            work,
            budget,
            failures,
        }
    }

    #[inline]
    fn index(&self, row: usize) -> u64 {
        self.stand_ins.of(row).unwrap_or(self.work.rows.indices[row])
    }

    /// Turns `worker` to this batch.
    pub(super) fn enlist<'w>(&'w self, worker: &'w mut WorkerState) -> Filler<'w> {
        worker.activity.start_batch(self.work.serial);
        worker.context.epoch = self.work.place.epoch;
        worker.context.in_hand.clone_from(&self.work.in_hand);
        worker.context.reference = self.work.rows.reference();
        Filler { assembly: self, worker }
    }

    #[cold]
    pub(super) fn fail(&self, row: usize, error: Error) -> Error {
        let mut failure = self.failure.locked();
        if failure.as_ref().is_none_or(|&(lowest, _)| row < lowest) {
            *failure = Some((row, error.clone()));
        }
        error
    }

    pub(super) fn check(&self) -> Result<()> {
        self.failure.locked().as_ref().map_or(Ok(()), |(_, error)| Err(error.clone()))
    }

    /// Fetches again for all rows, whose first loading used up what was fetched.
    pub(super) fn refetch(&self, worker: &WorkerState) -> Result<()> {
        let indices = Vec::from_iter((0..self.work.rows.indices.len()).map(|row| self.index(row)));
        *self.fetched.locked() =
            self.fetch(&indices, worker).map_err(|error| self.fail(0, error))?;
        self.has_fetched.store(true, Relaxed);
        Ok(())
    }

    fn fetch(&self, indices: &[u64], worker: &WorkerState) -> Result<Vec<Fetched>> {
        worker.activity.start_sample(indices[0]);
        worker.activity.stage.enter(Stage::Fetch);
        let fetching =
            self.failures.fetcher.start(&self.work.samples, indices, self.work.serial)?;
        fetching.map_or(Ok(Vec::new()), |fetching| fetching.wait(indices))
    }

    /// Chooses and fetches the next stand-in for a row that failed, or gives up on the batch.
    #[cold]
    fn replace(&self, row: usize, cause: BoxError, worker: &mut WorkerState) -> Result<Fetched> {
        // Whatever failed may have left the scratch space half written.
        worker.context.clear_scratch();
        let Work { rows, samples, keys, .. } = &self.work;
        let (stage, index) = (worker.activity.stage.get().name(), rows.indices[row]);
        let message = format!("{stage} failed on {}", self.failures.source.describe(index));
        let failure = Error::wrap(message, cause).with_sample(index);
        if !self.failures.may_skip {
            return Err(failure);
        }
        let key = keys.stand_in.with(rows.positions[row]);
        let choose = |tries| samples.stand_in(rows, tries, &mut key.with(tries).rng());
        let stand_in = self.stand_ins.replace(row, failure, choose)?;
        Ok(self.fetch(&[stand_in], worker)?.pop().flatten())
    }
}

/// One worker, filling rows of one batch.
pub(super) struct Filler<'a> {
    pub(super) assembly: &'a Assembly<'a>,
    pub(super) worker: &'a mut WorkerState,
}

impl Filler<'_> {
    #[inline]
    fn run_or_replace(&mut self, row: usize, attempt: &mut Attempt<'_>) -> Result<()> {
        let Self { assembly, worker } = self;
        worker.context.fetched = match assembly.has_fetched.load(Relaxed) {
            true => assembly.fetched.locked().get_mut(row).and_then(Option::take),
            false => None,
        };
        loop {
            assembly.budget.check_wanted(assembly.work.serial)?;
            let WorkerState { context, activity, .. } = &mut **worker;
            context.index = assembly.index(row);
            context.position = assembly.work.rows.positions[row];
            context.rekey(assembly.work.keys.sample);
            activity.start_sample(context.index);
            match catch(|| attempt(context, &activity.stage)) {
                Ok(()) => return Ok(()),
                Err(cause) => worker.context.fetched = assembly.replace(row, cause, worker)?,
            }
        }
    }
}

impl RowRunner for Filler<'_> {
    #[inline]
    fn run(&mut self, row: usize, attempt: &mut Attempt<'_>) -> Result<()> {
        let written = self.run_or_replace(row, attempt);
        self.worker.activity.stage.enter(Stage::Collate);
        written.map_err(|error| self.assembly.fail(row, error))
    }
}
