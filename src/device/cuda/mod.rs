//! Uploads to an NVIDIA GPU.
//!
//! Four waits order the work, each marked `wait:` for `tests/device/remove-each-wait.sh`.
//! The trainer's thread never blocks in any of them.

#![allow(unsafe_code, reason = "the CUDA back end calls the driver")]

mod array;
mod driver;
mod kernel;
mod pinned;

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fmt, mem};

use cudarc::driver::sys::CUevent_flags;
use cudarc::driver::{CudaEvent, CudaStream, result};

pub use self::array::CudaArray;
use self::array::{Buffer, Delivered};
use self::driver::{Streams, failed};
use self::kernel::Kernel;
use self::pinned::{PinnedAllocator, PinnedBlock};
use super::backend::{Device, Fence, PinnedMemory};
use super::normalize::Normalized;
use crate::batch::{Block, DType, Element, FloatElement, Lease, Pool};
use crate::{Array, BoxError, Error, ErrorKind, Result};

/// From this size on, a copy to pinned memory costs enough to warn of.
const LARGE_BYTES: usize = 1 << 20;

/// An NVIDIA GPU, for a loader's `prefetch_to`.
///
/// Collators write into pinned memory, copies run on a stream of their own, and the trainer's
/// stream waits for each batch while its thread goes on.
pub struct Cuda {
    streams: Arc<Streams>,
    buffers: Arc<Pool<Buffer>>,
    staging: Arc<Pool<PinnedBlock>>,
    kernels: HashMap<DType, Kernel>,
    /// What the copies of the current batch read or write.
    in_use: Vec<Box<dyn Send>>,
    delivered: Delivered,
    unfinished: Arc<Unfinished>,
    has_warned: bool,
}

impl Cuda {
    /// GPU number `ordinal`, for a trainer on CUDA's default stream, legacy or per-thread.
    ///
    /// Fails if there is no driver or no such GPU.
    pub fn new(ordinal: u32) -> Result<Self> {
        Self::beside(&driver::open(ordinal as usize)?.default_stream())
    }

    /// The GPU of `stream`, for a trainer that queues its work there. It needs the feature
    /// `cudarc`.
    #[cfg(feature = "cudarc")]
    pub fn on_stream(stream: &Arc<CudaStream>) -> Result<Self> {
        Self::beside(stream)
    }

    fn beside(stream: &Arc<CudaStream>) -> Result<Self> {
        if !stream.context().is_primary() {
            let message = "the trainer's stream must belong to its GPU's primary context";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let streams = Arc::new(Streams::beside(stream)?);
        let context = Arc::clone(streams.copy.context());
        Ok(Self {
            streams: Arc::clone(&streams),
            buffers: Pool::for_device(move |size| Buffer::new(&streams, size)),
            staging: Pool::for_device(move |size| PinnedBlock::new(&context, size)),
            kernels: HashMap::new(),
            in_use: Vec::new(),
            delivered: Delivered::default(),
            unfinished: Arc::default(),
            has_warned: false,
        })
    }

    /// Keeps `owner` until the copies of the current batch have finished.
    fn keep_while_copying(&mut self, owner: impl Send + 'static) {
        self.in_use.push(Box::new(owner));
    }

    /// Device memory that work queued on the copy stream from now on may overwrite.
    fn buffer(&self, bytes: usize) -> Result<Lease<Buffer>> {
        let buffer = self.buffers.take(bytes)?;
        buffer.wait_for_trainer()?; // wait: before a device buffer is refilled
        Ok(buffer)
    }

    fn copy<T: Element>(&mut self, array: Array<T>) -> Result<Lease<Buffer>> {
        if array.block::<PinnedBlock>().is_none() {
            self.warn_if_unpinned_by_mistake(&array);
            return self.copy_through_staging(array.as_bytes());
        }
        let source: *const [u8] = array.as_bytes();
        self.keep_while_copying(array);
        // SAFETY: the pinned block stays where it is, and `in_use` now owns it.
        unsafe { self.queue_copy(source) }
    }

    /// A loader that had this device's pinned memory would have made the array of it.
    fn warn_if_unpinned_by_mistake(&mut self, array: &Array<impl Element>) {
        let bytes = array.as_bytes().len();
        if bytes >= LARGE_BYTES && array.is_pooled() && !mem::replace(&mut self.has_warned, true) {
            tracing::warn!(
                "an array of {bytes} bytes is not in pinned memory, so each upload costs one more \
                 copy; a device that wraps `Cuda` must forward `Device::pinned_memory`"
            );
        }
    }

    /// A copy from pageable memory would block until the stream's earlier copies are done.
    fn copy_through_staging(&mut self, bytes: &[u8]) -> Result<Lease<Buffer>> {
        // Freeing pinned memory stalls the GPU, so changing shapes share a few coarse sizes.
        let mut block = self.staging.take(bytes.len().next_power_of_two())?;
        block.bytes_mut()[..bytes.len()].copy_from_slice(bytes);
        let source: *const [u8] = &block.bytes()[..bytes.len()];
        self.keep_while_copying(block);
        // SAFETY: the pinned block stays where it is, and `in_use` now owns it.
        unsafe { self.queue_copy(source) }
    }

    /// # Safety
    /// `source` must stay valid and unchanged until the copy has finished.
    unsafe fn queue_copy(&self, source: *const [u8]) -> Result<Lease<Buffer>> {
        let buffer = self.buffer(source.len())?;
        if !source.is_empty() {
            let stream = self.streams.bound_copy_stream()?;
            // SAFETY: the buffer is large enough, and the caller vouches for the source.
            unsafe { result::memcpy_htod_async(buffer.address(), &*source, stream) }
                .map_err(failed("copying to the GPU"))?;
        }
        Ok(buffer)
    }
}

impl Device for Cuda {
    type Array<T: Element> = CudaArray<T>;

