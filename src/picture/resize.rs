//! Antialiased bilinear resampling, with Pillow's filter.
//!
//! Blending whole rows needs no shuffling between lanes, so both axes are done that way, with a
//! transposition after each.

use std::ops::Range;

use super::planes::Planes;
use super::simd::{Cpu, WEIGHT_BITS};

/// What happens to one axis of a picture: a cut, a resize, a second cut, and perhaps a flip.
#[derive(Clone, Debug)]
pub(crate) struct Axis {
    pub(crate) source: Range<usize>,
    /// The length that `source` is resized to.
    pub(crate) scaled: usize,
    /// The part of that length which is kept.
    pub(crate) kept: Range<usize>,
    pub(crate) reversed: bool,
}

impl Axis {
    pub(crate) fn new(source: Range<usize>, length: usize) -> Self {
        Self { source, scaled: length, kept: 0..length, reversed: false }
    }
}

/// How samples are weighed by their distance from the one that they make.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Filter {
    Bilinear,
}

impl Filter {
    /// How far it reaches, when it is `stretch` times as wide as for enlarging.
    fn support(self, stretch: f64) -> f64 {
        match self {
            Self::Bilinear => stretch,
        }
    }

    /// The weight at `distance`, up to a constant factor.
    fn weight(self, distance: f64, stretch: f64) -> f64 {
        match self {
            Self::Bilinear => stretch - distance.abs(),
        }
    }
}

/// The part of an upright picture that is shown, and how it is resampled.
#[derive(Clone, Debug)]
pub(crate) struct Resize {
    pub(crate) across: Axis,
    pub(crate) down: Axis,
    pub(crate) filter: Filter,
}

impl Resize {
    pub(crate) fn output_size(&self) -> (usize, usize) {
        (self.across.kept.len(), self.down.kept.len())
    }
}

/// The rows that make one row of the result.
struct Span {
    first: usize,
    weights: Range<usize>,
}

/// A filter's weights for one axis.
#[derive(Default)]
pub(super) struct Resampler {
    spans: Vec<Span>,
    weights: Vec<i16>,
    /// The part of the picture's axis that the filter reads.
    window: Range<usize>,
}

impl Resampler {
    /// Works out the weights, and returns the part of the axis that they must be applied to.
    pub(super) fn prepare(&mut self, axis: &Axis, filter: Filter) -> Range<usize> {
        let length = axis.source.len() as i64;
        let scale = length as f64 / axis.scaled as f64;
        let stretch = scale.max(1.0);
        let support = filter.support(stretch);
        self.spans.clear();
        self.weights.clear();
        self.window = axis.source.end..axis.source.end;
        for at in axis.kept.clone() {
            let center = (at as i64 as f64 + 0.5) * scale;
            let first = ((center - support + 0.5) as i64).max(0);
            let end = ((center + support + 0.5) as i64).min(length);
            let weight = |tap: i64| filter.weight(tap as f64 + 0.5 - center, stretch);
            let unit = f64::from(1 << WEIGHT_BITS) / (first..end).map(weight).sum::<f64>();
            // Rounding the running sum makes the total exact, however many taps there are.
            let (start, mut sum, mut spent) = (self.weights.len(), 0.0, 0);
            for tap in first..end {
                sum += weight(tap);
                let rounded = (sum * unit + 0.5) as i16;
                self.weights.push((rounded - spent).max(0));
                spent = rounded.max(spent);
            }
            if (end - first) % 2 == 1 {
                self.weights.push(0);
            }
            let (first, end) =
                (axis.source.start + first as usize, axis.source.start + end as usize);
            self.spans.push(Span { first, weights: start..self.weights.len() });
            self.window = self.window.start.min(first)..end;
        }
        if axis.reversed {
            self.spans.reverse();
        }
        self.window.clone()
    }

    /// Resamples the rows of `source`, which holds the prepared window, into `out`.
    pub(super) fn apply(&self, cpu: Cpu, source: &Planes, out: &mut Planes) {
        out.reshape(source.width, self.spans.len(), source.count);
        cpu.run(
            #[inline(always)]
            || {
                for plane in 0..source.count {
                    let samples = source.plane(plane);
                    for (y, span) in self.spans.iter().enumerate() {
                        let rows = &samples[(span.first - self.window.start) * source.stride..];
                        let weights = self.weights[span.weights.clone()].as_chunks().0;
                        cpu.blend(rows, source.stride, weights, out.row_mut(plane, y));
                    }
                }
            },
        );
    }
}
