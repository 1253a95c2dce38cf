//! The loader: its builder, actors, streams and statistics.
//!
//! The sampler actor queues a reply slot for each batch, in order, and hands the job with the
//! other end to whichever loader actor is free. The trainer reads the slots, so batches arrive
//! in order with no reorder buffer, and a dropped end is a failure that it sees.

mod builder;
mod delivery;
mod doze;
mod filter_map;
mod loader_actor;
mod messages;
mod monitor;
mod pipeline;
mod prefetch_actor;
mod recipe;
mod rows;
mod sampler_actor;
mod source;
mod stats;
mod stream;
mod to_device;
mod warmer;
mod watchdog;

pub use builder::{Builder, Host};
pub use filter_map::filter_map;
pub use stats::{StageStats, Stats};
pub use stream::{Batches, Epoch, Iter};
pub use to_device::ToDevice;

#[cfg(feature = "burn")]
pub(crate) use recipe::Recipe;

use std::fmt;
use std::task::{Context, Poll};

use crate::batch::{Put, Summary};
use crate::dataset::IntoDataset;
use crate::{Batch, Result, State};
use delivery::Delivery;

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
/// hold it.
pub struct Loader<T> {
    delivery: Delivery,
    /// Set if used payloads go back to the loader actors to be dropped.
    put: Option<Put<T>>,
}

impl Loader<()> {
    /// Starts describing a loader over a [`Dataset`](crate::Dataset) or a `Vec`.
    pub fn builder<D: IntoDataset>(dataset: D) -> Builder<D::Item> {
        Builder::new(dataset.into_dataset())
    }
}

impl<T> Loader<T> {
    /// A pass over the next epoch, even if the last was dropped early or ended in an error. The
    /// first call after a resume finishes the saved epoch.
    pub fn epoch(&mut self) -> Epoch<'_, T> {
        self.delivery.begin(None);
        Epoch::new(self)
    }

    /// A pass over epoch number `epoch`; [`epoch`](Self::epoch) then goes on after it. As the
    /// first call after a resume, with the saved epoch's number, it finishes that epoch.
    pub fn epoch_at(&mut self, epoch: u64) -> Epoch<'_, T> {
        self.delivery.begin(Some(epoch));
        Epoch::new(self)
    }

    /// Turns the loader into one stream over epoch after epoch, for training by steps.
    pub fn into_batches(self) -> Batches<T> {
        Batches::new(self)
    }

    /// The number of batches in the present epoch, the same on every rank.
    pub fn steps(&self) -> u64 {
        self.delivery.steps()
    }

    /// The point before the next batch of the latest pass. After an error, that is the batch
    /// which failed. After an epoch was dropped early, it is where you stopped, so a resume
    /// finishes that epoch; resume with [`epoch_at`](Self::epoch_at) to skip the rest instead.
    pub fn state(&self) -> State {
        self.delivery.state().clone()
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

impl<T: 'static> Loader<T> {
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Batch<T>>>> {
        self.delivery.poll_next(cx, self.put)
    }
}

impl<T> fmt::Debug for Loader<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader").field("state", self.delivery.state()).finish_non_exhaustive()
    }
}
