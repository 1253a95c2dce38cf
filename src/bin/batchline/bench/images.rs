//! The images workload: decode, random resized crop, flip.

use std::fs::File;
use std::io::Read;
use std::ops::ControlFlow;
use std::path::Path;

use batchline::batch::{Element, FloatElement, bf16, f16};
use batchline::dataset::Subset;
use batchline::import::{Event, Format};
use batchline::list::{Codec, ListWriter};
use batchline::loader::Builder;
use batchline::vision::{
    Decoder, IMAGENET_MEAN, IMAGENET_STD, ImageFolder, ImageList, ImageSample, ImageShards, Images,
    Layout, Picture, Recipe,
};
use batchline::{BoxError, Dataset, KeyedRng, Loader, SerializedList};
use clap::ValueEnum;
use image::ExtendedColorType;
use image::codecs::jpeg::JpegEncoder;

use super::driver::Bench;
use super::input::Input;
use super::report::Report;
use crate::recipe::{self, Targets};
use crate::source::{self, Value};

/// The generated dataset repeats a few photos, which take far longer to make than to load.
const GENERATED_LEN: u64 = 8192;
const MOST_GENERATED_PHOTOS: u64 = 64;

/// How many of a folder's entries are looked at for an image.
const PROBED_ENTRIES: usize = 200;

#[derive(clap::Args)]
#[group(id = "images")]
pub struct Options {
    /// A published recipe in place of crop and flip: resnet-v2, deit, cifar, simclr, dino, clip,
    /// segmentation or detection
    #[arg(long, value_name = "NAME")]
    pub recipe: Option<String>,
    /// The element type; floats are normalized [default: u8, or f32 for a recipe]
    #[arg(long)]
    output: Option<Output>,
    /// Where JPEGs are decoded; `device` needs --device cuda
    #[arg(long, default_value = "host")]
    pub decode: Decode,
    /// The order of the axes
    #[arg(long, default_value = "nchw")]
    layout: Axes,
    /// The side of a crop, in pixels [default: 224, or the recipe's]
    #[arg(long, value_name = "N")]
    size: Option<u32>,
    /// Memory for the seek indexes of photos that are not packed; with 0, every epoch costs what
    /// the first one does
    #[arg(long, value_name = "BYTES", value_parser = source::size, default_value = "256M")]
    index_memory: u64,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Decode {
    Host,
    Device,
}

#[derive(Clone, Copy, ValueEnum)]
enum Axes {
    Nchw,
    Nhwc,
}

#[derive(Clone, Copy, ValueEnum)]
enum Output {
    U8,
    F32,
    Bf16,
    F16,
}

/// Whether the input is an image, a folder with images, or records of which the first has one.
pub fn holds_images(input: &Input) -> bool {
    if let Some(list) = input.list.clone() {
        let first = ImageList::new(list.check_records(false))
            .ok()
            .and_then(|list| list.unlabelled(true).get(0).ok());
        return first
            .is_some_and(|first| first.encoded().is_some_and(|file| Decoder::recognizes(file)));
    }
    let with_files =
        &[Format::WebDataset, Format::Parquet, Format::Arrow, Format::List, Format::Images];
    input.paths.iter().any(|path| has_image_files(path))
        || first_record_is(input, with_files, has_image)
}

/// Its files end in `.bin`, as token files do.
pub fn is_cifar(input: &Input) -> bool {
    first_record_is(input, &[Format::Cifar], |_| true)
}

fn first_record_is(input: &Input, formats: &'static [Format], wanted: fn(&Value) -> bool) -> bool {
    // Looking into a pipe would take its records away.
    if input
        .paths
        .iter()
        .any(|path| path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()))
    {
        return false;
    }
    let import = input.import().check_images(false).workers(1).on_event(|event| match event {
        Event::Input { format, .. } if formats.contains(&format) => Ok(()),
        Event::Input { .. } => Err("this format holds no image files".into()),
        _ => Ok(()),
    });
    let mut found = false;
    // The workload reports a real failure when it reads the input itself.
    let _ = import.for_each(|first: Value| {
        found = wanted(&first);
        ControlFlow::Break(())
    });
    found
}

fn has_image(value: &Value) -> bool {
    match value {
        Value::Bytes(bytes) => Decoder::recognizes(bytes),
        Value::Map(fields) => fields.iter().any(|(_, field)| has_image(field)),
        _ => false,
    }
}

fn has_image_files(path: &Path) -> bool {
    let mut paths = vec![path.to_owned()];
    for _ in 0..PROBED_ENTRIES {
        let Some(path) = paths.pop() else { break };
        let mut start = Vec::new();
        if let Ok(entries) = path.read_dir() {
            let visible =
                entries.flatten().filter(|e| !e.file_name().as_encoded_bytes().starts_with(b"."));
            paths.extend(visible.take(PROBED_ENTRIES / 8).map(|entry| entry.path()));
        } else if path.is_file()
            && File::open(path).and_then(|file| file.take(32).read_to_end(&mut start)).is_ok()
            && Decoder::recognizes(&start)
        {
            return true;
        }
    }
    false
}

