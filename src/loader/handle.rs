//! The loader as its user holds it.

use std::fmt;
use std::marker::PhantomData;

use super::delivery::Delivery;
use super::source::Drawn;
use super::stats::Stats;
use crate::State;
use crate::batch::Summary;

/// Streams batches of `T`, prepared ahead by its own threads.
///
/// ```
/// use batchline::Loader;
///
/// let mut loader = Loader::builder(vec![1, 2, 3, 4, 5]).batch_size(2).build()?;
/// let mut sum = 0;
/// for batch in loader.epoch() {
///     sum += batch?.iter().sum::<i32>();
/// }
/// assert_eq!(sum, 15);
/// # Ok::<(), batchline::Error>(())
/// ```
///
/// Dropping it stops its threads. It waits up to a second for them, so stuck user code cannot
/// hold it. In a child of `fork`, its passes give an error, and dropping it does nothing.
pub struct Loader<T> {
    pub(super) delivery: Delivery,
    payload: PhantomData<fn(T)>,
}

impl<T> Loader<T> {
    pub(super) fn new(delivery: Delivery) -> Self {
        Self { delivery, payload: PhantomData }
    }

    /// The number of batches in the present epoch, the same on every rank. For a stream
    /// without [`steps_per_epoch`](super::Builder::steps_per_epoch) it is `u64::MAX`.
    pub fn steps(&self) -> u64 {
        self.delivery.steps_left().end
    }

    /// The point before the next batch of the latest pass. After an error, that is the batch
    /// which failed. After an epoch was dropped early, it is where you stopped, so a resume
    /// finishes that epoch; resume with [`epoch_at`](Self::epoch_at) to skip the rest instead.
    pub fn state(&self) -> State {
        self.delivery.state().clone()
    }

    /// What a [`Mix`](crate::Mix) has drawn from each of its sources, up to the [`state`](Self::state).
    pub fn drawn(&self) -> Vec<Drawn> {
        self.delivery.drawn()
    }

    /// What all ranks must agree on, for a check before the first step.
    pub fn summary(&self) -> Summary {
        self.delivery.summary()
    }

    /// Throughput, waiting times and the bottleneck so far.
    pub fn stats(&self) -> Stats {
        self.delivery.stats()
    }

    /// Starts the statistics' counts and times afresh, for instance after a warm-up.
    pub fn reset_stats(&mut self) {
        self.delivery.reset_stats();
    }
}

impl<T> fmt::Debug for Loader<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader").field("state", self.delivery.state()).finish_non_exhaustive()
    }
}
