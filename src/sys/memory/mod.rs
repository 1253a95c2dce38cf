//! Mappings, sealed memory, atomic files and the page cache.

mod available;
mod cache;
mod file_system;
mod mapping;
mod pending;
mod sealed;
mod stamp;

pub(crate) use available::available_memory;
pub(crate) use cache::{
    append_exact_at, is_cached, read_ahead, read_exact_at, start_writeback, warm, warm_address,
};
pub(crate) use file_system::is_on_network;
pub(crate) use mapping::Mapping;
pub(crate) use pending::PendingFile;
pub(crate) use sealed::MemoryFile;
pub(crate) use stamp::Stamp;
