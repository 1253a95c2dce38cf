//! `batchline preview`: see what the trainer would get.

mod drawing;
mod views;

use std::io::Cursor;
use std::path::PathBuf;
use std::sync::Arc;

use batchline::import::Import;
use batchline::loader::Builder;
use batchline::vision::{Decoder, ImageFolder, ImageList, ImageSample, Images, Layout, Picture};
use batchline::{Batch, BoxError, Collator, Dataset, Loader, Topology};
use clap::value_parser;
use image::{ImageFormat, RgbImage};

use crate::recipe::{self, Targets};
use crate::source;
use drawing::{fitted, marked, sheet, to_image};

const DEFAULT_SIDE: u32 = 224;
/// A recipe's views are drawn no larger, or with targets twice as large.
const VIEW_SIDE: u32 = 224;

#[derive(clap::Args)]
pub struct Args {
    /// A list, or anything that `pack` accepts, with images in it, by path or URL
    path: PathBuf,
    /// The PNG file to write
    #[arg(short, long, value_name = "OUT.png")]
    output: PathBuf,
    /// Draw the first image alone, as the loader decodes it, at its own size
    #[arg(long, conflicts_with_all = ["eval", "recipe", "size", "batch_size", "seed"])]
    plain: bool,
    /// With --plain, draw this image instead
    #[arg(long, value_name = "I", requires = "plain")]
    index: Option<u64>,
    /// Use the evaluation pipeline: resize and centre crop
    #[arg(long)]
    eval: bool,
    /// Use a published recipe: resnet-v2, deit, cifar, simclr, dino, clip, segmentation or detection
    #[arg(long, value_name = "NAME")]
    recipe: Option<String>,
    /// The side of a crop, in pixels [default: 224, or the recipe's]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1024))]
    size: Option<u32>,
    /// The number of images
    #[arg(long, value_name = "B", default_value_t = 18, value_parser = value_parser!(u32).range(1..=256))]
    batch_size: u32,
    /// The loader's seed
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// Leave images as they are stored, whatever their EXIF orientation
    #[arg(long)]
    ignore_orientation: bool,
    /// Refuse images with more pixels than this
    #[arg(long, value_name = "N", default_value_t = Decoder::DEFAULT_MAX_PIXELS)]
    max_pixels: u64,
    /// The field that holds the image, in records that have several
    #[arg(long, value_name = "NAME")]
    image_field: Option<String>,
    /// The folder of a COCO file's images
    #[arg(long, value_name = "FOLDER")]
    images: Option<PathBuf>,
    #[command(flatten)]
    cache: source::Cache,
}

type Source = Arc<dyn Dataset<Item = ImageSample>>;

pub fn run(args: Args) -> Result<(), BoxError> {
    let Args { path, output, .. } = &args;
    if source::is_url(output) {
        return Err("the picture is written to a disk, not to a URL".into());
    } else if output
        .canonicalize()
        .is_ok_and(|output| path.canonicalize().is_ok_and(|path| path == output))
    {
        return Err(format!("{output:?} is the input; choose another name for the output").into());
    }
    let (dataset, targets) = open(&args)?;
    if dataset.is_empty() {
        let name = if source::is_url(path) { "the URL".into() } else { format!("{path:?}") };
        return Err(format!("{name} holds no images").into());
    }
    let decoder =
        Decoder::new().max_pixels(args.max_pixels).ignore_orientation(args.ignore_orientation);
    let drawing = match &args.recipe {
        _ if args.plain => to_image(decode(&dataset, args.index.unwrap_or(0), &decoder)?)?,
        Some(name) => recipe_sheet(name, &targets, &dataset, &decoder, &args)?,
        None => crop_sheet(&dataset, &decoder, &args)?,
    };
    let mut png = Cursor::new(Vec::new());
    drawing.write_to(&mut png, ImageFormat::Png)?;
    crate::output::replace(output, png.get_ref())
        .map_err(|cause| format!("cannot write {output:?}: {cause}").into())
}

