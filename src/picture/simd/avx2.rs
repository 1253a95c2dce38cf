//! The kernels for x86-64 with AVX2.

use std::arch::x86_64::*;

use bytemuck::{cast, cast_mut, cast_ref, pod_read_unaligned};

use super::constants::{
    Block, COLUMN_BIAS, COLUMN_SHIFT, EVEN, FINE_BITS, LANES, ODD, ROW_BIAS, ROW_SHIFT, UNZIGZAG,
    WEIGHT_BITS,
};
use super::portable;
use crate::batch::{DType, FloatElement};

#[inline(never)]
#[target_feature(enable = "avx2,bmi1,bmi2,popcnt,movbe")]
pub(super) fn run<R>(work: impl FnOnce() -> R) -> R {
    work()
}

#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn unzigzag(blocks: &mut [Block]) {
    /// What each 16 bytes of a block give to the slots.
    const PICKS: [[u8; 128]; 8] = {
        let (mut picks, mut at) = ([[0x80; 128]; 8], 0);
        while at < 128 {
            let byte = UNZIGZAG[at / 2][at % 2];
            picks[byte as usize / 16][at] = byte % 16;
            at += 1;
        }
        picks
    };
    for block in blocks {
        let mut slots = [_mm256_setzero_si256(); 4];
        for (part, picks) in cast_ref::<_, [__m128i; 8]>(block).iter().zip(PICKS) {
            let part = _mm256_broadcastsi128_si256(*part);
            for (slots, picks) in slots.iter_mut().zip(cast::<_, [__m256i; 4]>(picks)) {
                *slots = _mm256_or_si256(*slots, _mm256_shuffle_epi8(part, picks));
            }
        }
        *block = cast(slots);
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn pair(first: i16, second: i16) -> __m256i {
    _mm256_set1_epi32(i32::from(second) << 16 | i32::from(first as u16))
}

/// Eight transforms side by side, from four vectors of paired frequencies. Each vector of the
/// result holds two consecutive samples, as `_mm256_packs_epi32` leaves them.
#[inline]
#[target_feature(enable = "avx2")]
fn idct_pass<const SHIFT: i32>([f04, f26, f13, f57]: [__m256i; 4], bias: i32) -> [__m256i; 4] {
    let bias = _mm256_set1_epi32(bias);
    let sum = _mm256_add_epi32(_mm256_madd_epi16(f04, pair(8192, 8192)), bias);
    let difference = _mm256_add_epi32(_mm256_madd_epi16(f04, pair(8192, -8192)), bias);
    let outer = _mm256_madd_epi16(f26, pair(EVEN[0][0], EVEN[0][1]));
    let inner = _mm256_madd_epi16(f26, pair(EVEN[1][0], EVEN[1][1]));
    let butterfly = |even, [a, b, c, d]: [i16; 4]| {
        let odd = _mm256_add_epi32(
            _mm256_madd_epi16(f13, pair(a, b)),
            _mm256_madd_epi16(f57, pair(c, d)),
        );
        (
            _mm256_srai_epi32::<SHIFT>(_mm256_add_epi32(even, odd)),
            _mm256_srai_epi32::<SHIFT>(_mm256_sub_epi32(even, odd)),
        )
    };
    let (s0, s7) = butterfly(_mm256_add_epi32(sum, outer), ODD[0]);
    let (s1, s6) = butterfly(_mm256_add_epi32(difference, inner), ODD[1]);
    let (s2, s5) = butterfly(_mm256_sub_epi32(difference, inner), ODD[2]);
    let (s3, s4) = butterfly(_mm256_sub_epi32(sum, outer), ODD[3]);
    [
        _mm256_packs_epi32(s0, s1),
        _mm256_packs_epi32(s2, s3),
        _mm256_packs_epi32(s4, s5),
        _mm256_packs_epi32(s6, s7),
    ]
}

/// Two 32-bit items from each half of `a`, then the same two of `b`.
#[inline]
#[target_feature(enable = "avx2")]
fn pick<const WHICH: i32>(a: __m256i, b: __m256i) -> __m256i {
    _mm256_castps_si256(_mm256_shuffle_ps::<WHICH>(_mm256_castsi256_ps(a), _mm256_castsi256_ps(b)))
}

#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn idct(block: &mut Block, steps: &Block, out: &mut [u8], stride: usize) {
    let input: &mut [__m256i; 4] = cast_mut(&mut block.0);
    let steps: &[__m256i; 4] = cast_ref(&steps.0);
    let scaled = |at: usize| _mm256_mullo_epi16(input[at], steps[at]);
    let [r01, r23, r45, r67] =
        idct_pass::<COLUMN_SHIFT>([scaled(0), scaled(1), scaled(2), scaled(3)], COLUMN_BIAS);
    *input = [_mm256_setzero_si256(); 4];

    let (top_a, top_b) = (pick::<0x88>(r01, r23), pick::<0xdd>(r01, r23));
    let (bottom_a, bottom_b) = (pick::<0x88>(r45, r67), pick::<0xdd>(r45, r67));
    let by_row = [
        _mm256_permute2x128_si256::<0x20>(top_a, bottom_a),
        _mm256_permute2x128_si256::<0x20>(top_b, bottom_b),
        _mm256_permute2x128_si256::<0x31>(top_a, bottom_a),
        _mm256_permute2x128_si256::<0x31>(top_b, bottom_b),
    ];
    let [c01, c23, c45, c67] = idct_pass::<ROW_SHIFT>(by_row, ROW_BIAS);

    let turn: __m256i = cast([[0u8, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15]; 2]);
    let left = _mm256_shuffle_epi8(_mm256_packus_epi16(c01, c23), turn);
    let right = _mm256_shuffle_epi8(_mm256_packus_epi16(c45, c67), turn);
    let [y0, y1, y4, y5]: [u64; 4] = cast(_mm256_unpacklo_epi32(left, right));
    let [y2, y3, y6, y7]: [u64; 4] = cast(_mm256_unpackhi_epi32(left, right));
    assert!(stride <= u32::MAX as usize && 7 * stride + 8 <= out.len());
    for (y, row) in [y0, y1, y2, y3, y4, y5, y6, y7].into_iter().enumerate() {
        // SAFETY: the assertion covers the last row, and so all of them.
        unsafe { out.as_mut_ptr().add(y * stride).cast::<u64>().write_unaligned(row) };
    }
}

