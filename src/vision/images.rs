//! The collator that decodes, crops and resizes images straight into the batch.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::batch::{Crop, ImageBatch, Layout};
use super::framing::{center_crop, random_crop, with_shorter_side};
use super::sample::ImageSample;
use crate::batch::{Collator, Element, Rows};
use crate::picture::{Axis, Cpu, Decoder, IndexCache, Picture, Workspace};
use crate::{BoxError, Error, KeyedRng, Result};

/// The mean of each channel over ImageNet, for [`Images::normalize`].
pub const IMAGENET_MEAN: [f32; 3] = [0.485, 0.456, 0.406];
/// The standard deviation of each channel over ImageNet, for [`Images::normalize`].
pub const IMAGENET_STD: [f32; 3] = [0.229, 0.224, 0.225];

const DEFAULT_SCALE: RangeInclusive<f64> = 0.08..=1.0;
const DEFAULT_RATIO: RangeInclusive<f64> = 0.75..=4.0 / 3.0;
const DEFAULT_INDEX_MEMORY: usize = 256 << 20;

type Size = (usize, usize);
type Transform = dyn Fn(&mut Picture, &mut KeyedRng) + Send + Sync;
/// Writes samples as elements, given a scale and an offset for each third one.
type Convert<T> = fn(Cpu, &[u8], [f32; 3], [f32; 3], &mut [T]);

/// Decodes and augments images into an [`ImageBatch`] of `u8`, or of `f32` once
/// [normalized](Self::normalize).
///
/// Of a JPEG it decodes only what the crop needs; the pixels are those of a whole decode.
/// Settings that make no sense are reported when the loader is built.
#[derive(Clone)]
pub struct Images<T: Element = u8> {
    settings: Settings,
    convert: Convert<T>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mode {
    Train,
    Eval,
    Grouped,
}

#[derive(Clone)]
struct Settings {
    mode: Mode,
    size: Option<Size>,
    scale: Option<RangeInclusive<f64>>,
    ratio: Option<RangeInclusive<f64>>,
    shorter_side: Option<usize>,
    flip: f64,
    layout: Layout,
    mean: [f32; 3],
    std: [f32; 3],
    transforms: Vec<Arc<Transform>>,
    decoder: Decoder,
    cache: Arc<IndexCache>,
}

impl Images {
    /// A random crop resized to `side` × `side` and flipped half the time, distributed as
    /// torchvision's `RandomResizedCrop` and `RandomHorizontalFlip`.
    pub fn train(side: u32) -> Self {
        Self::new(Mode::Train).size(side, side).flip(0.5)
    }

    /// The central `side` × `side` pixels, after resizing the shorter side to 8/7 of `side`:
    /// to 256 for 224.
    pub fn eval(side: u32) -> Self {
        Self::new(Mode::Eval).size(side, side)
    }

    /// Whole images, resized to the size of their group's reference sample. It needs the
    /// [`Group`](crate::sampler::Group) sampler, and suits data sorted by aspect ratio.
    pub fn grouped() -> Self {
        Self::new(Mode::Grouped)
    }

    fn new(mode: Mode) -> Self {
        let settings = Settings {
            mode,
            size: None,
            scale: None,
            ratio: None,
            shorter_side: None,
            flip: 0.0,
            layout: Layout::default(),
            mean: [0.0; 3],
            std: [1.0; 3],
            transforms: Vec::new(),
            decoder: Decoder::new(),
            cache: Arc::new(IndexCache::new(DEFAULT_INDEX_MEMORY)),
        };
        Self { settings, convert: |_, samples, _, _, out| out.copy_from_slice(samples) }
    }

    /// Gives `f32`: (value / 255 − `mean`) / `std`, by channel.
    pub fn normalize(self, mean: [f32; 3], std: [f32; 3]) -> Images<f32> {
        Images { settings: Settings { mean, std, ..self.settings }, convert: Cpu::normalize }
    }
}

impl<T: Element> Images<T> {
    /// For `train` and `eval`, an output that is not square.
    #[must_use]
    pub fn size(mut self, width: u32, height: u32) -> Self {
        self.settings.size = Some((width as usize, height as usize));
        self
    }

    /// For `train`, the share of the image's area that a crop takes; `0.08..=1.0` by default.
    #[must_use]
    pub fn scale(mut self, share: RangeInclusive<f64>) -> Self {
        self.settings.scale = Some(share);
        self
    }

    /// For `train`, a crop's width over its height; from 3/4 to 4/3 by default.
    #[must_use]
    pub fn ratio(mut self, ratio: RangeInclusive<f64>) -> Self {
        self.settings.ratio = Some(ratio);
        self
    }

    /// For `eval`, the shorter side before the crop. For `grouped`, the shorter side of the
    /// batch, which then takes only its aspect ratio from the reference sample.
    #[must_use]
    pub fn shorter_side(mut self, pixels: u32) -> Self {
        self.settings.shorter_side = Some(pixels as usize);
        self
    }

    /// The probability of swapping left and right: 0.5 for `train`, and otherwise 0.
    #[must_use]
    pub fn flip(mut self, probability: f64) -> Self {
        self.settings.flip = probability;
        self
    }