/// A folder of images is read in place; one of shards, or with targets, is imported like any file.
fn open(
    Args { path, recipe, image_field, images, cache, .. }: &Args,
) -> batchline::Result<(Source, Targets)> {
    let recipe = recipe.as_deref().unwrap_or_default();
    if path.is_dir()
        && !recipe::has_targets(recipe)
        && let Ok(folder) = ImageFolder::options().tiff(true).open(path)
    {
        return Ok((Arc::new(folder), Targets::default()));
    }
    // Only the images that are drawn need to be good.
    let storage = cache.storage();
    let import = Import::new(path).storage(storage.clone()).check_images(false);
    let records = match source::as_list(&storage, std::slice::from_ref(path))? {
        Some(list) => list,
        None => source::import_as_is(images.iter().fold(import, Import::images))?.into(),
    };
    let list = image_field
        .iter()
        .fold(ImageList::new(records.clone())?.unlabelled(true), ImageList::image_field);
    let targets = Targets::find(recipe, &records, &list);
    Ok((Arc::new(targets.attach(list)), targets))
}

fn decode(dataset: &Source, index: u64, decoder: &Decoder) -> Result<Picture, BoxError> {
    dataset.get(index).and_then(|sample| Ok(sample.decode(decoder)?)).map_err(|cause| {
        let name = dataset.name(index).map_or(String::new(), |name| format!(" ({name:?})"));
        format!("sample {index}{name}: {cause}").into()
    })
}

fn first_batch<C: Collator<ImageSample>>(
    builder: Builder<ImageSample>,
    collator: C,
    count: u64,
    args: &Args,
) -> Result<Batch<C::Output>, BoxError> {
    let builder =
        builder.topology(Topology::single()).batch_size(count.min(args.batch_size.into()) as usize);
    let mut loader =
        builder.seed(args.seed).workers(1).lazy_epochs(true).collate(collator).build()?;
    Ok(loader.epoch().into_iter().next().ok_or("the epoch is empty")??)
}

/// Each row of one batch, to the right of the image that it was cut from.
fn crop_sheet(dataset: &Source, decoder: &Decoder, args: &Args) -> Result<RgbImage, BoxError> {
    let side = args.size.unwrap_or(DEFAULT_SIDE);
    let images = if args.eval { Images::eval(side) } else { Images::train(side) };
    let images = images.layout(Layout::Nhwc).decoder(decoder.clone());
    let batch = first_batch(Loader::builder(Arc::clone(dataset)), images, dataset.len(), args)?;
    let cell = |(row, &index): (usize, &u64)| {
        let cut = to_image(Picture::new(side, side, batch.pixels.row(row).to_vec())?)?;
        Ok((marked(&decode(dataset, index, decoder)?, &batch.crops[row], side)?, vec![cut]))
    };
    Ok(sheet(
        &batch.indices().iter().enumerate().map(cell).collect::<Result<Vec<_>, BoxError>>()?,
        side,
    ))
}

/// The same for a recipe, whose steps are printed.
fn recipe_sheet(
    name: &str,
    targets: &Targets,
    dataset: &Source,
    decoder: &Decoder,
    args: &Args,
) -> Result<RgbImage, BoxError> {
    let recipe = targets.recipe(name, args.size, true)?;
    let recipe = if args.eval { recipe.evaluation() } else { recipe };
    println!("{recipe}");
    let recipe = recipe.normalize([0.0; 3], [1.0; 3]).layout(Layout::Nhwc).decoder(decoder.clone());
    let builder =
        Loader::builder(Arc::clone(dataset)).map(|sample, _| recipe::with_any_label(sample));
    let batch = first_batch(builder, recipe, dataset.len(), args)?;
    let longer = batch.pixels.shape()[1].max(batch.pixels.shape()[2]) as u32;
    let side = longer.min(if recipe::has_targets(name) { 2 * VIEW_SIDE } else { VIEW_SIDE });
    let cell = |(row, &index): (usize, &u64)| {
        Ok((fitted(&decode(dataset, index, decoder)?, side)?, views::views(&batch, row, side)?))
    };
    Ok(sheet(
        &batch.indices().iter().enumerate().map(cell).collect::<Result<Vec<_>, BoxError>>()?,
        side,
    ))
}
