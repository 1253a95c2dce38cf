//! From seed, epoch and step to indices. Nothing here starts a thread or does I/O.
//!
//! Saved states refer to these orders, so each stays the same in every release.

mod block;
mod buckets;
mod global;
mod group;
mod mixed;
mod plan;
mod registry;
mod schedule;
mod spec;
mod weighted;

pub use crate::rng::Permutation;
pub use block::BlockShuffle;
pub use buckets::LengthBuckets;
pub use global::{Global, Local};
pub use group::Group;
pub use mixed::Mixed;
pub use plan::{IndexBatch, Plan};
pub use registry::{Config, Registry};
pub use spec::EpochSpec;
pub use weighted::Weighted;

pub(crate) use schedule::{Pass, Schedule};

use std::fmt;

use crate::{Error, Result};

/// Decides which samples make up each batch of an epoch.
///
/// ```
/// use batchline::sampler::{EpochSpec, Plan, Sampler};
///
/// struct Backwards;
///
/// impl Sampler for Backwards {
///     fn describe(&self) -> String {
///         "backwards".into()
///     }
///
///     fn plan(&self, spec: &EpochSpec) -> batchline::Result<Plan> {
///         let len = spec.dataset_len();
///         Ok(Plan::from_order(spec, len, move |positions| {
///             positions.iter_mut().for_each(|position| *position = len - 1 - *position);
///         }))
///     }
/// }
///
/// let plan = Backwards.plan(&EpochSpec::new(5).with_batch_size(2))?;
/// assert_eq!(plan.batch(0)?.indices(), [4, 3]);
/// # Ok::<(), batchline::Error>(())
/// ```
pub trait Sampler: Send + Sync + 'static {
    /// The sampler's name and every setting that changes its order, in a few words. It is saved
    /// in the [`State`](crate::State), and a resume is refused if it differs.
    fn describe(&self) -> String;

    /// One rank's plan for one epoch. The same `spec` must always give the same plan, and every
    /// rank the same number of steps.
    fn plan(&self, spec: &EpochSpec) -> Result<Plan>;

    /// What to keep in the state, given what the run that is resumed kept there.
    #[doc(hidden)]
    fn carry(&self, _: sealed::Resumed<'_>) -> Result<Vec<u64>> {
        Ok(Vec::new())
    }
}

mod sealed {
    /// Cannot be named outside the crate, so [`Sampler::carry`](super::Sampler::carry) can be
    /// neither called nor overridden there.
    #[derive(Debug)]
    pub struct Resumed<'a>(pub(super) Option<&'a crate::State>);
}

impl Sampler for Box<dyn Sampler> {
    fn describe(&self) -> String {
        (**self).describe()
    }

    fn plan(&self, spec: &EpochSpec) -> Result<Plan> {
        (**self).plan(spec)
    }

    fn carry(&self, resumed: sealed::Resumed<'_>) -> Result<Vec<u64>> {
        (**self).carry(resumed)
    }
}

impl fmt::Debug for dyn Sampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe())
    }
}

fn check_positive(what: &str, value: u64) -> Result<()> {
    if value == 0 {
        return Err(Error::config(format!("the {what} must be at least 1")));
    }
    Ok(())
}

/// Checks a sampler that was built from one fact per sample against the dataset.
fn check_covers(what: &str, count: u64, spec: &EpochSpec) -> Result<()> {
    if count != spec.dataset_len() {
        let len = spec.dataset_len();
        return Err(Error::config(format!(
            "the sampler has {what} for {count} samples, but the dataset has {len}"
        )));
    }
    Ok(())
}
