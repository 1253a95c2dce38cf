//! Pixels as one plane per channel, padded so that kernels never meet a ragged edge.

use super::simd::{Cpu, LANES};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Rect {
    pub(super) x: usize,
    pub(super) y: usize,
    pub(super) width: usize,
    pub(super) height: usize,
}

impl Rect {
    pub(super) fn whole((width, height): (usize, usize)) -> Self {
        Self { x: 0, y: 0, width, height }
    }
}

/// One plane for grey, or three. The padding holds leftovers that never reach a real pixel.
#[derive(Default)]
pub(crate) struct Planes {
    storage: Vec<u8>,
    /// Where `storage` is first aligned.
    start: usize,
    pub(super) width: usize,
    pub(super) height: usize,
    pub(super) count: usize,
    pub(super) stride: usize,
    plane_len: usize,
}

impl Planes {
    pub(super) fn reshape(&mut self, width: usize, height: usize, count: usize) {
        let padded = width.next_multiple_of(LANES);
        // Rows a large power of two apart would compete for a few cache sets.
        self.stride = if padded.is_multiple_of(1024) { padded + LANES } else { padded };
        // A filter with an odd number of taps reads one row more, at no weight.
        self.plane_len = self.stride * (height + 1).next_multiple_of(LANES);
        (self.width, self.height, self.count) = (width, height, count);
        let needed = count * self.plane_len + LANES;
        if self.storage.len() < needed {
            self.storage = vec![0; needed];
            self.start = self.storage.as_ptr().addr().wrapping_neg() % LANES;
        }
    }

    pub(super) fn capacity(&self) -> usize {
        self.storage.len()
    }

    #[inline(always)]
    pub(super) fn plane(&self, plane: usize) -> &[u8] {
        &self.storage[self.start + plane * self.plane_len..][..self.plane_len]
    }

    #[inline(always)]
    pub(super) fn plane_mut(&mut self, plane: usize) -> &mut [u8] {
        &mut self.storage[self.start + plane * self.plane_len..][..self.plane_len]
    }

    pub(super) fn whole(&self) -> Rect {
        Rect::whole((self.width, self.height))
    }

    /// A plane's rows without their padding.
    #[inline(always)]
    pub(super) fn rows(&self, plane: usize) -> impl Iterator<Item = &[u8]> {
        self.plane(plane).chunks(self.stride).take(self.height).map(|row| &row[..self.width])
    }

    /// The samples of each of three channels, and how far apart their rows are.
    pub(crate) fn channels(&self) -> ([&[u8]; 3], usize) {
        ([0, 1, 2].map(|channel| self.plane(channel % self.count)), self.stride)
    }

    /// The rows of all three planes, with their padding; `None` for grey.
    pub(super) fn rgb_mut(&mut self) -> Option<[&mut [u8]; 3]> {
        let (len, planes) =
            (self.stride * self.height, self.storage[self.start..].chunks_mut(self.plane_len));
        let mut planes = planes.take(self.count).map(|plane| &mut plane[..len]);
        Some([planes.next()?, planes.next()?, planes.next()?])
    }

    /// How many planes it takes to hold this picture and that colour.
    pub(super) fn count_with(&self, [r, g, b]: [u8; 3]) -> usize {
        if r == g && g == b { self.count } else { 3 }
    }

    /// Takes `region` of `source`.
    pub(super) fn copy_from(&mut self, source: &Self, Rect { x, y, width, height }: Rect) {
        self.reshape(width, height, source.count);
        for plane in 0..source.count {
            for (at, row) in source.rows(plane).skip(y).take(height).enumerate() {
                self.row_mut(plane, at)[..width].copy_from_slice(&row[x..][..width]);
            }
        }
    }

    /// A row with its padding.
    #[inline(always)]
    pub(super) fn row_mut(&mut self, plane: usize, y: usize) -> &mut [u8] {
        let (start, padded) = (y * self.stride, self.width.next_multiple_of(LANES));
        &mut self.plane_mut(plane)[start..][..padded]
    }