#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn unstuff(file: &[u8], out: &mut [u8]) -> (usize, usize) {
    portable::copy_until(file, out, |run| {
        _mm256_movemask_epi8(_mm256_cmpeq_epi8(cast(*run), _mm256_set1_epi8(-1))).trailing_zeros()
            as usize
    })
}

#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn ycc_to_rgb([y, cb, cr]: [&[u8]; 3], [r, g, b]: [&mut [u8]; 3]) {
    let convert = |y, cb, cr| {
        let cb = _mm256_sub_epi16(cb, _mm256_set1_epi16(128));
        let cr = _mm256_sub_epi16(cr, _mm256_set1_epi16(128));
        let green = |both| {
            let sum = _mm256_madd_epi16(both, pair(-22554, 18734));
            _mm256_srai_epi32::<16>(_mm256_add_epi32(sum, _mm256_set1_epi32(32768)))
        };
        let green = _mm256_packs_epi32(
            green(_mm256_unpacklo_epi16(cb, cr)),
            green(_mm256_unpackhi_epi16(cb, cr)),
        );
        let red = _mm256_mulhrs_epi16(cr, _mm256_set1_epi16(13173));
        let blue = _mm256_mulhrs_epi16(cb, _mm256_set1_epi16(-7471));
        [
            _mm256_add_epi16(_mm256_add_epi16(y, cr), red),
            _mm256_add_epi16(_mm256_sub_epi16(y, cr), green),
            _mm256_add_epi16(_mm256_add_epi16(y, cb), _mm256_add_epi16(cb, blue)),
        ]
    };
    let zero = _mm256_setzero_si256();
    let (low, high) = (|v| _mm256_unpacklo_epi8(v, zero), |v| _mm256_unpackhi_epi8(v, zero));
    let [y, cb, cr] = [y.as_chunks::<LANES>().0, cb.as_chunks().0, cr.as_chunks().0];
    let [r, g, b] = [r.as_chunks_mut::<LANES>().0, g.as_chunks_mut().0, b.as_chunks_mut().0];
    for (((y, cb), cr), ((r, g), b)) in y.iter().zip(cb).zip(cr).zip(r.iter_mut().zip(g).zip(b)) {
        let (y, cb, cr) = (cast(*y), cast(*cb), cast(*cr));
        let (front, back) =
            (convert(low(y), low(cb), low(cr)), convert(high(y), high(cb), high(cr)));
        *r = cast(_mm256_packus_epi16(front[0], back[0]));
        *g = cast(_mm256_packus_epi16(front[1], back[1]));
        *b = cast(_mm256_packus_epi16(front[2], back[2]));
    }
}

