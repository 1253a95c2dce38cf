//! The kernels for 64-bit ARM. For the others, the compiler makes the same of the portable code.

use std::arch::aarch64::*;

use bytemuck::{cast, pod_read_unaligned};

use super::constants::{
    Block, COLUMN_BIAS, COLUMN_SHIFT, EVEN, LANES, ODD, ROW_BIAS, ROW_SHIFT, UNZIGZAG, WEIGHT_BITS,
};
use super::portable::copy_until;
pub(super) use super::portable::{blend_finely, normalize, run, stream, stream_bytes, transpose};

#[inline]
#[target_feature(enable = "neon")]
pub(super) fn unzigzag(blocks: &mut [Block]) {
    for block in blocks {
        let [a, b, c, d, e, f, g, h]: [uint8x16_t; 8] = cast(*block);
        *block = cast(cast::<_, [uint8x16_t; 8]>(UNZIGZAG).map(|bytes| {
            let front = vqtbl4q_u8(uint8x16x4_t(a, b, c, d), bytes);
            vqtbx4q_u8(front, uint8x16x4_t(e, f, g, h), vsubq_u8(bytes, vdupq_n_u8(64)))
        }));
    }
}

/// Eight transforms side by side, of frequencies in the order 0, 4, 2, 6, 1, 3, 5, 7.
#[inline]
#[target_feature(enable = "neon")]
fn idct_pass<const SHIFT: i32>(input: [int16x8_t; 8], bias: i32) -> [int16x8_t; 8] {
    let half = |[f0, f4, f2, f6, f1, f3, f5, f7]: [int16x4_t; 8]| {
        let base = vmlal_n_s16(vdupq_n_s32(bias), f0, 8192);
        let (sum, difference) = (vmlal_n_s16(base, f4, 8192), vmlsl_n_s16(base, f4, 8192));
        let [outer, inner] = EVEN.map(|[a, b]| vmlal_n_s16(vmull_n_s16(f2, a), f6, b));
        let even = [
            vaddq_s32(sum, outer),
            vaddq_s32(difference, inner),
            vsubq_s32(difference, inner),
            vsubq_s32(sum, outer),
        ];
        let mut samples = [vdup_n_s16(0); 8];
        for (at, [a, b, c, d]) in ODD.into_iter().enumerate() {
            let odd =
                vmlal_n_s16(vmlal_n_s16(vmlal_n_s16(vmull_n_s16(f1, a), f3, b), f5, c), f7, d);
            samples[at] = vqmovn_s32(vshrq_n_s32::<SHIFT>(vaddq_s32(even[at], odd)));
            samples[7 - at] = vqmovn_s32(vshrq_n_s32::<SHIFT>(vsubq_s32(even[at], odd)));
        }
        samples
    };
    let (low, high) =
        (half(input.map(|row| vget_low_s16(row))), half(input.map(|row| vget_high_s16(row))));
    std::array::from_fn(|at| vcombine_s16(low[at], high[at]))
}

#[inline]
#[target_feature(enable = "neon")]
fn transposed(rows: [int16x8_t; 8]) -> [int16x8_t; 8] {
    let riffle = |rows: [int16x8_t; 8]| {
        std::array::from_fn(|at| match at % 2 {
            0 => vzip1q_s16(rows[at / 2], rows[at / 2 + 4]),
            _ => vzip2q_s16(rows[at / 2], rows[at / 2 + 4]),
        })
    };
    riffle(riffle(riffle(rows)))
}

#[inline]
#[target_feature(enable = "neon")]
pub(super) fn idct(block: &mut Block, steps: &Block, out: &mut [u8], stride: usize) {
    let [block, steps]: [[int16x8_t; 8]; 2] =
        [cast(std::mem::replace(block, Block::ZERO)), cast(*steps)];
    let scaled = |at: usize| vmulq_s16(block[at], steps[at]);
    let input = std::array::from_fn(|at| match at % 2 {
        0 => vuzp1q_s16(scaled(at), scaled(at + 1)),
        _ => vuzp2q_s16(scaled(at - 1), scaled(at)),
    });
    let columns = transposed(idct_pass::<COLUMN_SHIFT>(input, COLUMN_BIAS));
    for (y, row) in transposed(idct_pass::<ROW_SHIFT>(columns, ROW_BIAS)).into_iter().enumerate() {
        out[y * stride..][..8].copy_from_slice(&cast::<_, [u8; 8]>(vqmovun_s16(row)));
    }
}

