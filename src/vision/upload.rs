//! How image batches go to a device.

use std::fmt;

use super::batch::{Crop, ImageBatch, Layout};
use super::images::Images;
use crate::batch::{Element, FloatElement, Rows};
use crate::device::{Cast, Device, Normalization, Normalized, Upload, Uploader, ValidMask};
use crate::{Array, BoxError, Collator, Result};

/// An [`ImageBatch`] on the device `D`.
#[non_exhaustive]
pub struct DeviceImageBatch<D: Device, T: Element = u8> {
    /// See [`ImageBatch::pixels`].
    pub pixels: D::Array<T>,
    /// See [`ImageBatch::labels`].
    pub labels: D::Array<i64>,
    /// For each row, 1 if it counts and 0 if it only fills up.
    pub valid: D::Array<u8>,
    /// What was done to each image. This stays on the host.
    pub crops: Vec<Crop>,
    /// The order of the pixels' axes.
    pub layout: Layout,
}

impl<D: Device, T: Element> fmt::Debug for DeviceImageBatch<D, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeviceImageBatch").field("rows", &self.crops.len()).finish_non_exhaustive()
    }
}

impl<D: Device, T: Element> Upload<D> for ImageBatch<T> {
    type Output = DeviceImageBatch<D, T>;

    fn upload(self, to: &mut Uploader<'_, D>) -> Result<Self::Output> {
        self.upload_with(to, Array::upload)
    }
}

impl<T: Element> ImageBatch<T> {
    pub(super) fn upload_with<D: Device>(
        self,
        to: &mut Uploader<'_, D>,
        upload_pixels: impl FnOnce(Array<T>, &mut Uploader<'_, D>) -> Result<D::Array<T>>,
    ) -> Result<DeviceImageBatch<D, T>> {
        let Self { pixels, labels, crops, layout } = self;
        let (pixels, (labels, valid)) =
            (upload_pixels(pixels, to)?, (labels, ValidMask).upload(to)?);
        Ok(DeviceImageBatch { pixels, labels, valid, crops, layout })
    }
}

impl Images {
    /// [`normalize`](Self::normalize) for a loader that prefetches to a device: the pixels travel
    /// as `u8`, a quarter of the bytes, and become `f32` there. Call it after the other settings.
    pub fn normalize_on_device(self, mean: [f32; 3], std: [f32; 3]) -> NormalizeOnDevice {
        NormalizeOnDevice { images: self, normalization: Normalization::new(&mean, &std) }
    }
}

/// The collator of [`Images::normalize_on_device`].
#[derive(Clone, Debug)]
pub struct NormalizeOnDevice {
    images: Images,
    normalization: Result<Normalization>,
}

impl NormalizeOnDevice {
    /// Gives [`bf16`](crate::batch::bf16) or [`f16`](struct@crate::batch::f16) instead, as
    /// [`Images::dtype`] does on the host.
    pub fn dtype<F: FloatElement>(self) -> Cast<Self, F> {
        Cast::new(self)
    }
}

/// Images that arrive on their device as a [`DeviceImageBatch`] of `f32`.
#[derive(Debug)]
pub struct NormalizedImageBatch {
    pixels: Normalized,
    labels: Array<i64>,
    crops: Vec<Crop>,
    layout: Layout,
}

impl<Item> Collator<Item> for NormalizeOnDevice
where
    Images: Collator<Item, Output = ImageBatch>,
{
    type Output = NormalizedImageBatch;

    fn collate(&self, rows: &mut Rows<'_, Item>) -> Result<NormalizedImageBatch, BoxError> {
        let ImageBatch { pixels, labels, crops, layout } = self.images.collate(rows)?;
        let channel_axis = match layout {
            Layout::Nchw => 1,
            Layout::Nhwc => 3,
        };
        let pixels = self.normalization.clone()?.apply(pixels, channel_axis)?;
        Ok(NormalizedImageBatch { pixels, labels, crops, layout })
    }

    fn check(&self) -> Result<()> {
        self.normalization.clone().and(self.images.check())
    }
}

impl<Item, F: FloatElement> Collator<Item> for Cast<NormalizeOnDevice, F>
where
    Images: Collator<Item, Output = ImageBatch>,
{
    type Output = Cast<NormalizedImageBatch, F>;

    fn collate(&self, rows: &mut Rows<'_, Item>) -> Result<Self::Output, BoxError> {
        self.inner.collate(rows).map(Cast::new)
    }

    fn check(&self) -> Result<()> {
        self.inner.check()
    }
}

impl NormalizedImageBatch {
    fn upload_as<D: Device, F: Element, P: Upload<D, Output = D::Array<F>>>(
        self,
        cast: fn(Normalized) -> P,
        to: &mut Uploader<'_, D>,
    ) -> Result<DeviceImageBatch<D, F>> {
        let Self { pixels, labels, crops, layout } = self;
        let (pixels, labels, valid) = (cast(pixels), labels, ValidMask).upload(to)?;
        Ok(DeviceImageBatch { pixels, labels, valid, crops, layout })
    }
}

impl<D: Device> Upload<D> for NormalizedImageBatch {
    type Output = DeviceImageBatch<D, f32>;

    fn upload(self, to: &mut Uploader<'_, D>) -> Result<Self::Output> {
        self.upload_as(|pixels| pixels, to)
    }
}

impl<D: Device, F: FloatElement> Upload<D> for Cast<NormalizedImageBatch, F> {
    type Output = DeviceImageBatch<D, F>;

    fn upload(self, to: &mut Uploader<'_, D>) -> Result<Self::Output> {
        self.inner.upload_as(Normalized::dtype::<F>, to)
    }
}
