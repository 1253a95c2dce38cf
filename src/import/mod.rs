//! Other people's file formats, read as records. It needs the `import` feature, and Parquet needs
//! `parquet`.

#[cfg(any(feature = "image", feature = "import"))]
pub(crate) mod folder;
#[cfg(feature = "import")]
mod formats;
#[cfg(feature = "import")]
mod run;
#[cfg(any(feature = "image", feature = "import"))]
mod splits;

#[cfg(feature = "import")]
pub use {
    formats::Format,
    run::{Event, Import},
};
