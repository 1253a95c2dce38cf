//! Detection batches from COCO: the shorter side resized, a flip that takes the boxes along,
//! padding to the batch's largest image, and targets of any length.
//!
//! `cargo run --release --features import --example coco_detection -- ANNOTATIONS.json IMAGES/`

use std::path::PathBuf;

use batchline::batch::Rows;
use batchline::import::Import;
use batchline::vision::{Decoder, Picture};
use batchline::{Array, BoxError, Collator, KeyedRng, Loader, Node};
use serde::Deserialize;

const SHORTER_SIDE: f32 = 800.0;
const LONGER_SIDE: f32 = 1333.0;
/// The stride of a feature pyramid's coarsest level.
const PAD_TO: usize = 32;

#[derive(Deserialize)]
struct Record {
    id: u64,
    file_name: String,
    annotations: Vec<Annotation>,
}

#[derive(Deserialize)]
struct Annotation {
    /// Left, top, width and height.
    bbox: [f32; 4],
    category_index: i64,
    #[serde(default)]
    iscrowd: u8,
}

struct Target {
    image_id: u64,
    /// The width and height before padding.
    size: (usize, usize),
    /// Left, top, right and bottom.
    boxes: Vec<[f32; 4]>,
    classes: Vec<i64>,
}

fn augment(
    record: Record,
    picture: &Picture,
    rng: &mut KeyedRng,
) -> batchline::Result<(Picture, Target)> {
    let (width, height) = (picture.width() as f32, picture.height() as f32);
    let scale = (SHORTER_SIDE / width.min(height)).min(LONGER_SIDE / width.max(height));
    let [new_width, new_height] = [width, height].map(|side| (side * scale).round().max(1.0));
    let mut picture = picture.resize(new_width as u32, new_height as u32)?;
    let flip = rng.chance(0.5);
    if flip {
        picture.flip();
    }
    let objects = record.annotations.iter().filter(|object| object.iscrowd == 0);
    let moved = objects.map(|&Annotation { bbox: [x, y, w, h], category_index, .. }| {
        let left = if flip { width - x - w } else { x };
        let [left, right] = [left, left + w].map(|x| x * new_width / width);
        let [top, bottom] = [y, y + h].map(|y| y * new_height / height);
        ([left, top, right, bottom], category_index)
    });
    let (boxes, classes) = moved.unzip();
    let size = (new_width as usize, new_height as usize);
    Ok((picture, Target { image_id: record.id, size, boxes, classes }))
}

/// Puts each picture in the top left corner of an `[N, H, W, 3]` array of zeros.
struct Pad;

impl Collator<(Picture, Target)> for Pad {
    type Output = (Array<u8>, Vec<Target>);

    fn collate(&self, rows: &mut Rows<'_, (Picture, Target)>) -> Result<Self::Output, BoxError> {
        let (pictures, targets): (Vec<_>, Vec<_>) = rows.collect()?.into_iter().unzip();
        let largest = |side: fn(&Picture) -> u32| {
            (pictures.iter().map(side).fold(1, u32::max) as usize).next_multiple_of(PAD_TO)
        };
        let (width, height) = (largest(Picture::width), largest(Picture::height));
        let mut pixels = rows.zeros(&[pictures.len(), height, width, 3])?;
        for (row, picture) in pictures.iter().enumerate() {
            let lines = picture.pixels().chunks(3 * picture.width() as usize);
            for (padded, line) in pixels.row_mut(row).chunks_mut(3 * width).zip(lines) {
                padded[..line.len()].copy_from_slice(line);
            }
        }
        Ok((pixels, targets))
    }
}

fn main() -> Result<(), BoxError> {
    let arguments: Vec<_> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [annotations, images] =
        arguments.try_into().map_err(|_| "usage: coco_detection ANNOTATIONS.json IMAGES/")?;

    // Under a launcher, one rank of each machine reads the annotations for all.
    let node = Node::blocking_from_env()?;
    let records = node.blocking_share(|| Import::new(annotations).to_list::<Record>())?;
    // COCO's boxes refer to the pixels as they are stored.
    let decoder = Decoder::new().ignore_orientation(true);
    let mut loader = Loader::builder(records)
        .batch_size(4)
        .try_map(move |record: Record, context| {
            let path = images.join(&record.file_name);
            let read = || Ok::<_, BoxError>(decoder.decode(&std::fs::read(&path)?)?);
            let picture = read().map_err(|cause| format!("{path:?}: {cause}"))?;
            Ok(augment(record, &picture, context.rng())?)
        })
        .collate(Pad)
        .build()?;

    let (mut seen, mut boxes) = (0, 0);
    for batch in loader.epoch() {
        let (pixels, targets) = batch?.into_data();
        println!("batch {:?}", pixels.shape());
        for Target { image_id, size: (width, height), boxes, classes } in &targets {
            let first = classes.first().zip(boxes.first());
            println!(
                "  image {image_id}: {width}x{height}, {} boxes, first {first:.0?}",
                boxes.len()
            );
        }
        seen += targets.len();
        boxes += targets.iter().map(|target| target.boxes.len()).sum::<usize>();
    }
    println!("{seen} images, {boxes} boxes");
    Ok(())
}
