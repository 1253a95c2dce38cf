//! From seed, epoch and step to indices. Nothing here starts a thread or does I/O.
//!
//! Saved states refer to these orders, so each stays the same in every release.

mod base;
mod block;
mod buckets;
mod carry;
pub(crate) mod comb;
mod global;
mod group;
mod index_batch;
mod lanes;
mod mixed;
mod order;
mod plan;
mod registry;
mod repeated;
mod runs;
mod schedule;
mod spec;
#[cfg(test)]
mod tests;
mod weighted;

pub use crate::rng::Permutation;
pub use base::Sampler;
pub use block::BlockShuffle;
pub use buckets::LengthBuckets;
pub use global::{Global, Local};
pub use group::Group;
pub use index_batch::IndexBatch;
pub use lanes::Lanes;
pub use mixed::Mixed;
pub use plan::Plan;
pub use registry::{Config, Registry};
pub use repeated::Repeated;
pub use spec::EpochSpec;
pub use weighted::Weighted;

pub(crate) use index_batch::check_rows;
pub(crate) use runs::Runs;
pub(crate) use schedule::{Pass, Schedule};
