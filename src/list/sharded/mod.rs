//! Many list files as one dataset, local or remote.

mod handle;
mod manifest;
mod open;
mod probe;
mod remote;
mod shards;
mod writer;

pub use handle::ShardedList;
pub use writer::ShardWriter;
#[cfg(feature = "import")]
pub(crate) use {
    manifest::{is_of_shard, manifest_of},
    probe::is_manifest,
    writer::{OldShards, manifest_at},
};
