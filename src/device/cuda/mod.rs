//! Uploads to an NVIDIA GPU, and decoding there.
//!
//! Four waits order the work, each marked `wait:` for `tests/device/remove-each-wait.sh`.
//! The trainer's thread never blocks in any of them.

#![allow(unsafe_code, reason = "the CUDA back end calls the driver")]

mod array;
mod capture;
#[cfg(feature = "image")]
mod decoder;
mod driver;
mod gpu;
mod handover;
mod module;
mod normalizer;
mod pinned;

pub use array::CudaArray;
pub use gpu::Cuda;
