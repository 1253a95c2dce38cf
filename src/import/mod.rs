//! Other people's file formats, read as records: all at once by an `Import`, or as a loader needs
//! them from `Shards`. It needs the `import` feature, and Parquet needs
//! `parquet` and Arrow `arrow`.

// `run` and `stream` drive `formats`, whose readers take an `input` and hand their work to a `feed`.

#[cfg(feature = "import")]
mod chunk;
#[cfg(feature = "import")]
mod encode;
#[cfg(feature = "import")]
mod feed;
#[cfg(any(feature = "image", feature = "import"))]
pub(crate) mod folder;
#[cfg(feature = "import")]
mod format;
#[cfg(feature = "import")]
mod formats;
#[cfg(feature = "import")]
mod input;
#[cfg(any(feature = "image", feature = "import"))]
mod notes;
#[cfg(all(feature = "image", feature = "import"))]
mod pictures;
#[cfg(feature = "import")]
mod run;
#[cfg(feature = "import")]
mod settings;
#[cfg(any(feature = "image", feature = "import"))]
mod splits;
#[cfg(feature = "import")]
mod stream;

#[cfg(all(feature = "image", feature = "import"))]
pub(crate) use run::read_labels;
#[cfg(feature = "import")]
pub(crate) use {
    feed::SeekPoint,
    stream::{Records, ShardSet, Start},
};
#[cfg(feature = "import")]
pub use {
    format::Format,
    run::{Event, Import},
    stream::{ShardFormat, Shards},
};
