//! Files as the shards of a stream: each is read alone, when a lane comes to it.

mod own_format;
mod reading;
mod records;
mod set;
mod shards;

pub use own_format::ShardFormat;
pub(crate) use records::{Records, Start};
pub(crate) use set::ShardSet;
pub use shards::Shards;
