//! The kernels that gain from AVX-512, with VBMI2 and VNNI: Ice Lake, Zen 4 and later.

use std::arch::x86_64::*;

use bytemuck::{cast, cast_mut, cast_ref};

use super::avx2;
use super::constants::{
    Block, COLUMN_BIAS, COLUMN_SHIFT, EVEN, FINE_BITS, ODD, ROW_BIAS, ROW_SHIFT, UNZIGZAG,
    WEIGHT_BITS,
};

macro_rules! wide {
    ($($function:item)*) => {$(
        #[target_feature(enable = "avx512f,avx512bw,avx512vbmi,avx512vbmi2,avx512vnni,bmi2,popcnt")]
        $function
    )*};
}

const WIDTH: usize = 64;

/// Picks four rows of two blocks side by side, from their left and right halves.
const fn rows_from(top: usize) -> [u8; WIDTH] {
    let (mut places, mut at) = ([0; WIDTH], 0);
    while at < WIDTH {
        let (row, block, column) = (top + at / 16, at / 8 % 2, at % 8);
        places[at] =
            (column / 4 * 64 + (2 * block + row / 4) * 16 + column % 4 * 4 + row % 4) as u8;
        at += 1;
    }
    places
}

wide! {
    #[inline]
    fn pair(first: i16, second: i16) -> __m512i {
        _mm512_set1_epi32(i32::from(second) << 16 | i32::from(first as u16))
    }

    /// As AVX2's, for two blocks.
    #[inline]
    fn idct_pass<const SHIFT: u32>([f04, f26, f13, f57]: [__m512i; 4], bias: i32) -> [__m512i; 4] {
        let bias = _mm512_set1_epi32(bias);
        let sum = _mm512_dpwssd_epi32(bias, f04, pair(8192, 8192));
        let difference = _mm512_dpwssd_epi32(bias, f04, pair(8192, -8192));
        let outer = _mm512_madd_epi16(f26, pair(EVEN[0][0], EVEN[0][1]));
        let inner = _mm512_madd_epi16(f26, pair(EVEN[1][0], EVEN[1][1]));
        let butterfly = |even, [a, b, c, d]: [i16; 4]| {
            let odd = _mm512_dpwssd_epi32(_mm512_madd_epi16(f13, pair(a, b)), f57, pair(c, d));
            (
                _mm512_srai_epi32::<SHIFT>(_mm512_add_epi32(even, odd)),
                _mm512_srai_epi32::<SHIFT>(_mm512_sub_epi32(even, odd)),
            )
        };
        let (s0, s7) = butterfly(_mm512_add_epi32(sum, outer), ODD[0]);
        let (s1, s6) = butterfly(_mm512_add_epi32(difference, inner), ODD[1]);
        let (s2, s5) = butterfly(_mm512_sub_epi32(difference, inner), ODD[2]);
        let (s3, s4) = butterfly(_mm512_sub_epi32(sum, outer), ODD[3]);
        let narrow = |first, second| _mm512_packs_epi32(first, second);
        [narrow(s0, s1), narrow(s2, s3), narrow(s4, s5), narrow(s6, s7)]
    }

    pub(super) fn unzigzag(blocks: &mut [Block]) {
        let [low, high]: [__m512i; 2] = cast(UNZIGZAG);
        for block in blocks {
            let [front, back]: [__m512i; 2] = cast(*block);
            let pick = |bytes| _mm512_permutex2var_epi8(front, bytes, back);
            *block = cast([pick(low), pick(high)]);
        }
    }

    pub(super) fn idct_row<'a>(
        mut blocks: impl Iterator<Item = &'a mut Block>,
        steps: &Block,
        mut out: &mut [u8],
        stride: usize,
    ) {
        let doubled = cast_ref::<_, [__m256i; 4]>(&steps.0).map(|steps| _mm512_broadcast_i64x4(steps));
        while let Some(left) = blocks.next() {
            let Some(right) = blocks.next() else { return avx2::idct(left, steps, out, stride) };
            let [left, right] = [left, right].map(|block| {
                std::mem::replace(cast_mut::<_, [__m256i; 4]>(block), [_mm256_setzero_si256(); 4])
            });
            let scaled = |at: usize| {
                let both = _mm512_inserti64x4::<1>(_mm512_castsi256_si512(left[at]), right[at]);
                _mm512_mullo_epi16(both, doubled[at])
            };
            let columns = [scaled(0), scaled(1), scaled(2), scaled(3)];
            let [r01, r23, r45, r67] = idct_pass::<{ COLUMN_SHIFT as u32 }>(columns, COLUMN_BIAS);
            let pick = |a, places: [i32; 16], b| _mm512_permutex2var_epi32(a, cast(places), b);
            let (even, odd) = (
                [0, 2, 16, 18, 4, 6, 20, 22, 8, 10, 24, 26, 12, 14, 28, 30],
                [1, 3, 17, 19, 5, 7, 21, 23, 9, 11, 25, 27, 13, 15, 29, 31],
            );
            let (low, high) = (
                [0, 1, 2, 3, 16, 17, 18, 19, 8, 9, 10, 11, 24, 25, 26, 27],
                [4, 5, 6, 7, 20, 21, 22, 23, 12, 13, 14, 15, 28, 29, 30, 31],
            );
            let (top_a, top_b) = (pick(r01, even, r23), pick(r01, odd, r23));
            let (bottom_a, bottom_b) = (pick(r45, even, r67), pick(r45, odd, r67));
            let by_row = [
                pick(top_a, low, bottom_a),
                pick(top_b, low, bottom_b),
                pick(top_a, high, bottom_a),
                pick(top_b, high, bottom_b),
            ];
            let [c01, c23, c45, c67] = idct_pass::<{ ROW_SHIFT as u32 }>(by_row, ROW_BIAS);
            let (left, right) = (_mm512_packus_epi16(c01, c23), _mm512_packus_epi16(c45, c67));
            let four = |places: [u8; WIDTH]| _mm512_permutex2var_epi8(left, cast(places), right);
            let rows: [__m128i; 8] = cast([four(const { rows_from(0) }), four(const { rows_from(4) })]);
            assert!(stride <= u32::MAX as usize && 7 * stride + 16 <= out.len());
            for (y, row) in rows.into_iter().enumerate() {
                // SAFETY: the assertion covers the last row, and so all of them.
                unsafe { _mm_storeu_si128(out.as_mut_ptr().add(y * stride).cast(), row) };
            }
            out = &mut out[16..];
        }
    }

    pub(super) fn unstuff(file: &[u8], out: &mut [u8]) -> (usize, usize) {
        let (mut read, mut written, mut is_after_ff) = (0, 0, 0);
        for run in file.as_chunks::<WIDTH>().0 {
            let run: __m512i = cast(*run);
            let ffs = _mm512_cmpeq_epi8_mask(run, _mm512_set1_epi8(-1));
            let stuffed = ffs << 1 | is_after_ff;
            let Some(out) = out[written..].first_chunk_mut::<WIDTH>() else { break };
            if _mm512_test_epi8_mask(run, run) & stuffed != 0 {
                break;
            }
            *out = cast(_mm512_maskz_compress_epi8(!stuffed, run));
            (read, written, is_after_ff) = (read + WIDTH, written + stuffed.count_zeros() as usize, ffs >> 63);
        }
        let (read, written) = (read - is_after_ff as usize, written - is_after_ff as usize);
        // Up to the marker, so that it is not looked at again.
        let (plain, _) = avx2::unstuff(&file[read..], &mut out[written..]);
        (read + plain, written + plain)
    }

    pub(super) fn blend(rows: &[u8], stride: usize, weights: &[[i16; 2]], out: &mut [u8]) {
        // With a known number of rows, the weights stay in registers.
        match *weights {
            [a] => blend_parts(rows, stride, [[a]], out),
            [a, b] => blend_parts(rows, stride, [[a, b]], out),
            _ => blend_parts(rows, stride, [weights], out),
        }
    }

    pub(super) fn blend_finely(rows: &[u8], stride: usize, weights: [&[[i16; 2]]; 2], out: &mut [u8]) {
        blend_parts(rows, stride, weights, out)
    }

    /// Each weight is in one part, or in two.
    #[inline]
    fn blend_parts<const PARTS: usize>(
        rows: &[u8],
        stride: usize,
        parts: [impl AsRef<[[i16; 2]]>; PARTS],
        out: &mut [u8],
    ) {
        let (pairs, len) = (parts[0].as_ref().len(), out.len());
        let last_row = (2 * pairs).saturating_sub(1).checked_mul(stride);
        assert!(last_row.is_some_and(|start| start <= rows.len() && len <= rows.len() - start));
        let (zero, bits) = (_mm512_setzero_si512(), WEIGHT_BITS + (PARTS as u32 - 1) * FINE_BITS);
        for x in (0..len).step_by(WIDTH) {
            let inside = _bzhi_u64(u64::MAX, (len - x).min(WIDTH) as u32);
            // SAFETY: by the assertion, each of the rows has as many samples as `out`.
            let load = |row: usize| unsafe { _mm512_maskz_loadu_epi8(inside, rows.as_ptr().add(row * stride + x).cast()) };
            let mut sums = [[zero; 4]; PARTS];
            sums[PARTS - 1] = [_mm512_set1_epi32(1 << (bits - 1)); 4];
            for at in 0..pairs {
                let (upper, lower) = (load(2 * at), load(2 * at + 1));
                let (low, high) = (_mm512_unpacklo_epi8(upper, lower), _mm512_unpackhi_epi8(upper, lower));
                let quarters = [
                    _mm512_unpacklo_epi8(low, zero),
                    _mm512_unpackhi_epi8(low, zero),
                    _mm512_unpacklo_epi8(high, zero),
                    _mm512_unpackhi_epi8(high, zero),
                ];
                for (sums, part) in sums.iter_mut().zip(&parts) {
                    let weights = _mm512_set1_epi32(cast(part.as_ref()[at]));
                    for (sum, samples) in sums.iter_mut().zip(quarters) {
                        *sum = _mm512_dpwssd_epi32(*sum, samples, weights);
                    }
                }
            }
            let total = |at: usize| {
                let sum = match PARTS {
                    1 => sums[0][at],
                    _ => _mm512_add_epi32(_mm512_slli_epi32::<FINE_BITS>(sums[0][at]), sums[PARTS - 1][at]),
                };
                _mm512_srav_epi32(sum, _mm512_set1_epi32(bits as i32))
            };
            let samples = _mm512_packus_epi16(_mm512_packs_epi32(total(0), total(1)), _mm512_packs_epi32(total(2), total(3)));
            // SAFETY: the mask ends where `out` does.
            unsafe { _mm512_mask_storeu_epi8(out.as_mut_ptr().add(x).cast(), inside, samples) };
        }
    }
}
