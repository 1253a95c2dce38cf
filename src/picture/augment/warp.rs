//! Affine warps that keep the picture's size: rotation, shear and translation.

use super::mixing::{clamped, rounded};
use crate::picture::resize::Filter;
use crate::picture::simd::{LANES, WEIGHT_BITS};
use crate::picture::workspace::Workspace;

/// How far a filter reads past the picture's edge, where the edge is repeated.
const BORDER: usize = 2;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Warp {
    /// The point (x, y) of the result shows (ax + by + c, dx + ey + f). A pixel's centre is at a
    /// half.
    pub(crate) matrix: [f64; 6],
    pub(crate) filter: Filter,
    pub(crate) fill: [u8; 3],
}

/// The cheapest way to do a warp. The ways round differently.
pub(super) enum Method {
    Nearest,
    ShiftRows { slope: f64, shift: f64 },
    ShiftColumns { slope: f64, shift: f64 },
    Free,
}

impl Warp {
    pub(super) fn method(&self) -> Method {
        match self.matrix {
            _ if self.filter == Filter::Nearest => Method::Nearest,
            [1.0, slope, shift, 0.0, 1.0, 0.0] => Method::ShiftRows { slope, shift },
            [1.0, 0.0, 0.0, slope, 1.0, shift] => Method::ShiftColumns { slope, shift },
            _ => Method::Free,
        }
    }

    /// For each pixel of row `y`, the pixel that is nearest to what it shows. The 16 fractional
    /// bits are Pillow's, and decide where two are as near.
    pub(crate) fn nearest(
        &self,
        y: usize,
        (width, height): (usize, usize),
    ) -> impl Iterator<Item = Option<(usize, usize)>> {
        let [a, b, c, d, e, f] = self.matrix;
        let bits = if b == 0.0 && d == 0.0 { 32 } else { 16 };
        let fixed = |value: f64| (value * (1u64 << bits) as f64 + 0.5).floor() as i64;
        let start = |x_step: f64, y_step: f64, offset: f64| {
            fixed(offset + x_step * 0.5 + y_step * 0.5).saturating_add(fixed(y_step) * y as i64)
        };
        let (across, down, steps) = (start(a, b, c), start(d, e, f), (fixed(a), fixed(d)));
        (0..width as i64).map(move |x| {
            let [x, y] = [across.saturating_add(x * steps.0), down.saturating_add(x * steps.1)]
                .map(|at| (at >> bits) as usize);
            (x < width && y < height).then_some((x, y))
        })
    }
}

/// The weights of the four samples around a point that is `part` past the second. The cubic is
/// the one with a = -1, which is not that of a resize.
#[inline(always)]
fn weights<const CUBIC: bool>(part: f32) -> [f32; 4] {
    let (rest, both) = (1.0 - part, part * (1.0 - part));
    match CUBIC {
        true => [-both * rest, rest + both * rest, part + both * part, -both * part],
        false => [0.0, rest, part, 0.0],
    }
}

impl Workspace {
    pub(crate) fn warp(&mut self, warp: &Warp) {
        match warp.method() {
            Method::Nearest => self.warp_to_nearest(warp),
            Method::ShiftRows { slope, shift } => self.shift_rows(warp, slope, shift),
            Method::ShiftColumns { slope, shift } => {
                self.transpose();
                self.shift_rows(warp, slope, shift);
                self.transpose();
            }
            Method::Free if warp.filter == Filter::Bilinear => self.warp_freely::<false>(warp),
            Method::Free => self.warp_freely::<true>(warp),
        }
    }

    fn warp_to_nearest(&mut self, warp: &Warp) {
        let Self { planes, spare, .. } = self;
        spare.reshape(planes.width, planes.height, planes.count_with(warp.fill));
        let (size, mut places) = ((planes.width, planes.height), [0; 8 * LANES]);
        for y in 0..planes.height {
            let mut nearest = warp.nearest(y, size);
            for x in (0..planes.width).step_by(places.len()) {
                for (place, at) in places.iter_mut().zip(&mut nearest) {
                    *place = at.map_or(usize::MAX, |(x, y)| y * planes.stride + x);
                }
                for (plane, fill) in warp.fill.into_iter().enumerate().take(spare.count) {
                    let samples = planes.plane(plane % planes.count);
                    for (out, &place) in spare.row_mut(plane, y)[x..size.0].iter_mut().zip(&places)
                    {
                        *out = samples.get(place).map_or(fill, |&sample| sample);
                    }
                }
            }
        }
        std::mem::swap(planes, spare);
    }

    /// Within a row every pixel has the same weights, as in a resize.
    fn shift_rows(&mut self, warp: &Warp, slope: f64, shift: f64) {
        let Self { cpu, planes, spare, bytes, .. } = self;
        let (width, padded) = (planes.width, planes.width.next_multiple_of(LANES));
        spare.reshape(width, planes.height, planes.count_with(warp.fill));
        bytes.resize(bytes.len().max(3 * padded + 4 * BORDER), 0);
        let (shifted, line) = bytes.split_at_mut(padded);
        for y in 0..planes.height {
            let offset = slope * (y as f64 + 0.5) + shift;
            let [first, end] =
                [0.0, width as f64].map(|edge| ((edge - 0.5 - offset).ceil() as usize).min(width));
            let (whole, part) = (offset.floor(), (offset - offset.floor()) as f32);
            let taps = if warp.filter == Filter::Bicubic {
                weights::<true>(part)
            } else {
                weights::<false>(part)
            };
            let [a, _, c, d] =
                taps.map(|weight| (weight * f32::from(1u16 << WEIGHT_BITS)).round() as i16);
            let taps = [[a, (1 << WEIGHT_BITS) - a - c - d], [c, d]];
            for (plane, fill) in warp.fill.into_iter().enumerate().take(spare.count) {
                let out = spare.row_mut(plane, y);
                out.fill(fill);
                if first < end {
                    with_border(
                        &planes.plane(plane % planes.count)[y * planes.stride..][..width],
                        line,
                    );
                    let start = (first as f64 + whole + (BORDER - 1) as f64) as usize;
                    cpu.blend(&line[start..], 1, &taps, shifted);
                    out[first..end].copy_from_slice(&shifted[..end - first]);
                }
            }
        }
        std::mem::swap(planes, spare);
    }

