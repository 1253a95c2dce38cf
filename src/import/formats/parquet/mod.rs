//! Parquet: a record for each row.

mod checked;
mod column;
mod pages;
mod shape;

use std::sync::Arc;

use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};

use crate::import::chunk::{Image, JOB_SIZE};
use crate::import::feed::Feed;
use crate::import::input::{Input, unreadable};
use crate::import::settings::too_compressed;
use crate::{Error, Result};
use checked::checked;
use column::{Column, Cursor};
use pages::Meter;
use shape::Shape;

pub(super) fn read(input: &Input, feed: &Feed) -> Result<()> {
    let file = input.seekable(feed.settings, &feed.gauge)?;
    let size = file.metadata().map_err(unreadable)?.len();
    let metadata = &checked(|| ParquetMetaDataReader::new().parse_and_finish(&file))?;
    let limit = feed.settings.decompressed_limit(input.size);
    check_sizes(metadata, size, limit)?;
    if let Some(classes) = hugging_face_classes(metadata) {
        feed.metadata("classes", &classes)?;
    }
    let shape = Arc::new(Shape::of(metadata.file_metadata().schema(), feed.settings.max_depth)?);
    // Hugging Face stores an image as a struct of `bytes` and `path`.
    let columns = metadata.file_metadata().schema_descr().columns();
    let has_files =
        columns.iter().any(|c| matches!(c.path().parts(), [_, leaf] if leaf == "bytes"));
    let image = if has_files { Image::Required } else { Image::IfRecognized };
    let total = metadata.row_groups().iter().map(|group| group.num_rows() as f64).sum::<f64>();
    let mut rows = Rows {
        shape,
        image,
        meter: Meter::new(file, limit, feed.settings.max_record_size),
        next: 0,
        per_job: 1,
        bytes_per_row: input.size as f64 / total,
    };
    for group in metadata.row_groups() {
        rows.read(group, feed)
            .map_err(|error| error.context(format_args!("row {} or one soon after", rows.next)))?;
    }
    Ok(())
}

struct Rows {
    shape: Arc<Shape>,
    image: Image,
    meter: Meter,
    next: u64,
    /// Follows the weight of the rows so far, which the stored sizes do not tell.
    per_job: usize,
    bytes_per_row: f64,
}

impl Rows {
    fn read(&mut self, group: &RowGroupMetaData, feed: &Feed) -> Result<()> {
        let mut left = u64::try_from(group.num_rows()).map_err(|_| column::inconsistent())?;
        let readers = group.columns().iter().map(|chunk| self.meter.column(chunk, left as usize));
        let mut readers = checked(|| readers.collect::<Result<Vec<_>, _>>())?;
        while left > 0 {
            let count = left.min(self.per_job as u64) as usize;
            let columns = (readers.iter_mut().zip(group.columns()))
                .map(|(reader, about)| Column::read(reader, about.column_descr(), count))
                .collect::<Result<Vec<_>>>()?;
            let weight: usize = columns.iter().map(Column::weight).sum();
            self.per_job = (JOB_SIZE / (weight / count + 64)).clamp(1, 4 * self.per_job);

            let (shape, rows) = (Arc::clone(&self.shape), self.next..self.next + count as u64);
            (self.next, left) = (rows.end, left - count as u64);
            feed.advance_to((self.next as f64 * self.bytes_per_row) as u64);
            let image = self.image;
            feed.job(move |chunk| {
                let limit = chunk.settings.max_record_size as usize;
                let mut starts: Vec<_> = columns.iter().map(Cursor::new).collect();
                let mut cursors = starts.clone();
                for row in rows {
                    chunk.record(format_args!("row {row}"), image, |out| {
                        shape.encode(&mut cursors, out, out.len().saturating_add(limit))
                    });
                    // A bad row leaves the cursors anywhere.
                    starts.iter_mut().for_each(Cursor::skip_row);
                    cursors.copy_from_slice(&starts);
                }
            })?;
        }
        Ok(())
    }
}

/// The parquet crate trusts these numbers when it allocates.
fn check_sizes(metadata: &ParquetMetaData, file_size: u64, limit: u64) -> Result<()> {
    let mut decompressed = 0u64;
    for chunk in metadata.row_groups().iter().flat_map(|group| group.columns()) {
        let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
        let [start, stored, full] =
            [start, chunk.compressed_size(), chunk.uncompressed_size()].map(u64::try_from);
        match (start, stored, full) {
            (Ok(start), Ok(stored), Ok(full)) if start + stored <= file_size => {
                decompressed = decompressed.saturating_add(full);
            }
            _ => return Err(Error::data("the file is damaged: a column lies outside it")),
        }
    }
    if decompressed > limit { Err(too_compressed(limit)) } else { Ok(()) }
}

/// The names of the one `ClassLabel` column that the `datasets` library describes, or of `label`.
fn hugging_face_classes(metadata: &ParquetMetaData) -> Option<Vec<String>> {
    let entries = metadata.file_metadata().key_value_metadata()?;
    let entry = entries.iter().find(|entry| entry.key == "huggingface")?;
    let description: serde_json::Value = serde_json::from_str(entry.value.as_ref()?).ok()?;
    let features = description.pointer("/info/features")?.as_object()?;
    let labelled: Vec<_> =
        features.iter().filter(|(_, about)| about["_type"] == "ClassLabel").collect();
    let is_chosen = |name: &str| labelled.len() == 1 || name == "label" || name == "fine_label";
    let (_, about) = labelled.iter().find(|(name, _)| is_chosen(name))?;
    serde_json::from_value(about["names"].clone()).ok()
}
