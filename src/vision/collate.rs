//! Gathers the rows that [`Images`] writes into a batch.

use super::batch::{Crop, ImageBatch, Layout};
use super::framing::with_shorter_side;
use super::images::Images;
use super::plan::Size;
use super::sample::ImageSample;
use super::settings::Settings;
use crate::batch::{Collator, Element, Rows};
use crate::dataset::Context;
use crate::{BoxError, Error, Result};

/// The row of a group's reference sample, which is rendered before the batch has a size.
struct Reference<T> {
    row: usize,
    pixels: Vec<T>,
    crop: Crop,
    label: i64,
}

impl<T: Element, I: Into<ImageSample>> Collator<I> for Images<T> {
    type Output = ImageBatch<T>;

    fn collate(&self, rows: &mut Rows<'_, I>) -> Result<ImageBatch<T>, BoxError> {
        // A collator that wraps this one may not have passed the check on.
        self.settings.check()?;
        let ((width, height), reference) = match self.settings.size {
            Some(size) => (size, None),
            None => self.render_reference(rows).map(|(size, row)| (size, Some(row)))?,
        };
        let (len, layout) = (rows.len(), self.settings.layout);
        let mut pixels = rows.recycled(&match layout {
            Layout::Nchw => [len, 3, height, width],
            Layout::Nhwc => [len, height, width, 3],
        })?;
        let (mut labels, mut crops) = (rows.recycled(&[len])?, vec![None; len]);
        if let Some(reference) = reference {
            pixels.row_mut(reference.row).copy_from_slice(&reference.pixels);
            (crops[reference.row], labels[reference.row]) = (Some(reference.crop), reference.label);
        }
        let slots = pixels.rows_mut().zip(labels.iter_mut()).zip(&mut crops);
        rows.share_out(slots, |writer, ((pixels, label), crop)| {
            if crop.is_some() {
                return Ok(());
            }
            writer.write(None, |item, context| {
                let rendered = self.render_row(&item.into(), (width, height), context, pixels)?;
                (*crop, *label) = (Some(rendered.0), rendered.1);
                Ok(())
            })
        })?;
        Ok(ImageBatch { pixels, labels, crops: crops.into_iter().flatten().collect(), layout })
    }

    fn check(&self) -> Result<()> {
        if self.settings.mean.iter().any(|mean| *mean > 1.0) {
            tracing::warn!("Images: the mean is above 1, but `normalize` takes shares of 255");
        }
        self.settings.check()
    }
}

impl<T: Element> Images<T> {
    /// Gives the row's crop and label.
    fn render_row(
        &self,
        sample: &ImageSample,
        size: Size,
        context: &mut Context,
        out: &mut [T],
    ) -> Result<(Crop, i64)> {
        let crop = (self.settings.decoder).with_workspace(|workspace| {
            self.write_row(workspace, sample, size, context.rng(), out)
        })?;
        Ok((crop, sample.label().unwrap_or(-1)))
    }

    /// The reference is rendered first, so that a bad one is replaced before it sets the size.
    fn render_reference<I: Into<ImageSample>>(
        &self,
        rows: &mut Rows<'_, I>,
    ) -> Result<(Size, Reference<T>)> {
        let reference = rows.reference();
        let row = (rows.indices().iter().position(|&index| Some(index) == reference))
            .ok_or_else(|| Error::config("Images::grouped needs the Group sampler"))?;
        let Settings { decoder, shorter_side, .. } = &self.settings;
        let mut rendered = None;
        rows.writer(row).write(None, |item, context| {
            let sample: ImageSample = item.into();
            let (width, height) = sample.size(decoder)?;
            let own = (width.max(1) as usize, height.max(1) as usize);
            let size = shorter_side.map_or(own, |side| with_shorter_side(own, side));
            decoder.check_size(size)?;
            let mut pixels = vec![T::default(); 3 * size.0 * size.1];
            let (crop, label) = self.render_row(&sample, size, context, &mut pixels)?;
            rendered = Some((size, Reference { row, pixels, crop, label }));
            Ok(())
        })?;
        rendered.ok_or_else(|| Error::data("no reference sample"))
    }
}
