//! Pillow's way from floats to samples, in forms that vectorize where `as u8` does not.

/// The lowest bits of a float of this size count in ones.
const WHOLE: f32 = 8_388_608.0;

/// Of a value from 0 to 255.
#[inline(always)]
pub(super) fn truncated(value: f32) -> u8 {
    rounded(value.floor())
}

/// Of a value from 0 to 255. Ties go to even.
#[inline(always)]
pub(super) fn rounded(value: f32) -> u8 {
    (value + WHOLE).to_bits() as u8
}

#[inline(always)]
pub(super) fn clamped(value: f32) -> f32 {
    let value = if value > 0.0 { value } else { 0.0 };
    if value < 255.0 { value } else { 255.0 }
}

/// `base` at a factor of 0, `sample` at 1, and past it above that.
#[inline(always)]
pub(super) fn enhanced(base: u8, sample: u8, factor: f32) -> u8 {
    let base = f32::from(base);
    truncated(clamped(base + factor * (f32::from(sample) - base)))
}

/// ITU-R 601's weights.
#[inline(always)]
pub(super) fn luma(r: u8, g: u8, b: u8) -> u8 {
    ((19595 * u32::from(r) + 38470 * u32::from(g) + 7471 * u32::from(b) + 32768) >> 16) as u8
}
