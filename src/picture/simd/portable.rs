//! The kernels in plain Rust, shaped so that the compiler vectorises them.

use std::array::from_fn;

use super::constants::{
    Block, COLUMN_BIAS, COLUMN_SHIFT, EVEN, FINE_BITS, LANES, ODD, PAIRED, ROW_BIAS, ROW_SHIFT,
    UNZIGZAG, WEIGHT_BITS, slot,
};
use crate::batch::FloatElement;

#[inline(never)]
pub(super) fn run<R>(work: impl FnOnce() -> R) -> R {
    work()
}

pub(super) fn unzigzag(blocks: &mut [Block]) {
    for block in blocks {
        block.0 = from_fn(|slot| block.0[usize::from(UNZIGZAG[slot][0] / 2) & 63]);
    }
}

/// Eight transforms side by side; the input's frequencies come in the order of [`PAIRED`].
#[inline(always)]
fn idct_pass(input: &[[i16; 8]; 8], bias: i32, shift: i32) -> [[i16; 8]; 8] {
    let mut output = [[0; 8]; 8];
    for lane in 0..8 {
        let term = |rank: usize, weight: i16| i32::from(input[rank][lane]) * i32::from(weight);
        let sum = term(0, 8192) + term(1, 8192) + bias;
        let difference = term(0, 8192) - term(1, 8192) + bias;
        let outer = term(2, EVEN[0][0]) + term(3, EVEN[0][1]);
        let inner = term(2, EVEN[1][0]) + term(3, EVEN[1][1]);
        let even = [sum + outer, difference + inner, difference - inner, sum - outer];
        let narrow = |value: i32| (value >> shift).clamp(-32768, 32767) as i16;
        for (at, weights) in ODD.iter().enumerate() {
            let odd = term(4, weights[0])
                + term(5, weights[1])
                + term(6, weights[2])
                + term(7, weights[3]);
            output[at][lane] = narrow(even[at].wrapping_add(odd));
            output[7 - at][lane] = narrow(even[at].wrapping_sub(odd));
        }
    }
    output
}

/// Interleaves the two halves of `items`. A few of these perfect shuffles make a transposition.
#[inline(always)]
fn riffle<T: Copy + Default, const N: usize>(items: &[T; N]) -> [T; N] {
    let mut out = [T::default(); N];
    let (front, back) = items.split_at(N / 2);
    for (pair, (&a, &b)) in out.as_chunks_mut().0.iter_mut().zip(front.iter().zip(back)) {
        *pair = [a, b];
    }
    out
}

#[inline(always)]
fn transposed(rows: [[i16; 8]; 8]) -> [[i16; 8]; 8] {
    bytemuck::cast(riffle::<i16, 64>(&riffle(&riffle(&bytemuck::cast(rows)))))
}

#[inline(never)]
pub(super) fn idct(block: &mut Block, steps: &Block, out: &mut [u8], stride: usize) {
    const { assert!(slot(PAIRED[5], PAIRED[6]) == 2 * 16 + 6 * 2 + 1) };
    let mut input = [[0; 8]; 8];
    for (at, [first, second]) in input.as_chunks_mut().0.iter_mut().enumerate() {
        let scaled = |slot: usize| block.0[16 * at + slot].wrapping_mul(steps.0[16 * at + slot]);
        for lane in 0..8 {
            (first[lane], second[lane]) = (scaled(2 * lane), scaled(2 * lane + 1));
        }
    }
    *block = Block::ZERO;
    let columns = transposed(idct_pass(&input, COLUMN_BIAS, COLUMN_SHIFT));
    let samples = to_rows(&idct_pass(&columns, ROW_BIAS, ROW_SHIFT));
    for (y, row) in samples.as_chunks::<8>().0.iter().enumerate() {
        out[y * stride..][..8].copy_from_slice(row);
    }
}

/// Inlined, its stores would be taken apart byte by byte.
#[inline(never)]
fn to_rows(columns: &[[i16; 8]; 8]) -> [u8; 64] {
    let mut bytes = [0; 64];
    for (byte, &sample) in bytes.iter_mut().zip(columns.as_flattened()) {
        *byte = sample.clamp(0, 255) as u8;
    }
    riffle(&riffle(&riffle(&bytes)))
}

#[inline(always)]
pub(super) fn unstuff(file: &[u8], out: &mut [u8]) -> (usize, usize) {
    copy_until(file, out, find_ff)
}

/// Copies whole runs, up to the place that `find` gives in one. With no place it gives [`LANES`].
#[inline(always)]
pub(super) fn copy_until(
    file: &[u8],
    out: &mut [u8],
    find: impl Fn(&[u8; LANES]) -> usize,
) -> (usize, usize) {
    let mut len = 0;
    for (run, out) in file.as_chunks().0.iter().zip(out.as_chunks_mut().0) {
        *out = *run;
        let plain = find(run);
        len += plain;
        if plain < LANES {
            break;
        }
    }
    (len, len)
}

