//! What a recipe delivers, on the host and on a device.

use std::fmt;

use crate::Result;
use crate::batch::{Array, FloatElement};
use crate::device::{Device, Upload, Uploader, ValidMask};
use crate::vision::batch::Layout;

/// Pictures after a [`Recipe`](super::Recipe). A part that was not asked for is `None`.
#[derive(Debug, PartialEq)]
#[non_exhaustive]
pub struct RecipeBatch<T: FloatElement = f32> {
    /// The first view, shaped `[N, C, H, W]` or `[N, H, W, C]` by the [`Layout`]. A picture that
    /// is smaller than the batch is in its top left corner.
    pub pixels: Array<T>,
    /// The other views, each like `pixels`.
    pub more_views: Vec<Array<T>>,
    /// Each picture's own label, before any mixing, or -1 if it has none.
    pub labels: Array<i64>,
    /// The distribution to train on, after mixing and smoothing, of shape `[N, classes]`.
    pub soft_labels: Option<Array<f32>>,
    /// The height and width of each picture within `pixels`, of shape `[N, 2]`.
    pub sizes: Array<i64>,
    /// The height and width of each picture as it was decoded, of shape `[N, 2]`.
    pub original_sizes: Array<i64>,
    /// Each pixel's class, of shape `[N, H, W]`.
    pub masks: Option<Array<i64>>,
    /// The things in the pictures.
    pub objects: Option<Objects>,
    /// The order of the pixels' axes.
    pub layout: Layout,
}

/// The M objects of all the rows, one row's after another.
#[derive(Debug, PartialEq)]
#[non_exhaustive]
pub struct Objects {
    /// Row `r` has the objects from `offsets[r]` up to `offsets[r + 1]`; of shape `[N + 1]`.
    pub offsets: Array<i64>,
    /// Left, top, right and bottom, in the batch's pixels, of shape `[M, 4]`.
    pub boxes: Array<f32>,
    /// Each one's class.
    pub labels: Array<i64>,
    /// 1 for a crowd, and otherwise 0.
    pub crowds: Array<u8>,
    /// x, y and visibility, of shape `[M, K, 3]`. A point that is not in the picture is all zeros.
    pub keypoints: Option<Array<f32>>,
    /// 1 where the object is, of shape `[M, H, W]`.
    pub masks: Option<Array<u8>>,
}

/// A [`RecipeBatch`] on the device `D`.
#[non_exhaustive]
pub struct DeviceRecipeBatch<D: Device, T: FloatElement = f32> {
    /// See [`RecipeBatch::pixels`].
    pub pixels: D::Array<T>,
    /// See [`RecipeBatch::more_views`].
    pub more_views: Vec<D::Array<T>>,
    /// See [`RecipeBatch::labels`].
    pub labels: D::Array<i64>,
    /// See [`RecipeBatch::soft_labels`].
    pub soft_labels: Option<D::Array<f32>>,
    /// See [`RecipeBatch::sizes`]. This stays on the host.
    pub sizes: Vec<[i64; 2]>,
    /// See [`RecipeBatch::original_sizes`]. This stays on the host.
    pub original_sizes: Vec<[i64; 2]>,
    /// See [`RecipeBatch::masks`].
    pub masks: Option<D::Array<i64>>,
    /// See [`RecipeBatch::objects`].
    pub objects: Option<DeviceObjects<D>>,
    /// For each row, 1 if it counts and 0 if it only fills up.
    pub valid: D::Array<u8>,
    /// The order of the pixels' axes.
    pub layout: Layout,
}

/// [`Objects`] on the device `D`.
#[non_exhaustive]
pub struct DeviceObjects<D: Device> {
    /// See [`Objects::offsets`]. This stays on the host, to cut the others by.
    pub offsets: Vec<i64>,
    /// See [`Objects::boxes`].
    pub boxes: D::Array<f32>,
    /// See [`Objects::labels`].
    pub labels: D::Array<i64>,
    /// See [`Objects::crowds`].
    pub crowds: D::Array<u8>,
    /// See [`Objects::keypoints`].
    pub keypoints: Option<D::Array<f32>>,
    /// See [`Objects::masks`].
    pub masks: Option<D::Array<u8>>,
}

impl<D: Device, T: FloatElement> Upload<D> for RecipeBatch<T> {
    type Output = DeviceRecipeBatch<D, T>;

    fn upload(self, to: &mut Uploader<'_, D>) -> Result<Self::Output> {
        self.upload_with(to, Array::upload)
    }
}

impl<T: FloatElement> RecipeBatch<T> {
    pub(in crate::vision) fn upload_with<D: Device>(
        self,
        to: &mut Uploader<'_, D>,
        upload_pixels: impl FnOnce(Array<T>, &mut Uploader<'_, D>) -> Result<D::Array<T>>,
    ) -> Result<DeviceRecipeBatch<D, T>> {
        Ok(DeviceRecipeBatch {
            pixels: upload_pixels(self.pixels, to)?,
            more_views: self.more_views.upload(to)?,
            labels: self.labels.upload(to)?,
            soft_labels: self.soft_labels.upload(to)?,
            sizes: self.sizes.as_chunks().0.to_vec(),
            original_sizes: self.original_sizes.as_chunks().0.to_vec(),
            masks: self.masks.upload(to)?,
            objects: self.objects.upload(to)?,
            valid: ValidMask.upload(to)?,
            layout: self.layout,
        })
    }
}

impl<D: Device> Upload<D> for Objects {
    type Output = DeviceObjects<D>;

    fn upload(self, to: &mut Uploader<'_, D>) -> Result<Self::Output> {
        let (boxes, labels, crowds) = (self.boxes, self.labels, self.crowds).upload(to)?;
        let (keypoints, masks) = (self.keypoints, self.masks).upload(to)?;
        Ok(DeviceObjects {
            offsets: self.offsets.to_vec(),
            boxes,
            labels,
            crowds,
            keypoints,
            masks,
        })
    }
}

impl<D: Device, T: FloatElement> fmt::Debug for DeviceRecipeBatch<D, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeviceRecipeBatch").field("sizes", &self.sizes).finish_non_exhaustive()
    }
}

impl<D: Device> fmt::Debug for DeviceObjects<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeviceObjects").field("offsets", &self.offsets).finish_non_exhaustive()
    }
}
