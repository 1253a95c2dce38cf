//! A serialized list that a machine holds once.
//!
//! A [`SerializedList`] is its records' bytes and a table of offsets, in one read-only mapping
//! that every thread and rank shares. [`ListWriter`] builds one in memory or as a file. A
//! [`ShardedList`] reads many such files as one, from a disk or by URL.

mod codec;
mod coldness;
mod fields;
mod format;
mod message_pack;
mod raw;
mod read_ahead;
mod serialized;
mod sharded;
mod spool;
mod store;
mod writer;

pub use codec::Codec;
#[cfg(feature = "image")]
pub(crate) use fields::field_names;
pub(crate) use fields::{AbsentFields, field};
#[cfg(any(feature = "image", feature = "import"))]
pub(crate) use fields::{fields, items};
pub(crate) use format::MAGIC;
pub(crate) use message_pack::{Token, token};
pub use serialized::SerializedList;
#[cfg(feature = "import")]
pub(crate) use serialized::unreadable;
#[cfg(feature = "import")]
pub(crate) use sharded::{OldShards, is_manifest, is_of_shard, manifest_at, manifest_of};
pub use sharded::{ShardWriter, ShardedList};
pub use writer::ListWriter;
