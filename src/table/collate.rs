//! A table's rows as arrays, on the host and on a device.

use std::fmt;
use std::ops::Range;

use super::dataset::Row;
use crate::batch::{Element, Rows};
use crate::device::{Device, Upload, Uploader, ValidMask};
use crate::{Array, BoxError, Collator, Error, Result};

/// What the chosen [`Columns`](super::Columns) hold. A part that was not asked for is `None`.
#[derive(Debug, PartialEq)]
#[non_exhaustive]
pub struct TableBatch {
    /// The numbers and then the one-hot values, of shape `[rows, features]`.
    pub features: Array<f32>,
    /// Each row's class, or -1 if it has none.
    pub labels: Array<i64>,
    /// Ids, of shape `[rows, categories]`.
    pub categories: Option<Array<i64>>,
    /// The numbers to predict, of shape `[rows, targets]`.
    pub targets: Option<Array<f32>>,
    /// 1 where a number was missing and has been filled in, of shape `[rows, numbers]`.
    pub missing: Option<Array<u8>>,
}

/// Collates a table's rows into a [`TableBatch`].
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Features;

impl Features {
    /// The collator.
    pub fn new() -> Self {
        Self
    }
}

impl Collator<Row> for Features {
    type Output = TableBatch;

    fn collate(&self, rows: &mut Rows<'_, Row>) -> Result<TableBatch, BoxError> {
        let loaded = rows.map_shared(|row| row)?;
        let layout = loaded
            .first()
            .map(Row::layout)
            .filter(|&layout| loaded.iter().all(|row| row.layout() == layout));
        let layout = layout
            .ok_or_else(|| Error::config("tables with different columns are in one batch"))?;
        let [label, categories, features, targets, missing] = layout.parts();
        let mut labels = rows.recycled(&[loaded.len()])?;
        copy(&loaded, label, &mut labels);
        Ok(TableBatch {
            labels,
            features: gather(rows, &loaded, features)?,
            categories: (layout.categories > 0)
                .then(|| gather(rows, &loaded, categories))
                .transpose()?,
            targets: (layout.targets > 0).then(|| gather(rows, &loaded, targets)).transpose()?,
            missing: (layout.missing > 0).then(|| gather(rows, &loaded, missing)).transpose()?,
        })
    }
}

fn gather<T: Element>(
    rows: &mut Rows<'_, Row>,
    loaded: &[Row],
    part: Range<usize>,
) -> Result<Array<T>> {
    let mut array = rows.recycled(&[loaded.len(), part.len() / size_of::<T>()])?;
    copy(loaded, part, &mut array);
    Ok(array)
}

#[inline]
fn copy<T: Element>(rows: &[Row], part: Range<usize>, array: &mut Array<T>) {
    for (out, row) in
        bytemuck::cast_slice_mut::<T, u8>(array).chunks_exact_mut(part.len().max(1)).zip(rows)
    {
        out.copy_from_slice(&row.bytes()[part.clone()]);
    }
}

/// A [`TableBatch`] on the device `D`.
#[non_exhaustive]
pub struct DeviceTableBatch<D: Device> {
    /// See [`TableBatch::features`].
    pub features: D::Array<f32>,
    /// See [`TableBatch::labels`].
    pub labels: D::Array<i64>,
    /// See [`TableBatch::categories`].
    pub categories: Option<D::Array<i64>>,
    /// See [`TableBatch::targets`].
    pub targets: Option<D::Array<f32>>,
    /// See [`TableBatch::missing`].
    pub missing: Option<D::Array<u8>>,
    /// For each row, 1 if it counts and 0 if it only fills up.
    pub valid: D::Array<u8>,
}

impl<D: Device> Upload<D> for TableBatch {
    type Output = DeviceTableBatch<D>;

    fn upload(self, to: &mut Uploader<'_, D>) -> Result<Self::Output> {
        Ok(DeviceTableBatch {
            features: self.features.upload(to)?,
            labels: self.labels.upload(to)?,
            categories: self.categories.upload(to)?,
            targets: self.targets.upload(to)?,
            missing: self.missing.upload(to)?,
            valid: ValidMask.upload(to)?,
        })
    }
}

impl<D: Device> fmt::Debug for DeviceTableBatch<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeviceTableBatch").finish_non_exhaustive()
    }
}
