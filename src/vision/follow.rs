//! Where a plan takes points, boxes and masks.

use super::plan::{Geometry, Plan, Size};
use crate::picture::Axis;

/// In a [`Trace`], a pixel that shows nothing of the picture.
pub(super) const OUTSIDE: u32 = u32::MAX;

impl Geometry<'_> {
    fn move_point(self, [x, y]: [f64; 2]) -> [f64; 2] {
        let along = |axis: &Axis, at: f64| {
            let scaled =
                (at - axis.source.start as f64) * axis.scaled as f64 / axis.source.len() as f64;
            if axis.reversed {
                axis.kept.end as f64 - scaled
            } else {
                scaled - axis.kept.start as f64
            }
        };
        match self {
            Self::Resize(resize) => [along(&resize.across, x), along(&resize.down, y)],
            Self::Pad(pad) => [x + pad.left as f64, y + pad.top as f64],
            Self::Warp(warp) => {
                let [a, b, c, d, e, f] = warp.matrix;
                [e * (x - c) - b * (y - f), a * (y - f) - d * (x - c)]
                    .map(|at| at / (a * e - b * d))
            }
        }
    }
}

impl Plan {
    /// `None` once the point has left the picture.
    pub(super) fn move_point(&self, point: [f64; 2]) -> Option<[f64; 2]> {
        self.geometry().try_fold(point, |point, (step, size)| {
            let ([x, y], (width, height)) = (step.move_point(point), step.size_after(size));
            ((0.0..=width as f64).contains(&x) && (0.0..=height as f64).contains(&y))
                .then_some([x, y])
        })
    }

    /// The box around the moved corners, cut to the picture at each step; `None` once it is empty.
    pub(super) fn move_box(&self, bounds: [f64; 4]) -> Option<[f32; 4]> {
        let is_full = |[left, top, right, bottom]: &[f64; 4]| left < right && top < bottom;
        let moved = self.geometry().try_fold(
            Some(bounds).filter(is_full)?,
            |[left, top, right, bottom], (step, size)| {
                let corners = [[left, top], [right, top], [left, bottom], [right, bottom]]
                    .map(|at| step.move_point(at));
                let edge = |axis: usize, pick: fn(f64, f64) -> f64| {
                    corners.iter().map(|at| at[axis]).fold(corners[0][axis], pick)
                };
                let (width, height) = step.size_after(size);
                let (right, bottom) =
                    (edge(0, f64::max).min(width as f64), edge(1, f64::max).min(height as f64));
                Some([edge(0, f64::min).max(0.0), edge(1, f64::min).max(0.0), right, bottom])
                    .filter(is_full)
            },
        );
        Some(moved?.map(|edge| edge as f32)).filter(|narrowed| is_full(&narrowed.map(f64::from)))
    }

    /// Whether left has become right. Flipping both ways is only a turn.
    pub(super) fn is_mirrored(&self) -> bool {
        let mirrors = |step| matches!(step, Geometry::Resize(resize) if resize.across.reversed != resize.down.reversed);
        self.geometry().fold(false, |is_mirrored, (step, _)| is_mirrored ^ mirrors(step))
    }
}

/// For each pixel of a plan's result, the place of the pixel that it shows under the nearest
/// filter. Every mask of the picture then takes one lookup a pixel.
#[derive(Default)]
pub(super) struct Trace {
    pub(super) places: Vec<u32>,
    before: Vec<u32>,
    columns: Vec<usize>,
    rows: Vec<usize>,
}

impl Trace {
    /// The pixel (x, y) has the place x × `steps.0` + y × `steps.1`.
    pub(super) fn follow(&mut self, plan: &Plan, steps: Size) {
        for (number, (step, (width, height))) in plan.geometry().enumerate() {
            let Self { places, before, columns, rows } = self;
            std::mem::swap(places, before);
            places.clear();
            match step {
                Geometry::Resize(resize) => {
                    for (taps, axis) in
                        [(&mut *columns, &resize.across), (&mut *rows, &resize.down)]
                    {
                        taps.clear();
                        taps.extend(axis.nearest());
                        if axis.reversed {
                            taps.reverse();
                        }
                    }
                    for &y in &*rows {
                        match number {
                            0 => places
                                .extend(columns.iter().map(|x| (x * steps.0 + y * steps.1) as u32)),
                            _ => places.extend(columns.iter().map(|x| before[y * width + x])),
                        }
                    }
                }
                Geometry::Pad(pad) => {
                    places.resize(pad.size.0 * pad.size.1, OUTSIDE);
                    for (out, row) in
                        places.chunks_mut(pad.size.0).skip(pad.top).zip(before.chunks(width))
                    {
                        out[pad.left..][..width].copy_from_slice(row);
                    }
                }
                Geometry::Warp(warp) => {
                    let shown = (0..height).flat_map(|y| warp.nearest(y, (width, height)));
                    places
                        .extend(shown.map(|at| at.map_or(OUTSIDE, |(x, y)| before[y * width + x])));
                }
            }
        }
    }
}