#[inline]
#[target_feature(enable = "neon")]
pub(super) fn unstuff(file: &[u8], out: &mut [u8]) -> (usize, usize) {
    copy_until(file, out, |run| {
        // Four bits for each byte.
        let found = cast::<_, [uint8x16_t; 2]>(*run)
            .map(|bytes| vshrn_n_u16::<4>(cast(vceqq_u8(bytes, vdupq_n_u8(0xff)))));
        cast::<_, u128>(found).trailing_zeros() as usize / 4
    })
}

#[inline]
#[target_feature(enable = "neon")]
pub(super) fn ycc_to_rgb([y, cb, cr]: [&[u8]; 3], [r, g, b]: [&mut [u8]; 3]) {
    let [y, cb, cr] = [y, cb, cr].map(|row| row.as_chunks::<8>().0);
    let [r, g, b] = [r, g, b].map(|row| row.as_chunks_mut::<8>().0);
    for (((y, cb), cr), ((r, g), b)) in y.iter().zip(cb).zip(cr).zip(r.iter_mut().zip(g).zip(b)) {
        let [y, cb, cr]: [int16x8_t; 3] = [(y, 0), (cb, 128), (cr, 128)]
            .map(|(bytes, zero)| cast(vsubl_u8(cast(*bytes), vdup_n_u8(zero))));
        let green = |cb, cr| vrshrn_n_s32::<16>(vmlal_n_s16(vmull_n_s16(cb, -22554), cr, 18734));
        let green = vcombine_s16(
            green(vget_low_s16(cb), vget_low_s16(cr)),
            green(vget_high_s16(cb), vget_high_s16(cr)),
        );
        *r = cast(vqmovun_s16(vaddq_s16(vaddq_s16(y, cr), vqrdmulhq_n_s16(cr, 13173))));
        *g = cast(vqmovun_s16(vaddq_s16(vsubq_s16(y, cr), green)));
        *b = cast(vqmovun_s16(vaddq_s16(
            vaddq_s16(y, cb),
            vaddq_s16(cb, vqrdmulhq_n_s16(cb, -7471)),
        )));
    }
}

#[inline]
#[target_feature(enable = "neon")]
pub(super) fn blend(rows: &[u8], stride: usize, weights: &[[i16; 2]], out: &mut [u8]) {
    for (run, out) in out.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
        let mut sums = [[vdupq_n_s32(0); 2]; 4];
        for (row, &weight) in weights.as_flattened().iter().enumerate() {
            let samples: [uint8x8_t; 4] =
                pod_read_unaligned(&rows[row * stride + run * LANES..][..LANES]);
            for ([low, high], samples) in sums.iter_mut().zip(samples) {
                let samples: int16x8_t = cast(vmovl_u8(samples));
                *low = vmlal_n_s16(*low, vget_low_s16(samples), weight);
                *high = vmlal_high_n_s16(*high, samples, weight);
            }
        }
        let scale = |sum| vqrshrn_n_s32::<{ WEIGHT_BITS as i32 }>(sum);
        *out = cast(sums.map(|[low, high]| vqmovun_s16(vcombine_s16(scale(low), scale(high)))));
    }
}

/// A lookup covers 64 entries, and keeps what it was given for any other index.
#[target_feature(enable = "neon")]
pub(super) fn look_up(table: &[u8; 256], samples: &mut [u8]) {
    let quarters: [uint8x16x4_t; 4] = cast(*table);
    for samples in samples.as_chunks_mut::<16>().0 {
        let (mut index, mut found): (uint8x16_t, _) = (cast(*samples), vdupq_n_u8(0));
        for quarter in quarters {
            (found, index) = (vqtbx4q_u8(found, quarter, index), vsubq_u8(index, vdupq_n_u8(64)));
        }
        *samples = cast(found);
    }
}