pub fn run(bench: &Bench<'_>, options: &Options) -> Result<Report, BoxError> {
    let (node, recipe) = (bench.node, options.recipe.as_deref().unwrap_or_default());
    let mut targets = Targets::default();
    let builder = match bench.input.paths {
        _ if bench.args.stream && recipe::has_targets(recipe) => {
            return Err("with --stream, take a recipe without masks or boxes".into());
        }
        _ if bench.args.stream => {
            let anew = || ImageShards::new(bench.input.import());
            Loader::from_shards(bench.input.images.clone().map_or_else(anew, Ok)?)
        }
        [path] if path.is_dir() && has_image_files(path) && !recipe::has_targets(recipe) => {
            let root = path.clone();
            let scan = node.blocking_share(move || ImageFolder::options().tiff(true).scan(root))?;
            Loader::builder(ImageFolder::from_scan(path, scan)?)
        }
        [_, ..] => {
            let records = bench.input.records(node)?;
            let list = ImageList::new(bench.args.reading(records.clone()))?;
            // Labels that are not integers need not stop a measurement.
            let unlabelled = list.clone().check_records(false).label(0).is_err();
            let list = list.unlabelled(unlabelled);
            targets = Targets::find(recipe, &records, &list);
            Loader::builder(targets.attach(list))
        }
        [] => {
            let wanted = bench.args.samples.map_or(u64::MAX, |samples| samples.get().div_ceil(64));
            let list = node.blocking_share(move || generate(wanted.min(MOST_GENERATED_PHOTOS)))?;
            let repeated = (0..GENERATED_LEN).map(|index| index % list.len());
            Loader::builder(Subset::new(
                ImageList::new(bench.args.reading(list.clone()))?,
                repeated,
            )?)
        }
    };
    let layout = match options.layout {
        Axes::Nchw => Layout::Nchw,
        Axes::Nhwc => Layout::Nhwc,
    };
    let index_memory = options.index_memory.try_into().unwrap_or(usize::MAX);
    if options.recipe.is_some() {
        let recipe =
            targets.recipe(recipe, options.size, false)?.layout(layout).index_memory(index_memory);
        return match options.output.unwrap_or(Output::F32) {
            Output::U8 => Err("a recipe gives floats; take --output f32, bf16 or f16".into()),
            Output::F32 => stream_recipe(bench, options.decode, builder, recipe),
            Output::Bf16 => stream_recipe(bench, options.decode, builder, recipe.dtype::<bf16>()),
            Output::F16 => stream_recipe(bench, options.decode, builder, recipe.dtype::<f16>()),
        };
    }
    let images =
        Images::train(options.size.unwrap_or(224)).layout(layout).index_memory(index_memory);
    let normalized = images.clone().normalize(IMAGENET_MEAN, IMAGENET_STD);
    match options.output.unwrap_or(Output::U8) {
        Output::U8 => stream(bench, options.decode, builder, images),
        Output::F32 => stream(bench, options.decode, builder, normalized),
        Output::Bf16 => stream(bench, options.decode, builder, normalized.dtype::<bf16>()),
        Output::F16 => stream(bench, options.decode, builder, normalized.dtype::<f16>()),
    }
}

fn stream<T: Element>(
    bench: &Bench<'_>,
    decode: Decode,
    builder: Builder<ImageSample>,
    images: Images<T>,
) -> Result<Report, BoxError> {
    match decode {
        Decode::Host => bench.stream_anywhere(builder.collate(images), 64),
        Decode::Device => bench.stream_to_gpu(builder.collate(images.decode_on_device()), 64),
    }
}

fn stream_recipe<T: FloatElement>(
    bench: &Bench<'_>,
    decode: Decode,
    builder: Builder<ImageSample>,
    recipe: Recipe<T>,
) -> Result<Report, BoxError> {
    let builder = builder.map(|sample, _| recipe::with_any_label(sample));
    match decode {
        Decode::Host => bench.stream_anywhere(builder.collate(recipe), 64),
        Decode::Device => bench.stream_to_gpu(builder.collate(recipe.decode_on_device()), 64),
    }
}

fn generate(count: u64) -> Result<SerializedList<()>, BoxError> {
    let mut list = ListWriter::in_memory(Codec::Raw)?;
    for seed in 0..count {
        let (photo, mut file) = (photo(seed)?, Vec::new());
        let mut encoder = JpegEncoder::new_with_quality(&mut file, 94);
        encoder.encode(photo.pixels(), photo.width(), photo.height(), ExtendedColorType::Rgb8)?;
        list.push_encoded(&file)?;
    }
    Ok(list.finish()?)
}

/// Clouds of noise at several scales, as hard to decode as an ImageNet photo: about 190,000
/// pixels in 100 kB.
fn photo(seed: u64) -> batchline::Result<Picture> {
    let mut rng = KeyedRng::new(seed);
    let (width, height) = [(500, 375), (500, 333), (375, 500), (640, 427)][seed as usize % 4];
    let mut picture = Picture::new(1, 1, vec![128; 3])?;
    for (shrink, contrast) in [(128, 70), (32, 36), (8, 22), (3, 14), (1, 7)] {
        picture = picture.resize(width / shrink, height / shrink)?;
        for pixel in picture.pixels_mut().chunks_exact_mut(3) {
            let [light, tints @ ..] =
                rng.next_u64().to_le_bytes().map(|byte| i32::from(byte as i8));
            for (sample, tint) in pixel.iter_mut().zip(tints) {
                *sample = sample.saturating_add_signed(((light + tint / 2) * contrast / 128) as i8);
            }
        }
    }
    Ok(picture)
}
