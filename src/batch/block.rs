//! The host memory behind an array.

use std::any::Any;

use crate::sys::pages;
use crate::{Error, ErrorKind, Result};

/// Every block starts on a cache line.
const ALIGNMENT: usize = 64;

/// Initialised memory, aligned to [`ALIGNMENT`].
pub(crate) trait Block: Any + Send + Sync {
    fn bytes(&self) -> &[u8];
    fn bytes_mut(&mut self) -> &mut [u8];
}

/// Where a pool gets new blocks: the heap, or a device's pinned memory.
pub(crate) trait HostMemory: Send + Sync {
    /// A block of exactly `bytes` bytes, which is a positive multiple of [`ALIGNMENT`].
    fn allocate(&self, bytes: usize) -> Result<Box<dyn Block>>;
}

pub(super) struct Heap;

struct HeapBlock {
    storage: Vec<u8>,
    start: usize,
}

impl HostMemory for Heap {
    fn allocate(&self, bytes: usize) -> Result<Box<dyn Block>> {
        if bytes >= pages::HUGE_PAGE {
            return Ok(Box::new(pages::allocate(bytes).map_err(|_| out_of_memory(bytes))?));
        }
        let mut storage: Vec<u8> = bytemuck::allocation::try_zeroed_vec(bytes + ALIGNMENT)
            .map_err(|()| out_of_memory(bytes))?;
        let start = storage.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        storage.truncate(start + bytes);
        Ok(Box::new(HeapBlock { storage, start }))
    }
}

impl Block for HeapBlock {
    #[inline]
    fn bytes(&self) -> &[u8] {
        &self.storage[self.start..]
    }

    #[inline]
    fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.storage[self.start..]
    }
}

impl Block for pages::Pages {
    #[inline]
    fn bytes(&self) -> &[u8] {
        self
    }

    #[inline]
    fn bytes_mut(&mut self) -> &mut [u8] {
        self
    }
}

fn out_of_memory(bytes: usize) -> Error {
    Error::new(ErrorKind::Limit, format!("no memory for a batch buffer of {bytes} bytes"))
}

/// Rounds up by at most an eighth, so that batches of changing shape can share blocks.
pub(crate) fn size_class(bytes: usize) -> Result<usize> {
    if bytes > isize::MAX as usize / 2 {
        return Err(out_of_memory(bytes));
    }
    Ok(bytes.max(1).next_multiple_of((bytes.next_power_of_two() / 16).max(ALIGNMENT)))
}
