//! Antialiased resampling, with Pillow's filters.
//!
//! Blending whole rows needs no shuffling between lanes, so both axes are done that way, with a
//! transposition after each.

use std::ops::Range;

use super::planes::Planes;
use super::simd::{Cpu, FINE_BITS, WEIGHT_BITS};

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

    /// Whether it only cuts and flips.
    pub(crate) fn keeps_scale(&self) -> bool {
        self.scaled == self.source.len()
    }

    /// Keeps only this range of the result.
    pub(crate) fn narrow(&mut self, range: Range<usize>) {
        let start =
            if self.reversed { self.kept.end - range.end } else { self.kept.start + range.start };
        self.kept = start..start + range.len();
    }

    /// For each sample of the result before any flip, the nearest one of the source. Pillow adds
    /// up its steps, and their rounding decides where two are as near.
    pub(crate) fn nearest(&self) -> impl Iterator<Item = usize> {
        let step = self.scale();
        let places = std::iter::successors(Some(step * 0.5), move |place| Some(place + step));
        let kept = places.skip(self.kept.start).take(self.kept.len());
        kept.map(|place| self.source.start + (place as usize).min(self.source.len() - 1))
    }

    /// What `filter` comes to along this axis.
    pub(super) fn filter(&self, filter: Filter) -> Filter {
        if self.keeps_scale() { Filter::Nearest } else { filter }
    }

    fn scale(&self) -> f64 {
        self.source.len() as f64 / self.scaled as f64
    }

    /// The centre of a sample of the result, and the samples that make it, from the source's start.
    #[inline]
    fn taps(&self, at: usize, scale: f64, support: f64) -> (f64, Range<i64>) {
        let center = (at as i64 as f64 + 0.5) * scale;
        let end = ((center + support + 0.5) as i64).min(self.source.len() as i64);
        (center, ((center - support + 0.5) as i64).max(0)..end)
    }

    pub(super) fn most_taps(&self, filter: Filter) -> usize {
        2 + (2.0 * filter.support(self.scale().max(1.0))) as usize
    }

    /// The range of the source that `filter` reads.
    pub(super) fn window(&self, filter: Filter) -> Range<usize> {
        if self.filter(filter) == Filter::Nearest {
            return self
                .nearest()
                .fold(self.source.end..0, |window, at| window.start.min(at)..at + 1);
        }
        let taps = |at| self.taps(at, self.scale(), filter.support(self.scale().max(1.0))).1;
        self.source.start + taps(self.kept.start).start as usize
            ..self.source.start + taps(self.kept.end - 1).end as usize
    }

    /// A range of the source that holds all that any filter reads.
    pub(super) fn reach(&self) -> Range<usize> {
        let scale = self.scale();
        let support = Filter::Bicubic.support(scale.max(1.0)) + 1.0;
        let place = |at: f64| self.source.start + (at as usize).min(self.source.len());
        place(self.kept.start as f64 * scale - support)
            ..place(self.kept.end as f64 * scale + support)
    }
}

/// How a pixel is made of those around it, in a resize or a warp.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Filter {
    /// The nearest pixel as it is.
    Nearest,
    /// Linear along each axis, and antialiased when it shrinks.
    Bilinear,
    /// Cubic along each axis, and antialiased when it shrinks.
    Bicubic,
}

impl Filter {
    /// How far it reaches, when it is `stretch` times as wide as for enlarging.
    fn support(self, stretch: f64) -> f64 {
        if self == Self::Bicubic { 2.0 * stretch } else { stretch }
    }
}