    /// The order of the axes; NCHW by default.
    #[must_use]
    pub fn layout(mut self, layout: Layout) -> Self {
        self.settings.layout = layout;
        self
    }

    /// Adds a transform of your own, such as colour jitter. They run in order on the resized and
    /// flipped picture, before it is normalized, and must keep its size.
    #[must_use]
    pub fn transform(
        mut self,
        transform: impl Fn(&mut Picture, &mut KeyedRng) + Send + Sync + 'static,
    ) -> Self {
        self.settings.transforms.push(Arc::new(transform));
        self
    }

    /// The decoder, for another pixel limit or to ignore EXIF orientation.
    #[must_use]
    pub fn decoder(mut self, decoder: Decoder) -> Self {
        self.settings.decoder = decoder;
        self
    }

    /// The memory for seek indexes of JPEGs that are not packed, which make later epochs faster
    /// and change no pixel; 256 MiB by default. An index takes about 2% of its file's size.
    #[must_use]
    pub fn index_memory(mut self, bytes: usize) -> Self {
        self.settings.cache = Arc::new(IndexCache::new(bytes));
        self
    }

    /// Writes one image into `out`, as the collator writes a row. Use it for inference, or in a
    /// collator of your own, for instance to take two crops or to batch captions too.
    pub fn write(&self, sample: &ImageSample, rng: &mut KeyedRng, out: &mut [T]) -> Result<Crop> {
        let settings = &self.settings;
        settings.check()?;
        let (width, height) = (settings.size)
            .ok_or_else(|| Error::config("Images::grouped has no size outside a batch"))?;
        if out.len() != 3 * width * height {
            let len = out.len();
            return Err(Error::config(format!("{len} elements are no {width}×{height} RGB image")));
        }
        (settings.decoder).with_workspace(|workspace| {
            self.write_row(workspace, sample, (width, height), rng, out)
        })
    }

    fn write_row(
        &self,
        workspace: &mut Workspace,
        sample: &ImageSample,
        size: Size,
        rng: &mut KeyedRng,
        out: &mut [T],
    ) -> Result<Crop> {
        let settings = &self.settings;
        let source = sample.open(&settings.decoder)?;
        let (across, down) = settings.frame(source.size(), size, rng);
        // A whole image has nothing to seek past.
        let cache = (settings.mode != Mode::Grouped).then_some(&*settings.cache);
        workspace.render(&source, (&across, &down), cache)?;
        if !settings.transforms.is_empty() {
            let mut picture = workspace.picture();
            settings.transforms.iter().for_each(|transform| transform(&mut picture, rng));
            if picture.size() != size {
                let (width, height) = size;
                return Err(Error::config(format!(
                    "a transform made {picture:?} of {width}×{height}"
                )));
            }
            workspace.set_picture(picture);
        }
        self.store(workspace, out);
        Ok(Crop::new(source.size(), &across, &down))
    }

    fn store(&self, workspace: &mut Workspace, out: &mut [T]) {
        let Settings { mean, std, layout, .. } = self.settings;
        let scale = std.map(|std| 1.0 / (255.0 * std));
        let offset = [0, 1, 2].map(|channel| -mean[channel] / std[channel]);
        let Workspace { cpu, planes, bytes, .. } = workspace;
        if layout == Layout::Nhwc {
            planes.store(*cpu, bytes);
            return (self.convert)(*cpu, bytes, scale, offset, out);
        }
        for (at, out) in out.chunks_mut(out.len() / 3).enumerate() {
            (self.convert)(*cpu, planes.channel(at, bytes), [scale[at]; 3], [offset[at]; 3], out);
        }
    }

    /// Allocates a batch of images of `size`, to be filled row by row.
    fn allocate<I>(&self, rows: &mut Rows<'_, I>, (width, height): Size) -> Result<ImageBatch<T>> {
        let (len, layout) = (rows.len(), self.settings.layout);
        let pixels = rows.recycled(&match layout {
            Layout::Nchw => [len, 3, height, width],
            Layout::Nhwc => [len, height, width, 3],
        })?;
        Ok(ImageBatch {
            pixels,
            labels: rows.recycled(&[len])?,
            crops: Vec::with_capacity(len),
            layout,
        })
    }

    fn push(
        &self,
        batch: &mut ImageBatch<T>,
        workspace: &mut Workspace,
        (sample, size): (&ImageSample, Size),
        rng: &mut KeyedRng,
    ) -> Result<()> {
        let row = batch.crops.len();
        batch.crops.push(self.write_row(
            workspace,
            sample,
            size,
            rng,
            batch.pixels.row_mut(row),
        )?);
        batch.labels[row] = sample.label().unwrap_or(-1);
        Ok(())
    }

