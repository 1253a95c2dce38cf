//! The device itself: what it queues for each part of a batch.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::{fmt, mem};

use cudarc::driver::sys::CUevent_flags;
use cudarc::driver::{CudaStream, result};

use super::array::{Buffer, CudaArray, Delivered};
use super::capture::CaptureGuard;
#[cfg(feature = "image")]
use super::decoder::Decoder;
use super::driver::{self, Streams, failed, warn_of_leak};
use super::handover::{Copies, Handover, Unfinished};
use super::normalizer::Normalizer;
use super::pinned::{PinnedAllocator, PinnedBlock};
use crate::batch::{Block, DType, Element, FloatElement, Lease, Pool};
use crate::device::backend::{Device, Fence, PinnedMemory};
use crate::device::normalize::Normalized;
use crate::{Array, BoxError, Error, ErrorKind, Result};
#[cfg(feature = "image")]
use crate::{
    device::undecoded::{Trial, Undecoded},
    picture::Program,
};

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
    normalizers: HashMap<DType, Normalizer>,
    /// Only once it has passed its trial.
    #[cfg(feature = "image")]
    decoder: Option<Decoder>,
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
            normalizers: HashMap::new(),
            #[cfg(feature = "image")]
            decoder: None,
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
        let bytes = array.as_bytes().len();
        self.copy_front(array, bytes)
    }

    /// Copies the first `bytes`, into a buffer with room for the whole array.
    fn copy_front<T: Element>(&mut self, array: Array<T>, bytes: usize) -> Result<Lease<Buffer>> {
        if array.block::<PinnedBlock>().is_none() {
            self.warn_if_unpinned_by_mistake(&array);
            return self.copy_through_staging(&array.as_bytes()[..bytes]);
        }
        let (source, room): (*const [u8], _) = (&array.as_bytes()[..bytes], array.as_bytes().len());
        self.keep_while_copying(array);
        // SAFETY: the pinned block stays where it is, and `in_use` now owns it.
        unsafe { self.queue_copy(source, room) }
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
        unsafe { self.queue_copy(source, bytes.len()) }
    }

    /// # Safety
    /// `source` must stay valid and unchanged until the copy has finished.
    unsafe fn queue_copy(&self, source: *const [u8], room: usize) -> Result<Lease<Buffer>> {
        let buffer = self.buffer(room.max(source.len()))?;
        if !source.is_empty() {
            let stream = self.streams.bound_copy_stream()?;
            // SAFETY: the buffer is large enough, and the caller vouches for the source.
            unsafe { result::memcpy_htod_async(buffer.address(), &*source, stream) }
                .map_err(failed("copying to the GPU"))?;
        }
        Ok(buffer)
    }
}

#[cfg(feature = "image")]
impl Cuda {
    /// Queues a program, and returns its pixels. It needs no waits of its own: all else that it
    /// uses is only ever touched on the copy stream.
    fn run<T: Element>(&mut self, decoder: &Decoder, program: Program) -> Result<Lease<Buffer>> {
        let Program { rows, len, table, launches, scratch_bytes, shape } = program;
        let (rows, table) = (self.copy_front(rows, len)?, self.copy(table)?);
        let scratch = self.buffer(scratch_bytes)?;
        let pixels = self
            .buffer(shape.iter().fold(size_of::<T>(), |bytes, &len| bytes.saturating_mul(len)))?;
        // SAFETY: the buffers have the program's sizes, and any later use is queued behind this.
        unsafe { decoder.launch(&launches, [&rows, &table, &scratch, &pixels])? };
        Ok(pixels)
    }

    /// The driver compiles the kernels, so they are tried on each GPU before they are trusted.
    fn tried_decoder(&mut self, trial: Trial) -> Result<Decoder> {
        let (decoder, (program, expected)) = (Decoder::load(&self.streams)?, trial()?);
        let (pixels, mut found) = (self.run::<f32>(&decoder, program)?, vec![0f32; expected.len()]);
        let stream = self.streams.bound_copy_stream()?;
        // SAFETY: the buffer holds as many floats, and `found` outlives the wait.
        let copied = unsafe { result::memcpy_dtoh_async(&mut found, pixels.address(), stream) };
        copied
            .and(self.streams.copy.synchronize())
            .map_err(failed(format!("trying the decoder on {self}")))?;
        match found.iter().zip(&expected).filter(|(a, b)| a.to_bits() != b.to_bits()).count() {
            0 => Ok(decoder),
            wrong => Err(Error::new(
                ErrorKind::Device,
                format!(
                    "{self} decodes a built-in picture wrongly, in {wrong} of {} values; decode on the host, without `decode_on_device`",
                    found.len()
                ),
            )),
        }
    }
}

