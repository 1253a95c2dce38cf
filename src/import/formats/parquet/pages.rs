//! Counts what the pages really decompress to, since a file can declare any size.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::column::reader::{ColumnReader, get_column_reader};
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::RowGroupReader;

use crate::import::run::settings::too_compressed;

/// The decompressed bytes of one file.
#[derive(Clone)]
pub(super) struct Meter {
    count: Arc<AtomicU64>,
    limit: u64,
}

impl Meter {
    pub fn new(limit: u64) -> Self {
        Self { count: Arc::default(), limit }
    }

    pub fn column(&self, group: &dyn RowGroupReader, index: usize) -> Result<ColumnReader> {
        let pages = Pages { inner: group.get_column_page_reader(index)?, meter: self.clone() };
        Ok(get_column_reader(group.metadata().column(index).column_descr_ptr(), Box::new(pages)))
    }
}

struct Pages {
    inner: Box<dyn PageReader>,
    meter: Meter,
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let (page, Meter { count, limit }) = (self.inner.get_next_page()?, &self.meter);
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