    fn warp_freely<const CUBIC: bool>(&mut self, warp: &Warp) {
        let Self { cpu, planes, spare, .. } = self;
        let (width, height, count) = (planes.width, planes.height, planes.count);
        spare.reshape(width + 2 * BORDER, height + 2 * BORDER, count);
        for (plane, y) in
            (0..count).flat_map(|plane| (0..height + 2 * BORDER).map(move |y| (plane, y)))
        {
            let start = y.saturating_sub(BORDER).min(height - 1) * planes.stride;
            with_border(&planes.plane(plane)[start..][..width], spare.row_mut(plane, y));
        }
        planes.reshape(width, height, planes.count_with(warp.fill));
        cpu.run(
            #[inline(always)]
            || {
                for y in 0..height {
                    for x in (0..width).step_by(LANES) {
                        let run =
                            Run::new::<CUBIC>(warp.matrix, (x, y), (width, height), spare.stride);
                        for (plane, fill) in warp.fill.into_iter().enumerate().take(planes.count) {
                            let out = &mut planes.row_mut(plane, y)[x..][..LANES];
                            out.copy_from_slice(&run.sample::<CUBIC>(
                                spare.plane(plane % count),
                                spare.stride,
                                fill,
                            ));
                        }
                    }
                }
            },
        );
    }
}

fn with_border(row: &[u8], out: &mut [u8]) {
    out[..BORDER].fill(row[0]);
    out[BORDER..][..row.len()].copy_from_slice(row);
    out[BORDER + row.len()..][..BORDER].fill(row[row.len() - 1]);
}

/// Where neighbouring pixels of the result come from, laid out for vectors.
struct Run {
    /// Of each one's 4×4 samples, in the picture with its border.
    corners: [usize; LANES],
    is_inside: [bool; LANES],
    across: [[f32; LANES]; 4],
    down: [[f32; LANES]; 4],
}

impl Run {
    #[inline(always)]
    fn new<const CUBIC: bool>(
        [a, b, c, d, e, f]: [f64; 6],
        (x, y): (usize, usize),
        size: (usize, usize),
        stride: usize,
    ) -> Self {
        /// The lowest bits of a float of this size count in ones.
        const WHOLE: f64 = (1u64 << 52) as f64;
        let mut run = Self {
            corners: [0; LANES],
            is_inside: [false; LANES],
            across: [[0.0; LANES]; 4],
            down: [[0.0; LANES]; 4],
        };
        let (x, y) = (x as f64 + 0.5, y as f64 + 0.5);
        for lane in 0..LANES {
            let x = x + f64::from(lane as i32);
            let (u, v) = (a * x + b * y + c, d * x + e * y + f);
            let is_inside = (u >= 0.0) & (u < size.0 as f64) & (v >= 0.0) & (v < size.1 as f64);
            let (left, top) = ((u - 0.5).floor(), (v - 0.5).floor());
            let corner = if is_inside { (top + 1.0) * stride as f64 + left + 1.0 } else { 0.0 };
            (run.corners[lane], run.is_inside[lane]) =
                (((corner + WHOLE).to_bits() - WHOLE.to_bits()) as usize, is_inside);
            let (across, down) = (
                weights::<CUBIC>((u - 0.5 - left) as f32),
                weights::<CUBIC>((v - 0.5 - top) as f32),
            );
            for tap in 0..4 {
                (run.across[tap][lane], run.down[tap][lane]) = (across[tap], down[tap]);
            }
        }
        run
    }

    #[inline(always)]
    fn sample<const CUBIC: bool>(&self, samples: &[u8], stride: usize, fill: u8) -> [u8; LANES] {
        let (taps, mut sums) = (if CUBIC { 0..4 } else { 1..3 }, [0.0; LANES]);
        for row in taps.clone() {
            let (line, mut fours) = (&samples[row * stride..], [0; LANES]);
            for (four, &corner) in fours.iter_mut().zip(&self.corners) {
                *four = i32::from_le_bytes(bytemuck::pod_read_unaligned(&line[corner..corner + 4]));
            }
            for lane in 0..LANES {
                let term =
                    |tap: usize| (fours[lane] >> (8 * tap) & 255) as f32 * self.across[tap][lane];
                sums[lane] +=
                    taps.clone().fold(0.0, |sum, tap| sum + term(tap)) * self.down[row][lane];
            }
        }
        let mut out = [0; LANES];
        for lane in 0..LANES {
            out[lane] = if self.is_inside[lane] { rounded(clamped(sums[lane])) } else { fill };
        }
        out
    }
}
