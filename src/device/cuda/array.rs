//! Memory on the GPU.

use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

use cudarc::driver::{CudaEvent, CudaSlice, DevicePtr, result};

use super::capture::CaptureGuard;
use super::driver::{Streams, failed, warn_of_leak};
use crate::Result;
use crate::batch::{Element, Lease};

/// Set once the trainer's stream has been made to wait for a batch's copies.
pub(super) type Delivered = Arc<OnceLock<()>>;

/// An allocation that is made, filled and freed on the copy stream.
pub(super) struct Buffer {
    /// `None` once given away.
    memory: Option<CudaSlice<u8>>,
    address: u64,
    /// Lies behind the last work that the trainer queued on this memory.
    released: CudaEvent,
    streams: Arc<Streams>,
    dropping: CaptureGuard,
}

impl Buffer {
    pub(super) fn new(streams: &Arc<Streams>, bytes: usize) -> Result<Self> {
        let copy = &streams.copy;
        let released = copy.context().new_event(None).map_err(failed("creating an event"))?;
        // SAFETY: an array shows only the part that a copy or a kernel has written.
        let memory = unsafe { copy.alloc::<u8>(bytes) }
            .map_err(failed(format!("allocating {bytes} bytes on the GPU")))?;
        let address = memory.device_ptr(copy).0;
        Ok(Self {
            memory: Some(memory),
            address,
            released,
            streams: Arc::clone(streams),
            dropping: CaptureGuard::default(),
        })
    }

    pub(super) fn address(&self) -> u64 {
        self.address
    }

    /// Holds the copy stream back until the trainer's work on this memory has finished.
    pub(super) fn wait_for_trainer(&self) -> Result<()> {
        self.streams.copy.wait(&self.released).map_err(failed("making the copy stream wait"))
    }

    /// After a failed wait the trainer may still be using the memory, so it is left alone.
    fn free(&mut self) -> Result<()> {
        let Some(address) = self.memory.take().map(CudaSlice::leak) else { return Ok(()) };
        self.wait_for_trainer()?; // wait: before a device buffer is freed
        let (copy, stream) = (&self.streams.copy, self.streams.bound_copy_stream()?);
        // SAFETY: the memory has no other owner, and the copy stream is behind all its uses.
        let freed = unsafe {
            match copy.context().has_async_alloc() {
                true => result::free_async(address, stream),
                false => copy.synchronize().and_then(|()| result::free_sync(address)),
            }
        };
        freed.map_err(failed("freeing memory on the GPU"))
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.dropping = CaptureGuard::new();
        warn_of_leak(self.free());
    }
}

/// A row-major array on an NVIDIA GPU, ready for work queued on the trainer's stream.
///
/// Drop it as soon as that work is queued: its memory is reused only once the work has run.
pub struct CudaArray<T: Element> {
    buffer: Lease<Buffer>,
    shape: Box<[usize]>,
    delivered: Delivered,
    /// The handles of further streams that may be using the memory.
    guests: Vec<usize>,
    element: PhantomData<T>,
}

impl<T: Element> CudaArray<T> {
    pub(super) fn new(buffer: Lease<Buffer>, shape: Box<[usize]>, delivered: &Delivered) -> Self {
        let delivered = Arc::clone(delivered);
        Self { buffer, shape, delivered, guests: Vec::new(), element: PhantomData }
    }

    /// Readies this thread and the trainer's stream to read or free the memory. A user's `Upload`
    /// or `Device` holds the array before its batch's fence has seen to that.
    fn claim(&self) -> Result<()> {
        let streams = &self.buffer.streams;
        if self.delivered.get().is_none() {
            let copied = streams.copy.record_event(None).map_err(failed("recording an event"))?;
            streams.order_trainer_after(&copied)?;
        }
        let context = streams.trainer.context();
        context.check_err().map_err(failed("an earlier drop on the trainer's context failed"))?;
        context.bind_to_thread().map_err(failed("selecting the GPU"))
    }

    /// The length of each axis, outermost first.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The address of the first element, as a kernel argument. Kernels may write there too.
    pub fn device_ptr(&self) -> u64 {
        self.buffer.address
    }

    /// Readies the array for work on a further stream, given as its `CUstream`. That stream now waits
    /// for the trainer's, and the trainer's waits for it when the array is dropped.
    ///
    /// # Safety
    /// `stream` must belong to this GPU's primary context, and must outlive the array.
    pub unsafe fn use_on_stream(&mut self, stream: usize) -> Result<()> {
        let _guard = CaptureGuard::new();
        self.claim()?;
        let Buffer { streams, released, .. } = &*self.buffer;
        // SAFETY: the caller vouches for the stream.
        unsafe { streams.order_after_trainer(stream, released)? };
        if !self.guests.contains(&stream) {
            self.guests.push(stream);
        }
        Ok(())
    }

    /// Puts the trainer's stream behind all work on the memory.
    fn recall(&mut self) -> Result<()> {
        let Buffer { streams, released, .. } = &*self.buffer;
        // SAFETY: these streams outlive the array.
        self.guests.drain(..).try_for_each(|guest| unsafe { streams.join(guest, released) })
    }

    /// Reads the elements back, waiting for the trainer's stream.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let _guard = CaptureGuard::new();
        let mut values = vec![T::default(); self.shape.iter().product()];
        let stream = &self.buffer.streams.trainer;
        if !values.is_empty() {
            self.claim()?;
            // SAFETY: the buffer holds as many elements, and `values` outlives the wait below.
            let copied = unsafe {
                result::memcpy_dtoh_async(&mut values, self.device_ptr(), stream.cu_stream())
            };
            copied.and(stream.synchronize()).map_err(failed("copying from the GPU"))?;
        }
        Ok(values)
    }

    /// The same memory as cudarc's own type, on the trainer's stream, with no copy. It leaves the
    /// loader's pool, and returns to the driver's when the slice is dropped. It needs the feature
    /// `cudarc`.
    #[cfg(feature = "cudarc")]
    pub fn into_slice(mut self) -> Result<CudaSlice<T>> {
        let _guard = CaptureGuard::new();
        self.claim()?;
        self.recall()?;
        Ok(self.into_slice_of())
    }

    /// For a caller that knows `U` to be `T` from its `DTYPE`, and that keeps the slice until
    /// the trainer's stream waits for its copy.
    #[cfg(feature = "cudarc")]
    pub(crate) fn into_slice_of<U: Element>(mut self) -> CudaSlice<U> {
        assert_eq!(T::DTYPE, U::DTYPE);
        self.buffer.retire();
        self.buffer.memory.take().map(CudaSlice::leak);
        let len = self.shape.iter().product();
        // SAFETY: the allocation holds `len` elements, and has just lost its only other owner.
        unsafe { self.buffer.streams.trainer.upgrade_device_ptr(self.buffer.address, len) }
    }
}

impl<T: Element> Drop for CudaArray<T> {
    fn drop(&mut self) {
        let (recalled, buffer) = (self.recall(), &mut self.buffer);
        if buffer.memory.is_some()
            && recalled.and_then(|()| buffer.streams.mark_trainer(&buffer.released)).is_err()
        {
            // Nothing says when the trainer is done with the memory, so nobody may have it.
            buffer.retire();
            buffer.memory.take().map(CudaSlice::leak);
        }
    }
}

impl<T: Element> fmt::Debug for CudaArray<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CudaArray<{:?}>{:?}", T::DTYPE, self.shape)
    }
}
