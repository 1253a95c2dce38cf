//! Images: datasets that read them, and a collator that decodes and augments them.
//!
//! ```no_run
//! use batchline::Loader;
//! use batchline::vision::{ImageFolder, Images};
//!
//! let mut loader = Loader::builder(ImageFolder::open("train/")?)
//!     .batch_size(256)
//!     .collate(Images::train(224))
//!     .build()?;
//! for batch in loader.epoch() {
//!     let batch = batch?;
//!     assert_eq!(batch.pixels.shape()[1..], [3, 224, 224]);
//! }
//! # Ok::<(), batchline::Error>(())
//! ```

mod array;
mod batch;
mod collate;
mod folder;
mod framing;
mod images;
mod list;
mod plan;
mod render;
mod sample;
mod scan;
mod settings;
mod upload;

pub use crate::picture::{Decoder, Picture};
pub use batch::{Crop, ImageBatch, Layout};
pub use folder::ImageFolder;
pub use images::{IMAGENET_MEAN, IMAGENET_STD, Images};
pub use list::ImageList;
pub use sample::ImageSample;
pub use scan::{FolderEntry, FolderOptions};
pub use upload::{DeviceImageBatch, NormalizeOnDevice, NormalizedImageBatch};
