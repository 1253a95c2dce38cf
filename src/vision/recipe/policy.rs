//! The operations that RandAugment and TrivialAugment choose from, and how strong each gets.

use super::step::Motion;
use crate::KeyedRng;
use crate::picture::Tone;
use crate::vision::plan::{Operation, Size};

/// torchvision's magnitudes run from 0 to this.
pub(super) const STRONGEST: u32 = 30;

pub(super) enum Choice {
    /// In degrees, as a slope, or in pixels.
    Warp(Motion, f64),
    Pixels(Operation),
    Nothing,
}

/// What the strongest magnitude does, under one of torchvision's policies.
pub(super) struct Reach {
    shear: f64,
    shift: [f64; 2],
    degrees: f64,
    enhance: f64,
    bits: f64,
}

impl Reach {
    pub(super) const TRIVIAL_WIDE: Self =
        Self { shear: 0.99, shift: [32.0; 2], degrees: 135.0, enhance: 0.99, bits: 6.0 };

    pub(super) fn rand_augment((width, height): Size) -> Self {
        let shift = [width, height].map(|side| 150.0 / 331.0 * side as f64);
        Self { shear: 0.3, shift, degrees: 30.0, enhance: 0.9, bits: 4.0 }
    }

    pub(super) fn choose(&self, magnitude: u32, rng: &mut KeyedRng) -> Choice {
        let strength = f64::from(magnitude) / f64::from(STRONGEST);
        let (number, signed) = (rng.below(14), if rng.chance(0.5) { -strength } else { strength });
        let tone = |tone| Choice::Pixels(Operation::Tone(tone));
        match number {
            0 => Choice::Nothing,
            1 => Choice::Warp(Motion::ShearX, signed * self.shear),
            2 => Choice::Warp(Motion::ShearY, signed * self.shear),
            3 => Choice::Warp(Motion::TranslateX, (signed * self.shift[0]).trunc()),
            4 => Choice::Warp(Motion::TranslateY, (signed * self.shift[1]).trunc()),
            5 => Choice::Warp(Motion::Rotate, signed * self.degrees),
            6..10 => enhance(number - 6, 1.0 + signed * self.enhance),
            10 => tone(Tone::Posterize((8.0 - strength * self.bits).round_ties_even() as u8)),
            11 => tone(Tone::Solarize((255 * (STRONGEST - magnitude)).div_ceil(STRONGEST) as u16)),
            12 => tone(Tone::AutoContrast),
            _ => tone(Tone::Equalize),
        }
    }
}

/// One of the operations of timm's `inc1`, at a `strength` from 0 to 1.
pub(super) fn choose_as_timm(strength: f64, (width, height): Size, rng: &mut KeyedRng) -> Choice {
    let (number, signed) = (rng.below(15), if rng.chance(0.5) { -strength } else { strength });
    let tone = |tone| Choice::Pixels(Operation::Tone(tone));
    match number {
        0 => tone(Tone::Invert),
        1 => Choice::Warp(Motion::ShearX, signed * 0.3),
        2 => Choice::Warp(Motion::ShearY, signed * 0.3),
        3 => Choice::Warp(Motion::TranslateX, signed * 0.45 * width as f64),
        4 => Choice::Warp(Motion::TranslateY, signed * 0.45 * height as f64),
        5 => Choice::Warp(Motion::Rotate, signed * 30.0),
        6..10 => enhance(number - 6, 1.0 + signed * 0.9),
        10 => tone(Tone::Posterize(4 - (strength * 4.0) as u8)),
        11 => tone(Tone::Solarize(256 - (strength * 256.0) as u16)),
        12 => tone(Tone::AutoContrast),
        13 => tone(Tone::Equalize),
        _ => tone(Tone::SolarizeAdd((strength * 110.0) as u8)),
    }
}

fn enhance(number: u64, factor: f64) -> Choice {
    let factor = factor as f32;
    Choice::Pixels(match number {
        0 => Operation::Tone(Tone::Brightness(factor)),
        1 => Operation::Saturation(factor),
        2 => Operation::Tone(Tone::Contrast(factor)),
        _ => Operation::Sharpness(factor),
    })
}
