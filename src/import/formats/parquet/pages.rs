//! Bounds what the pages decompress to, since a file's footer can declare any size.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::column::reader::{ColumnReader, get_column_reader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length, SerializedPageReader};

use crate::import::settings::too_compressed;
use crate::{Error, ErrorKind};

/// A page holds many records, so a low limit on one record does not lower this.
const USUAL_PAGE: u64 = 256 << 20;
/// A page of photos can be larger, but is then not much smaller in the file.
const USUAL_RATIO: u64 = 16;

/// The decompressed bytes of one file.
#[derive(Clone)]
pub(super) struct Meter {
    file: Arc<File>,
    count: Arc<AtomicU64>,
    limit: u64,
    page_limit: u64,
}

impl Meter {
    pub fn new(file: File, limit: u64, max_record_size: u64) -> Self {
        let page_limit = max_record_size.max(USUAL_PAGE);
        Self { file: Arc::new(file), count: Arc::default(), limit, page_limit }
    }

    pub fn column(&self, chunk: &ColumnChunkMetaData, rows: usize) -> Result<ColumnReader> {
        let inner = SerializedPageReader::new(Arc::new(self.clone()), chunk, rows, None)?;
        let pages = Pages { inner, meter: self.clone() };
        Ok(get_column_reader(chunk.column_descr_ptr(), Box::new(pages)))
    }

    fn check_header(&self, header: &[u8]) -> crate::Result<()> {
        let Some([_, size, stored]) = leading_fields(header) else { return Ok(()) };
        let limit = self.page_limit.max(stored * USUAL_RATIO);
        if size > limit {
            let advice = "--max-record-size raises the limit";
            let message = format!(
                "a page of {size} bytes, stored in {stored}, is over {limit} bytes; {advice}"
            );
            return Err(Error::new(ErrorKind::Limit, message));
        }
        if size > self.limit { Err(too_compressed(self.limit)) } else { Ok(()) }
    }
}

/// A page's type, size and stored size, with which writers start its Thrift header. The parquet
/// crate keeps its own reading of them private, and allocates the size at once.
fn leading_fields(header: &[u8]) -> Option<[u64; 3]> {
    const NEXT_FIELD_I32: u8 = 0x15;
    let mut rest = header;
    let mut field = || {
        let varint = rest.strip_prefix(&[NEXT_FIELD_I32])?;
        let last = varint.iter().take(5).position(|&byte| byte < 0x80)?;
        rest = &varint[last + 1..];
        let zigzag =
            varint[..=last].iter().rfold(0, |sum, &byte| sum << 7 | u64::from(byte & 0x7f));
        (zigzag & 1 == 0).then_some(zigzag >> 1)
    };
    Some([field()?, field()?, field()?])
}

impl Length for Meter {
    fn len(&self) -> u64 {
        self.file.len()
    }
}

/// A page reader takes headers from `get_read`, and their pages from `get_bytes`.
impl ChunkReader for Meter {
    type T = Header;

    fn get_read(&self, start: u64) -> Result<Header> {
        Ok(Header { bytes: self.file.get_read(start)?, unchecked: Some(self.clone()) })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        self.file.get_bytes(start, length)
    }
}

/// Checked at the first read, because the crate also opens some at a page's data and reads nothing.
pub(super) struct Header {
    bytes: BufReader<File>,
    unchecked: Option<Meter>,
}

impl Read for Header {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(meter) = self.unchecked.take() {
            meter.check_header(self.bytes.fill_buf()?).map_err(io::Error::other)?;
        }
        self.bytes.read(buffer)
    }
}

struct Pages {
    inner: SerializedPageReader<Meter>,
    meter: Meter,
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let (page, Meter { count, limit, .. }) = (self.inner.get_next_page()?, &self.meter);
        let size = page.as_ref().map_or(0, |page| page.buffer().len() as u64);
        match count.fetch_add(size, Relaxed) + size <= *limit {
            true => Ok(page),
            false => Err(ParquetError::External(Box::new(too_compressed(*limit)))),
        }
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.inner.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.inner.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.inner.at_record_boundary()
    }
}

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
