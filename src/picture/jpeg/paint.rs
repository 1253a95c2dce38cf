//! From a row of decoded blocks to the region's RGB pixels: upsampling and colour conversion,
//! rounded as libjpeg rounds them.

use std::ops::Range;

use super::header::{Color, Component, Frame};
use crate::picture::planes::{Planes, Rect};
use crate::picture::simd::{Cpu, LANES};

/// How a component's samples become pixels.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Upsampling {
    #[default]
    None,
    /// Doubles the width, the height or both, by linear interpolation.
    Smooth,
    Repeat,
}

impl Upsampling {
    pub(super) fn of(frame: &Frame, component: &Component) -> Self {
        match frame.scale(component) {
            (1, 1) => Self::None,
            (1, 2) => Self::Smooth,
            (2, 1 | 2) if frame.samples(component).0 > 2 => Self::Smooth,
            _ => Self::Repeat,
        }
    }
}

/// The columns and rows of MCUs that the region's pixels depend on.
pub(super) fn covering(frame: &Frame, region: Rect) -> (Range<usize>, Range<usize>) {
    let smooth = frame
        .components()
        .iter()
        .filter(|component| Upsampling::of(frame, component) == Upsampling::Smooth);
    let margin = smooth
        .map(|component| frame.scale(component))
        .fold((0, 0), |most, scale| (most.0.max(scale.0 - 1), most.1.max(scale.1 - 1)));
    let cover = |start: usize, len: usize, margin: usize, limit: usize, mcu: usize| {
        start.saturating_sub(margin) / mcu..(start + len + margin).min(limit).div_ceil(mcu)
    };
    (
        cover(region.x, region.width, margin.0, frame.width, 8 * frame.across),
        cover(region.y, region.height, margin.1, frame.height, 8 * frame.down),
    )
}

/// MCU rows that are held: those being decoded, and the one before, which interpolation looks at.
const HELD_ROWS: usize = 16;

/// The last MCU rows of one component.
#[derive(Default)]
pub(super) struct Strip {
    samples: Vec<u8>,
    stride: usize,
    /// Samples across and down in one MCU.
    mcu: (usize, usize),
    /// Pixels across and down to one sample.
    scale: (usize, usize),
    upsampling: Upsampling,
    /// The component's columns that are held, and its last row.
    columns: Range<usize>,
    last_row: usize,
    sums: Vec<u16>,
    line: Vec<u8>,
}

impl Strip {
    #[inline(always)]
    fn row(&self, y: usize) -> Range<usize> {
        let rows = HELD_ROWS * self.mcu.1;
        let start = if rows.is_power_of_two() { y & (rows - 1) } else { y % rows } * self.stride;
        start..start + self.stride
    }

    /// At least `padded` pixels of row `y`, of which those under `region` are right.
    #[inline(always)]
    fn pixels(&mut self, region: &Rect, y: usize, padded: usize) -> &[u8] {
        let x = region.x - self.columns.start * self.scale.0;
        match self.upsampling {
            Upsampling::None => &self.samples[self.row(y)][x..][..padded],
            Upsampling::Smooth => self.interpolate(x, y, region.width, padded),
            Upsampling::Repeat => {
                let samples = &self.samples[self.row(y / self.scale.1)][x / self.scale.0..];
                for (pixels, &sample) in self.line.chunks_mut(self.scale.0).zip(samples) {
                    pixels.fill(sample);
                }
                &self.line[x % self.scale.0..][..padded]
            }
        }
    }

    #[inline(always)]
    fn interpolate(&mut self, x: usize, y: usize, width: usize, padded: usize) -> &[u8] {
        let (near, far) = match self.scale.1 {
            1 => (y, y),
            _ if y.is_multiple_of(2) => (y / 2, (y / 2).saturating_sub(1)),
            _ => (y / 2, (y / 2 + 1).min(self.last_row)),
        };
        let (near, far) = (&self.samples[self.row(near)], &self.samples[self.row(far)]);
        let weigh = |near: u8, far: u8| 3 * u16::from(near) + u16::from(far);
        if self.scale.0 == 1 {
            let bias = 1 + y as u16 % 2;
            for ((pixel, &near), &far) in
                self.line[..padded].iter_mut().zip(&near[x..]).zip(&far[x..])
            {
                *pixel = ((weigh(near, far) + bias) >> 2) as u8;
            }
            return &self.line[..padded];
        }
        let (first, end) = (x / 2, (x + width).div_ceil(2));
        let count = (end - first).next_multiple_of(LANES);
        let sums = &mut self.sums[..count + 2];
        for ((sum, &near), &far) in
            sums[1..=count].iter_mut().zip(&near[first..]).zip(&far[first..])
        {
            *sum = weigh(near, far);
        }
        let (before, after) = (first.saturating_sub(1), end.min(self.columns.len() - 1));
        sums[0] = weigh(near[before], far[before]);
        sums[1 + end - first] = weigh(near[after], far[after]);
        let (left_bias, right_bias) = if self.scale.1 == 2 { (8, 7) } else { (4, 8) };
        let pairs = self.line[..2 * count].as_chunks_mut().0.iter_mut();
        for (pair, ((&left, &own), &right)) in
            pairs.zip(sums.iter().zip(&sums[1..]).zip(&sums[2..]))
        {
            let (left, right) = (3 * own + left + left_bias, 3 * own + right + right_bias);
            *pair = (left >> 4 | (right >> 4) << 8).to_le_bytes();
        }
        &self.line[x % 2..][..padded]
    }
}