#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn blend(rows: &[u8], stride: usize, weights: &[[i16; 2]], out: &mut [u8]) {
    // With a known number of rows, the weights stay in registers.
    match *weights {
        [a] => blend_pairs(rows, stride, [a], out),
        [a, b] => blend_pairs(rows, stride, [a, b], out),
        _ => blend_pairs(rows, stride, weights, out),
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn blend_pairs(rows: &[u8], stride: usize, weights: impl AsRef<[[i16; 2]]>, out: &mut [u8]) {
    let weights = weights.as_ref();
    let last_row = (2 * weights.len()).saturating_sub(1).checked_mul(stride);
    assert!(last_row.is_some_and(|start| start <= rows.len() && out.len() <= rows.len() - start));
    let zero = _mm256_setzero_si256();
    for (run, out) in out.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
        // SAFETY: by the assertion, each of the rows has as many samples as `out`.
        let load = |row: usize| unsafe {
            _mm256_loadu_si256(rows.as_ptr().add(row * stride + run * LANES).cast())
        };
        let [mut s0, mut s1, mut s2, mut s3] = [_mm256_set1_epi32(1 << (WEIGHT_BITS - 1)); 4];
        for (at, &weights) in weights.iter().enumerate() {
            let weights = _mm256_set1_epi32(cast(weights));
            let add = |sum, samples| _mm256_add_epi32(sum, _mm256_madd_epi16(samples, weights));
            let (upper, lower) = (load(2 * at), load(2 * at + 1));
            let (low, high) =
                (_mm256_unpacklo_epi8(upper, lower), _mm256_unpackhi_epi8(upper, lower));
            s0 = add(s0, _mm256_unpacklo_epi8(low, zero));
            s1 = add(s1, _mm256_unpackhi_epi8(low, zero));
            s2 = add(s2, _mm256_unpacklo_epi8(high, zero));
            s3 = add(s3, _mm256_unpackhi_epi8(high, zero));
        }
        let scale = |sum| _mm256_srai_epi32::<{ WEIGHT_BITS as i32 }>(sum);
        let narrow = |a, b| _mm256_packs_epi32(scale(a), scale(b));
        *out = cast(_mm256_packus_epi16(narrow(s0, s1), narrow(s2, s3)));
    }
}

