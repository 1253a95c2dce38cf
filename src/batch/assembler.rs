//! What [`Rows`](super::Rows) asks of the loader, which knows nothing of the samples' type.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::budget::Ticket;
use super::pool::Lease;
use super::recycle::ReturnQueue;
use super::stage::StageCell;
use crate::dataset::Context;
use crate::rng::Key;
use crate::{BoxError, Result};

/// What a batch tells the statistics of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Counted {
    /// Rows that were meant for a device, by the reason why the host worked on them.
    #[cfg_attr(not(feature = "image"), expect(dead_code))]
    OnHost(&'static str),
    /// What is delivered, but is most likely not what its user meant.
    Flaw(&'static str),
}

pub(crate) type Counts = BTreeMap<Counted, u64>;

/// Which batch of the job this is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub(crate) epoch: u64,
    pub(crate) step: u64,
    /// The saved state's position before the batch.
    pub(crate) position: u64,
}

/// The keys of a collator's random streams.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CollatorKeys {
    /// Awaits a row's position. It is apart from the sample's own stream, so that it is the same
    /// whether or not the collator collected the samples first.
    pub(crate) row: Key,
    pub(crate) batch: Key,
}

/// One try at a row, with the sample that the context names.
pub(crate) type Attempt<'a> = dyn FnMut(&mut Context, &StageCell) -> Result<(), BoxError> + 'a;

/// A worker, at work on some rows of a batch.
pub(crate) trait RowRunner {
    /// Makes `attempt` with the row's sample, then with stand-ins while it fails. An error here
    /// is the batch's failure, whatever the collator does with it.
    fn run(&mut self, row: usize, attempt: &mut Attempt<'_>) -> Result<()>;
}

/// The worker that runs a batch's collator.
pub(crate) trait Assembler: RowRunner {
    fn indices(&self) -> &[u64];
    fn valid(&self) -> &[bool];
    fn reference(&self) -> Option<u64>;
    fn place(&self) -> Place;
    fn keys(&self) -> CollatorKeys;

    fn lease(&mut self, bytes: usize) -> Result<Lease>;
    fn ticket(&mut self) -> &mut Ticket;
    fn returns(&self) -> &Arc<ReturnQueue>;

    fn counts(&mut self) -> &mut Counts;

    /// Whether the rows cost enough to be worth other workers' help.
    fn is_worth_sharing(&self) -> bool;
    /// Runs `work` here and on any workers that come to help, and waits for all of them. `work`
    /// must return only when no row is left to start.
    fn share(&mut self, work: &(dyn Fn(&mut dyn RowRunner) + Sync)) -> Result<()>;

    /// How many stand-ins have been tried in this batch.
    fn stand_ins(&self) -> u64;
    /// Gets ready to load the rows once more.
    fn rewind(&mut self) -> Result<()>;
}
