//! Which part of an image is shown, and at what size. The rules are torchvision's.

use std::ops::RangeInclusive;

use super::plan::Size;
use crate::KeyedRng;
use crate::picture::Axis;

const TRIES: usize = 10;

/// A random share of the area at a random aspect ratio, or failing that the central crop whose
/// ratio is nearest to the image's.
pub(super) fn random_crop(
    (width, height): Size,
    output: Size,
    (scale, ratio): (&RangeInclusive<f64>, &RangeInclusive<f64>),
    rng: &mut KeyedRng,
) -> (Axis, Axis) {
    let round = |length: f64| length.round_ties_even() as usize;
    let axes =
        |(x, y): Size, (w, h): Size| (Axis::new(x..x + w, output.0), Axis::new(y..y + h, output.1));
    for _ in 0..TRIES {
        let area = width as f64 * height as f64 * rng.uniform(*scale.start(), *scale.end());
        let aspect = rng.uniform(ratio.start().ln(), ratio.end().ln()).exp();
        let (w, h) = (round((area * aspect).sqrt()), round((area / aspect).sqrt()));
        if (1..=width).contains(&w) && (1..=height).contains(&h) {
            let y = rng.below((height - h + 1) as u64) as usize;
            let x = rng.below((width - w + 1) as u64) as usize;
            return axes((x, y), (w, h));
        }
    }
    let w = round(height as f64 * ratio.end()).clamp(1, width);
    let h = round(width as f64 / ratio.start()).clamp(1, height);
    axes(((width - w) / 2, (height - h) / 2), (w, h))
}

/// The centre of the image, once it is resized to have `shorter_side`, or to cover `output` if
/// that takes more.
pub(super) fn center_crop(image: Size, output: Size, shorter_side: usize) -> (Axis, Axis) {
    let shorter = image.0.min(image.1) as u64;
    let covering = |out: usize, side: usize| (out as u64 * shorter).div_ceil(side as u64) as usize;
    let needed = covering(output.0, image.0).max(covering(output.1, image.1));
    let scaled = with_shorter_side(image, shorter_side.max(needed));
    let axis = |side: usize, scaled: usize, out: usize| {
        let start = ((scaled - out) as f64 / 2.0).round_ties_even() as usize;
        Axis { source: 0..side, scaled, kept: start..start + out, reversed: false }
    };
    (axis(image.0, scaled.0, output.0), axis(image.1, scaled.1, output.1))
}

pub(super) fn with_shorter_side((width, height): Size, side: usize) -> Size {
    let scale = |length: usize| {
        let scaled = length as u64 * side as u64 / width.min(height) as u64;
        usize::try_from(scaled).unwrap_or(usize::MAX)
    };
    (scale(width), scale(height))
}
