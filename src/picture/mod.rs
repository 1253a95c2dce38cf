//! Image bytes to pixels; seekable JPEG.

mod augment;
mod decoder;
mod formats;
mod jpeg;
pub(crate) mod layout;
mod limits;
mod mask;
mod offload;
mod orientation;
mod planes;
mod png;
mod record;
mod resize;
mod rgb;
mod simd;
mod source;
#[cfg(test)]
mod tests;
mod workspace;

pub use decoder::Decoder;
pub use mask::Mask;
pub use resize::Filter;
pub use rgb::Picture;

pub(crate) use augment::{Pad, Tone, Warp};

#[cfg(feature = "tiff")]
pub(crate) use formats::is_foreign_tiff;
pub(crate) use jpeg::IndexCache;
#[cfg(feature = "cuda")]
pub(crate) use offload::Launch;
pub(crate) use offload::{Mixing, Program, Reason};
#[cfg(feature = "import")]
pub(crate) use record::is_mask_name;
pub(crate) use record::{FieldNames, ImageRecord};
pub(crate) use resize::{Axis, Resize};
pub(crate) use simd::Cpu;
pub(crate) use source::Source;
pub(crate) use workspace::Workspace;
