//! The image collator as its user sets it up, and how it makes one row.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::batch::{Crop, Layout};
use super::plan::{Size, Transform};
use super::render;
use super::sample::ImageSample;
use super::settings::{Mode, Settings};
use crate::batch::{Element, FloatElement};
use crate::picture::{Cpu, Decoder, IndexCache, Picture, Workspace};
use crate::{Error, KeyedRng, Result};

/// The mean of each channel over ImageNet, for [`Images::normalize`].
pub const IMAGENET_MEAN: [f32; 3] = [0.485, 0.456, 0.406];
/// The standard deviation of each channel over ImageNet, for [`Images::normalize`].
pub const IMAGENET_STD: [f32; 3] = [0.229, 0.224, 0.225];

/// Writes samples as elements, given a scale and an offset for each third one.
type Convert<T> = fn(Cpu, &[u8], [f32; 3], [f32; 3], &mut [T]);

/// Decodes and augments images into an [`ImageBatch`](super::ImageBatch) of `u8`, or of floats once
/// [normalized](Self::normalize).
///
/// Of a JPEG it decodes only what the crop needs; the pixels are those of a whole decode.
/// Settings that make no sense are reported when the loader is built.
#[derive(Clone)]
pub struct Images<T: Element = u8> {
    pub(super) settings: Settings,
    convert: Convert<T>,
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
        let settings = Settings::new(mode);
        Self { settings, convert: |_, samples, _, _, out| out.copy_from_slice(samples) }
    }

    /// Gives `f32`: (value / 255 − `mean`) / `std`, by channel.
    pub fn normalize(self, mean: [f32; 3], std: [f32; 3]) -> Images<f32> {
        Images { settings: Settings { mean, std, ..self.settings }, convert: Cpu::normalize }
    }
}

impl Images<f32> {
    /// Gives [`bf16`](crate::batch::bf16) or [`f16`](struct@crate::batch::f16): the `f32` rounded
    /// to nearest, in half the bytes.
    pub fn dtype<F: FloatElement>(self) -> Images<F> {
        Images { settings: self.settings, convert: Cpu::normalize }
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
        self.settings.transforms.push(Transform(Arc::new(transform)));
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

    /// Plans a picture of `size`, renders it, and writes it into `out`.
    pub(super) fn write_row(
        &self,
        workspace: &mut Workspace,
        sample: &ImageSample,
        size: Size,
        rng: &mut KeyedRng,
        out: &mut [T],
    ) -> Result<Crop> {
        let settings = &self.settings;
        let source = sample.open(&settings.decoder)?;
        let plan = settings.draw(source.size(), size, rng);
        // A whole image has nothing to seek past.
        let cache = (settings.mode != Mode::Grouped).then_some(&*settings.cache);
        workspace.render(&source, &plan.resize, cache)?;
        render::finish(&plan, rng, workspace)?;
        store(workspace, settings, self.convert, out);
        Ok(Crop::new(plan.image, &plan.resize))
    }
}

/// Writes the picture in `workspace` to `out`, in the layout and the scale of `settings`.
fn store<T>(workspace: &mut Workspace, settings: &Settings, convert: Convert<T>, out: &mut [T]) {
    let Settings { mean, std, layout, .. } = *settings;
    let scale = std.map(|std| 1.0 / (255.0 * std));
    let offset = [0, 1, 2].map(|channel| -mean[channel] / std[channel]);
    let Workspace { cpu, planes, bytes, .. } = workspace;
    if layout == Layout::Nhwc {
        planes.store(*cpu, bytes);
        return convert(*cpu, bytes, scale, offset, out);
    }
    for (at, out) in out.chunks_mut(out.len() / 3).enumerate() {
        convert(*cpu, planes.channel(at, bytes), [scale[at]; 3], [offset[at]; 3], out);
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
