//! Images: datasets that read them, and collators that decode and augment them. [`Images`] crops and
//! flips, and a [`Recipe`] does all the rest.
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
mod fields;
mod folder;
mod follow;
mod framing;
mod images;
mod list;
mod object;
mod offload;
mod on_device;
mod plan;
mod recipe;
mod record;
mod render;
mod sample;
mod scan;
mod settings;
#[cfg(feature = "import")]
mod shards;
mod upload;

pub use crate::picture::{Decoder, Filter, Mask, Picture};
pub use batch::{Crop, ImageBatch, Layout};
pub use fields::ImagesWith;
pub use folder::ImageFolder;
pub use images::{IMAGENET_MEAN, IMAGENET_STD, Images};
pub use list::ImageList;
pub use object::Object;
pub use on_device::{DecodeOnDevice, UndecodedBatch};
pub use recipe::{
    COCO_KEYPOINTS, DeviceObjects, DeviceRecipeBatch, Objects, Recipe, RecipeBatch, Step,
};
pub use sample::ImageSample;
pub use scan::{FolderEntry, FolderOptions};
#[cfg(feature = "import")]
pub use shards::ImageShards;
pub use upload::{DeviceImageBatch, NormalizeOnDevice, NormalizedImageBatch};
