//! What every format shares: the settings, the input files and the threads.

mod builder;
pub(super) mod chunk;
pub(super) mod fields;
pub(super) mod input;
mod paths;
pub(super) mod pipeline;
pub(super) mod settings;
mod shards;

pub use builder::Import;
pub use pipeline::Event;
