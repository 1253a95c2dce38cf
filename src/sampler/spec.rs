//! The inputs of a plan.

use crate::rng::{Key, Purpose};
use crate::{KeyedRng, Topology};

/// Everything that a [`Sampler`](super::Sampler) may base an epoch's plan on.
#[derive(Clone, Debug)]
pub struct EpochSpec {
    dataset_len: u64,
    seed: u64,
    epoch: u64,
    batch_size: usize,
    drop_last: bool,
    topology: Topology,
    /// What the sampler keeps in the state; `None` outside a loader.
    pub(super) carry: Option<Vec<u64>>,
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
            topology: Topology::single(),
            carry: None,
            resume_position: 0,
        }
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

    pub(super) fn rank_and_world(&self) -> (u64, u64) {
        (self.topology.rank().into(), self.topology.world_size().into())
    }
}
