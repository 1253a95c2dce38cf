//! Gathers the rows that [`Images`] writes into a batch.

use super::batch::{ImageBatch, Layout};
use super::framing::with_shorter_side;
use super::images::Images;
use super::sample::ImageSample;
use super::settings::{Settings, Size};
use crate::batch::{Collator, Element, Rows};
use crate::picture::Workspace;
use crate::{BoxError, Error, KeyedRng, Result};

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

impl<T: Element> Images<T> {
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
