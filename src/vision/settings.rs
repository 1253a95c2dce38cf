//! What the image collator was asked for, and whether that makes sense.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::batch::Layout;
use crate::picture::{Decoder, IndexCache, Picture};
use crate::{Error, KeyedRng, Result};

const DEFAULT_INDEX_MEMORY: usize = 256 << 20;

/// A width and a height.
pub(super) type Size = (usize, usize);
type Transform = dyn Fn(&mut Picture, &mut KeyedRng) + Send + Sync;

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
    pub(super) transforms: Vec<Arc<Transform>>,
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
