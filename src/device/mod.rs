//! Batches on a GPU before the trainer asks for them.
//!
//! A loader built with `prefetch_to` passes each payload to a [`Device`] on its prefetch thread.
//! [`Upload`] takes a payload apart into arrays and puts it together again from their copies.

#[cfg(feature = "cuda")]
mod cuda;
mod normalize;
#[cfg(any(feature = "cuda", feature = "wgpu"))]
mod shelf;
mod upload;
#[cfg(feature = "wgpu")]
mod wgpu;

use std::fmt;
use std::sync::Arc;

#[cfg(feature = "wgpu")]
pub use self::wgpu::{Wgpu, WgpuArray};
#[cfg(feature = "cuda")]
pub use cuda::{Cuda, CudaArray};
pub use normalize::{Normalization, Normalized};
pub(crate) use upload::upload_batch;
pub use upload::{OnHost, Upload, Uploader, ValidMask};

use crate::batch::{Element, HostMemory};
use crate::{Array, BoxError};

/// Somewhere to send arrays. Every method runs on the loader's prefetch thread.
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

    /// Ends one batch, even one that failed part-way.
    fn finish(&mut self) -> Result<Fence, BoxError> {
        Ok(Fence::default())
    }

    #[doc(hidden)]
    fn pinned_memory(&self) -> Option<private::PinnedMemory> {
        None
    }
}

pub(crate) mod private {
    use super::{Arc, HostMemory};

    /// Memory that a device copies from directly, for the loader's pool.
    #[expect(missing_debug_implementations, reason = "no user can name it")]
    pub struct PinnedMemory(pub(crate) Arc<dyn HostMemory>);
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

#[cfg(all(doctest, feature = "cuda", feature = "image"))]
#[doc = include_str!("../../docs/gpu.md")]
struct Manual;
