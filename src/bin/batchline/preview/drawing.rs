//! Small pictures, and a sheet of them.

use batchline::BoxError;
use batchline::vision::{Crop, Picture};
use image::{Rgb, RgbImage, imageops};

const BACKGROUND: Rgb<u8> = Rgb([32; 3]);
const OUTLINE: Rgb<u8> = Rgb([255, 210, 0]);
const GAP: u32 = 4;

pub fn to_image(picture: Picture) -> Result<RgbImage, BoxError> {
    let (width, height) = (picture.width(), picture.height());
    Ok(RgbImage::from_raw(width, height, picture.into_pixels())
        .ok_or("the picture is too large")?)
}

/// The picture, resized to fit into a square.
pub fn fitted(picture: &Picture, side: u32) -> Result<RgbImage, BoxError> {
    let scale = side as f32 / picture.width().max(picture.height()) as f32;
    let fit = |length: u32| ((length as f32 * scale).round() as u32).clamp(1, side);
    to_image(picture.resize(fit(picture.width()), fit(picture.height()))?)
}

/// The picture, fitted into a square, with its crop outlined and the rest dimmed.
pub fn marked(picture: &Picture, crop: &Crop, side: u32) -> Result<RgbImage, BoxError> {
    let scale = side as f32 / picture.width().max(picture.height()) as f32;
    let mut small = fitted(picture, side)?;
    let [left, top, right, bottom] = crop.region().map(|edge| (edge * scale).round() as u32);
    for (x, y, pixel) in small.enumerate_pixels_mut() {
        if !(left..right).contains(&x) || !(top..bottom).contains(&y) {
            pixel.0 = pixel.0.map(|value| value / 2);
        } else if x == left || x + 1 == right || y == top || y + 1 == bottom {
            *pixel = OUTLINE;
        }
    }
    Ok(small)
}

/// A grid of cells. Each has a source image, and to its right what was made of it.
pub fn sheet(cells: &[(RgbImage, Vec<RgbImage>)], side: u32) -> RgbImage {
    let made_width = |views: &[RgbImage]| views.iter().map(|view| view.width() + GAP).sum::<u32>();
    let widest = cells.iter().map(|(_, views)| made_width(views)).max().unwrap_or(0);
    let (count, cell_width, cell_height) =
        (cells.len() as u32, side + widest + 4 * GAP, side + 4 * GAP);
    let columns = count.div_ceil((side + widest - GAP).div_ceil(side)).isqrt().max(1);
    let mut sheet = RgbImage::from_pixel(
        columns * cell_width,
        count.div_ceil(columns) * cell_height,
        BACKGROUND,
    );
    for ((source, views), cell) in cells.iter().zip(0..) {
        let (mut left, top) = (
            cell % columns * cell_width + 2 * GAP + side - source.width(),
            cell / columns * cell_height + 2 * GAP,
        );
        for image in std::iter::once(source).chain(views) {
            imageops::replace(
                &mut sheet,
                image,
                left.into(),
                (top + (side - image.height()) / 2).into(),
            );
            left += image.width() + GAP;
        }
    }
    sheet
}
