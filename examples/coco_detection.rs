//! Detection batches from COCO: the shorter side resized, a flip that takes the boxes along,
//! padding to the batch's largest image, and targets of any length.
//!
//! `cargo run --release --features import --example coco_detection -- ANNOTATIONS.json IMAGES/`

use std::path::PathBuf;

use batchline::import::Import;
use batchline::vision::{ImageList, Recipe};
use batchline::{BoxError, Loader, Node};

fn main() -> Result<(), BoxError> {
    let arguments: Vec<_> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [annotations, images] =
        arguments.try_into().map_err(|_| "usage: coco_detection ANNOTATIONS.json IMAGES/")?;

    // One rank of each machine imports for all. For the whole of COCO, `batchline pack` it once.
    let import = || Import::new(annotations).images(images).to_list::<()>();
    let list = Node::blocking_from_env()?.blocking_share(import)?;
    let dataset = ImageList::new(list)?.objects_field("annotations");
    let mut loader =
        Loader::builder(dataset).batch_size(4).collate(Recipe::detection(800)).build()?;

    let (mut seen, mut boxes) = (0, 0);
    for batch in loader.epoch() {
        let batch = batch?;
        let objects = batch.objects.as_ref().ok_or("the recipe has no boxes")?;
        println!("batch {:?}", batch.pixels.shape());
        for (row, ends) in objects.offsets.windows(2).enumerate() {
            let labels = &objects.labels[ends[0] as usize..ends[1] as usize];
            println!("  {:?} pixels, with the classes {labels:?}", batch.sizes.row(row));
        }
        seen += batch.indices().len();
        boxes += objects.labels.len();
    }
    println!("{seen} images, {boxes} boxes");
    Ok(())
}
