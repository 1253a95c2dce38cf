//! Image bytes to pixels; seekable JPEG.

mod cache;
mod decoder;
mod jpeg;
mod orientation;
mod planes;
mod record;
mod resize;
mod rgb;
mod simd;
mod stock;
#[cfg(test)]
mod tests;
mod workspace;

pub use decoder::Decoder;
pub use rgb::Picture;

pub(crate) use cache::IndexCache;
pub(crate) use decoder::Source;
#[cfg(feature = "import")]
pub(crate) use record::find_image;
pub(crate) use record::{FieldNames, ImageRecord};
pub(crate) use resize::{Axis, Filter, Resize};
pub(crate) use simd::Cpu;
pub(crate) use workspace::Workspace;