#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn blend_finely(
    rows: &[u8],
    stride: usize,
    [upper, lower]: [&[[i16; 2]]; 2],
    out: &mut [u8],
) {
    const BITS: i32 = (WEIGHT_BITS + FINE_BITS) as i32;
    let last_row = (2 * upper.len()).saturating_sub(1).checked_mul(stride);
    assert!(last_row.is_some_and(|start| start <= rows.len() && out.len() <= rows.len() - start));
    let zero = _mm256_setzero_si256();
    for (run, out) in out.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
        // SAFETY: by the assertion, each of the rows has as many samples as `out`.
        let load = |row: usize| unsafe {
            _mm256_loadu_si256(rows.as_ptr().add(row * stride + run * LANES).cast())
        };
        let (mut coarse, mut fine) = ([zero; 4], [_mm256_set1_epi32(1 << (BITS - 1)); 4]);
        for (at, (&upper, &lower)) in upper.iter().zip(lower).enumerate() {
            let (upper, lower) = (_mm256_set1_epi32(cast(upper)), _mm256_set1_epi32(cast(lower)));
            let (first, second) = (load(2 * at), load(2 * at + 1));
            let (low, high) =
                (_mm256_unpacklo_epi8(first, second), _mm256_unpackhi_epi8(first, second));
            let quarters = [
                _mm256_unpacklo_epi8(low, zero),
                _mm256_unpackhi_epi8(low, zero),
                _mm256_unpacklo_epi8(high, zero),
                _mm256_unpackhi_epi8(high, zero),
            ];
            for at in 0..4 {
                coarse[at] = _mm256_add_epi32(coarse[at], _mm256_madd_epi16(quarters[at], upper));
                fine[at] = _mm256_add_epi32(fine[at], _mm256_madd_epi16(quarters[at], lower));
            }
        }
        let sum = |at: usize| {
            _mm256_srai_epi32::<BITS>(_mm256_add_epi32(
                _mm256_slli_epi32::<{ FINE_BITS as i32 }>(coarse[at]),
                fine[at],
            ))
        };
        *out = cast(_mm256_packus_epi16(
            _mm256_packs_epi32(sum(0), sum(1)),
            _mm256_packs_epi32(sum(2), sum(3)),
        ));
    }
}

/// A shuffle looks up sixteen entries, and gives zero for a negative index. Each part of the table
/// is stored as its difference from the part before, so the parts up to a sample's own add up to
/// its entry.
#[target_feature(enable = "avx2")]
pub(super) fn look_up(table: &[u8; 256], samples: &mut [u8]) {
    let parts: [u128; 16] = cast(*table);
    let part =
        |at: usize| cast([parts[at] ^ if at.is_multiple_of(8) { 0 } else { parts[at - 1] }; 2]);
    let parts: [__m256i; 16] = std::array::from_fn(part);
    for samples in samples.as_chunks_mut::<LANES>().0 {
        let all: __m256i = cast(*samples);
        let mut index = _mm256_and_si256(all, _mm256_set1_epi8(127));
        let (mut low, mut high) = (_mm256_setzero_si256(), _mm256_setzero_si256());
        for at in 0..8 {
            low = _mm256_xor_si256(low, _mm256_shuffle_epi8(parts[at], index));
            high = _mm256_xor_si256(high, _mm256_shuffle_epi8(parts[8 + at], index));
            index = _mm256_sub_epi8(index, _mm256_set1_epi8(16));
        }
        *samples = cast(_mm256_blendv_epi8(low, high, all));
    }
}

#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn transpose(tile: &[u8], stride: usize, out: &mut [u8], out_stride: usize) {
    assert!(stride.max(out_stride) < 1 << 40);
    assert!(31 * stride + 16 <= tile.len() && 15 * out_stride + 32 <= out.len());
    let mut rows = [_mm256_setzero_si256(); 16];
    for (y, row) in rows.iter_mut().enumerate() {
        // SAFETY: the assertion covers 16 bytes of each of 32 rows.
        *row = unsafe {
            let upper = tile.as_ptr().add(y * stride);
            _mm256_loadu2_m128i(upper.add(16 * stride).cast(), upper.cast())
        };
    }
    let riffle = |rows: [__m256i; 16]| {
        let mut mixed = rows;
        for y in 0..8 {
            mixed[2 * y] = _mm256_unpacklo_epi8(rows[y], rows[y + 8]);
            mixed[2 * y + 1] = _mm256_unpackhi_epi8(rows[y], rows[y + 8]);
        }
        mixed
    };
    for (y, row) in riffle(riffle(riffle(riffle(rows)))).into_iter().enumerate() {
        // SAFETY: the assertion covers 32 bytes of each of 16 rows.
        unsafe { _mm256_storeu_si256(out.as_mut_ptr().add(y * out_stride).cast(), row) };
    }
}

