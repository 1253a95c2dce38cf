//! What a source hands out.

use std::ops::Range;
use std::sync::Arc;

use crate::batch::{Cursor, Dealing, Place};
use crate::dataset::{Fetch, MemoryHint, Traffic};
use crate::rng::Key;
use crate::sampler::IndexBatch;
use crate::{KeyedRng, Result, State};

/// Gives the jobs of the pass that starts at any cursor.
pub(crate) trait Source: Send + Sync {
    /// What is known of the pass before its first job. The trainer's thread may ask too.
    fn outline(&self, from: Cursor) -> Result<Outline>;

    /// The pass's jobs in order, the last of them marked. This runs on the sampler actor.
    fn jobs(&self, from: Cursor) -> Result<Box<dyn Iterator<Item = Result<Job>>>>;

    /// Makes the next pass take the data as it then is. It must not block.
    fn refresh(&self);

    /// Warns if the data is no longer what the passes are planned for.
    fn warn_if_changed(&self);

    /// All downloads so far; `None` if the data is local.
    fn traffic(&self) -> Option<Traffic>;

    /// A sample as a message should call it.
    fn describe(&self, index: u64) -> String;
}

/// A pass, as the trainer's end sees it.
#[derive(Clone, Debug)]
pub(crate) struct Outline {
    pub(crate) start: State,
    /// Only reported, unless it is empty; a [`Label`] says where the pass ends.
    pub(crate) steps: Range<u64>,
    /// How many bad samples may be skipped.
    pub(crate) skip_budget: u64,
    pub(crate) dealing: Dealing,
}

/// One batch to make.
pub(crate) struct Job {
    pub(crate) rows: IndexBatch,
    pub(crate) samples: Arc<dyn Samples>,
    pub(crate) keys: Keys,
    pub(crate) label: Label,
    /// Reading ahead for later batches, which nobody waits for.
    pub(crate) ahead: Option<Fetch>,
}

/// What the trainer learns with a batch.
pub(crate) struct Label {
    pub(crate) place: Place,
    pub(crate) state_after: State,
    pub(crate) ends_optimizer_step: bool,
    pub(crate) ends_pass: bool,
}

/// The keys of an epoch's random streams. Each awaits a position.
#[derive(Clone, Copy)]
pub(crate) struct Keys {
    pub(crate) sample: Key,
    pub(crate) row: Key,
    pub(crate) batch: Key,
    pub(crate) stand_in: Key,
}

/// The way to a job's samples.
pub(crate) trait Samples: Send + Sync {
    /// What must be done before `indices` are loaded. It may be asked again for the same ones.
    fn fetch(&self, indices: &[u64]) -> Option<Fetch>;

    /// Appends where in memory each of `indices` is read from, or nothing.
    fn memory_hints(&self, indices: &[u64], found: &mut Vec<MemoryHint>);

    /// The sample that stands in for a bad one of `rows`, after `tries` others have failed too.
    fn stand_in(&self, rows: &IndexBatch, tries: u64, rng: &mut KeyedRng) -> u64;
}
