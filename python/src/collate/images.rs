//! The plain crop.

use batchline::batch::{DType, Element, bf16, f16};
use batchline::vision::{self, Decoder, ImageSample};
use pyo3::prelude::*;

use super::erased::AnyCollator;
use crate::arguments::{self, Range, Rust};
use crate::chain::chain;
use crate::error::refusal;
use crate::manner::Manner;

pub const FLOATS: &[DType] = &[DType::F32, DType::BF16, DType::F16];

type Channels = [f32; 3];

/// Decodes, crops and resizes images into `pixels` and `labels`, with the `crops` that were taken.
///
/// Pixels are uint8 unless they are normalized. Each method gives a changed copy.
#[derive(Clone)]
#[pyclass(frozen, module = "batchline")]
pub struct Images {
    inner: vision::Images,
    normalization: Option<[Channels; 2]>,
    dtype: Option<DType>,
    normalizes_on_device: bool,
    decodes_on_device: bool,
}

impl From<vision::Images> for Images {
    fn from(inner: vision::Images) -> Self {
        let (normalizes_on_device, decodes_on_device) = (false, false);
        Self { inner, normalization: None, dtype: None, normalizes_on_device, decodes_on_device }
    }
}

pub fn decoder(max_pixels: Option<u64>, ignore_orientation: bool) -> Decoder {
    let pixels = max_pixels.unwrap_or(Decoder::DEFAULT_MAX_PIXELS);
    Decoder::new().max_pixels(pixels).ignore_orientation(ignore_orientation)
}

chain! {
    Images(vision::Images)
    constructors {
        /// torchvision's `RandomResizedCrop(side)` and `RandomHorizontalFlip()`.
        train(side: u32);
        /// The central `side` × `side` pixels, after resizing the shorter side to 8/7 of `side`.
        eval(side: u32);
        /// Whole images at the size of their group's reference sample, under the `group` sampler.
        grouped();
    }
    setters {
        /// An output that is not square.
        size(width: u32, height: u32);
        /// The share of the image's area that a random crop takes; (0.08, 1) by default.
        scale(share: Range);
        /// A random crop's width over its height; (3/4, 4/3) by default.
        ratio(ratio: Range);
        /// The resize of `eval`, or the batch's shorter side for `grouped`.
        shorter_side(pixels: u32);
        /// The probability of swapping left and right: 0.5 for `train`, and otherwise 0.
        flip(probability: f64);
        /// "nchw", the default, or "nhwc".
        layout(layout: &str);
        /// The most memory for seek indexes of JPEGs that are not packed; 256 MiB by default.
        index_memory(bytes: usize);
    }

    /// Sets the most pixels that an image may have, and whether EXIF's orientation is ignored.
    #[pyo3(signature = (*, max_pixels=None, ignore_orientation=false))]
    fn decoder(&self, max_pixels: Option<u64>, ignore_orientation: bool) -> Self {
        self.with(self.inner.clone().decoder(decoder(max_pixels, ignore_orientation)))
    }

    /// Gives float32: (value / 255 − `mean`) / `std`, by channel.
    fn normalize(&self, mean: Channels, std: Channels) -> Self {
        Self { normalization: Some([mean, std]), normalizes_on_device: false, ..self.clone() }
    }

    /// `normalize` on the GPU, so that a quarter of the bytes travel.
    fn normalize_on_device(&self, mean: Channels, std: Channels) -> Self {
        Self { normalizes_on_device: true, ..self.normalize(mean, std) }
    }

    /// "float32", "bfloat16" or "float16", for normalized pixels.
    fn dtype(&self, dtype: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self { dtype: Some(arguments::dtype(dtype, FLOATS)?), ..self.clone() })
    }

    /// Has the GPU decode the JPEGs, to the same bytes.
    fn decode_on_device(&self) -> Self {
        Self { decodes_on_device: true, ..self.clone() }
    }
}

impl Images {
    pub fn erase(&self, manner: &Manner) -> PyResult<AnyCollator> {
        let images = self.inner.clone();
        let Some([mean, std]) = self.normalization else {
            return match self.dtype {
                None => Ok(self.placed(images, manner)),
                Some(_) => Err(refusal("`dtype` needs `normalize`; without it pixels are uint8")),
            };
        };
        if self.normalizes_on_device && !self.decodes_on_device {
            let images = images.normalize_on_device(mean, std);
            return Ok(match self.dtype {
                Some(DType::BF16) => {
                    AnyCollator::on_device::<ImageSample, _>(images.dtype::<bf16>(), manner)
                }
                Some(DType::F16) => {
                    AnyCollator::on_device::<ImageSample, _>(images.dtype::<f16>(), manner)
                }
                _ => AnyCollator::on_device::<ImageSample, _>(images, manner),
            });
        }
        let images = images.normalize(mean, std);
        Ok(match self.dtype {
            Some(DType::BF16) => self.placed(images.dtype::<bf16>(), manner),
            Some(DType::F16) => self.placed(images.dtype::<f16>(), manner),
            _ => self.placed(images, manner),
        })
    }

    fn placed<T: Element>(&self, images: vision::Images<T>, manner: &Manner) -> AnyCollator {
        match self.decodes_on_device {
            true => AnyCollator::on_device::<ImageSample, _>(images.decode_on_device(), manner),
            false => AnyCollator::on_host::<ImageSample, _>(images, manner),
        }
    }
}
