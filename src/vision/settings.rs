//! What the image collator was asked for, whether that makes sense, and the plans that follow.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::batch::Layout;
use super::framing::{center_crop, random_crop};
use super::plan::{Operation, Plan, Size, Transform};
use crate::picture::{Axis, Decoder, Filter, IndexCache, Resize};
use crate::{Error, KeyedRng, Result};

pub(super) const DEFAULT_INDEX_MEMORY: usize = 256 << 20;
const DEFAULT_SCALE: RangeInclusive<f64> = 0.08..=1.0;
pub(super) const DEFAULT_RATIO: RangeInclusive<f64> = 0.75..=4.0 / 3.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    Train,
    Eval,
    Grouped,
}

#[derive(Clone)]
pub(super) struct Settings {
    pub(super) mode: Mode,
    pub(super) size: Option<Size>,
    pub(super) scale: Option<RangeInclusive<f64>>,
    pub(super) ratio: Option<RangeInclusive<f64>>,
    pub(super) shorter_side: Option<usize>,
    pub(super) flip: f64,
    pub(super) layout: Layout,
    pub(super) mean: [f32; 3],
    pub(super) std: [f32; 3],
    pub(super) transforms: Vec<Transform>,
    pub(super) decoder: Decoder,
    pub(super) cache: Arc<IndexCache>,
}

impl Settings {
    pub(super) fn new(mode: Mode) -> Self {
        Self {
            mode,
            size: None,
            scale: None,
            ratio: None,
            shorter_side: None,
            flip: 0.0,
            layout: Layout::default(),
            mean: [0.0; 3],
            std: [1.0; 3],
            transforms: Vec::new(),
            decoder: Decoder::new(),
            cache: Arc::new(IndexCache::new(DEFAULT_INDEX_MEMORY)),
        }
    }

    /// The order of the draws is part of every sample's random stream, and must not change.
    pub(super) fn draw(&self, image: Size, size: Size, rng: &mut KeyedRng) -> Plan {
        let (mut across, down) = match self.mode {
            Mode::Train => {
                let scale = self.scale.as_ref().unwrap_or(&DEFAULT_SCALE);
                let ratio = self.ratio.as_ref().unwrap_or(&DEFAULT_RATIO);
                random_crop(image, size, (scale, ratio), rng)
            }
            Mode::Eval => {
                let side = self.shorter_side.unwrap_or(size.0.min(size.1) * 8 / 7);
                center_crop(image, size, side)
            }
            Mode::Grouped => (Axis::new(0..image.0, size.0), Axis::new(0..image.1, size.1)),
        };
        across.reversed = rng.chance(self.flip);
        let resize = Resize { across, down, filter: Filter::Bilinear };
        let operations = self.transforms.iter().map(|own| Operation::Transform(own.clone(), None));
        Plan { image, resize, operations: operations.collect(), size, erasure: None }
    }

    pub(super) fn check(&self) -> Result<()> {
        let require = |holds: bool, rule: &str| match holds {
            true => Ok(()),
            false => Err(Error::config(format!("Images: {rule}"))),
        };
        let is_valid = |range: &Option<RangeInclusive<f64>>, most: f64| {
            range.as_ref().is_none_or(|r| 0.0 < *r.start() && !r.is_empty() && *r.end() <= most)
        };
        let is_random = self.scale.is_some() || self.ratio.is_some();
        require(self.mode == Mode::Train || !is_random, "scale and ratio are for train alone")?;
        require(
            self.mode != Mode::Train || self.shorter_side.is_none(),
            "train takes no shorter_side",
        )?;
        require(self.mode != Mode::Grouped || self.size.is_none(), "grouped takes no size")?;
        require(is_valid(&self.scale, 1.0), "scale must be a range above 0 and up to 1")?;
        require(is_valid(&self.ratio, f64::MAX), "ratio must be a finite range above 0")?;
        require((0.0..=1.0).contains(&self.flip), "flip must be a probability")?;
        let is_finite = self.mean.iter().all(|mean| mean.is_finite());
        let is_positive = self.std.iter().all(|&std| std.is_normal() && std > 0.0);
        require(is_finite && is_positive, "mean must be finite, and std above 0")?;
        let least = self.size.map_or(1, |(width, height)| width.min(height));
        require(least > 0, "the size must not be 0")?;
        let is_enough = self.shorter_side.is_none_or(|side| side >= least);
        require(is_enough, "shorter_side must be above 0, and at least the size")?;
        let area = self.size.map_or(0, |(width, height)| width as u64 * height as u64);
        require(area <= Decoder::DEFAULT_MAX_PIXELS, "the size is too large")
    }
}
