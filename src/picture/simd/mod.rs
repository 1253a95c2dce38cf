//! The inner loops, chosen at run time. Every form of a kernel gives the same bits for any input.

#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
mod avx2;
mod constants;
mod portable;
#[cfg(test)]
mod tests;

use crate::batch::FloatElement;

pub(super) use constants::{Block, FINE_BITS, LANES, WEIGHT_BITS, slot};

/// What this processor can do.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cpu {
    #[cfg(target_arch = "x86_64")]
    avx2: bool,
}

macro_rules! dispatch {
    ($cpu:ident.$kernel:ident($($argument:expr),*)) => {{
        #[cfg(target_arch = "x86_64")]
        if $cpu.avx2 {
            // SAFETY: `avx2` is set only by `detect`, when the processor has all that they enable.
            return unsafe { avx2::$kernel($($argument),*) };
        }
        portable::$kernel($($argument),*)
    }};
}

impl Cpu {
    #[cfg(test)]
    pub(crate) const PORTABLE: Self = Self {
        #[cfg(target_arch = "x86_64")]
        avx2: false,
    };

    pub(crate) fn detect() -> Self {
        Self {
            #[cfg(target_arch = "x86_64")]
            avx2: is_x86_feature_detected!("avx2")
                && is_x86_feature_detected!("bmi1")
                && is_x86_feature_detected!("bmi2")
                && is_x86_feature_detected!("f16c")
                && is_x86_feature_detected!("popcnt")
                && is_x86_feature_detected!("movbe"),
        }
    }

    /// Runs `work`, compiling whatever is inlined into it for this processor.
    #[inline(always)]
    pub(crate) fn run<R>(self, work: impl FnOnce() -> R) -> R {
        dispatch!(self.run(work))
    }

    /// Turns `block` into 8 rows of 8 samples, and zeroes it.
    #[inline(always)]
    pub(super) fn idct(self, block: &mut Block, steps: &Block, out: &mut [u8], stride: usize) {
        dispatch!(self.idct(block, steps, out, stride))
    }

    /// The place of the first `0xff`, or [`LANES`].
    #[inline(always)]
    pub(super) fn find_ff(self, bytes: &[u8; LANES]) -> usize {
        dispatch!(self.find_ff(bytes))
    }

    /// Converts one row, whose length is a multiple of [`LANES`].
    #[inline(always)]
    pub(super) fn ycc_to_rgb(self, ycc: [&[u8]; 3], rgb: [&mut [u8]; 3]) {
        dispatch!(self.ycc_to_rgb(ycc, rgb))
    }

    /// Fills `out`, a multiple of [`LANES`] long, with the weighted sum of the first rows of `rows`.
    #[inline(always)]
    pub(super) fn blend(self, rows: &[u8], stride: usize, weights: &[[i16; 2]], out: &mut [u8]) {
        dispatch!(self.blend(rows, stride, weights, out))
    }

    /// [`blend`](Self::blend) with each weight in two parts: its upper bits, and [`FINE_BITS`] more.
    #[inline(always)]
    pub(super) fn blend_finely(
        self,
        rows: &[u8],
        stride: usize,
        weights: [&[[i16; 2]]; 2],
        out: &mut [u8],
    ) {
        dispatch!(self.blend_finely(rows, stride, weights, out))
    }

    /// Replaces each of `samples`, a multiple of [`LANES`] long, with its entry in `table`.
    pub(super) fn look_up(self, table: &[u8; 256], samples: &mut [u8]) {
        dispatch!(self.look_up(table, samples))
    }

    /// Writes 32 rows of 16 samples as 16 rows of 32.
    #[inline(always)]
    pub(super) fn transpose(self, tile: &[u8], stride: usize, out: &mut [u8], out_stride: usize) {
        dispatch!(self.transpose(tile, stride, out, out_stride))
    }

    /// Writes `floats`, which must not be NaN, rounded and around the caches.
    pub(crate) fn stream<F: FloatElement>(self, floats: &[f32], out: &mut [F]) {
        dispatch!(self.stream(floats, out))
    }

    /// Writes `sample * scale + offset`, where both repeat with a period of three. It is worked
    /// out as `f32` and then rounded, and must not be NaN.
    pub(crate) fn normalize<F: FloatElement>(
        self,
        samples: &[u8],
        scale: [f32; 3],
        offset: [f32; 3],
        out: &mut [F],
    ) {
        dispatch!(self.normalize(samples, scale, offset, out))
    }
}
