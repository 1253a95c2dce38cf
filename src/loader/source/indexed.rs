//! The source for a dataset: it asks the sampler's plan.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use super::crew::Crew;
use super::job::{BadSamples, Job, Jobs, Keys, Label, Outline, Samples, Source, Turn};
use super::read_ahead::Demand;
use crate::batch::{Cursor, Hashes, Place};
use crate::dataset::{Fetch, Link, Locality, MemoryHint, Traffic};
use crate::error::catch;
use crate::sampler::{IndexBatch, Pass, Schedule};
use crate::sys::lock::Lock;
use crate::{Dataset, Error, KeyedRng, Result};

/// A dataset without the type of its samples.
pub(crate) trait AnyDataset: Send + Sync {
    fn len(&self) -> u64;
    fn hashes(&self) -> Hashes;
    fn fetch(&self, indices: &[u64]) -> Option<Fetch>;
    fn memory_hints(&self, indices: &[u64], found: &mut Vec<MemoryHint>);
    fn locality(&self) -> Locality;
    fn describe(&self, index: u64) -> String;
}

impl<D: Dataset> AnyDataset for D {
    fn len(&self) -> u64 {
        Dataset::len(self)
    }

    fn hashes(&self) -> Hashes {
        Hashes { fingerprint: self.fingerprint(), digest: self.digest() }
    }

    fn fetch(&self, indices: &[u64]) -> Option<Fetch> {
        Dataset::fetch(self, indices)
    }

    fn memory_hints(&self, indices: &[u64], found: &mut Vec<MemoryHint>) {
        Dataset::memory_hints(self, indices, found);
    }

    fn locality(&self) -> Locality {
        Dataset::locality(self)
    }

    fn describe(&self, index: u64) -> String {
        crate::dataset::describe_sample(self, index)
    }
}

pub(crate) struct Indexed {
    dataset: Arc<dyn AnyDataset>,
    bad_samples: BadSamples,
    first: Arc<Schedule>,
    /// Empty after a refresh. The trainer and the sampler actor get the same, whoever asks first.
    current: Mutex<Arc<OnceLock<Result<Arc<Schedule>>>>>,
    last_seen_len: AtomicU64,
    links: Vec<Arc<Link>>,
}

impl Indexed {
    pub(crate) fn new(
        dataset: Arc<dyn AnyDataset>,
        schedule: Arc<Schedule>,
        bad_samples: BadSamples,
    ) -> Self {
        Self {
            last_seen_len: AtomicU64::new(schedule.spec().dataset_len()),
            current: Mutex::new(Arc::new(OnceLock::from(Ok(Arc::clone(&schedule))))),
            first: schedule,
            links: dataset.locality().links(),
            dataset,
            bad_samples,
        }
    }

    /// For a dataset that has no sample yet.
    pub(crate) fn outline_of_nothing(&self, from: Cursor) -> Outline {
        let spec = self.first.spec();
        Outline {
            start: self.first.state_at(from),
            steps: 0..0,
            skip_budget: 0,
            dealing: spec.dealing(),
        }
    }

    fn current(&self) -> MutexGuard<'_, Arc<OnceLock<Result<Arc<Schedule>>>>> {
        self.current.locked()
    }

    fn pass(&self, from: Cursor) -> Result<Arc<Pass>> {
        let current = Arc::clone(&self.current());
        let schedule = current.get_or_init(|| {
            let (len, hashes) = catch(|| Ok((self.dataset.len(), self.dataset.hashes())))
                .map_err(|cause| Error::wrap("asking the dataset for its length", cause))?;
            Ok(Arc::new(self.first.for_dataset(len, hashes)))
        });
        schedule.clone()?.pass(from)
    }
}

impl Source for Indexed {
    fn outline(&self, from: Cursor) -> Result<Outline> {
        let Pass { spec, plan, start, .. } = &*self.pass(from)?;
        Ok(Outline {
            start: start.clone(),
            steps: plan.remaining(),
            skip_budget: self.bad_samples.of(plan.epoch_rows()),
            dealing: spec.dealing(),
        })
    }

    fn jobs(&self, from: Cursor, _: &Crew) -> Result<Jobs<'_>> {
        let pass = self.pass(from)?;
        let keys = Keys::new(&pass.spec);
        let steps = pass.plan.remaining();
        let locality = catch(|| Ok(self.dataset.locality())).unwrap_or_default();
        let mut read_ahead = Demand::new(&locality, &pass.spec, &pass.plan).read_ahead();
        let planned = Arc::new(Planned { dataset: Arc::clone(&self.dataset), pass });
        Ok(Box::new(steps.map(move |step| {
            let job = planned.job(step, keys)?;
            let ahead = (read_ahead.as_mut().zip(planned.pass.plan.runs()))
                .and_then(|(ahead, runs)| ahead.at(job.label.place.position, runs));
            Ok(Turn::Job(Job { ahead, ..job }))
        })))
    }

    fn refresh(&self) {
        *self.current() = Arc::default();
    }

    fn warn_if_changed(&self) {
        let Ok(len) = catch(|| Ok(self.dataset.len())) else { return };
        let planned = self.first.spec().dataset_len();
        if self.last_seen_len.swap(len, Relaxed) != len && len != planned {
            tracing::warn!(
                "the dataset has {len} samples now, but epochs are still planned for {planned}; \
                 `lazy_epochs(true)` takes up a new length at each epoch"
            );
        }
    }

    fn traffic(&self) -> Option<Traffic> {
        Traffic::of(&self.links)
    }

    fn describe(&self, index: u64) -> String {
        self.dataset.describe(index)
    }
}

/// A dataset in the order of one pass.
struct Planned {
    dataset: Arc<dyn AnyDataset>,
    pass: Arc<Pass>,
}

impl Planned {
    fn job(self: &Arc<Self>, step: u64, keys: Keys) -> Result<Job> {
        let pass = &*self.pass;
        let (epoch, steps) = (pass.spec.epoch(), pass.plan.remaining());
        let rows = catch(|| Ok(pass.plan.batch(step)?)).map_err(|cause| {
            Error::wrap(format!("the sampler failed at step {step} of epoch {epoch}"), cause)
        })?;
        if step == steps.start {
            let indices = &rows.indices[..rows.indices.len().min(16)];
            tracing::debug!(epoch, step, steps = steps.end, ?indices, "first indices");
        }
        let label = Label {
            place: Place { epoch, step, position: pass.position_before(step) },
            state_after: pass.state_after(step),
            ends_optimizer_step: pass.plan.ends_optimizer_step(step),
            ends_pass: step + 1 == steps.end,
            progress: None,
        };
        Ok(Job { rows, samples: Arc::clone(self) as _, keys, label, ahead: None })
    }
}

impl Samples for Planned {
    fn fetch(&self, indices: &[u64]) -> Option<Fetch> {
        self.dataset.fetch(indices)
    }

    fn memory_hints(&self, indices: &[u64], found: &mut Vec<MemoryHint>) {
        self.dataset.memory_hints(indices, found);
    }

    fn stand_in(&self, rows: &IndexBatch, tries: u64, rng: &mut KeyedRng) -> Result<u64> {
        Ok(self.pass.plan.stand_in(rows, tries, rng))
    }
}
