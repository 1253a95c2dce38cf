//! The inputs of a plan.

use std::sync::Arc;

use super::carry::Carry;
use crate::batch::Dealing;
use crate::rng::{Key, Purpose};
use crate::{Error, ErrorKind, KeyedRng, Result, Topology};

/// Far above any use, and low enough that positions cannot overflow.
const MAX_ACCUMULATION: usize = 1 << 16;

/// Everything that a [`Sampler`](super::Sampler) may base an epoch's plan on.
#[derive(Clone, Debug)]
pub struct EpochSpec {
    dataset_len: u64,
    seed: u64,
    epoch: u64,
    batch_size: usize,
    drop_last: bool,
    accumulation: Option<usize>,
    topology: Topology,
    /// What the sampler keeps in the state; `None` outside a loader.
    pub(super) carry: Option<Arc<Carry>>,
    /// Positions before this one will not be asked for.
    pub(super) resume_position: u64,
}

impl EpochSpec {
    /// Epoch 0 of seed 0, for a single rank, in batches of 1. A loader makes its own; this is
    /// for looking at a sampler's plans without one.
    pub fn new(dataset_len: u64) -> Self {
        Self {
            dataset_len,
            seed: 0,
            epoch: 0,
            batch_size: 1,
            drop_last: false,
            accumulation: None,
            topology: Topology::single(),
            carry: None,
            resume_position: 0,
        }
    }

    /// Sets the number of samples, for a sampler that gives a part of the dataset to another.
    #[must_use]
    pub fn with_dataset_len(self, dataset_len: u64) -> Self {
        Self { dataset_len, ..self }
    }

    /// Sets the seed.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets the epoch.
    #[must_use]
    pub fn with_epoch(self, epoch: u64) -> Self {
        Self { epoch, ..self }
    }

    /// Sets the rows in one rank's batch; 0 counts as 1.
    #[must_use]
    pub fn with_batch_size(self, batch_size: usize) -> Self {
        Self { batch_size: batch_size.max(1), ..self }
    }

    /// Sets whether a short last batch is dropped.
    #[must_use]
    pub fn with_drop_last(self, drop_last: bool) -> Self {
        Self { drop_last, ..self }
    }

    /// Sets how many of a rank's batches make one optimizer step; 0 counts as 1.
    ///
    /// The epoch is then whole optimizer steps, each with the batches that one step on `batches`
    /// times as many ranks would have.
    #[must_use]
    pub fn with_accumulation(self, batches: usize) -> Self {
        Self { accumulation: Some(batches.max(1)), ..self }
    }

    /// Sets the rank that the plan is for.
    #[must_use]
    pub fn with_topology(self, topology: Topology) -> Self {
        Self { topology, ..self }
    }

    /// The number of samples in the dataset.
    pub fn dataset_len(&self) -> u64 {
        self.dataset_len
    }

    /// The loader's seed.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// The epoch, from 0.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// The rows in one rank's batch.
    pub fn batch_size(&self) -> usize {
        self.batch_size
    }

    /// Whether a short last batch is dropped.
    pub fn drop_last(&self) -> bool {
        self.drop_last
    }

    /// How many of a rank's batches make one optimizer step, if that was set.
    pub fn accumulation(&self) -> Option<usize> {
        self.accumulation
    }

    /// The rank that the plan is for.
    pub fn topology(&self) -> Topology {
        self.topology
    }

    /// A generator keyed by seed and epoch, the same on every rank.
    pub fn rng(&self) -> KeyedRng {
        self.key(Purpose::Order).rng()
    }

    pub(crate) fn key(&self, purpose: Purpose) -> Key {
        Key::new(purpose, self.seed).with(self.epoch)
    }

    pub(crate) fn dealing(&self) -> Dealing {
        let (ranks, batch_size) = (self.topology().world_size(), self.batch_size());
        Dealing { ranks, batch_size, accumulation: self.accumulation() }
    }

    pub(super) fn seats(&self) -> Seats {
        Seats {
            rank: self.topology.rank().into(),
            ranks: self.topology.world_size().into(),
            accumulation: self.accumulation.unwrap_or(1) as u64,
        }
    }
}

/// Who takes the batches of an optimizer step.
///
/// A step has one seat for each batch in it, and samplers deal to seats. A rank takes the seats
/// `rank`, `rank + ranks` and so on in turn, so only the number of seats shapes the batches.
#[derive(Clone, Copy, Debug)]
pub(super) struct Seats {
    pub(super) rank: u64,
    pub(super) ranks: u64,
    pub(super) accumulation: u64,
}

impl Seats {
    pub(super) fn count(self) -> u64 {
        self.ranks.saturating_mul(self.accumulation)
    }

    /// The optimizer step that this rank's `step` belongs to, and its seat there.
    pub(super) fn of_step(self, step: u64) -> (u64, u64) {
        (step / self.accumulation, step % self.accumulation * self.ranks + self.rank)
    }

    pub(super) fn check(self) -> Result<Self> {
        if self.accumulation > MAX_ACCUMULATION as u64 {
            let message = format!(
                "accumulating {} batches is past the limit of {MAX_ACCUMULATION}",
                self.accumulation
            );
            return Err(Error::new(ErrorKind::Limit, message));
        }
        Ok(self)
    }

    /// Saved states hold this text.
    pub(super) fn layout(self) -> String {
        match self.accumulation {
            1 => format!("ranks={}", self.ranks),
            batches => format!("ranks={}, accumulate={batches}", self.ranks),
        }
    }
}
