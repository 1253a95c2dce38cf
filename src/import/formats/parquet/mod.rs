//! Parquet: a record for each row.

mod checked;
mod column;
mod footer;
mod pages;
mod shape;

use std::sync::Arc;

use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};

use super::hugging_face;
use crate::import::chunk::{Image, JOB_SIZE};
use crate::import::feed::{Feed, SeekPoint};
use crate::import::input::Input;
use crate::import::settings::too_compressed;
use crate::{Error, Result};
use checked::checked;
use column::{Column, Cursor};
use pages::Meter;
use shape::Shape;

pub(super) fn read(input: &Input, feed: &Feed) -> Result<()> {
    let file = input.random_access(feed.settings, &feed.gauge)?;
    let size = file.size();
    footer::check_depth(&file, feed.settings.max_depth)?;
    let metadata = &checked(|| ParquetMetaDataReader::new().parse_and_finish(&file))?;
    let limit = feed.settings.decompressed_limit(input.size);
    check_sizes(metadata, size, limit)?;
    let shape = Arc::new(Shape::of(metadata.file_metadata().schema(), feed.settings.max_depth)?);
    report_classes(metadata, feed)?;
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
        per_job: (feed.from.offset as usize).clamp(1, JOB_SIZE),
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
        if self.next < feed.from.number {
            self.next = self.next.saturating_add(left);
            return Ok(());
        }
        // With the same jobs after a resume, damage takes the same rows with it.
        feed.seek_point(SeekPoint { offset: self.per_job as u64, number: self.next });
        let readers = group.columns().iter().map(|chunk| self.meter.column(chunk, left as usize));
        let mut readers = checked(|| readers.collect::<Result<Vec<_>, _>>())?;
        while left > 0 {
            let count = left.min(self.per_job as u64) as usize;
            let columns = (readers.iter_mut().zip(group.columns()))
                .map(|(reader, about)| Column::read(reader, about.column_descr(), count))
                .collect::<Result<Vec<_>>>()?;
            let weight: usize = columns.iter().map(Column::weight).sum();
            self.per_job =
                (feed.settings.job_size() / (weight / count + 64)).clamp(1, 4 * self.per_job);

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
        for (reader, about) in readers.iter_mut().zip(group.columns()) {
            if about.num_values() > 0
                && Column::read_up_to(reader, about.column_descr(), 1)?.rows > 0
            {
                let (name, claimed) = (about.column_path(), group.num_rows());
                let fault =
                    format!("the column {name} has more than the {claimed} rows of its row group");
                return Err(Error::data(format!("the file is damaged: {fault}")));
            }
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

fn report_classes(metadata: &ParquetMetaData, feed: &Feed) -> Result<()> {
    let about = metadata.file_metadata();
    let entry =
        about.key_value_metadata().into_iter().flatten().find(|entry| entry.key == "huggingface");
    let Some(features) = entry.and_then(|entry| hugging_face::features(entry.value.as_ref()?))
    else {
        return Ok(());
    };
    let columns = Vec::from_iter(about.schema().get_fields().iter().map(|field| field.name()));
    hugging_face::report_classes(&features, &columns, feed)
}