#[inline(always)]
fn find_ff(bytes: &[u8; LANES]) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    for (at, word) in bytes.as_chunks().0.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let found = (!word).wrapping_sub(ONES) & word & (ONES << 7);
        if found != 0 {
            return at * 8 + found.trailing_zeros() as usize / 8;
        }
    }
    LANES
}

#[inline(never)]
pub(super) fn ycc_to_rgb([y, cb, cr]: [&[u8]; 3], [r, g, b]: [&mut [u8]; 3]) {
    let input = y.iter().zip(cb).zip(cr);
    for (((&y, &cb), &cr), ((r, g), b)) in input.zip(r.iter_mut().zip(g).zip(b)) {
        let (y, cb, cr) = (i16::from(y), i16::from(cb) - 128, i16::from(cr) - 128);
        // JFIF's factors in 16-bit fixed point, less their whole parts.
        let part = |of_cb: i32, of_cr: i32| {
            ((i32::from(cb) * of_cb + i32::from(cr) * of_cr + 32768) >> 16) as i16
        };
        *r = (y + cr + part(0, 26345)).clamp(0, 255) as u8;
        *g = (y - cr + part(-22554, 18734)).clamp(0, 255) as u8;
        *b = (y + 2 * cb + part(-14942, 0)).clamp(0, 255) as u8;
    }
}

#[inline(never)]
pub(super) fn blend(rows: &[u8], stride: usize, weights: &[[i16; 2]], out: &mut [u8]) {
    for (run, out) in out.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
        let mut sums = [1 << (WEIGHT_BITS - 1); LANES];
        for (row, &weight) in weights.as_flattened().iter().enumerate() {
            let samples = &rows[row * stride + run * LANES..][..LANES];
            for (sum, &sample) in sums.iter_mut().zip(samples) {
                *sum += i32::from(sample) * i32::from(weight);
            }
        }
        for (out, sum) in out.iter_mut().zip(&sums) {
            *out = (sum >> WEIGHT_BITS).clamp(0, 255) as u8;
        }
    }
}

#[inline(never)]
pub(super) fn blend_finely(
    rows: &[u8],
    stride: usize,
    [upper, lower]: [&[[i16; 2]]; 2],
    out: &mut [u8],
) {
    const BITS: u32 = WEIGHT_BITS + FINE_BITS;
    for (run, out) in out.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
        let mut sums = [1i32 << (BITS - 1); LANES];
        for (row, (&upper, &lower)) in
            upper.as_flattened().iter().zip(lower.as_flattened()).enumerate()
        {
            let weight = (i32::from(upper) << FINE_BITS) + i32::from(lower);
            for (sum, &sample) in sums.iter_mut().zip(&rows[row * stride + run * LANES..][..LANES])
            {
                *sum += i32::from(sample) * weight;
            }
        }
        for (out, sum) in out.iter_mut().zip(&sums) {
            *out = (sum >> BITS).clamp(0, 255) as u8;
        }
    }
}

pub(super) fn look_up(table: &[u8; 256], samples: &mut [u8]) {
    samples.iter_mut().for_each(|sample| *sample = table[usize::from(*sample)]);
}

#[inline(never)]
pub(super) fn transpose(tile: &[u8], stride: usize, out: &mut [u8], out_stride: usize) {
    for half in [0, 16] {
        let mut square = [0; 256];
        for (y, row) in square.as_chunks_mut::<16>().0.iter_mut().enumerate() {
            row.copy_from_slice(&tile[(half + y) * stride..][..16]);
        }
        let square = riffle(&riffle(&riffle(&riffle(&square))));
        for (y, row) in square.as_chunks::<16>().0.iter().enumerate() {
            out[y * out_stride + half..][..16].copy_from_slice(row);
        }
    }
}

pub(super) fn stream<F: FloatElement>(floats: &[f32], out: &mut [F]) {
    F::round_all(floats, out);
}

pub(super) fn normalize<F: FloatElement>(
    samples: &[u8],
    scale: [f32; 3],
    offset: [f32; 3],
    out: &mut [F],
) {
    const PERIOD: usize = 96;
    let scale: [f32; PERIOD] = from_fn(|at| scale[at % 3]);
    let offset: [f32; PERIOD] = from_fn(|at| offset[at % 3]);
    let mut floats = [0.0; PERIOD];
    for (samples, out) in samples.chunks(PERIOD).zip(out.chunks_mut(PERIOD)) {
        for ((float, &sample), (scale, offset)) in
            floats.iter_mut().zip(samples).zip(scale.iter().zip(&offset))
        {
            *float = f32::from(sample) * scale + offset;
        }
        F::round_all(&floats[..out.len()], out);
    }
}

pub(super) fn stream_bytes(bytes: &[u8], out: &mut [u8]) {
    out.copy_from_slice(bytes);
}
