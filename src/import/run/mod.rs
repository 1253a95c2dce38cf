//! One import from start to end: its files, its threads and its output.

mod builder;
mod collector;
mod event;
mod fields;
mod paths;
mod pipeline;
mod shards;

pub use builder::Import;
pub use event::Event;
