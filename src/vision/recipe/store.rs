//! Writes a rendered picture as a row: normalized, erased, mixed and padded in one pass.

use std::ops::Range;
use std::sync::LazyLock;

use super::mix::Mix;
use super::settings::Format;
use crate::batch::FloatElement;
use crate::picture::Cpu;
use crate::rng::Key;
use crate::vision::batch::Layout;
use crate::vision::plan::{Erasure, Size};

/// So many floats are made in the cache before they are written out.
const BAND: usize = 4096;
const QUANTILE_BITS: u32 = 12;

/// The standard normal distribution, as equally likely values. With these a pixel's noise is a
/// function of its place, and takes one hash.
pub(super) static QUANTILES: LazyLock<Vec<f32>> = LazyLock::new(|| {
    let quantile = |number: u32| {
        let share = (f64::from(number) + 0.5) / f64::from(1 << QUANTILE_BITS);
        let is_below = |value: f64| libm::erfc(-value / std::f64::consts::SQRT_2) / 2.0 < share;
        (0..28).fold(0.0, |value, step| {
            value + if is_below(value) { 2.0 } else { -2.0 } / f64::from(1 << step)
        }) as f32
    };
    (0..1 << QUANTILE_BITS).map(quantile).collect()
});

/// A picture after all of its plan's operations.
#[derive(Clone, Copy)]
pub(super) struct Rendered<'a> {
    pub channels: [&'a [u8]; 3],
    pub stride: usize,
    pub size: Size,
    pub erasure: Option<&'a Erasure>,
}

impl Rendered<'_> {
    #[inline(always)]
    pub fn samples(&self, channel: usize, y: usize) -> &[u8] {
        &self.channels[channel][y * self.stride..][..self.size.0]
    }

    /// Fills `out` with a whole line, after mixing. `spare` is as long.
    #[inline(always)]
    fn mixed_line(
        &self,
        format: &Format,
        mixed: Option<(Rendered<'_>, &Mix)>,
        (channel, y): (usize, usize),
        spare: &mut [f32],
        out: &mut [f32],
    ) {
        let scaling =
            [1.0 / (255.0 * format.std[channel]), -format.mean[channel] / format.std[channel]];
        self.line(channel, y, 0..self.size.0, scaling, out);
        match mixed {
            Some((partner, &Mix::Blend(weight))) => {
                partner.line(channel, y, 0..self.size.0, scaling, spare);
                out.iter_mut()
                    .zip(&*spare)
                    .for_each(|(own, other)| *own = *own * weight + other * (1.0 - weight));
            }
            Some((partner, Mix::Patch { across, down })) if down.contains(&y) => {
                partner.line(channel, y, across.clone(), scaling, out)
            }
            _ => {}
        }
    }

    /// Fills `across` of `out` with that part of a line.
    #[inline(always)]
    fn line(
        &self,
        channel: usize,
        y: usize,
        across: Range<usize>,
        [scale, offset]: [f32; 2],
        out: &mut [f32],
    ) {
        for (out, &sample) in
            out[across.clone()].iter_mut().zip(&self.samples(channel, y)[across.clone()])
        {
            *out = f32::from(sample) * scale + offset;
        }
        let Some(erasure) = self.erasure.filter(|erasure| erasure.down.contains(&y)) else {
            return;
        };
        let erased = erasure.across.start.max(across.start)..erasure.across.end.min(across.end);
        match erasure.noise {
            None => erased.for_each(|x| out[x] = 0.0),
            Some(seed) => {
                let (quantiles, line) =
                    (&QUANTILES[..], Key::of(seed).with((3 * y + channel) as u64));
                erased.for_each(|x| {
                    out[x] = quantiles[(line.bits(x as u64) >> (64 - QUANTILE_BITS)) as usize]
                });
            }
        }
    }
}

/// A worker's buffers.
#[derive(Default)]
pub(super) struct Store {
    band: Vec<f32>,
    lines: [Vec<f32>; 2],
}

impl Store {
    /// Writes `own` into the top left corner of `out`, which is of `canvas` pixels.
    pub fn write<T: FloatElement>(
        &mut self,
        cpu: Cpu,
        format: &Format,
        own: Rendered<'_>,
        mixed: Option<(Rendered<'_>, &Mix)>,
        canvas: Size,
        out: &mut [T],
    ) {
        let (Self { band, lines: [single, other] }, width) = (self, own.size.0);
        let together = if format.layout == Layout::Nhwc { format.channels } else { 1 };
        let (line_len, lines_at_once) = (together * canvas.0, BAND.div_ceil(together * canvas.0));
        band.resize(lines_at_once * line_len, 0.0);
        [&mut *single, &mut *other].into_iter().for_each(|line| line.resize(width, 0.0));
        cpu.run(
            #[inline(always)]
            || {
                for (plane, out) in out.chunks_mut(line_len * canvas.1).enumerate() {
                    for (number, out) in out.chunks_mut(band.len()).enumerate() {
                        for (y, line) in
                            (number * lines_at_once..).zip(band[..out.len()].chunks_mut(line_len))
                        {
                            let (line, padding) = line.split_at_mut(if y < own.size.1 {
                                together * width
                            } else {
                                0
                            });
                            padding.fill(0.0);
                            if line.is_empty() {
                                continue;
                            } else if together == 1 {
                                own.mixed_line(format, mixed, (plane, y), other, line);
                                continue;
                            }
                            for channel in 0..3 {
                                own.mixed_line(format, mixed, (channel, y), other, single);
                                line.as_chunks_mut::<3>()
                                    .0
                                    .iter_mut()
                                    .zip(&*single)
                                    .for_each(|(pixel, &value)| pixel[channel] = value);
                            }
                        }
                        cpu.stream(&band[..out.len()], out);
                    }
                }
            },
        );
    }
}