/// Keys' cubic, with a = -0.5.
fn cubic(distance: f64) -> f64 {
    match distance.abs() {
        x @ ..1.0 => (1.5 * x - 2.5) * x * x + 1.0,
        x @ ..2.0 => (((x - 5.0) * x + 8.0) * x - 4.0) * -0.5,
        _ => 0.0,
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
    /// Further bits of each weight, which make the bicubic filter give Pillow's very bytes. The
    /// others have none.
    fine: Vec<i16>,
    /// One span's weights, before they are rounded.
    exact: Vec<f64>,
    /// The part of the picture's axis that the filter reads.
    window: Range<usize>,
}

impl Resampler {
    /// Works out the weights, and returns the part of the axis that they must be applied to.
    pub(super) fn prepare(&mut self, axis: &Axis, filter: Filter) -> Range<usize> {
        self.clear(axis.source.end);
        if axis.filter(filter) == Filter::Nearest {
            axis.nearest().for_each(|tap| self.push(tap, std::iter::once(1.0)));
        } else {
            self.push_filtered(axis, filter);
        }
        if axis.reversed {
            self.spans.reverse();
        }
        self.window.clone()
    }

    /// Works out the weights of a box around each of `length` rows, past whose ends they repeat.
    pub(super) fn prepare_box(&mut self, length: usize, radius: f64) {
        self.clear(length);
        let reach = radius as usize + 1;
        for at in 0..length {
            let (first, last) = (at.saturating_sub(reach), (at + reach).min(length - 1));
            // How much of the box lies before the edge between two rows.
            let before = |tap: usize| match tap {
                0 => 0.0,
                _ if tap == length => 2.0 * radius + 1.0,
                _ => (tap as f64 - at as f64 + radius).clamp(0.0, 2.0 * radius + 1.0),
            };
            self.push(first, (first..last + 1).map(|tap| before(tap + 1) - before(tap)));
        }
    }

    fn clear(&mut self, end: usize) {
        self.spans.clear();
        self.weights.clear();
        self.fine.clear();
        self.window = end..end;
    }

    fn push_filtered(&mut self, axis: &Axis, filter: Filter) {
        let scale = axis.scale();
        let stretch = scale.max(1.0);
        let (support, narrowing) = (filter.support(stretch), 1.0 / stretch);
        for at in axis.kept.clone() {
            let (center, taps) = axis.taps(at, scale, support);
            let first = axis.source.start + taps.start as usize;
            if filter == Filter::Bicubic {
                self.push_finely(
                    first,
                    taps.map(|tap| cubic((tap as f64 - center + 0.5) * narrowing)),
                );
            } else {
                self.push(first, taps.map(|tap| stretch - (tap as f64 + 0.5 - center).abs()));
            }
        }
    }

    /// Adds a span, given its weights up to a constant factor.
    #[inline]
    fn push(&mut self, first: usize, weights: impl Iterator<Item = f64> + Clone) {
        let unit = f64::from(1 << WEIGHT_BITS) / weights.clone().sum::<f64>();
        // Rounding the running sum makes the total exact, however many taps there are.
        let (start, mut sum, mut spent) = (self.weights.len(), 0.0, 0);
        for weight in weights {
            sum += weight;
            let rounded = (sum * unit + 0.5) as i16;
            self.weights.push((rounded - spent).max(0));
            spent = rounded.max(spent);
        }
        self.close(first, start);
    }

    fn push_finely(&mut self, first: usize, weights: impl Iterator<Item = f64>) {
        self.exact.clear();
        self.exact.extend(weights);
        let (start, total) = (self.weights.len(), self.exact.iter().sum::<f64>());
        for weight in &self.exact {
            let scaled = weight / total * f64::from(1 << (WEIGHT_BITS + FINE_BITS));
            let rounded = (scaled + 0.5f64.copysign(scaled)) as i32;
            self.weights.push((rounded >> FINE_BITS) as i16);
            self.fine.push((rounded & ((1 << FINE_BITS) - 1)) as i16);
        }
        self.close(first, start);
        self.fine.resize(self.weights.len(), 0);
    }

    #[inline]
    fn close(&mut self, first: usize, start: usize) {
        let count = self.weights.len() - start;
        if count % 2 == 1 {
            self.weights.push(0);
        }
        self.spans.push(Span { first, weights: start..self.weights.len() });
        self.window = self.window.start.min(first)..first + count;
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
                        let (stride, out) = (source.stride, out.row_mut(plane, y));
                        match self.fine.get(span.weights.clone()) {
                            Some(fine) => {
                                cpu.blend_finely(rows, stride, [weights, fine.as_chunks().0], out)
                            }
                            None => cpu.blend(rows, stride, weights, out),
                        }
                    }
                }
            },
        );
    }
}
