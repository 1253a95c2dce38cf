//! The inner loops, chosen at run time. Every form of a kernel gives the same bits for any input.

#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod constants;
#[cfg(all(target_arch = "aarch64", target_endian = "little"))]
mod neon;
mod portable;
#[cfg(test)]
mod tests;

use crate::batch::FloatElement;

pub(super) use constants::{Block, FINE_BITS, LANES, WEIGHT_BITS, ZIGZAG, slot};

/// What this processor can do.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cpu {
    /// AVX2 on x86-64, or NEON on ARM.
    has_vectors: bool,
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    has_avx512: bool,
}

macro_rules! dispatch {
    ($cpu:ident.$kernel:ident($($argument:expr),*)) => {{
        if $cpu.has_vectors {
            // SAFETY: only `detect` sets the flag, when the processor has all that they enable.
            #[cfg(target_arch = "x86_64")]
            return unsafe { avx2::$kernel($($argument),*) };
            // SAFETY: as above.
            #[cfg(all(target_arch = "aarch64", target_endian = "little"))]
            #[allow(unused_unsafe, reason = "some are the portable ones")]
            return unsafe { neon::$kernel($($argument),*) };
        }
        portable::$kernel($($argument),*)
    }};
}

macro_rules! prefer_avx512 {
    ($cpu:ident.$kernel:ident($($argument:expr),*)) => {
        #[cfg(target_arch = "x86_64")]
        if $cpu.has_avx512 {
            // SAFETY: only `detect` sets the flag, when the processor has all that they enable.
            return unsafe { avx512::$kernel($($argument),*) };
        }
    };
}

impl Cpu {
    /// Each form of the kernels that this processor can run, the portable one first.
    #[cfg(test)]
    pub(crate) fn all() -> [Self; 3] {
        let best = Self::detect();
        [Self { has_vectors: false, has_avx512: false }, Self { has_avx512: false, ..best }, best]
    }

    #[cfg(target_arch = "x86_64")]
    pub(crate) fn detect() -> Self {
        macro_rules! has {
            ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
        }
        let has_vectors = has!("avx2" "bmi1" "bmi2" "f16c" "popcnt" "movbe");
        let has_avx512 = has!("avx512f" "avx512bw" "avx512vbmi" "avx512vbmi2" "avx512vnni");
        Self { has_vectors, has_avx512: has_vectors && has_avx512 }
    }

    #[cfg(not(target_arch = "x86_64"))]
    pub(crate) fn detect() -> Self {
        Self { has_vectors: cfg!(target_feature = "neon"), has_avx512: false }
    }

    /// Runs `work`, compiling whatever is inlined into it for this processor.
    #[inline(always)]
    pub(crate) fn run<R>(self, work: impl FnOnce() -> R) -> R {
        dispatch!(self.run(work))
    }

    /// Moves the coefficients of each block from zigzag order to their slots.
    #[inline(always)]
    pub(super) fn unzigzag(self, blocks: &mut [Block]) {
        prefer_avx512!(self.unzigzag(blocks));
        dispatch!(self.unzigzag(blocks))
    }

    /// Turns `block` into 8 rows of 8 samples, and zeroes it.
    #[inline(always)]
    pub(super) fn idct(self, block: &mut Block, steps: &Block, out: &mut [u8], stride: usize) {
        dispatch!(self.idct(block, steps, out, stride))
    }

    /// [`idct`](Self::idct) of blocks that lie side by side.
    #[inline(always)]
    pub(super) fn idct_row<'a>(
        self,
        blocks: impl Iterator<Item = &'a mut Block>,
        steps: &Block,
        out: &mut [u8],
        stride: usize,
    ) {
        prefer_avx512!(self.idct_row(blocks, steps, out, stride));
        for (at, block) in blocks.enumerate() {
            self.idct(block, steps, &mut out[8 * at..], stride);
        }
    }

    /// Copies a scan's data without its stuffed zeros, and returns the bytes read and written. It
    /// may stop anywhere before a marker. `out` must be as long as `file`.
    #[inline(always)]
    pub(super) fn unstuff(self, file: &[u8], out: &mut [u8]) -> (usize, usize) {
        prefer_avx512!(self.unstuff(file, out));
        dispatch!(self.unstuff(file, out))
    }

    /// Converts one row, whose length is a multiple of [`LANES`].
    #[inline(always)]
    pub(super) fn ycc_to_rgb(self, ycc: [&[u8]; 3], rgb: [&mut [u8]; 3]) {
        dispatch!(self.ycc_to_rgb(ycc, rgb))
    }

    /// Fills `out`, a multiple of [`LANES`] long, with the weighted sum of the first rows of `rows`.
    #[inline(always)]
    pub(super) fn blend(self, rows: &[u8], stride: usize, weights: &[[i16; 2]], out: &mut [u8]) {
        prefer_avx512!(self.blend(rows, stride, weights, out));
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
        prefer_avx512!(self.blend_finely(rows, stride, weights, out));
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

    /// Copies `bytes` around the caches.
    pub(crate) fn stream_bytes(self, bytes: &[u8], out: &mut [u8]) {
        dispatch!(self.stream_bytes(bytes, out))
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
