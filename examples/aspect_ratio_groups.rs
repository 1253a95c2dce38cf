//! Whole photos with little distortion and no padding: sorted by aspect ratio, batched with their
//! neighbours, and resized to the shape of the group's middle photo.
//!
//! `cargo run --release --example aspect_ratio_groups -- PHOTOS/`

use batchline::dataset::Subset;
use batchline::sampler::Group;
use batchline::vision::{Decoder, ImageFolder, Images};
use batchline::{BoxError, Dataset, Loader};

fn main() -> Result<(), BoxError> {
    let path = std::env::args_os().nth(1).ok_or("usage: aspect_ratio_groups PHOTOS/")?;
    let (folder, decoder) = (ImageFolder::open(path)?, Decoder::new());
    let mut by_ratio = Vec::new();
    for index in 0..folder.len() {
        let (width, height) = folder.get(index)?.size(&decoder)?;
        by_ratio.push((f64::from(width) / f64::from(height), index));
    }
    by_ratio.sort_by(|a, b| a.0.total_cmp(&b.0));
    let sorted = Subset::new(folder, by_ratio.iter().map(|&(_, index)| index))?;

    let mut loader = Loader::builder(sorted)
        .sampler(Group::train(16))
        .collate(Images::grouped().shorter_side(256).flip(0.5))
        .build()?;
    for batch in loader.epoch() {
        let batch = batch?;
        let ratios = batch.indices().iter().map(|&index| by_ratio[index as usize].0);
        let (least, most) = (ratios.clone().fold(f64::MAX, f64::min), ratios.fold(0.0, f64::max));
        println!("{:?} from ratios {least:.2} to {most:.2}", batch.pixels.shape());
    }
    Ok(())
}