/// The upper halves of sixteen floats, rounded to nearest, ties to even.
#[inline]
#[target_feature(enable = "avx2")]
fn to_bf16(first: __m256, second: __m256) -> __m256i {
    let round = |floats| {
        let bits = _mm256_castps_si256(floats);
        let is_odd = _mm256_and_si256(_mm256_srli_epi32::<16>(bits), _mm256_set1_epi32(1));
        let nudge = _mm256_add_epi32(is_odd, _mm256_set1_epi32(0x7fff));
        _mm256_srli_epi32::<16>(_mm256_add_epi32(bits, nudge))
    };
    _mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_packus_epi32(round(first), round(second)))
}

#[inline]
#[target_feature(enable = "avx2,f16c")]
fn to_f16(first: __m256, second: __m256) -> __m256i {
    let round = |floats| _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(floats);
    _mm256_set_m128i(round(second), round(first))
}

/// A batch of floats is larger than any cache, so this writes around them.
#[target_feature(enable = "avx2,f16c")]
pub(super) fn normalize<F: FloatElement>(
    samples: &[u8],
    scale: [f32; 3],
    offset: [f32; 3],
    out: &mut [F],
) {
    let from = |at: usize, period: [f32; 3]| [0, 1, 2].map(|step| period[(at + step) % 3]);
    let (head, body, tail) = bytemuck::pod_align_to_mut::<F, [__m256i; 3]>(out);
    let step = size_of::<[__m256i; 3]>() / size_of::<F>();
    let (start, end) = (head.len(), head.len() + body.len() * step);
    for (at, edge) in [(0, head), (end, tail)].into_iter().filter(|(_, edge)| !edge.is_empty()) {
        portable::normalize(&samples[at..], from(at, scale), from(at, offset), edge);
    }
    let spread = |period| cast::<_, [__m256; 3]>([from(start, period); 8]);
    let (scale, offset) = (spread(scale), spread(offset));
    for (samples, out) in samples[start..].chunks_exact(step).zip(body) {
        let floats = |at: usize| {
            let bytes = _mm_cvtsi64_si128(pod_read_unaligned(&samples[8 * at..][..8]));
            let floats = _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(bytes));
            _mm256_add_ps(_mm256_mul_ps(floats, scale[at % 3]), offset[at % 3])
        };
        write_around_caches::<F>(floats, out);
    }
    _mm_sfence();
}

#[target_feature(enable = "avx2,f16c")]
pub(super) fn stream<F: FloatElement>(floats: &[f32], out: &mut [F]) {
    let (head, body, tail) = bytemuck::pod_align_to_mut::<F, [__m256i; 2]>(out);
    let (step, rest) = (size_of::<[__m256i; 2]>() / size_of::<F>(), &floats[head.len()..]);
    portable::stream(&floats[..head.len()], head);
    portable::stream(&rest[body.len() * step..], tail);
    for (floats, out) in rest.chunks_exact(step).zip(body) {
        write_around_caches::<F>(
            |at| pod_read_unaligned(bytemuck::cast_slice(&floats[8 * at..][..8])),
            out,
        );
    }
    _mm_sfence();
}

/// Fills `out` with `F`, from vectors of floats by their numbers. A fence must follow.
#[inline]
#[target_feature(enable = "avx2,f16c")]
fn write_around_caches<F: FloatElement>(floats: impl Fn(usize) -> __m256, out: &mut [__m256i]) {
    for (at, out) in out.iter_mut().enumerate() {
        let elements = match F::DTYPE {
            DType::BF16 => to_bf16(floats(2 * at), floats(2 * at + 1)),
            DType::F16 => to_f16(floats(2 * at), floats(2 * at + 1)),
            _ => _mm256_castps_si256(floats(at)),
        };
        // SAFETY: `out` is an aligned vector of ours, and the fence comes before any other use.
        unsafe { _mm256_stream_si256(out, elements) };
    }
}

#[target_feature(enable = "avx2,f16c")]
pub(super) fn stream_bytes(bytes: &[u8], out: &mut [u8]) {
    let (head, body, tail) = bytemuck::pod_align_to_mut::<u8, __m256i>(out);
    let (first, rest) = bytes.split_at(head.len());
    head.copy_from_slice(first);
    tail.copy_from_slice(&rest[size_of_val(body)..]);
    write_around_caches::<f32>(|at| pod_read_unaligned(&rest[32 * at..][..32]), body);
    _mm_sfence();
}
