//! The loader's promises, through its public API.

#[path = "../common/mod.rs"]
mod common;
#[path = "../common/copies.rs"]
mod copies;
#[path = "../common/recorder.rs"]
mod recorder;

mod bad_samples;
mod changing;
mod collators;
mod datasets;
mod epochs;
mod failures;
mod layouts;
mod limits;
mod pinned;
mod resume;
mod sharing;
mod simulation;
mod streams;
mod support;
