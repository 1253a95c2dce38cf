//! Host memory that the GPU reads directly.

use std::ptr::NonNull;
use std::slice;
use std::sync::Arc;

use cudarc::driver::{CudaContext, result, sys};

use super::capture::CaptureGuard;
use super::driver::{failed, warn_of_leak};
use crate::batch::{Block, HostMemory};
use crate::{Error, ErrorKind, Result};

pub(super) struct PinnedAllocator(pub(super) Arc<CudaContext>);

impl HostMemory for PinnedAllocator {
    fn allocate(&self, bytes: usize) -> Result<Box<dyn Block>> {
        Ok(Box::new(PinnedBlock::new(&self.0, bytes)?))
    }
}

pub(super) struct PinnedBlock {
    start: NonNull<u8>,
    len: usize,
    context: Arc<CudaContext>,
}

// SAFETY: the block owns its memory as a `Box<[u8]>` does, and any thread may free it.
unsafe impl Send for PinnedBlock {}
// SAFETY: a shared reference only reads.
unsafe impl Sync for PinnedBlock {}

impl PinnedBlock {
    pub(super) fn new(context: &Arc<CudaContext>, len: usize) -> Result<Self> {
        let _guard = CaptureGuard::new();
        let action = format!("pinning {len} bytes of host memory");
        context.bind_to_thread().map_err(failed(&action))?;
        // Not write-combined, as cudarc's own is: decoders read back what they write.
        // SAFETY: the context is current, and the memory is zeroed below before any read.
        let start = unsafe { result::malloc_host(len, sys::CU_MEMHOSTALLOC_PORTABLE) }
            .map_err(failed(&action))?;
        let start = NonNull::new(start.cast::<u8>())
            .ok_or_else(|| Error::new(ErrorKind::Device, format!("{action} gave no memory")))?;
        // SAFETY: the allocation is `len` bytes long.
        unsafe { start.write_bytes(0, len) };
        Ok(Self { start, len, context: Arc::clone(context) })
    }
}

impl Block for PinnedBlock {
    #[inline]
    fn bytes(&self) -> &[u8] {
        // SAFETY: the block owns `len` initialised bytes.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }

    #[inline]
    fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above; while a copy reads the block, its owner is out of everyone's reach.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl Drop for PinnedBlock {
    fn drop(&mut self) {
        let _guard = CaptureGuard::new();
        let freed = self.context.bind_to_thread().and_then(|()| {
            // SAFETY: the memory came from `malloc_host`, and no copy reads it any more.
            unsafe { result::free_host(self.start.as_ptr().cast()) }
        });
        warn_of_leak(freed.map_err(failed("freeing pinned memory")));
    }
}
