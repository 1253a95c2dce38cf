//! `batchline preview`: see what the trainer would get.

use std::io::Cursor;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use batchline::import::Import;
use batchline::vision::{
    Crop, Decoder, ImageFolder, ImageList, ImageSample, Images, Layout, Picture,
};
use batchline::{BoxError, Dataset, Loader, Topology};
use clap::value_parser;
use image::{ImageFormat, Rgb, RgbImage, imageops};

use crate::source;

const BACKGROUND: Rgb<u8> = Rgb([32; 3]);
const OUTLINE: Rgb<u8> = Rgb([255, 210, 0]);
const GAP: u32 = 4;

#[derive(clap::Args)]
pub struct Args {
    /// A list, or anything that `pack` accepts, with images in it
    path: PathBuf,
    /// The PNG file to write
    #[arg(short, long, value_name = "OUT.png")]
    output: PathBuf,
    /// Draw the first image alone, as the loader decodes it, at its own size
    #[arg(long, conflicts_with_all = ["eval", "size", "batch_size", "seed"])]
    plain: bool,
    /// With --plain, draw this image instead
    #[arg(long, value_name = "I", requires = "plain")]
    index: Option<u64>,
    /// Use the evaluation pipeline: resize and centre crop
    #[arg(long)]
    eval: bool,
    /// The side of a crop, in pixels
    #[arg(long, value_name = "N", default_value_t = 224, value_parser = value_parser!(u32).range(1..=1024))]
    size: u32,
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
}

type Source = Arc<dyn Dataset<Item = ImageSample>>;

pub fn run(args: Args) -> Result<(), BoxError> {
    let Args { path, output, .. } = &args;
    if output
        .canonicalize()
        .is_ok_and(|output| path.canonicalize().is_ok_and(|path| path == output))
    {
        return Err(format!("{output:?} is the input; choose another name for the output").into());
    }
    let dataset = open(path, args.image_field.as_deref())?;
    if dataset.is_empty() {
        return Err(format!("{path:?} holds no images").into());
    }
    let decoder =
        Decoder::new().max_pixels(args.max_pixels).ignore_orientation(args.ignore_orientation);
    let drawing = match args.plain {
        true => to_image(decode(&dataset, args.index.unwrap_or(0), &decoder)?)?,
        false => contact_sheet(&dataset, &decoder, &args)?,
    };
    let mut png = Cursor::new(Vec::new());
    drawing.write_to(&mut png, ImageFormat::Png)?;
    crate::output::replace(output, png.get_ref())
        .map_err(|cause| format!("cannot write {output:?}: {cause}").into())
}

/// A folder of images is read in place; one of shards is imported like any file.
fn open(path: &Path, image_field: Option<&str>) -> batchline::Result<Source> {
    if path.is_dir()
        && let Ok(folder) = ImageFolder::options().tiff(true).open(path)
    {
        return Ok(Arc::new(folder));
    }
    // Only the images that are drawn need to be good.
    let import = || source::import_as_is::<()>(Import::new(path).check_images(false));
    let list = ImageList::new(source::as_list(path).unwrap_or_else(import)?)?.unlabelled(true);
    Ok(Arc::new(image_field.into_iter().fold(list, ImageList::image_field)))
}

fn decode(dataset: &Source, index: u64, decoder: &Decoder) -> Result<Picture, BoxError> {
    dataset.get(index).and_then(|sample| Ok(sample.decode(decoder)?)).map_err(|cause| {
        let name = dataset.name(index).map_or(String::new(), |name| format!(" ({name:?})"));
        format!("sample {index}{name}: {cause}").into()
    })
}

fn to_image(picture: Picture) -> Result<RgbImage, BoxError> {
    let (width, height) = (picture.width(), picture.height());
    Ok(RgbImage::from_raw(width, height, picture.into_pixels())
        .ok_or("the picture is too large")?)
}

/// Each row of one batch, to the right of the image that it was cut from.
fn contact_sheet(dataset: &Source, decoder: &Decoder, args: &Args) -> Result<RgbImage, BoxError> {
    let side = args.size;
    let images = if args.eval { Images::eval(side) } else { Images::train(side) };
    let count = dataset.len().min(args.batch_size.into()) as u32;
    let mut loader = Loader::builder(Arc::clone(dataset))
        .topology(Topology::single())
        .batch_size(count as usize)
        .seed(args.seed)
        .workers(1)
        .collate(images.layout(Layout::Nhwc).decoder(decoder.clone()))
        .build()?;
    let batch = loader.epoch().into_iter().next().ok_or("the epoch is empty")??;
    drop(loader);

    let columns = count.div_ceil(2).isqrt();
    let (cell_width, cell_height) = (2 * side + 5 * GAP, side + 4 * GAP);
    let mut sheet = RgbImage::from_pixel(
        columns * cell_width,
        count.div_ceil(columns) * cell_height,
        BACKGROUND,
    );
    for (row, &index) in batch.indices().iter().enumerate() {
        let left = row as u32 % columns * cell_width + 2 * GAP;
        let top = row as u32 / columns * cell_height + 2 * GAP;
        let whole = marked(&decode(dataset, index, decoder)?, &batch.crops[row], side)?;
        let (x, y) = (left + side - whole.width(), top + (side - whole.height()) / 2);
        imageops::replace(&mut sheet, &whole, x.into(), y.into());
        let cut = to_image(Picture::new(side, side, batch.pixels.row(row).to_vec())?)?;
        imageops::replace(&mut sheet, &cut, (left + side + GAP).into(), top.into());
    }
    Ok(sheet)
}

/// The picture, fitted into a square, with its crop outlined and the rest dimmed.
fn marked(picture: &Picture, crop: &Crop, side: u32) -> Result<RgbImage, BoxError> {
    let scale = side as f32 / picture.width().max(picture.height()) as f32;
    let fit = |length: u32| ((length as f32 * scale).round() as u32).clamp(1, side);
    let mut small = to_image(picture.resize(fit(picture.width()), fit(picture.height()))?)?;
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
