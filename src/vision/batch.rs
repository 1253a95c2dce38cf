//! What the image collator delivers.

use crate::batch::{Array, Element};
use crate::picture::{Axis, Resize};

/// The order of a batch's axes: images (N), channels (C), rows (H) and columns (W).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Layout {
    /// A plane for each channel.
    #[default]
    Nchw,
    /// The channels of a pixel side by side.
    Nhwc,
}

/// Images of one size, as `u8` or normalized floats, with their labels.
#[derive(Debug, PartialEq)]
#[non_exhaustive]
pub struct ImageBatch<T: Element = u8> {
    /// The RGB pixels, shaped `[N, 3, H, W]` or `[N, H, W, 3]` by the [`Layout`].
    pub pixels: Array<T>,
    /// Each image's label, or -1 if it has none.
    pub labels: Array<i64>,
    /// What was done to each image.
    pub crops: Vec<Crop>,
    /// The order of the pixels' axes.
    pub layout: Layout,
}

/// The part of an image that a row shows, so that boxes and masks can be moved along.
///
/// Coordinates are in pixels of the upright image, from its top left corner.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Crop {
    image_size: (u32, u32),
    output_size: (u32, u32),
    region: [f32; 4],
    flipped: bool,
}

impl Crop {
    pub(super) fn new(image: (usize, usize), resize: &Resize) -> Self {
        let Resize { across, down, .. } = resize;
        let edge = |axis: &Axis, at: usize| {
            let scale = axis.source.len() as f64 / axis.scaled as f64;
            (axis.source.start as f64 + at as f64 * scale) as f32
        };
        let (x, y) = (&across.kept, &down.kept);
        Self {
            image_size: (image.0 as u32, image.1 as u32),
            output_size: (x.len() as u32, y.len() as u32),
            region: [
                edge(across, x.start),
                edge(down, y.start),
                edge(across, x.end),
                edge(down, y.end),
            ],
            flipped: across.reversed,
        }
    }

    /// The width and height of the whole image.
    pub fn image_size(&self) -> (u32, u32) {
        self.image_size
    }

    /// The left, top, right and bottom edges of the part shown. A random crop's are whole numbers.
    pub fn region(&self) -> [f32; 4] {
        self.region
    }

    /// Whether left and right were swapped.
    pub fn flipped(&self) -> bool {
        self.flipped
    }

    /// Where a point of the image is in the row; it may be outside.
    pub fn map_point(&self, [x, y]: [f32; 2]) -> [f32; 2] {
        let [left, top, right, bottom] = self.region;
        let from_edge = if self.flipped { right - x } else { x - left };
        [
            from_edge * self.output_size.0 as f32 / (right - left),
            (y - top) * self.output_size.1 as f32 / (bottom - top),
        ]
    }

    /// Where a box, given by its left, top, right and bottom edges, is in the row. It is cut to
    /// the row, and is `None` if nothing of it shows.
    pub fn map_box(&self, [left, top, right, bottom]: [f32; 4]) -> Option<[f32; 4]> {
        let ([x0, top], [x1, bottom]) =
            (self.map_point([left, top]), self.map_point([right, bottom]));
        let (left, right) = if self.flipped { (x1, x0) } else { (x0, x1) };
        let (width, height) = (self.output_size.0 as f32, self.output_size.1 as f32);
        let cut = [left.max(0.0), top.max(0.0), right.min(width), bottom.min(height)];
        (cut[0] < cut[2] && cut[1] < cut[3]).then_some(cut)
    }
}
