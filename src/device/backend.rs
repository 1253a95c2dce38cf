//! What a loader asks of a device.

use std::fmt;
use std::sync::Arc;

use super::normalize::Normalized;
#[cfg(feature = "image")]
use super::undecoded::Undecoded;
use crate::batch::{Element, FloatElement, HostMemory};
use crate::{Array, BoxError};

/// Somewhere to send arrays. Uploads run on the loader's upload thread.
///
/// A device that wraps another forwards every method, those with a default too.
///
/// ```
/// use batchline::batch::Element;
/// use batchline::device::Device;
/// use batchline::{Array, BoxError};
///
/// struct Vectors;
///
/// impl Device for Vectors {
///     type Array<T: Element> = Vec<T>;
///
///     fn upload<T: Element>(&mut self, array: Array<T>) -> Result<Vec<T>, BoxError> {
///         Ok(array.to_vec())
///     }
/// }
/// ```
pub trait Device: Send + 'static {
    /// An array on this device.
    type Array<T: Element>: Send + 'static;

    /// Starts to copy one array. Keep `array` until the copy has read it: once dropped, its
    /// memory is filled with another batch.
    fn upload<T: Element>(&mut self, array: Array<T>) -> Result<Self::Array<T>, BoxError>;

    /// Starts to copy bytes and turn them into floats. The default converts them on the host.
    fn normalize(&mut self, pixels: Normalized) -> Result<Self::Array<f32>, BoxError> {
        self.upload(pixels.to_array()?)
    }

    /// [`normalize`](Self::normalize) for pixels that were given a [`dtype`](Normalized::dtype):
    /// the same floats, rounded to nearest, ties to even. The default converts them on the host.
    fn normalize_as<F: FloatElement>(
        &mut self,
        pixels: Normalized,
    ) -> Result<Self::Array<F>, BoxError> {
        self.upload(pixels.to_array_of()?)
    }

    /// Starts to copy JPEGs and decode them, for `decode_on_device`. The default is an error.
    #[cfg(feature = "image")]
    fn decode<T: Element>(&mut self, pictures: Undecoded<T>) -> Result<Self::Array<T>, BoxError> {
        Err(pictures.refuse().into())
    }

    /// Ends one batch, even one that failed part-way.
    fn finish(&mut self) -> Result<Fence, BoxError> {
        Ok(Fence::default())
    }

    /// The memory that this device copies from directly, for collators to write into. The loader
    /// asks once, when it is built. The default is none, and arrays are then on the heap.
    fn pinned_memory(&self) -> Option<PinnedMemory> {
        None
    }
}

/// A source of page-locked host memory, from [`Device::pinned_memory`].
#[derive(Clone)]
pub struct PinnedMemory(pub(crate) Arc<dyn HostMemory>);

impl fmt::Debug for PinnedMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PinnedMemory").finish_non_exhaustive()
    }
}

type Wait = Box<dyn FnOnce() -> Result<(), BoxError> + Send>;

/// What must happen between a batch's upload and its first use. The default is nothing.
#[derive(Default)]
pub struct Fence(Option<Wait>);

impl Fence {
    /// `wait` runs on the trainer's thread just before it gets the batch. If the batch is never
    /// delivered, `wait` is dropped instead.
    pub fn new(wait: impl FnOnce() -> Result<(), BoxError> + Send + 'static) -> Self {
        Self(Some(Box::new(wait)))
    }

    /// Runs the wait, for a device that is built on another.
    pub fn wait(self) -> Result<(), BoxError> {
        self.0.map_or(Ok(()), |wait| wait())
    }
}

impl fmt::Debug for Fence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fence").finish_non_exhaustive()
    }
}
