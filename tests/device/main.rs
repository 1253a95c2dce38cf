//! Prefetch to devices: one suite over every back end, and what is special to each.

#![allow(unsafe_code, reason = "a trainer on CUDA calls the driver")]

#[cfg(feature = "cuda")]
mod capture;
#[path = "../common/mod.rs"]
mod common;
mod conformance;
#[cfg(feature = "cuda")]
mod cuda;
#[cfg(all(feature = "cuda", feature = "image"))]
mod decoding;
#[cfg(feature = "cuda")]
mod driver_errors;
mod own_device;
mod ready_made;
#[cfg(feature = "cuda")]
#[path = "../common/recorder.rs"]
mod recorder;
#[cfg(feature = "cli")]
#[path = "../storage/rig/mod.rs"]
mod rig;
#[cfg(feature = "cli")]
mod simulation;
#[cfg(feature = "cli")]
mod sources;
#[cfg(feature = "cuda")]
mod stand_in;
#[cfg(feature = "wgpu")]
mod wgpu;
#[cfg(feature = "cuda")]
mod wrapped;
