//! .npy and IDX arrays: a record for each slice along the first axis.

mod dtype;
mod header;
mod idx;
mod npy;

pub(super) use idx::{looks_like_idx, pair_labels};

use std::io::Read;
use std::sync::Arc;

use crate::import::chunk::{Image, JOB_SIZE};
use crate::import::encode;
use crate::import::feed::Feed;
use crate::import::input::{Input, Stream, read_up_to, unreadable};
use crate::sys::memory::read_exact_at;
use crate::{Error, Result};
use dtype::Dtype;
use header::{Header, product, read_exactly, truncated};

/// How much of an array in Fortran order is turned at once.
const BLOCK: usize = 16 << 20;
/// Empty records take no room in a file, so nothing else bounds their number.
const MOST_EMPTY_RECORDS: u64 = 1 << 20;

/// An array as records.
struct Slices {
    dtype: Dtype,
    len: u64,
    /// The shape of one record.
    shape: Vec<u64>,
    /// The bytes of one record.
    size: usize,
    labels: Option<(Dtype, Vec<u8>)>,
}

pub(super) fn read_npy(input: &Input, feed: &Feed) -> Result<()> {
    let mut stream = feed.stream(input)?;
    let header = npy::header(&mut stream)?;
    let slices = Arc::new(Slices::new(&header, feed)?);
    if header.fortran_order && header.shape.len() > 1 && slices.size > 0 {
        slices.read_fortran(input, header.data_offset, feed)
    } else {
        slices.read(stream, feed)
    }
}

pub(super) fn read_idx(input: &Input, labels: Option<&Input>, feed: &Feed) -> Result<()> {
    let read_labels = |labels: &Input| {
        let mut stream = feed.stream(labels)?;
        let Header { dtype, shape, .. } = idx::header(&mut stream)?;
        let bytes = read_exactly(&mut stream, product(&shape).saturating_mul(dtype.size as u64))?;
        expect_end(&mut stream).map(|()| (dtype, bytes))
    };
    let labels =
        (labels.map(|l| read_labels(l).map_err(|e| e.context(l.path.display())))).transpose()?;
    let mut stream = feed.stream(input)?;
    let slices = Slices { labels, ..Slices::new(&idx::header(&mut stream)?, feed)? };
    let count = slices.labels.as_ref().map(|(dtype, bytes)| (bytes.len() / dtype.size) as u64);
    if let Some(count) = count.filter(|&count| count != slices.len) {
        let message = format!("it has {} records, but there are {count} labels", slices.len);
        return Err(Error::new(crate::ErrorKind::Mismatch, message));
    }
    Arc::new(slices).read(stream, feed)
}

impl Slices {
    fn new(header: &Header, feed: &Feed) -> Result<Self> {
        let (&len, shape) = header.shape.split_first().unwrap_or((&1, &[]));
        let size = product(shape).saturating_mul(header.dtype.size as u64);
        feed.settings.check_size(size)?;
        if size == 0 && len > MOST_EMPTY_RECORDS {
            return Err(Error::data(format!("it claims {len} records with nothing in them")));
        }
        let (dtype, shape) = (header.dtype.clone(), shape.to_vec());
        Ok(Self { dtype, len, shape, size: size as usize, labels: None })
    }

    /// How many records, from `first` on, make about `bytes`.
    fn fitting(&self, first: u64, bytes: usize) -> usize {
        (self.len - first).min((bytes / (self.size + 32)).max(1) as u64) as usize
    }

    fn read(self: &Arc<Self>, mut stream: Stream, feed: &Feed) -> Result<()> {
        let mut first = 0;
        while first < self.len {
            let (count, mut bytes) = (self.fitting(first, JOB_SIZE), Vec::new());
            let outcome = read_up_to(&mut stream, (count * self.size) as u64, &mut bytes);
            let whole = bytes.len().checked_div(self.size).unwrap_or(count);
            self.send(first, whole, bytes, feed)?;
            first += whole as u64;
            let at_row = |error: Error| error.context(format_args!("row {first} of {}", self.len));
            outcome.map_err(at_row)?;
            if whole < count {
                return Err(at_row(truncated()));
            }
        }
        expect_end(&mut stream)
    }

    /// In Fortran order the first axis runs fastest, so each record is spread over the whole file.
    fn read_fortran(self: &Arc<Self>, input: &Input, offset: u64, feed: &Feed) -> Result<()> {
        let file = input.seekable(feed.settings, &feed.gauge)?;
        let size = file.metadata().map_err(unreadable)?.len();
        let expected = self.len.saturating_mul(self.size as u64).saturating_add(offset);
        if size != expected {
            return Err(if size < expected { truncated() } else { trailing() });
        }
        let (mut first, element) = (0, self.dtype.size);
        while first < self.len {
            let count = self.fitting(first, BLOCK);
            let (mut block, mut run) = (vec![0; count * self.size], vec![0; count * element]);
            for stored in 0..(self.size / element) as u64 {
                let at = offset + (stored * self.len + first) * element as u64;
                read_exact_at(&file, &mut run, at).map_err(unreadable)?;
                let place = self.place_in_c_order(stored) * element;
                for (record, value) in block.chunks_mut(self.size).zip(run.chunks(element)) {
                    record[place..place + element].copy_from_slice(value);
                }
            }
            for bytes in block.chunks(self.fitting(first, JOB_SIZE) * self.size) {
                feed.advance_to((input.size as f64 * first as f64 / self.len as f64) as u64);
                self.send(first, bytes.len() / self.size, bytes.to_vec(), feed)?;
                first += (bytes.len() / self.size) as u64;
            }
        }
        Ok(())
    }

    fn place_in_c_order(&self, mut stored: u64) -> usize {
        let mut place = 0;
        for length in &self.shape {
            place = place * length + stored % length;
            stored /= length;
        }
        place as usize
    }

    fn send(self: &Arc<Self>, first: u64, count: usize, bytes: Vec<u8>, feed: &Feed) -> Result<()> {
        let this = Arc::clone(self);
        feed.job(move |chunk| {
            let limit = chunk.settings.max_record_size as usize;
            for (offset, row) in (0..count).zip(first..) {
                let record = &bytes[offset * this.size..][..this.size];
                chunk.record(format_args!("row {row}"), Image::None, |out| {
                    this.encode(row, record, out.len().saturating_add(limit), out)
                });
            }
        })
    }

    fn encode(&self, row: u64, record: &[u8], most: usize, out: &mut Vec<u8>) -> Result<()> {
        let is_array = !self.shape.is_empty();
        if !is_array && self.dtype.is_structured() {
            return self.dtype.encode(record, out, most);
        }
        encode::map(out, 1 + usize::from(is_array) + usize::from(self.labels.is_some()));
        encode::text(out, "data");
        if is_array {
            self.dtype.encode_all(record, out, most)?;
            encode::text(out, "shape");
            encode::array(out, self.shape.len());
            self.shape.iter().for_each(|&length| encode::unsigned(out, length));
        } else {
            self.dtype.encode(record, out, most)?;
        }
        if let Some((dtype, labels)) = &self.labels {
            encode::text(out, "label");
            dtype.encode(&labels[row as usize * dtype.size..][..dtype.size], out, most)?;
        }
        Ok(())
    }
}

fn expect_end(stream: &mut dyn Read) -> Result<()> {
    if read_up_to(stream, 1, &mut Vec::new())? == 0 { Ok(()) } else { Err(trailing()) }
}

fn trailing() -> Error {
    Error::data("more bytes follow the array that its header describes")
}
