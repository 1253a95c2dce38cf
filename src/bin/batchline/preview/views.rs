//! The views that a recipe makes of each picture, with their targets drawn on them.

use batchline::BoxError;
use batchline::vision::{Objects, Picture, RecipeBatch};
use image::{Rgb, RgbImage};

use super::drawing::{fitted, to_image};

const IGNORED: i64 = 255;
const KEYPOINT: Rgb<u8> = Rgb([255; 3]);

/// Of an NHWC batch of values from 0 to 1, each within a square of `side`.
pub fn views(batch: &RecipeBatch, row: usize, side: u32) -> Result<Vec<RgbImage>, BoxError> {
    let mut views = Vec::new();
    for pixels in std::iter::once(&batch.pixels).chain(&batch.more_views) {
        let bytes = pixels.row(row).iter().map(|value| (value * 255.0).round() as u8);
        let mut picture =
            Picture::new(pixels.shape()[2] as u32, pixels.shape()[1] as u32, bytes.collect())?;
        if let Some(masks) = &batch.masks {
            tint(
                &mut picture,
                masks.row(row).iter().map(|&class| (class != 0).then(|| color(class))),
            );
        }
        let objects = batch.objects.iter().flat_map(|objects| {
            (objects.offsets[row] as usize..objects.offsets[row + 1] as usize)
                .map(move |at| (objects, at))
        });
        for (masks, at) in
            objects.clone().filter_map(|(objects, at)| Some((objects.masks.as_ref()?, at)))
        {
            tint(
                &mut picture,
                masks.row(at).iter().map(|&inside| (inside != 0).then(|| color(at as i64))),
            );
        }
        let (longer, is_large) = (
            picture.width().max(picture.height()) as f32,
            picture.width().max(picture.height()) > side,
        );
        let mut view = if is_large { fitted(&picture, side)? } else { to_image(picture)? };
        objects.for_each(|(objects, at)| {
            outline(&mut view, objects, at, (side as f32 / longer).min(1.0))
        });
        views.push(view);
    }
    Ok(views)
}

fn color(number: i64) -> [u8; 3] {
    const COLORS: [[u8; 3]; 7] = [
        [255, 60, 60],
        [60, 220, 60],
        [70, 110, 255],
        [255, 210, 0],
        [230, 70, 230],
        [0, 220, 220],
        [255, 140, 30],
    ];
    if number == IGNORED {
        [160; 3]
    } else {
        COLORS[number.rem_euclid(7) as usize].map(|value| value ^ (number / 7 * 48) as u8 & 0x70)
    }
}

fn tint(picture: &mut Picture, colors: impl Iterator<Item = Option<[u8; 3]>>) {
    for (pixel, color) in picture.pixels_mut().as_chunks_mut::<3>().0.iter_mut().zip(colors) {
        *pixel =
            color.map_or(*pixel, |color| std::array::from_fn(|at| pixel[at].midpoint(color[at])));
    }
}

fn outline(view: &mut RgbImage, objects: &Objects, at: usize, scale: f32) {
    let (last_x, last_y) = (view.width() - 1, view.height() - 1);
    let place =
        |x: f32, y: f32| (((x * scale) as u32).min(last_x), ((y * scale) as u32).min(last_y));
    let (bounds, color) = (objects.boxes.row(at), Rgb(color(at as i64)));
    let ((left, top), (right, bottom)) = (place(bounds[0], bounds[1]), place(bounds[2], bounds[3]));
    let across = (left..=right).flat_map(|x| [(x, top), (x, bottom)]);
    let down = (top..=bottom).flat_map(|y| [(left, y), (right, y)]);
    across.chain(down).for_each(|(x, y)| view.put_pixel(x, y, color));
    let points = objects.keypoints.iter().flat_map(|points| points.row(at).as_chunks().0);
    for (x, y) in points.filter(|[_, _, seen]| *seen > 0.0).map(|&[x, y, _]| place(x, y)) {
        let dot = [
            (x, y),
            (x.saturating_sub(1), y),
            (x, y.saturating_sub(1)),
            ((x + 1).min(last_x), y),
            (x, (y + 1).min(last_y)),
        ];
        dot.into_iter().for_each(|(x, y)| view.put_pixel(x, y, KEYPOINT));
    }
}
