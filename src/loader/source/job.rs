//! What a source hands out.

use std::ops::Range;
use std::sync::Arc;

use futures::future::BoxFuture;

use super::crew::Crew;
use crate::batch::{Cursor, Dealing, Place};
use crate::dataset::{Fetch, InHand, MemoryHint, Traffic};
use crate::rng::{Key, Purpose};
use crate::sampler::{EpochSpec, IndexBatch};
use crate::{Error, KeyedRng, Result, State};

/// So many failures of one batch are told; the rest are only counted.
const MOST_LISTED: usize = 1000;

pub(crate) type Jobs<'a> = Box<dyn Iterator<Item = Result<Turn>> + 'a>;
pub(crate) type Vote = BoxFuture<'static, Result<Verdict>>;

/// Gives the jobs of the pass that starts at any cursor.
pub(crate) trait Source: Send + Sync {
    /// What is known of the pass before its first job. The trainer's thread may ask too.
    fn outline(&self, from: Cursor) -> Result<Outline>;

    /// The pass's jobs in order. The last is marked, or an end follows it, or a vote ends the pass.
    /// This runs on the sampler actor.
    fn jobs<'a>(&'a self, from: Cursor, crew: &'a Crew) -> Result<Jobs<'a>>;

    /// Moves the trainer's state to the start of a pass. It must not block.
    fn move_state(&self, state: &mut State, to: Cursor) {
        state.move_to(to);
    }

    fn note_delivered(&self, _: &Label) {}

    /// Asks the other ranks whether the next batch is one, or tells them of a failure. The trainer's
    /// thread does this, so that it has its place among the trainer's own collectives.
    fn vote(&self, _: Result<&Label, &Error>) -> Option<Vote> {
        None
    }

    /// Makes the next pass take the data as it then is. It must not block.
    fn refresh(&self) {}

    /// Warns if the data is no longer what the passes are planned for.
    fn warn_if_changed(&self) {}

    /// All downloads so far; `None` if the data is local.
    fn traffic(&self) -> Option<Traffic>;

    /// A sample as a message should call it.
    fn describe(&self, index: u64) -> String;

    /// What a mix has drawn before `state`.
    fn drawn(&self, _: &State) -> Vec<Drawn> {
        Vec::new()
    }
}

/// What a [`Mix`](crate::Mix) has drawn from one source, over all ranks and all earlier runs.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Drawn {
    /// The source's name.
    pub name: String,
    /// Its samples.
    pub samples: u64,
    /// Their tokens, padding included, if they are windows or packed rows.
    pub tokens: Option<u64>,
    /// How often it has been gone through. For shards this counts whole ones, in this rank's lanes.
    pub epochs: f64,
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

#[derive(Clone, Copy, Debug)]
pub(crate) enum BadSamples {
    Refuse,
    Count(u64),
    Share(f64),
}

impl BadSamples {
    /// How many may be skipped in an epoch of `rows`.
    pub(super) fn of(self, rows: u64) -> u64 {
        match self {
            Self::Refuse => 0,
            Self::Count(count) => count,
            // The nudge keeps 0.29 of 100 from rounding down to 28.
            Self::Share(share) => (share * rows as f64 + 1e-9) as u64,
        }
    }
}

/// Bad samples and shards that were passed over.
#[derive(Clone, Default)]
pub(crate) struct Skipped {
    pub(crate) count: u64,
    pub(crate) listed: Vec<Error>,
}

impl Skipped {
    pub(crate) fn extend(&mut self, failures: impl IntoIterator<Item = Error>) {
        for failure in failures {
            self.count += 1;
            self.listed.extend((self.listed.len() < MOST_LISTED).then_some(failure));
        }
    }

    /// Adds those of a stream's window. Where all is bad no batch would ever be full, so this fails
    /// as soon as one batch has more than are `allowed`.
    pub(super) fn enter<'a>(
        &mut self,
        failures: impl Iterator<Item = &'a Error>,
        allowed: u64,
    ) -> Result<()> {
        self.extend(failures.cloned());
        self.check(0, allowed)
    }

    pub(crate) fn append(&mut self, more: Self) {
        self.count += more.count - more.listed.len() as u64;
        self.extend(more.listed);
    }

    /// Fails if these, after `earlier` others, are more than `allowed`.
    pub(crate) fn check(&self, earlier: u64, allowed: u64) -> Result<()> {
        let left = allowed.saturating_sub(earlier);
        match self.listed.get(left as usize).or(self.listed.last()).filter(|_| self.count > left) {
            None => Ok(()),
            Some(failure) if allowed == 0 => Err(failure.clone()),
            Some(failure) => Err(failure
                .clone()
                .context(format_args!("more than the {allowed} bad samples allowed in an epoch"))),
        }
    }
}

#[allow(clippy::large_enum_variant, reason = "a box would cost every batch an allocation")]
pub(crate) enum Turn {
    Job(Job),
    End(End),
}

/// The end of a pass whose last batch was not known to be that.
pub(crate) struct End {
    pub(crate) skipped: Skipped,
    /// Whether no pass can follow.
    pub(crate) is_last: bool,
}

pub(crate) enum Verdict {
    /// With the state after the batch, which only all ranks together know.
    Deliver(State),
    End(End),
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
    pub(crate) progress: Option<Box<Progress>>,
}

/// How far a batch has taken a stream.
pub(crate) struct Progress {
    pub(crate) skipped: Skipped,
    pub(super) reached: u64,
    /// Whether this rank has the samples for the step.
    pub(super) goes_on: bool,
}

/// The keys of an epoch's random streams. Each awaits a position.
#[derive(Clone, Copy)]
pub(crate) struct Keys {
    pub(crate) sample: Key,
    pub(crate) row: Key,
    pub(crate) batch: Key,
    pub(crate) stand_in: Key,
}

impl Keys {
    pub(super) fn new(spec: &EpochSpec) -> Self {
        Self {
            sample: spec.key(Purpose::Sample),
            row: spec.key(Purpose::Row),
            batch: spec.key(Purpose::Batch),
            stand_in: spec.key(Purpose::StandIn),
        }
    }
}

/// The way to a job's samples.
pub(crate) trait Samples: Send + Sync {
    /// What must be done before `indices` are loaded. It may be asked again for the same ones.
    fn fetch(&self, indices: &[u64]) -> Option<Fetch>;

    /// Appends where in memory each of `indices` is read from, or nothing.
    fn memory_hints(&self, indices: &[u64], found: &mut Vec<MemoryHint>);

    /// The sample that stands in for a bad one of `rows`, after `tries` others have failed too.
    fn stand_in(&self, rows: &IndexBatch, tries: u64, rng: &mut KeyedRng) -> Result<u64>;

    /// The samples themselves, if the job holds them.
    fn in_hand(self: Arc<Self>) -> Option<InHand> {
        None
    }
}
