//! Whole augmentation recipes.

use batchline::batch::{DType, FloatElement, bf16, f16};
use batchline::vision::{self, ImageSample};
use pyo3::prelude::*;

use super::erased::AnyCollator;
use super::images::{FLOATS, decoder};
use super::steps::{Step, Steps};
use crate::arguments::{self, Rust};
use crate::chain::chain;
use crate::manner::Manner;

/// A whole augmentation recipe, made of `Step`s. Each method gives a changed copy.
///
/// A batch has `pixels`, `more_views`, `labels`, `soft_labels`, `sizes`, `original_sizes`, `masks`
/// and `objects`; what the recipe does not make is None.
#[derive(Clone)]
#[pyclass(frozen, module = "batchline")]
pub struct Recipe {
    inner: vision::Recipe,
    dtype: DType,
    decodes_on_device: bool,
}

impl From<vision::Recipe> for Recipe {
    fn from(inner: vision::Recipe) -> Self {
        Self { inner, dtype: DType::F32, decodes_on_device: false }
    }
}

chain! {
    Recipe(vision::Recipe)
    constructors {
        /// torchvision's second recipe for ResNet, published at 176. Give it `classes`.
        resnet_v2(side: u32);
        /// DeiT's, published at 224. Give it `classes`.
        deit(side: u32);
        /// A border of 4, a random crop and a flip, published at 32.
        cifar(side: u32);
        /// SimCLR's two views, published at 224.
        simclr(side: u32);
        /// DINO's two large and eight small views, published at 224.
        dino(side: u32);
        /// open_clip's mild crop, published at 224.
        clip(side: u32);
        /// torchvision's recipe for segmentation, with masks, published at 480.
        segmentation(side: u32);
        /// Faster R-CNN's, with boxes, published at 800.
        detection(shorter_side: u32);
    }
    setters {
        /// Adds another view of each picture. All are cut from one decode.
        view(steps: Steps);
        /// Adds a step at the end of every view.
        then(step: Step);
        /// Takes out the steps of this name.
        without(name: &str);
        /// Puts `step` in place of those of this name.
        replace(name: &str, step: Step);
        /// Progressive resizing: from each (epoch, side) on, the sizes are scaled to `side`.
        side_by_epoch(schedule: Vec<(u64, u32)>);
        /// Sets the steps of `evaluation`.
        evaluation_steps(steps: Steps);
        /// The twin for validation: one view, no chance and no mixing.
        evaluation();
        /// Gives (value / 255 − `mean`) / `std`, by channel.
        normalize(mean: [f32; 3], std: [f32; 3]);
        /// Gives one channel of grey, as (value / 255 − `mean`) / `std`.
        normalize_grey(mean: f32, std: f32);
        /// "nchw", the default, or "nhwc".
        layout(layout: &str);
        /// Rounds the batch's width and height up to a multiple of this.
        multiple_of(pixels: u32);
        /// The most memory for seek indexes of JPEGs that are not packed; 256 MiB by default.
        index_memory(bytes: usize);
        /// Adds `soft_labels` over this many classes.
        classes(count: usize);
        /// Spreads this share of each soft label over all the classes.
        label_smoothing(share: f64);
        /// Blends each row with another, by a weight from Beta(`alpha`, `alpha`). 0 turns it off.
        mixup(alpha: f64);
        /// Gives each row a rectangle of another, by a share from Beta(`alpha`, `alpha`). 0 turns it off.
        cutmix(alpha: f64);
        /// Whether each sample's mask follows its picture.
        masks(follow: bool);
        /// What a mask holds where there is no picture; 255 by default.
        ignore_value(value: i64);
        /// Whether each sample's objects follow its picture.
        boxes(follow: bool);
        /// Whether objects that COCO marks as crowds are kept, which they are not by default.
        crowds(keep: bool);
        /// Whether each object's polygons or runs become a mask of its own.
        instance_masks(fill: bool);
    }

    #[new]
    fn new(steps: Steps) -> Self {
        vision::Recipe::new(steps).into()
    }

    /// Adds the objects' keypoints. `mirrored` has for each the one that it becomes in a flip, as
    /// `COCO_KEYPOINTS` does.
    fn keypoints(&self, mirrored: Vec<usize>) -> Self {
        self.with(self.inner.clone().keypoints(&mirrored))
    }

    /// Sets the most pixels that an image may have, and whether EXIF's orientation is ignored.
    #[pyo3(signature = (*, max_pixels=None, ignore_orientation=false))]
    fn decoder(&self, max_pixels: Option<u64>, ignore_orientation: bool) -> Self {
        self.with(self.inner.clone().decoder(decoder(max_pixels, ignore_orientation)))
    }

    /// "float32", the default, "bfloat16" or "float16".
    fn dtype(&self, dtype: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self { dtype: arguments::dtype(dtype, FLOATS)?, ..self.clone() })
    }

    /// Has the GPU decode and augment the JPEGs, to the same bytes.
    fn decode_on_device(&self) -> Self {
        Self { decodes_on_device: true, ..self.clone() }
    }

    fn __repr__(&self) -> String {
        self.inner.to_string()
    }
}

impl Recipe {
    pub fn erase(&self, manner: &Manner) -> AnyCollator {
        match self.dtype {
            DType::BF16 => self.placed::<bf16>(manner),
            DType::F16 => self.placed::<f16>(manner),
            _ => self.placed::<f32>(manner),
        }
    }

    fn placed<T: FloatElement>(&self, manner: &Manner) -> AnyCollator {
        let recipe = self.inner.clone().dtype::<T>();
        match self.decodes_on_device {
            true => AnyCollator::on_device::<ImageSample, _>(recipe.decode_on_device(), manner),
            false => AnyCollator::on_host::<ImageSample, _>(recipe, manner),
        }
    }
}
