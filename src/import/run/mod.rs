//! One import from start to end: its files, its threads and its output.

mod builder;
mod collector;
mod event;
mod fields;
mod labels;
mod partitions;
mod paths;
mod pipeline;
mod remote;
mod saved_dataset;
mod shards;
mod shuffle;

pub use builder::Import;
pub use event::Event;
pub(super) use event::{Observer, tell};
#[cfg(feature = "image")]
pub(crate) use labels::read_labels;
pub(super) use partitions::extend as add_partitions;
