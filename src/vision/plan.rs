//! What will be done to one picture, as plain data.
//!
//! A plan needs only the picture's size, so it is drawn before any pixel is decoded. Whoever
//! renders it, and whatever follows the picture, such as boxes, reads the same plan.

use std::ops::RangeInclusive;

use super::batch::Crop;
use super::framing::{center_crop, random_crop};
use super::settings::{Mode, Settings, Size};
use crate::KeyedRng;
use crate::picture::{Axis, Filter, Resize};

const DEFAULT_SCALE: RangeInclusive<f64> = 0.08..=1.0;
const DEFAULT_RATIO: RangeInclusive<f64> = 0.75..=4.0 / 3.0;

#[derive(Debug)]
pub(super) struct Plan {
    /// The size of the whole upright picture.
    image: Size,
    /// The region, the filter and the flip.
    pub(super) resize: Resize,
    /// What happens to the resized picture, in order.
    pub(super) operations: Vec<Operation>,
}

/// One step after the resize, with whatever was drawn for it.
#[derive(Clone, Copy, Debug)]
pub(super) enum Operation {
    /// The user's transform at this place in the settings. It draws as it runs, from where the
    /// plan left the sample's generator, so only the host can render it.
    Transform(usize),
}

impl Plan {
    /// The order of the draws is part of every sample's random stream, and must not change.
    pub(super) fn draw(settings: &Settings, image: Size, output: Size, rng: &mut KeyedRng) -> Self {
        let (mut across, down) = match settings.mode {
            Mode::Train => {
                let scale = settings.scale.as_ref().unwrap_or(&DEFAULT_SCALE);
                let ratio = settings.ratio.as_ref().unwrap_or(&DEFAULT_RATIO);
                random_crop(image, output, (scale, ratio), rng)
            }
            Mode::Eval => {
                let side = settings.shorter_side.unwrap_or(output.0.min(output.1) * 8 / 7);
                center_crop(image, output, side)
            }
            Mode::Grouped => (Axis::new(0..image.0, output.0), Axis::new(0..image.1, output.1)),
        };
        across.reversed = rng.chance(settings.flip);
        Self {
            image,
            resize: Resize { across, down, filter: Filter::Bilinear },
            operations: (0..settings.transforms.len()).map(Operation::Transform).collect(),
        }
    }

    pub(super) fn crop(&self) -> Crop {
        Crop::new(self.image, &self.resize)
    }
}
