//! The collators that leave decoding to a GPU.

use std::fmt;
use std::sync::Arc;

use super::batch::{Crop, ImageBatch};
use super::images::Images;
use super::offload::{self, Drafts, Estimate};
use super::recipe::{DeviceRecipeBatch, Recipe, RecipeBatch, trial};
use super::sample::ImageSample;
use super::upload::DeviceImageBatch;
use crate::batch::{Collator, Element, FloatElement, Rows};
use crate::device::{Device, Undecoded, Upload, Uploader};
use crate::picture::{Mixing, Program};
use crate::{BoxError, Result};

/// The collator of [`Images::decode_on_device`] and [`Recipe::decode_on_device`].
#[derive(Clone, Debug)]
pub struct DecodeOnDevice<C> {
    collator: C,
    estimate: Arc<Estimate>,
}

/// The batch `B` before its pixels are decoded. It arrives on its device as `B` would.
pub struct UndecodedBatch<B> {
    batch: B,
    /// Without one, the host has made the pixels.
    program: Option<Program>,
}

impl<T: Element> Images<T> {
    /// Sends JPEGs to the GPU as they are, to be decoded, resized and normalized there into the
    /// same bytes as on the host. Call it after the other settings.
    ///
    /// The loader must [`prefetch_to`](crate::loader::Builder::prefetch_to) a CUDA device. What
    /// the GPU cannot take is rendered on the host, and counted in
    /// [`Stats::rows_on_host`](crate::loader::Stats::rows_on_host).
    pub fn decode_on_device(self) -> DecodeOnDevice<Self> {
        DecodeOnDevice { collator: self, estimate: Arc::default() }
    }

    fn offload(
        &self,
        rows: &mut Rows<'_, ImageSample>,
        estimate: &Estimate,
    ) -> Result<UndecodedBatch<ImageBatch<T>>, BoxError> {
        let settings = &self.settings;
        settings.check()?;
        let Some(size) = settings.size else {
            rows.count_on_host("only the host can make `Images::grouped`", rows.len());
            return Ok(UndecodedBatch { batch: self.collate(rows)?, program: None });
        };
        let (mut labels, mut crops) = (rows.recycled(&[rows.len()])?, vec![None; rows.len()]);
        let slots = labels.iter_mut().zip(&mut crops);
        let drafts = Drafts::gather(
            rows,
            (&settings.decoder, estimate),
            slots,
            |(label, crop), sample, context, workspace| {
                let source = sample.open(&settings.decoder)?;
                let plan = settings.draw(source.size(), size, context.rng());
                (**label, **crop) =
                    (sample.label().unwrap_or(-1), Some(Crop::new(plan.image, &plan.resize)));
                offload::draft(&plan, (&source, &settings.cache), context.rng(), workspace)
            },
        )?;
        let format =
            offload::format(size, T::DTYPE, settings.layout, [settings.mean, settings.std]);
        let program = Some(drafts.into_program(rows, format, Mixing::default())?);
        let (pixels, crops) = (rows.recycled(&[0])?, crops.into_iter().flatten().collect());
        Ok(UndecodedBatch {
            batch: ImageBatch { pixels, labels, crops, layout: settings.layout },
            program,
        })
    }
}

impl<T: FloatElement> Recipe<T> {
    /// See [`Images::decode_on_device`]. The GPU has all the steps of `resnet-v2`, `deit` and
    /// `clip`, and does the mixing too.
    pub fn decode_on_device(self) -> DecodeOnDevice<Self> {
        DecodeOnDevice { collator: self, estimate: Arc::default() }
    }
}

impl<T: Element, I: Into<ImageSample>> Collator<I> for DecodeOnDevice<Images<T>> {
    type Output = UndecodedBatch<ImageBatch<T>>;

    fn collate(&self, rows: &mut Rows<'_, I>) -> Result<Self::Output, BoxError> {
        rows.convert(|item| Ok(item.into()), |rows| self.collator.offload(rows, &self.estimate))
    }

    fn check(&self) -> Result<()> {
        Collator::<I>::check(&self.collator)
    }
}

impl<T: FloatElement, I: Into<ImageSample>> Collator<I> for DecodeOnDevice<Recipe<T>> {
    type Output = UndecodedBatch<RecipeBatch<T>>;

    fn collate(&self, rows: &mut Rows<'_, I>) -> Result<Self::Output, BoxError> {
        let (batch, program) = rows
            .convert(|item| Ok(item.into()), |rows| self.collator.offload(rows, &self.estimate))?;
        Ok(UndecodedBatch { batch, program })
    }

    fn check(&self) -> Result<()> {
        Collator::<I>::check(&self.collator)
    }
}

macro_rules! uploads {
    ($($batch:ident of $element:ident arrives as $output:ident;)*) => {$(
        impl<D: Device, T: $element> Upload<D> for UndecodedBatch<$batch<T>> {
            type Output = $output<D, T>;

            fn upload(self, to: &mut Uploader<'_, D>) -> Result<Self::Output> {
                self.batch.upload_with(to, |pixels, to| match self.program {
                    Some(program) => to.decode(Undecoded::new(program, trial)),
                    None => pixels.upload(to),
                })
            }

            fn check_device(device: &mut D) -> Result<(), BoxError> {
                let _nothing = device.decode(Undecoded::<f32>::new(Program::empty()?, trial))?;
                device.finish()?.wait()
            }
        }
    )*};
}

uploads! {
    ImageBatch of Element arrives as DeviceImageBatch;
    RecipeBatch of FloatElement arrives as DeviceRecipeBatch;
}

impl<B> fmt::Debug for UndecodedBatch<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UndecodedBatch").finish_non_exhaustive()
    }
}
