//! Other people's file formats, read as records.

#[cfg(any(feature = "image", feature = "import"))]
pub(crate) mod folder;