    /// The same row of all three planes, with its padding.
    #[inline(always)]
    pub(super) fn rgb_rows_mut(&mut self, y: usize) -> [&mut [u8]; 3] {
        let (red, rest) = self.storage[self.start + y * self.stride..].split_at_mut(self.plane_len);
        let (green, blue) = rest.split_at_mut(self.plane_len);
        let padded = self.width.next_multiple_of(LANES);
        [&mut red[..padded], &mut green[..padded], &mut blue[..padded]]
    }

    /// A channel's samples with no padding, which may take a copy into `spare`.
    pub(crate) fn channel<'a>(&'a self, channel: usize, spare: &'a mut Vec<u8>) -> &'a [u8] {
        let plane = &self.plane(channel % self.count)[..self.height * self.stride];
        if self.stride == self.width {
            return plane;
        }
        spare.clear();
        plane.chunks(self.stride).for_each(|row| spare.extend_from_slice(&row[..self.width]));
        spare
    }

    /// Takes `region` of an RGB picture that is `width` pixels wide.
    pub(super) fn load(&mut self, cpu: Cpu, rgb: &[u8], width: usize, region: Rect) {
        self.reshape(region.width, region.height, 3);
        let rows = rgb.as_chunks::<3>().0.chunks(width).skip(region.y).take(region.height);
        cpu.run(
            #[inline(always)]
            || {
                for (y, row) in rows.enumerate() {
                    let [r, g, b] = self.rgb_rows_mut(y);
                    split(&row[region.x..][..region.width], r, g, b);
                }
            },
        );
    }

    /// Writes the pixels as RGB, row by row.
    pub(crate) fn store(&self, cpu: Cpu, rgb: &mut Vec<u8>) {
        rgb.resize(3 * self.width * self.height, 0);
        let [r, g, b] = [0, 1, 2].map(|channel| self.plane(channel % self.count));
        cpu.run(
            #[inline(always)]
            || {
                for (y, row) in rgb.as_chunks_mut().0.chunks_mut(self.width).enumerate() {
                    let start = y * self.stride;
                    merge(&r[start..], &g[start..], &b[start..], row);
                }
            },
        );
    }

    /// Makes these planes the transposition of `source`.
    pub(super) fn transpose_from(&mut self, cpu: Cpu, source: &Self) {
        self.reshape(source.height, source.width, source.count);
        let stride = self.stride;
        cpu.run(
            #[inline(always)]
            || {
                for plane in 0..source.count {
                    let (from, to) = (source.plane(plane), self.plane_mut(plane));
                    // Two tiles, one above the other, fill whole cache lines of the result.
                    for band in (0..source.height).step_by(64) {
                        for x in (0..source.width).step_by(16) {
                            for y in (band..source.height.min(band + 64)).step_by(32) {
                                let tile = &from[y * source.stride + x..];
                                cpu.transpose(
                                    tile,
                                    source.stride,
                                    &mut to[x * stride + y..],
                                    stride,
                                );
                            }
                        }
                    }
                }
            },
        );
    }

    /// Swaps left with right, top with bottom, or both.
    pub(super) fn mirror(&mut self, cpu: Cpu, (across, down): (bool, bool)) {
        let (width, height, stride) = (self.width, self.height, self.stride);
        cpu.run(
            #[inline(always)]
            || {
                for plane in 0..self.count {
                    let plane = &mut self.plane_mut(plane)[..height * stride];
                    if across {
                        for row in plane.chunks_mut(stride) {
                            row[..width].reverse();
                        }
                    }
                    let mut rows = plane.chunks_mut(stride);
                    while down && let (Some(top), Some(bottom)) = (rows.next(), rows.next_back()) {
                        top.swap_with_slice(bottom);
                    }
                }
            },
        );
    }
}

#[inline(always)]
fn split(pixels: &[[u8; 3]], r: &mut [u8], g: &mut [u8], b: &mut [u8]) {
    for (pixel, ((r, g), b)) in pixels.iter().zip(r.iter_mut().zip(g).zip(b)) {
        (*r, *g, *b) = (pixel[0], pixel[1], pixel[2]);
    }
}

#[inline(always)]
fn merge(r: &[u8], g: &[u8], b: &[u8], pixels: &mut [[u8; 3]]) {
    for (pixel, ((&r, &g), &b)) in pixels.iter_mut().zip(r.iter().zip(g).zip(b)) {
        (pixel[0], pixel[1], pixel[2]) = (r, g, b);
    }
}