    fn collate_group<I: Into<ImageSample>>(
        &self,
        rows: &mut Rows<'_, I>,
        workspace: &mut Workspace,
    ) -> Result<ImageBatch<T>> {
        let reference = rows.reference();
        let reference = (rows.indices().iter().position(|&index| Some(index) == reference))
            .ok_or_else(|| Error::config("Images::grouped needs the Group sampler"))?;
        let Settings { decoder, shorter_side, .. } = &self.settings;
        let mut others = rows.collect()?;
        // The reference is rendered first, so that a bad one is replaced before it sets the size.
        let mut first = None;
        rows.write(reference, others.remove(reference), |item, context| {
            let sample: ImageSample = item.into();
            let (width, height) = sample.size(decoder)?;
            let own = (width.max(1) as usize, height.max(1) as usize);
            let size = shorter_side.map_or(own, |side| with_shorter_side(own, side));
            decoder.check_size(size)?;
            let mut pixels = vec![T::default(); 3 * size.0 * size.1];
            let crop = self.write_row(workspace, &sample, size, context.rng(), &mut pixels)?;
            first = Some((size, pixels, crop, sample.label()));
            Ok(())
        })?;
        let (size, pixels, crop, label) =
            first.ok_or_else(|| Error::data("no reference sample"))?;
        let mut batch = self.allocate(rows, size)?;
        let mut others = others.into_iter();
        for row in 0..rows.len() {
            if row == reference {
                batch.pixels.row_mut(row).copy_from_slice(&pixels);
                batch.labels[row] = label.unwrap_or(-1);
                batch.crops.push(crop);
            } else if let Some(item) = others.next() {
                rows.write(row, item, |item, context| {
                    Ok(self.push(&mut batch, workspace, (&item.into(), size), context.rng())?)
                })?;
            }
        }
        Ok(batch)
    }
}

impl Settings {
    fn frame(&self, image: Size, output: Size, rng: &mut KeyedRng) -> (Axis, Axis) {
        let (mut across, down) = match self.mode {
            Mode::Train => {
                let scale = self.scale.as_ref().unwrap_or(&DEFAULT_SCALE);
                let ratio = self.ratio.as_ref().unwrap_or(&DEFAULT_RATIO);
                random_crop(image, output, (scale, ratio), rng)
            }
            Mode::Eval => {
                let side = self.shorter_side.unwrap_or(output.0.min(output.1) * 8 / 7);
                center_crop(image, output, side)
            }
            Mode::Grouped => (Axis::new(0..image.0, output.0), Axis::new(0..image.1, output.1)),
        };
        across.reversed = rng.chance(self.flip);
        (across, down)
    }

    fn check(&self) -> Result<()> {
        let require = |holds: bool, rule: &str| match holds {
            true => Ok(()),
            false => Err(Error::config(format!("Images: {rule}"))),
        };
        let is_valid = |range: &Option<RangeInclusive<f64>>, most: f64| {
            range.as_ref().is_none_or(|r| 0.0 < *r.start() && !r.is_empty() && *r.end() <= most)
        };
        let is_random = self.scale.is_some() || self.ratio.is_some();
        require(self.mode == Mode::Train || !is_random, "scale and ratio are for train alone")?;
        require(
            self.mode != Mode::Train || self.shorter_side.is_none(),
            "train takes no shorter_side",
        )?;
        require(self.mode != Mode::Grouped || self.size.is_none(), "grouped takes no size")?;
        require(is_valid(&self.scale, 1.0), "scale must be a range above 0 and up to 1")?;
        require(is_valid(&self.ratio, f64::MAX), "ratio must be a finite range above 0")?;
        require((0.0..=1.0).contains(&self.flip), "flip must be a probability")?;
        let is_finite = self.mean.iter().all(|mean| mean.is_finite());
        let is_positive = self.std.iter().all(|&std| std.is_normal() && std > 0.0);
        require(is_finite && is_positive, "mean must be finite, and std above 0")?;
        let least = self.size.map_or(1, |(width, height)| width.min(height));
        require(least > 0, "the size must not be 0")?;
        let is_enough = self.shorter_side.is_none_or(|side| side >= least);
        require(is_enough, "shorter_side must be above 0, and at least the size")?;
        let area = self.size.map_or(0, |(width, height)| width as u64 * height as u64);
        require(area <= Decoder::DEFAULT_MAX_PIXELS, "the size is too large")
    }
}

impl<T: Element, I: Into<ImageSample>> Collator<I> for Images<T> {
    type Output = ImageBatch<T>;

    fn collate(&self, rows: &mut Rows<'_, I>) -> Result<ImageBatch<T>, BoxError> {
        self.settings.decoder.with_workspace(|workspace| {
            let Some(size) = self.settings.size else {
                return Ok(self.collate_group(rows, workspace)?);
            };
            let mut batch = self.allocate(rows, size)?;
            rows.for_each(|_, item, context| {
                Ok(self.push(&mut batch, workspace, (&item.into(), size), context.rng())?)
            })?;
            Ok(batch)
        })
    }

    fn check(&self) -> Result<()> {
        self.settings.check()
    }
}

impl<T: Element> fmt::Debug for Images<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Images").field("mode", &self.settings.mode))
            .field("size", &self.settings.size)
            .field("layout", &self.settings.layout)
            .field("element", &T::DTYPE)
            .finish_non_exhaustive()
    }
}
