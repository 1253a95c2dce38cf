//! Arrow's IPC streams and files: a record for each row.

mod messages;
mod values;

use std::io::{Seek, SeekFrom};
use std::sync::Arc;

use arrow_array::{Array, StructArray};
use arrow_ipc::reader::FileDecoder;
use arrow_ipc::{MessageHeader, MetadataVersion};
use arrow_schema::{DataType, Schema};

use super::hugging_face;
use crate::import::chunk::{Image, JOB_SIZE};
use crate::import::feed::{Feed, SeekPoint};
use crate::import::input::{Input, read_up_to, unreadable};
use crate::import::settings::{check_unpacked, too_compressed};
use crate::{Error, Result};
use messages::{Message, Next, checked};

/// Rows of nulls take no room in a file, so nothing else bounds their number.
const MOST_EMPTY_ROWS: u64 = 1 << 20;

pub(super) fn read(input: &Input, feed: &Feed) -> Result<()> {
    let mut head = Vec::new();
    read_up_to(&mut feed.stream(input)?, 6, &mut head)?;
    if head == b"ARROW1" { read_file(input, feed) } else { read_stream(input, feed) }
}

fn read_file(input: &Input, feed: &Feed) -> Result<()> {
    let mut file = input.random_access(feed.settings, &feed.gauge)?;
    let (schema, version, starts) = messages::footer(&mut file)?;
    let mut rows = Rows::new(input, schema, version, feed)?;
    starts.into_iter().try_for_each(|start| {
        file.seek(SeekFrom::Start(start)).map_err(unreadable)?;
        match messages::next(&mut file).map_err(|error| rows.here(error))? {
            Next::Message(message) => rows.take(message, feed),
            _ => Err(rows.here(Error::data("the file is damaged: a batch is missing"))),
        }
    })
}

fn read_stream(input: &Input, feed: &Feed) -> Result<()> {
    let mut stream = feed.stream(input)?;
    let (schema, version) = messages::schema(&mut stream)?;
    let mut rows = Rows::new(input, schema, version, feed)?;
    loop {
        match messages::next(&mut stream).map_err(|error| rows.here(error))? {
            Next::Message(message) => rows.take(message, feed)?,
            Next::Nothing if feed.settings.is_stream => {
                return Err(rows.here(Error::data("the file is truncated: it has no end mark")));
            }
            Next::Nothing => return feed.flaw("it has no end mark, so it may have been cut short"),
            Next::EndMark if read_up_to(&mut stream, 1, &mut Vec::new())? == 0 => return Ok(()),
            Next::EndMark => return Err(rows.here(Error::data("more bytes follow its end mark"))),
        }
    }
}

struct Rows {
    decoder: FileDecoder,
    image: Image,
    next: u64,
    decompressed: u64,
    limit: u64,
}

impl Rows {
    fn new(input: &Input, schema: Schema, version: MetadataVersion, feed: &Feed) -> Result<Self> {
        // `load_from_disk` goes by the file beside the shards.
        let saved = input
            .folder
            .as_ref()
            .and_then(|folder| std::fs::read(folder.join("dataset_info.json")).ok());
        let saved = saved.and_then(|info| serde_json::from_slice::<serde_json::Value>(&info).ok());
        let features = (saved
            .and_then(|mut info| info.get_mut("features").map(serde_json::Value::take)))
        .or_else(|| hugging_face::features(schema.metadata().get("huggingface")?));
        let columns = Vec::from_iter(schema.fields().iter().map(|field| &**field.name()));
        hugging_face::report_classes(&features.unwrap_or_default(), &columns, feed)?;
        let has_files = schema.fields().iter().any(|field| {
            matches!(field.data_type(), DataType::Struct(parts) if parts.find("bytes").is_some())
        });
        Ok(Self {
            decoder: FileDecoder::new(Arc::new(schema), version),
            image: if has_files { Image::Required } else { Image::IfRecognized },
            next: 0,
            decompressed: 0,
            limit: feed.settings.decompressed_limit(input.size),
        })
    }

    fn here(&self, error: Error) -> Error {
        error.context(format_args!("row {} or one soon after", self.next))
    }

    fn take(&mut self, message: Message, feed: &Feed) -> Result<()> {
        let size = message.full_size;
        let Some(batch) = self.decode(message, feed).map_err(|error| self.here(error))? else {
            return Ok(());
        };
        let (max_depth, image) = (feed.settings.max_depth, self.image);
        let per_job = (JOB_SIZE / (size as usize / batch.len().max(1) + 64)).max(1);
        let passed = feed.from.number.saturating_sub(self.next).min(batch.len() as u64);
        self.next += passed;
        for start in (passed as usize..batch.len()).step_by(per_job) {
            let (rows, first) = (batch.slice(start, per_job.min(batch.len() - start)), self.next);
            self.next += rows.len() as u64;
            feed.seek_point(SeekPoint { offset: 0, number: first });
            feed.job(move |chunk| {
                let limit = chunk.settings.max_record_size as usize;
                let encoder = values::encoder(&rows, max_depth, max_depth);
                for (index, row) in (0..rows.len()).zip(first..) {
                    chunk.record(format_args!("row {row}"), image, |out| {
                        let most = out.len().saturating_add(limit);
                        encoder
                            .as_ref()
                            .map(|encode| encode(index, out, most))
                            .map_err(Error::clone)
                    });
                }
            })?;
        }
        Ok(())
    }

    fn decode(&mut self, message: Message, feed: &Feed) -> Result<Option<StructArray>> {
        let Message { bytes, block, kind, full_size } = message;
        check_unpacked("a batch", full_size, bytes.len() as u64, feed.settings.max_record_size)?;
        self.decompressed = self.decompressed.saturating_add(full_size);
        if self.decompressed > self.limit {
            return Err(too_compressed(self.limit));
        } else if kind == MessageHeader::DictionaryBatch {
            return checked(|| self.decoder.read_dictionary(&block, &bytes)).map(|()| None);
        }
        let batch = checked(|| self.decoder.read_record_batch(&block, &bytes))?;
        let Some(batch) = batch.map(StructArray::from) else { return Ok(None) };
        if batch.len() as u64 > MOST_EMPTY_ROWS.max(8 * full_size) {
            return Err(Error::data(format!(
                "it claims {} rows with nothing in them",
                batch.len()
            )));
        }
        // A type that cannot be read ends the file, instead of failing each row.
        let max_depth = feed.settings.max_depth;
        drop(values::encoder(&batch.slice(0, 0), max_depth, max_depth)?);
        Ok(Some(batch))
    }
}
