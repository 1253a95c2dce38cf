//! The framing of Arrow's IPC messages. The arrow crate's own readers allocate whatever a file
//! declares, so each message is read and measured here before it is decoded there.

use std::io::{Read, Seek, SeekFrom};

use arrow_buffer::Buffer;
use arrow_ipc::{Block, MessageHeader, MetadataVersion, root_as_footer, root_as_message};
use arrow_schema::Schema;

use crate::error::catch;
use crate::import::input::{Stored, read_up_to, unreadable};
use crate::{BoxError, Error, Result};

const CONTINUATION: [u8; 4] = [0xff; 4];
const LONGEST_HEADER: u64 = 64 << 20;

pub(super) struct Message {
    pub bytes: Buffer,
    /// Where its header ends and its body starts.
    pub block: Block,
    pub kind: MessageHeader,
    /// The size of its body once that is decompressed.
    pub full_size: u64,
}

/// Runs a call of the arrow crate, which answers some damage with a panic.
pub(super) fn checked<T, E: ToString>(call: impl FnOnce() -> Result<T, E>) -> Result<T> {
    let cause =
        catch(|| call().map_err(|error| BoxError::from(error.to_string().replace('\n', " "))));
    cause.map_err(|cause| Error::data("the file is damaged").with_source(cause))
}

fn append(stream: &mut dyn Read, count: u64, bytes: &mut Vec<u8>) -> Result<()> {
    match read_up_to(stream, count, bytes)? as u64 == count {
        true => Ok(()),
        false => Err(Error::data("the file is truncated")),
    }
}

/// What follows in a stream.
pub(super) enum Next {
    Message(Message),
    EndMark,
    /// The stream stops between two messages, as the format allows.
    Nothing,
}

pub(super) fn next(stream: &mut dyn Read) -> Result<Next> {
    let mut bytes = Vec::new();
    let found = read_up_to(stream, 4, &mut bytes)? as u64;
    if found == 0 {
        return Ok(Next::Nothing);
    }
    // Before Arrow 0.15, the length came first.
    append(stream, if bytes == CONTINUATION { 4 } else { 4 - found }, &mut bytes)?;
    let (prefix, length) = (bytes.len(), bytes.last_chunk().map_or(0, |&b| u32::from_le_bytes(b)));
    match u64::from(length) {
        0 => return Ok(Next::EndMark),
        length @ ..=LONGEST_HEADER => append(stream, length, &mut bytes)?,
        _ => return Err(Error::data("the file is damaged, or is not Arrow")),
    }
    let header = checked(|| root_as_message(&bytes[prefix..]))?;
    let (kind, body_length) = (header.header_type(), header.bodyLength());
    let batch =
        header.header_as_record_batch().or_else(|| header.header_as_dictionary_batch()?.data());
    let compressed =
        batch.filter(|batch| batch.compression().is_some()).and_then(|batch| batch.buffers());
    let starts =
        Vec::from_iter(compressed.iter().flatten().filter(|b| b.length() >= 8).map(|b| b.offset()));
    let body = bytes.len();
    append(stream, body_length as u64, &mut bytes)?;
    // A compressed buffer starts with its full size.
    let declared = |&start: &i64| {
        bytes[body..].get(start as usize..)?.first_chunk().map(|&b| i64::from_le_bytes(b))
    };
    let full_size = starts
        .iter()
        .filter_map(declared)
        .fold(0, |sum: i64, size| sum.saturating_add(size.max(0)));
    let (block, full_size) =
        (Block::new(0, body as i32, body_length), full_size.max(body_length) as u64);
    Ok(Next::Message(Message { bytes: Buffer::from_vec(bytes), block, kind, full_size }))
}

/// The schema that a stream starts with.
pub(super) fn schema(stream: &mut dyn Read) -> Result<(Schema, MetadataVersion)> {
    let Next::Message(first) = next(stream)? else { return Err(Error::data("it has no schema")) };
    let header = &first.bytes[if first.bytes.starts_with(&CONTINUATION) { 8 } else { 4 }..];
    let header = checked(|| root_as_message(header))?;
    Ok((convert(header.header_as_schema())?, header.version()))
}

/// A file's schema, and where its dictionaries and then its batches start.
pub(super) fn footer(file: &mut Stored) -> Result<(Schema, MetadataVersion, Vec<u64>)> {
    let mut read_back = |from_end: u64, count| {
        let mut bytes = Vec::new();
        file.seek(SeekFrom::End(-(from_end as i64))).map_err(unreadable)?;
        append(file, count, &mut bytes).map(|()| bytes)
    };
    let length = match read_back(10, 10)?.split_first_chunk() {
        Some((&length, b"ARROW1")) => u64::from(u32::from_le_bytes(length)),
        _ => return Err(Error::data("the file is truncated")),
    };
    let bytes = read_back(10 + length, length)?;
    let footer = checked(|| root_as_footer(&bytes))?;
    let blocks = [footer.dictionaries(), footer.recordBatches()].into_iter().flatten().flatten();
    Ok((
        convert(footer.schema())?,
        footer.version(),
        blocks.map(|block| block.offset() as u64).collect(),
    ))
}

fn convert(schema: Option<arrow_ipc::Schema>) -> Result<Schema> {
    let schema = schema.ok_or_else(|| Error::data("it has no schema"))?;
    if !schema.endianness().equals_to_target_endianness() {
        return Err(Error::new(crate::ErrorKind::Unsupported, "it is of another byte order"));
    }
    checked(|| arrow_ipc::convert::try_fb_to_schema(schema))
}
