//! Bounds what the pages decompress to, since a file's footer can declare any size.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use parquet::basic::Compression;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::column::reader::{ColumnReader, get_column_reader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length, SerializedPageReader};

use crate::Error;
use crate::import::input::Stored;
use crate::import::settings::{check_unpacked, too_compressed};

/// The decompressed bytes of one file.
#[derive(Clone)]
pub(super) struct Meter {
    file: Stored,
    count: Arc<AtomicU64>,
    limit: u64,
    max_record_size: u64,
    /// The size that the latest header of one column declares.
    declared: Arc<AtomicU64>,
}

impl Meter {
    pub fn new(file: Stored, limit: u64, max_record_size: u64) -> Self {
        Self { file, count: Arc::default(), limit, max_record_size, declared: Arc::default() }
    }

    pub fn column(&self, chunk: &ColumnChunkMetaData, rows: usize) -> Result<ColumnReader> {
        let (meter, codec) =
            (Self { declared: Arc::default(), ..self.clone() }, chunk.compression());
        // The crate would unpack these to their end, whatever size the page declares.
        let codec = matches!(codec, Compression::GZIP(_) | Compression::BROTLI(_)).then_some(codec);
        let as_stored =
            || chunk.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build();
        let as_stored = codec.map(|_| as_stored()).transpose()?;
        let inner = SerializedPageReader::new(
            Arc::new(meter.clone()),
            as_stored.as_ref().unwrap_or(chunk),
            rows,
            None,
        )?;
        Ok(get_column_reader(chunk.column_descr_ptr(), Box::new(Pages { inner, meter, codec })))
    }

    fn check_header(&self, header: &[u8]) -> crate::Result<()> {
        let Some([_, size, stored]) = leading_fields(header) else {
            self.declared.store(self.max_record_size, Relaxed);
            return Ok(());
        };
        check_unpacked("a page", size, stored, self.max_record_size)?;
        self.declared.store(size, Relaxed);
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

impl Length for Stored {
    fn len(&self) -> u64 {
        self.size()
    }
}

impl ChunkReader for Stored {
    type T = BufReader<Self>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(BufReader::new(self.at(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        if length as u64 > self.size().saturating_sub(start) {
            return Err(ParquetError::EOF(format!("in {length} bytes at offset {start}")));
        }
        let mut bytes = vec![0; length];
        self.at(start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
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
    bytes: BufReader<Stored>,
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
    /// Present if the pages come as they are stored.
    codec: Option<Compression>,
}

impl Pages {
    fn unpack(&self, mut page: Page) -> Result<Page> {
        let (buffer, levels) = match &mut page {
            _ if self.codec.is_none() => return Ok(page),
            Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => (buf, 0),
            Page::DataPageV2 { is_compressed: false, .. } => return Ok(page),
            Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
                (buf, *def_levels_byte_len as usize + *rep_levels_byte_len as usize)
            }
        };
        let declared = self.meter.declared.load(Relaxed);
        let (levels, packed) =
            buffer.split_at_checked(levels).ok_or_else(|| ParquetError::EOF("in a page".into()))?;
        let decoder: Box<dyn Read> = match self.codec {
            _ if packed.is_empty() => Box::new(io::empty()),
            Some(Compression::GZIP(_)) => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
            _ => Box::new(brotli::Decompressor::new(packed, 4096)),
        };
        let mut unpacked = Vec::with_capacity(declared.min(16 << 20) as usize);
        levels.chain(decoder).take(declared + 1).read_to_end(&mut unpacked)?;
        if unpacked.len() as u64 > declared {
            let message = format!(
                "the file is damaged: a page unpacks to over the {declared} bytes that it declares"
            );
            return Err(ParquetError::External(Box::new(Error::data(message))));
        }
        *buffer = unpacked.into();
        Ok(page)
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let page = self.inner.get_next_page()?.map(|page| self.unpack(page)).transpose()?;
        let Meter { count, limit, .. } = &self.meter;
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
