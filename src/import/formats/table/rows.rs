//! The csv crate's rows, with their true line numbers, a size limit and a check of their quotes.
//!
//! The crate forgives any quoting, so one stray quote would swallow the following rows in silence.

use std::io::{self, Read};

use csv::ByteRecord;
use memchr::{memchr, memchr2_iter, memmem};

use super::quoting::{Follower, Quotes};
use crate::import::input::{Stream, unreadable};
use crate::import::settings::too_large;
use crate::{Error, Result};

const BUFFER: usize = 64 << 10;
/// The csv crate takes eight bytes for each cell, even an empty one.
pub(super) const MOST_CELLS: usize = 1 << 20;

#[derive(Clone, Debug, Default)]
pub(super) struct Row {
    pub cells: ByteRecord,
    pub line: u64,
    pub last_line: u64,
    pub badly_quoted: bool,
    /// Whether it is badly quoted, and has a `\"` that may be why.
    has_backslash_quote: bool,
}

impl Row {
    /// How many cells hold something.
    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !is_blank(cell)).count()
    }

    pub fn check_quotes(&self) -> Result<()> {
        let Self { line, last_line, .. } = self;
        let span = match last_line > line {
            true => format!(" (the row runs on to line {last_line})"),
            false => String::new(),
        };
        let advice = match self.has_backslash_quote {
            true => "if a backslash comes before each quote within a cell, pass --backslash-quotes",
            false => "if quotes are ordinary characters in this file, pass --quotes false",
        };
        let fault = || format!("a quoted cell does not end with its closing quote{span}; {advice}");
        if self.badly_quoted { Err(Error::data(fault())) } else { Ok(()) }
    }
}

pub(super) fn too_many_columns() -> Error {
    Error::data(format!("it has over {MOST_CELLS} columns"))
}

/// The mark that DOS ends a file with counts as blank.
pub(super) fn is_blank(cell: &[u8]) -> bool {
    matches!(cell.trim_ascii(), [] | [0x1a])
}

pub(super) struct Rows {
    reader: csv::Reader<Tape>,
    quotes: Quotes,
    /// Then `""` is a missing value, which Python quotes so that it is not an empty row.
    pub has_one_column: bool,
    skipped_lines: Vec<u64>,
    line: u64,
    after_cr: bool,
}

impl Rows {
    /// A row may have up to `limit` bytes.
    pub fn new(
        stream: Stream,
        delimiter: u8,
        quotes: Quotes,
        limit: u64,
        skipped_lines: &[u64],
    ) -> Self {
        let follower = Follower::new(delimiter, quotes);
        let reader = (csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .quoting(quotes != Quotes::None))
        .escape((quotes == Quotes::Backslashed).then_some(b'\\'))
        .has_headers(false)
        .flexible(true)
        .buffer_capacity(BUFFER)
        .from_reader(Tape { stream, bytes: Vec::new(), used: 0, limit, follower, long_row: None });
        let skipped_lines = skipped_lines.to_vec();
        Self { reader, quotes, has_one_column: false, skipped_lines, line: 1, after_cr: false }
    }

    /// Reads the next row that is neither empty nor to be passed over.
    pub fn next(&mut self, row: &mut Row) -> Result<bool> {
        loop {
            let start = self.reader.position().byte();
            let more = self.reader.read_byte_record(&mut row.cells).map_err(|error| {
                let error = match error.into_kind() {
                    csv::ErrorKind::Io(error) => unreadable(error),
                    other => Error::data(format!("{other:?}")),
                };
                error.context(format_args!("line {}", self.line))
            })?;
            if !more {
                return Ok(false);
            }
            let length = (self.reader.position().byte() - start) as usize;
            let tape = self.reader.get_mut();
            let raw = &tape.bytes[tape.used..tape.used + length];
            tape.used += length;

            let is_text = |byte: &u8| !matches!(byte, b'\r' | b'\n');
            let from = raw.iter().position(is_text).unwrap_or(0);
            let to = raw.iter().rposition(is_text).map_or(0, |at| at + 1);
            (row.line, row.last_line) = (self.line, self.line);
            for at in memchr2_iter(b'\r', b'\n', raw) {
                let after_cr = at.checked_sub(1).map_or(self.after_cr, |at| raw[at] == b'\r');
                let is_new = u64::from(raw[at] == b'\r' || !after_cr);
                self.line += is_new;
                row.line += if at < from { is_new } else { 0 };
                row.last_line += if at < to { is_new } else { 0 };
            }
            self.after_cr = raw.last() == Some(&b'\r');
            let text = &raw[from..to];
            row.badly_quoted = memchr(b'"', text).is_some()
                && !match self.quotes {
                    Quotes::None => true,
                    Quotes::Doubled => is_well_quoted(text, &row.cells),
                    Quotes::Backslashed => tape.follower.follow(text).is_well_quoted(),
                };
            row.has_backslash_quote = row.badly_quoted
                && self.quotes == Quotes::Doubled
                && memmem::find(text, b"\\\"").is_some();
            let is_empty = !row.badly_quoted
                && row.cells.iter().all(is_blank)
                && !(self.has_one_column && text.starts_with(b"\""));
            if !is_empty && !self.skipped_lines.contains(&row.line) {
                return Ok(true);
            }
        }
    }
}

/// Whether writing the cells again, quoted where they were, gives the row's text. This is
/// quicker than following it.
fn is_well_quoted(mut text: &[u8], cells: &ByteRecord) -> bool {
    for cell in cells {
        let mut length = cell.len();
        if text.first() == Some(&b'"') {
            length += 2 + cell.iter().filter(|&&byte| byte == b'"').count();
            if text.get(length - 1) != Some(&b'"') {
                return false;
            }
        }
        let Some(rest) = text.get(length..) else { return false };
        text = rest.get(1..).unwrap_or_default();
    }
    text.is_empty()
}

/// Keeps what the csv reader has taken until its rows have been looked at.
struct Tape {
    stream: Stream,
    bytes: Vec<u8>,
    used: usize,
    limit: u64,
    /// As at the start of a row.
    follower: Follower,
    /// For a row that is long enough to have too many cells: how far they have been counted.
    long_row: Option<(Follower, usize)>,
}

impl Read for Tape {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.long_row.take_if(|_| self.used > 0);
        self.bytes.drain(..std::mem::take(&mut self.used));
        if self.bytes.len() > MOST_CELLS {
            let (follower, counted) = self.long_row.unwrap_or((self.follower, 0));
            let follower = follower.follow(&self.bytes[counted..]);
            self.long_row = Some((follower, self.bytes.len()));
            if follower.delimiters >= MOST_CELLS {
                return Err(io::Error::other(too_many_columns()));
            }
        }
        if self.bytes.len() as u64 > self.limit {
            return Err(io::Error::other(too_large(self.limit)));
        }
        let count = self.stream.read(buffer)?;
        self.bytes.extend_from_slice(&buffer[..count]);
        Ok(count)
    }
}