impl Device for Cuda {
    type Array<T: Element> = CudaArray<T>;

    fn upload<T: Element>(&mut self, array: Array<T>) -> Result<CudaArray<T>, BoxError> {
        let _guard = CaptureGuard::new();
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
        let _guard = CaptureGuard::new();
        let (shape, len) = (pixels.pixels().shape().into(), pixels.pixels().len());
        let (run_length, channels) = (pixels.run_length(), pixels.coefficients().len());
        let coefficients =
            self.copy_through_staging(bytemuck::cast_slice(pixels.coefficients()))?;
        let bytes = self.copy(pixels.into_pixels())?;
        let floats = self.buffer(len.saturating_mul(size_of::<F>()))?;
        let kernel = match self.normalizers.entry(F::DTYPE) {
            Entry::Occupied(loaded) => loaded.into_mut(),
            Entry::Vacant(unloaded) => unloaded.insert(Normalizer::load::<F>(&self.streams)?),
        };
        // SAFETY: the buffers have these sizes, and any later use of them is queued behind this.
        unsafe { kernel.launch([&floats, &bytes, &coefficients], len, run_length, channels)? };
        Ok(CudaArray::new(floats, shape, &self.delivered))
    }

    #[cfg(feature = "image")]
    fn decode<T: Element>(&mut self, pictures: Undecoded<T>) -> Result<CudaArray<T>, BoxError> {
        let _guard = CaptureGuard::new();
        let decoder = self.decoder.take().map_or_else(|| self.tried_decoder(pictures.trial), Ok)?;
        let shape = pictures.program.shape.into();
        let pixels = self.run::<T>(&decoder, pictures.program);
        self.decoder = Some(decoder);
        Ok(CudaArray::new(pixels?, shape, &self.delivered))
    }

    fn finish(&mut self) -> Result<Fence, BoxError> {
        let _guard = CaptureGuard::new();
        self.buffers.end_batch();
        self.staging.end_batch();
        // Without this flag, a wait for the event spins.
        let sleeping = Some(CUevent_flags::CU_EVENT_BLOCKING_SYNC);
        let done =
            self.streams.copy.record_event(sleeping).map_err(failed("recording an event"))?;
        let mut handover = Handover {
            copies: Some(Copies::new(done, mem::take(&mut self.in_use))),
            delivered: mem::take(&mut self.delivered),
            streams: Arc::clone(&self.streams),
            unfinished: Arc::clone(&self.unfinished),
        };
        self.unfinished.drain()?;
        Ok(Fence::new(move || Ok(handover.run()?)))
    }

    fn pinned_memory(&self) -> Option<PinnedMemory> {
        Some(PinnedMemory(Arc::new(PinnedAllocator(Arc::clone(self.streams.copy.context())))))
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        // Copies of a batch that was never finished may still be reading.
        if !self.in_use.is_empty() {
            let _guard = CaptureGuard::new();
            let waited =
                self.streams.copy.synchronize().map_err(failed("waiting for a copy to the GPU"));
            warn_of_leak(waited.inspect_err(|_| mem::forget(mem::take(&mut self.in_use))));
        }
    }
}

/// Names the GPU and its driver.
impl fmt::Display for Cuda {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (context, version) = (self.streams.copy.context(), driver::version());
        let (ordinal, name) = (context.ordinal(), context.name().unwrap_or("unknown".into()));
        write!(
            f,
            "GPU {ordinal} ({name}, with a driver for CUDA {}.{})",
            version / 1000,
            version % 1000 / 10
        )
    }
}

impl fmt::Debug for Cuda {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Cuda({})", self.streams.copy.context().ordinal())
    }
}
