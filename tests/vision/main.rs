//! Images, from bytes to batches.

#![cfg(feature = "image")]

#[path = "../common/mod.rs"]
mod common;

mod commands;
mod crops;
mod damage;
mod decode;
mod folder;
mod limits;
mod pillow;
mod pipeline;
mod recipes;
mod references;
mod support;
mod targets;
