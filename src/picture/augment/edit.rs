//! The operations that a device's kernels have, numbered as there.

use bytemuck::Zeroable;

use super::tone::Tone;
use super::warp::{Method, Warp};
use crate::picture::layout::Edit;

impl Edit {
    fn new(kind: i32, value: f32) -> Self {
        Self { kind, value, ..Self::zeroed() }
    }

    pub(crate) fn tone(tone: Tone) -> Self {
        match tone {
            Tone::Brightness(factor) => Self::new(0, factor),
            Tone::Contrast(factor) => Self::new(1, factor),
            Tone::Solarize(least) => Self::new(2, least.into()),
            Tone::SolarizeAdd(more) => Self::new(3, more.into()),
            Tone::Posterize(bits) => Self::new(4, bits.into()),
            Tone::Invert => Self::new(5, 0.0),
            Tone::Equalize => Self::new(6, 0.0),
            Tone::AutoContrast => Self::new(7, 0.0),
        }
    }

    pub(crate) fn saturation(factor: f32) -> Self {
        Self::new(8, factor)
    }

    pub(crate) fn grey() -> Self {
        Self::new(9, 0.0)
    }

    pub(crate) fn sharpness(factor: f32) -> Self {
        Self::new(10, factor)
    }

    pub(crate) fn warp(warp: &Warp) -> Self {
        let kind = match warp.method() {
            Method::Nearest => 11,
            Method::ShiftRows { .. } => 12,
            Method::ShiftColumns { .. } => 13,
            Method::Free => 14,
        };
        let Warp { matrix, filter, fill: [red, green, blue] } = *warp;
        Self { matrix, kind, filter: filter as i32, value: 0.0, fill: [red, green, blue, 0] }
    }
}
