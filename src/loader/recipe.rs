//! Checked settings, from which any number of loaders can be started.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::Loader;
use super::delivery::Delivery;
use super::pipeline::{Collate, Limits, Pipeline};
use super::prefetch_actor::Transfer;
use super::source::Catalog;
use crate::batch::{Bin, Cursor, Put};
use crate::sampler::{EpochSpec, Global, Pass, Sampler, Schedule};
use crate::{Error, Result, State, Topology};

/// Far above any use, and low enough that queues sized from these counts stay small.
const MAX_COUNT: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub(super) enum BadSamples {
    Refuse,
    Count(u64),
    Share(f64),
}

impl BadSamples {
    /// How many may be skipped in this pass.
    pub(super) fn allowed(self, pass: &Pass) -> u64 {
        match self {
            Self::Refuse => 0,
            Self::Count(count) => count,
            // The nudge keeps 0.29 of 100 from rounding down to 28.
            Self::Share(share) => (share * pass.plan.epoch_rows() as f64 + 1e-9) as u64,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub(super) batch_size: usize,
    pub(super) drop_last: bool,
    pub(super) seed: u64,
    pub(super) sampler: Arc<dyn Sampler>,
    pub(super) topology: Option<Topology>,
    pub(super) resume: Option<State>,
    pub(super) workers: Option<usize>,
    pub(super) prefetch: Option<usize>,
    pub(super) fetch_ahead: usize,
    pub(super) memory_limit: Option<usize>,
    pub(super) timeout: Option<Duration>,
    pub(super) bad_samples: BadSamples,
    /// Whether used payloads go back to the loader actors, to be freed or reused.
    pub(super) uses_bins: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            batch_size: 1,
            drop_last: false,
            seed: 0,
            sampler: Arc::new(Global::train()),
            topology: None,
            resume: None,
            workers: None,
            prefetch: None,
            fetch_ahead: 8,
            memory_limit: None,
            timeout: None,
            bad_samples: BadSamples::Refuse,
            uses_bins: false,
        }
    }
}

impl Settings {
    fn limits(&self, topology: Topology) -> Result<Limits> {
        let check = |name: &str, value: usize, least: usize| match value {
            _ if (least..=MAX_COUNT).contains(&value) => Ok(value),
            _ => Err(Error::config(format!("{name} is {value}, not from {least} to {MAX_COUNT}"))),
        };
        if self.batch_size == 0 {
            return Err(Error::config("the batch size must be at least 1"));
        }
        if self.timeout.is_some_and(|timeout| timeout.is_zero()) {
            return Err(Error::config("the timeout must be above zero; leave it unset for none"));
        }
        if let BadSamples::Share(share) = self.bad_samples
            && !(0.0..=1.0).contains(&share)
        {
            return Err(Error::config(format!("the share of bad samples is {share}, not 0 to 1")));
        }
        let workers = self.workers.unwrap_or_else(|| {
            default_workers(crate::sys::cpus::share(topology.local_size() as usize))
        });
        let workers = check("`workers`", workers, 1)?;
        let prefetch = self.prefetch.unwrap_or((2 * workers + 2).min(MAX_COUNT));
        Ok(Limits {
            workers,
            prefetch: check("`prefetch`", prefetch, 1)?,
            fetch_ahead: check("`fetch_ahead`", self.fetch_ahead, 0)?,
            memory: self.memory_limit.unwrap_or(workers.saturating_mul(512 << 20)),
            timeout: self.timeout,
            bad_samples: self.bad_samples,
            single_pass: false,
        })
    }
}

fn default_workers(cpus: usize) -> usize {
    if cpus <= 4 { cpus } else { (cpus - cpus.div_ceil(8)).min(32) }
}

/// A loader of `T` that has not been started.
pub(crate) struct Recipe<T> {
    catalog: Arc<dyn Catalog>,
    collate: Arc<Collate>,
    limits: Limits,
    schedule: Arc<Schedule>,
    start: Cursor,
    put: Option<Put<T>>,
}

impl<T> Recipe<T> {
    pub(super) fn new(
        settings: Settings,
        catalog: Arc<dyn Catalog>,
        collate: Arc<Collate>,
    ) -> Result<Self>
    where
        T: Send + 'static,
    {
        let put = settings.uses_bins.then_some(Bin::put as Put<T>);
        let topology = settings.topology.map_or_else(Topology::from_env, Ok)?;
        let limits = settings.limits(topology)?;
        let spec = EpochSpec::new(catalog.len())
            .with_seed(settings.seed)
            .with_batch_size(settings.batch_size)
            .with_drop_last(settings.drop_last)
            .with_topology(topology);
        let resume = settings.resume.as_ref();
        let schedule =
            Schedule::new(settings.sampler, spec, catalog.fingerprint(), catalog.digest(), resume)?;
        let start = resume.map_or_else(Cursor::default, |state| state.cursor);
        schedule.pass(start)?;
        let schedule = Arc::new(schedule);
        Ok(Self { catalog, collate, limits, schedule, start, put })
    }

    /// For a loader that is read once, and should load no sample twice.
    pub(super) fn single_pass(mut self) -> Self {
        self.limits.single_pass = true;
        self
    }

    pub(crate) fn start(&self) -> Result<Loader<T>> {
        Ok(Loader { put: self.put, ..self.launch(None)? })
    }

    pub(super) fn launch<U>(&self, transfer: Option<Transfer>) -> Result<Loader<U>> {
        let first = self.schedule.pass(self.start)?;
        let (catalog, collate) = (Arc::clone(&self.catalog), Arc::clone(&self.collate));
        let schedule = Arc::clone(&self.schedule);
        let pipeline = Pipeline::start(catalog, collate, schedule, self.limits, transfer)?;
        Ok(Loader { delivery: Delivery::new(pipeline, first), put: None })
    }
}

/// For a framework that makes its own loaders out of ours.
#[cfg_attr(not(feature = "burn"), allow(dead_code))]
impl<T> Recipe<T> {
    /// The epoch of the first pass.
    pub(crate) fn first_epoch(&self) -> u64 {
        self.start.epoch
    }

    pub(crate) fn starting_at(&self, epoch: u64) -> Self {
        Self { start: Cursor::start_of(epoch), ..self.clone() }
    }

    /// Narrows every pass to a range of its rows, and shares the workers out in proportion.
    pub(crate) fn sliced(&self, rows: Range<u64>) -> Result<Self> {
        let share =
            rows.end.saturating_sub(rows.start) as f64 / self.rows(self.start.epoch)? as f64;
        let workers = (self.limits.workers as f64 * share.min(1.0)).ceil().max(1.0) as usize;
        let schedule = Arc::new(self.schedule.sliced(rows));
        schedule.pass(self.start)?;
        Ok(Self { schedule, limits: Limits { workers, ..self.limits }, ..self.clone() })
    }

    /// Exactly how many rows the pass over `epoch` yields on this rank.
    pub(crate) fn rows(&self, epoch: u64) -> Result<u64> {
        let from = if epoch == self.start.epoch { self.start } else { Cursor::start_of(epoch) };
        self.schedule.pass(from)?.plan.remaining_rows()
    }
}

impl<T> Clone for Recipe<T> {
    fn clone(&self) -> Self {
        Self {
            catalog: Arc::clone(&self.catalog),
            collate: Arc::clone(&self.collate),
            schedule: Arc::clone(&self.schedule),
            ..*self
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn large_machines_leave_the_trainer_room() {
        assert_eq!([1, 2, 4, 8, 16, 128].map(super::default_workers), [1, 2, 4, 7, 14, 32]);
    }
}