pub(super) struct Painter<'a> {
    cpu: Cpu,
    color: Color,
    region: Rect,
    mcus: (Range<usize>, Range<usize>),
    mcu_height: usize,
    strips: &'a mut [Strip; 4],
    out: &'a mut Planes,
    next_row: usize,
}

impl<'a> Painter<'a> {
    pub(super) fn new(
        cpu: Cpu,
        (frame, color): (&Frame, Color),
        region: Rect,
        strips: &'a mut [Strip; 4],
        out: &'a mut Planes,
    ) -> Self {
        let (columns, rows) = covering(frame, region);
        for (strip, component) in strips.iter_mut().zip(frame.components()) {
            (strip.scale, strip.upsampling) =
                (frame.scale(component), Upsampling::of(frame, component));
            let (width, height) = frame.samples(component);
            strip.mcu = (8 * component.across, 8 * component.down);
            strip.columns = columns.start * strip.mcu.0..(columns.end * strip.mcu.0).min(width);
            strip.last_row = height - 1;
            strip.stride = columns.len() * strip.mcu.0 + LANES;
            strip.samples.resize(HELD_ROWS * strip.mcu.1 * strip.stride, 0);
            strip.sums.resize(region.width + 2 * LANES, 0);
            strip.line.resize(region.width + 3 * LANES, 0);
        }
        out.reshape(region.width, region.height, if color == Color::Grey { 1 } else { 3 });
        let (mcus, mcu_height) = ((columns, rows), 8 * frame.down);
        Self { cpu, color, region, mcus, mcu_height, strips, out, next_row: region.y }
    }

    pub(super) fn mcus(&self) -> (Range<usize>, Range<usize>) {
        self.mcus.clone()
    }

    /// How many MCU rows may be decoded before [`finish_row`](Self::finish_row).
    pub(super) fn rows_at_once(&self) -> usize {
        HELD_ROWS - 1
    }

    /// Where a block's samples go, and their stride. The MCU's column counts from the first one
    /// needed, and the block's place from the MCU's corner.
    #[inline(always)]
    pub(super) fn block(
        &mut self,
        component: usize,
        mcu: (usize, usize),
        block: (usize, usize),
    ) -> (&mut [u8], usize) {
        let strip = &mut self.strips[component & 3];
        let x = mcu.0 * strip.mcu.0 + 8 * block.0;
        let y = mcu.1 % HELD_ROWS * strip.mcu.1 + 8 * block.1;
        (&mut strip.samples[y * strip.stride + x..], strip.stride)
    }

    /// Writes the pixels that are settled once all blocks up to an MCU row are in.
    pub(super) fn finish_row(&mut self, mcu_row: usize) {
        let mut end = self.region.y + self.region.height;
        if mcu_row + 1 < self.mcus.1.end {
            // The last row of pixels may lean on the next row of blocks.
            end = end.min((mcu_row + 1) * self.mcu_height - 1);
        }
        self.cpu.run(
            #[inline(always)]
            || {
                while self.next_row < end {
                    self.write_row(self.next_row);
                    self.next_row += 1;
                }
            },
        );
    }

    #[inline(always)]
    fn write_row(&mut self, y: usize) {
        let region = &self.region;
        let padded = region.width.next_multiple_of(LANES);
        let [first, second, third, fourth] = &mut *self.strips;
        let first = first.pixels(region, y, padded);
        if self.color == Color::Grey {
            return self.out.row_mut(0, y - region.y).copy_from_slice(first);
        }
        let input = [first, second.pixels(region, y, padded), third.pixels(region, y, padded)];
        let rgb = self.out.rgb_rows_mut(y - region.y);
        match self.color {
            Color::YCbCr | Color::Ycck => self.cpu.ycc_to_rgb(input, rgb),
            _ => rgb.into_iter().zip(input).for_each(|(out, input)| out.copy_from_slice(input)),
        }
        if let Color::Cmyk | Color::Ycck = self.color {
            // Adobe stores inks inverted, and YCCK inverts the first three once more.
            let invert = if self.color == Color::Cmyk { 255 } else { 0 };
            let white = fourth.pixels(region, y, padded);
            for row in self.out.rgb_rows_mut(y - region.y) {
                for (pixel, &white) in row.iter_mut().zip(white) {
                    let product = u16::from(*pixel ^ invert) * u16::from(white) + 128;
                    *pixel = white - ((product + (product >> 8)) >> 8) as u8;
                }
            }
        }
    }
}
