//! A fast, deterministic data loader for Rust trainers.
//!
//! Start at [`Loader`], with a `Vec`, your own [`Dataset`] or a ready-made one.
//!
//! | To | See |
//! |---|---|
//! | Cut and join datasets, or fetch them from a server | [`dataset`] |
//! | Choose the order; resume it | [`sampler`], [`State`] |
//! | Mix sources by weight, and change the mix at a resume | [`Mix`] |
//! | Decode straight into pooled arrays | [`batch`] |
//! | Load photos, tokens or tables | `vision`, [`text`], [`table`] |
//! | Read shards as they are, or a live source | `Loader::from_shards`, [`Loader::from_iterator`] |
//! | Hold records once a machine | [`list`], [`import`], [`node`] |
//! | Read from a bucket, the Hugging Face hub or a web server | [`storage`] |
//! | Agree across machines | [`cluster`] |
//! | Prefetch to a GPU; train with candle or burn | [`device`], [`interop`] |
//!
//! The manual is in the crate's `docs` folder.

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
pub mod storage;
mod sys;
pub mod table;
pub mod text;
mod topology;
#[cfg(feature = "image")]
pub mod vision;

pub use batch::{Array, Batch, Collator, State};
pub use cluster::Cluster;
pub use dataset::{Bytes, Dataset};
pub use error::{BoxError, Error, ErrorKind, Result};
#[cfg(feature = "import")]
pub use import::Shards;
pub use list::{SerializedList, ShardedList};
pub use loader::{Loader, Mix};
pub use node::Node;
pub use rng::KeyedRng;
pub use storage::Storage;
pub use topology::{Launch, Topology};

/// Compiles the manual's snippets. The pages on GPUs and frameworks need other builds.
#[cfg(all(doctest, feature = "cli"))]
mod manual {
    macro_rules! pages {
        ($($name:ident $path:literal)*) => { $(#[doc = include_str!($path)] struct $name;)* };
    }

    pages! {
        Readme "../README.md"
        Bottlenecks "../docs/bottlenecks.md"
        Clusters "../docs/clusters.md"
        Cookbook "../docs/cookbook.md"
        Images "../docs/images.md"
        Importing "../docs/importing.md"
        Launchers "../docs/launchers.md"
        Lists "../docs/lists.md"
        Loading "../docs/loading.md"
        Mixing "../docs/mixing.md"
        Programs "../tests/programs.md"
        Ranks "../docs/ranks.md"
        Recipes "../docs/recipes.md"
        Resume "../docs/resume.md"
        Samplers "../docs/samplers.md"
        Storage "../docs/storage.md"
        Streams "../docs/streams.md"
        Tables "../docs/tables.md"
        Text "../docs/text.md"
    }
}