    fn upload<T: Element>(&mut self, array: Array<T>) -> Result<CudaArray<T>, BoxError> {
        let shape = array.shape().into();
        Ok(CudaArray::new(self.copy(array)?, shape, &self.delivered))
    }

    fn normalize(&mut self, pixels: Normalized) -> Result<CudaArray<f32>, BoxError> {
        self.normalize_as(pixels)
    }

    fn normalize_as<F: FloatElement>(
        &mut self,
        pixels: Normalized,
    ) -> Result<CudaArray<F>, BoxError> {
        let (shape, len) = (pixels.pixels().shape().into(), pixels.pixels().len());
        let (run_length, channels) = (pixels.run_length(), pixels.coefficients().len());
        let coefficients =
            self.copy_through_staging(bytemuck::cast_slice(pixels.coefficients()))?;
        let bytes = self.copy(pixels.into_pixels())?;
        let floats = self.buffer(len.saturating_mul(size_of::<F>()))?;
        let kernel = match self.kernels.entry(F::DTYPE) {
            Entry::Occupied(loaded) => loaded.into_mut(),
            Entry::Vacant(unloaded) => unloaded.insert(Kernel::load::<F>(&self.streams)?),
        };
        // SAFETY: the buffers have these sizes, and any later use of them is queued behind this.
        unsafe { kernel.launch([&floats, &bytes, &coefficients], len, run_length, channels)? };
        Ok(CudaArray::new(floats, shape, &self.delivered))
    }

    fn finish(&mut self) -> Result<Fence, BoxError> {
        self.buffers.end_batch();
        self.staging.end_batch();
        // Without this flag, a wait for the event spins.
        let sleeping = Some(CUevent_flags::CU_EVENT_BLOCKING_SYNC);
        let done =
            self.streams.copy.record_event(sleeping).map_err(failed("recording an event"))?;
        let mut handover = Handover {
            copies: Some(Copies { done, _in_use: mem::take(&mut self.in_use) }),
            delivered: mem::take(&mut self.delivered),
            streams: Arc::clone(&self.streams),
            unfinished: Arc::clone(&self.unfinished),
        };
        self.unfinished.drain();
        Ok(Fence::new(move || Ok(handover.run()?)))
    }

    fn pinned_memory(&self) -> Option<PinnedMemory> {
        Some(PinnedMemory(Arc::new(PinnedAllocator(Arc::clone(self.streams.copy.context())))))
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        // Copies of a batch that was never finished may still be reading. After an error none is.
        if !self.in_use.is_empty() {
            let _ = self.streams.copy.synchronize();
        }
    }
}

impl fmt::Debug for Cuda {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Cuda({})", self.streams.copy.context().ordinal())
    }
}

/// One batch's copies, and the memory that they need until they are done.
struct Copies {
    done: CudaEvent,
    _in_use: Vec<Box<dyn Send>>,
}

impl Drop for Copies {
    fn drop(&mut self) {
        // An error here is the context's, and the next upload reports it.
        let _ = self.done.synchronize(); // wait: before a pinned buffer is refilled
    }
}

/// Copies that were still running when their batch left the loader, oldest first.
#[derive(Default)]
struct Unfinished(Mutex<VecDeque<Copies>>);

impl Unfinished {
    fn lock(&self) -> MutexGuard<'_, VecDeque<Copies>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for all but the newest, which bounds the pinned memory that a trainer can tie up by
    /// running ahead of its GPU.
    fn drain(&self) {
        loop {
            let mut queue = self.lock();
            let is_backlog = queue.len() > 1;
            let Some(oldest) = queue.pop_front_if(|copies| is_backlog || copies.done.is_complete())
            else {
                return;
            };
            drop(queue);
            drop(oldest);
        }
    }
}

struct Handover {
    copies: Option<Copies>,
    delivered: Delivered,
    streams: Arc<Streams>,
    unfinished: Arc<Unfinished>,
}

impl Handover {
    fn run(&mut self) -> Result<()> {
        let Some(copies) = self.copies.take() else { return Ok(()) };
        self.streams.order_trainer_after(&copies.done)?; // wait: before the trainer reads a batch
        let _ = self.delivered.set(());
        if !copies.done.try_is_complete().map_err(failed("copying to the GPU"))? {
            self.unfinished.lock().push_back(copies);
        }
        Ok(())
    }
}

impl Drop for Handover {
    fn drop(&mut self) {
        // The batch was given up, so nobody is left to tell of an error.
        let _ = self.run();
    }
}
