//! Batches on a GPU before the trainer asks for them.
//!
//! A loader built with `prefetch_to` passes each payload to a [`Device`] on its upload thread.
//! [`Upload`] takes a payload apart into arrays and puts it together again from their copies.

mod backend;
#[cfg(feature = "cuda")]
mod cuda;
mod normalize;
#[cfg(feature = "image")]
mod undecoded;
mod upload;
#[cfg(feature = "wgpu")]
mod wgpu;

#[cfg(feature = "wgpu")]
pub use self::wgpu::{Wgpu, WgpuArray};
pub use backend::{Device, Fence, PinnedMemory};
#[cfg(feature = "cuda")]
pub use cuda::{Cuda, CudaArray};
pub use normalize::{Cast, Normalization, Normalized};
#[cfg(feature = "image")]
pub use undecoded::Undecoded;
pub use upload::{OnHost, Upload, Uploader, ValidMask};
pub(crate) use upload::{check_device, upload_batch};

#[cfg(all(doctest, feature = "cuda", feature = "image"))]
#[doc = include_str!("../../docs/gpu.md")]
struct Manual;
