//! A hash of blocks from all over a file. Saved states hold it, so nothing here may change.

use std::fs::File;
use std::io;

use xxhash_rust::xxh3::Xxh3Default;

use crate::sys::memory::{read_ahead, read_exact_at};

const BLOCK: u64 = 4096;
/// Shared out among a dataset's files, so that opening many takes few more reads than files.
const BLOCKS_IN_ALL: u64 = 4096;
const FEWEST_BLOCKS: u64 = 2;
const MOST_BLOCKS: u64 = 512;

/// Cuts one of `files` files into equal parts, and hashes the last block of each.
pub(super) fn sample(file: &File, size: u64, files: usize) -> io::Result<u64> {
    let parts = (BLOCKS_IN_ALL / files as u64).clamp(FEWEST_BLOCKS, MOST_BLOCKS);
    let part = size.div_ceil(parts).max(BLOCK);
    let blocks = (0..size.div_ceil(part)).map(|number| {
        let end = size.min((number + 1) * part);
        end.saturating_sub(BLOCK).max(number * part)..end
    });
    // Asked for all at once, they cost one wait for the disk.
    blocks.clone().for_each(|block| read_ahead(file, block));
    let (mut hasher, mut buffer) = (Xxh3Default::new(), [0; BLOCK as usize]);
    for block in blocks {
        let bytes = &mut buffer[..(block.end - block.start) as usize];
        read_exact_at(file, bytes, block.start)?;
        hasher.update(bytes);
    }
    Ok(hasher.digest())
}
