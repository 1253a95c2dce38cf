//! The choices and limits of one import.

use std::path::PathBuf;

use super::Format;
use crate::{Error, ErrorKind, Result};

pub(crate) const JOB_SIZE: usize = 512 << 10;
/// Deeper records could overflow the stack of whoever decodes them.
const DEEPEST: usize = 500;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub format: Option<Format>,
    pub skip_bad: bool,
    pub workers: Option<usize>,
    pub encoding: Option<String>,
    pub records_in: Option<String>,
    pub table: TableSettings,
    pub images: Option<PathBuf>,
    pub labels: Option<PathBuf>,
    pub image_field: Option<String>,
    pub check_images: bool,
    pub max_side: Option<u32>,
    #[cfg(feature = "image")]
    pub decoder: crate::picture::Decoder,
    pub max_record_size: u64,
    pub max_depth: usize,
    pub max_decompressed_size: Option<u64>,
    /// Whether the inputs are a stream's shards, each read alone and only when its turn comes.
    pub is_stream: bool,
    /// Whether their format is the user's own, so that a folder stands for all files in it.
    pub is_own_format: bool,
    /// A record that has no text in this field is bad.
    pub text_field: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct TableSettings {
    pub delimiter: Option<char>,
    pub decimal: Option<char>,
    /// From 1; 0 means that there is no header.
    pub header_line: Option<u64>,
    pub quotes: Option<bool>,
    pub backslash_quotes: bool,
    pub pad_rows: bool,
    pub skipped_lines: Vec<u64>,
    pub text_columns: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            format: None,
            skip_bad: false,
            workers: None,
            encoding: None,
            records_in: None,
            table: TableSettings::default(),
            images: None,
            labels: None,
            image_field: None,
            check_images: true,
            max_side: None,
            #[cfg(feature = "image")]
            decoder: crate::picture::Decoder::new(),
            max_record_size: 256 << 20,
            max_depth: 128,
            max_decompressed_size: None,
            is_stream: false,
            is_own_format: false,
            text_field: None,
        }
    }
}

impl Settings {
    pub fn validate(&self) -> Result<()> {
        let table = &self.table;
        let fault = if self.workers == Some(0) {
            "--workers must be at least 1".to_owned()
        } else if self.max_side == Some(0) {
            "--max-side must be at least 1".to_owned()
        } else if !(1..=DEEPEST).contains(&self.max_depth) {
            format!("--max-depth must be from 1 to {DEEPEST}")
        } else if self.max_record_size > u32::MAX.into() {
            "--max-record-size must be under 4 GiB, the most that a MessagePack field holds".into()
        } else if table.delimiter.is_some_and(|c| !c.is_ascii() || "\"\r\n".contains(c)) {
            "--delimiter must be an ASCII character other than a quote or a line end".to_owned()
        } else if table.decimal.is_some_and(|c| !".,".contains(c)) {
            "--decimal must be `.` or `,`".to_owned()
        } else if table.backslash_quotes && table.quotes == Some(false) {
            "--backslash-quotes is for quoted cells, and --quotes false says that there are none"
                .into()
        } else {
            return Ok(());
        };
        Err(Error::config(fault))
    }

    pub fn workers(&self) -> usize {
        self.workers.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from))
    }

    /// About how many bytes of input go into one job. A lane does its own jobs, while their bytes are
    /// still in the processor's cache, and keeps what they give for as long as a window needs any.
    pub fn job_size(&self) -> usize {
        if self.is_stream { JOB_SIZE / 8 } else { JOB_SIZE }
    }

    pub fn check_size(&self, size: u64) -> Result<()> {
        if size <= self.max_record_size { Ok(()) } else { Err(too_large(self.max_record_size)) }
    }

    /// What a file of `size` bytes may decompress to.
    pub fn decompressed_limit(&self, size: u64) -> u64 {
        self.max_decompressed_size.unwrap_or(size.saturating_mul(200).max(4 << 30))
    }
}

/// Refuses a part of a file, stored in `stored` bytes, that says it decompresses to too many.
#[cfg(any(feature = "parquet", feature = "arrow"))]
pub(crate) fn check_unpacked(
    what: &str,
    size: u64,
    stored: u64,
    max_record_size: u64,
) -> Result<()> {
    /// A part holds many records, so a low limit on one record does not lower this.
    const USUAL_SIZE: u64 = 256 << 20;
    /// A part with photos can be larger, but is then not much smaller in the file.
    const USUAL_RATIO: u64 = 16;
    let limit = max_record_size.max(USUAL_SIZE).max(stored.saturating_mul(USUAL_RATIO));
    if size <= limit {
        return Ok(());
    }
    let advice = "--max-record-size raises the limit";
    let message =
        format!("{what} of {size} bytes, stored in {stored}, is over {limit} bytes; {advice}");
    Err(Error::new(ErrorKind::Limit, message))
}

pub(crate) fn too_large(limit: u64) -> Error {
    let message = format!("the record is over {limit} bytes; --max-record-size raises the limit");
    Error::new(ErrorKind::Limit, message)
}

pub(crate) fn too_deep(limit: usize) -> Error {
    let advice = if limit < DEEPEST { "; --max-depth raises the limit" } else { "" };
    Error::new(ErrorKind::Limit, format!("nested more than {limit} deep{advice}"))
}

pub(crate) fn too_compressed(limit: u64) -> Error {
    let advice = "--max-decompressed-size raises the limit";
    Error::new(ErrorKind::Limit, format!("it decompresses to over {limit} bytes; {advice}"))
}
