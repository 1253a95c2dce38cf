//! A fast, deterministic data loader for Rust trainers.

pub mod batch;
pub mod cluster;
pub mod dataset;
pub mod device;
mod error;
pub mod import;
pub mod interop;
pub mod list;
pub mod loader;
pub mod node;
#[cfg(feature = "image")]
mod picture;
mod rng;
pub mod sampler;
mod sys;
pub mod text;
mod topology;
#[cfg(feature = "image")]
pub mod vision;

pub use batch::{Array, Batch, Collator, State};
pub use cluster::Cluster;
pub use dataset::{Bytes, Dataset};
pub use error::{BoxError, Error, ErrorKind, Result};
pub use list::SerializedList;
pub use loader::Loader;
pub use node::Node;
pub use rng::KeyedRng;
pub use topology::Topology;
