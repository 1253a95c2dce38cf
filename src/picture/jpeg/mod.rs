//! A JPEG decoder that does only the work that a region of the picture needs.
//!
//! Other decoders cannot start in the middle of a scan, and most fill a truncated one with grey.

mod bits;
mod cache;
mod excerpt;
mod fault;
mod file;
mod header;
mod huffman;
mod index;
mod interleaved;
mod multiscan;
mod offload;
mod paint;
mod pieces;
mod sequential;
mod standard_tables;
mod steps;
mod tables;
mod units;

pub(crate) use cache::IndexCache;
pub(super) use excerpt::Excerpt;
pub(super) use file::Jpeg;
pub(crate) use file::Scratch;
