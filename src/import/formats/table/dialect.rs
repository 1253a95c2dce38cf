//! Works out from its first rows how a table is written: delimiter, quotes and header.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use encoding_rs::Encoding;

use super::number;
use super::quoting::Quotes;
use super::rows::{MOST_CELLS, Row, Rows, is_blank, too_many_columns};
use crate::import::Format;
use crate::import::feed::Feed;
use crate::import::formats::encoding;
use crate::import::input::{Input, read_up_to};
use crate::import::notes::listed;
use crate::{Error, ErrorKind, Result};

const SAMPLE_ROWS: usize = 500;
const SAMPLE_BYTES: usize = 1 << 20;
/// A wrong delimiter makes one cell of a row, which need not be held whole to see that.
const LONGEST_TRIAL_ROW: u64 = 16 << 20;

#[derive(Clone, Copy, Debug)]
pub(super) struct Syntax {
    pub encoding: &'static Encoding,
    pub delimiter: u8,
    pub quotes: bool,
}

impl Syntax {
    /// A row may have up to `longest` bytes, and as many as a record.
    pub fn rows(self, input: &Input, longest: u64, feed: &Feed) -> Result<Rows> {
        let (table, limit) = (&feed.settings.table, longest.min(feed.settings.max_record_size));
        let quotes = match (self.quotes, table.backslash_quotes) {
            (false, _) => Quotes::None,
            (true, false) => Quotes::Doubled,
            (true, true) => Quotes::Backslashed,
        };
        let stream = encoding::open(input, self.encoding, feed)?;
        Ok(Rows::new(stream, self.delimiter, quotes, limit, &table.skipped_lines))
    }
}

#[derive(Debug)]
pub(super) struct Dialect {
    pub syntax: Syntax,
    /// `None` if the table has no header.
    pub header: Option<Row>,
    pub names: Vec<String>,
    /// Whether rows above the header were taken for titles.
    pub has_titles: bool,
    /// The first line that can hold a record.
    pub first_line: u64,
    /// Whether a space follows each delimiter, and is then no part of the cells.
    pub spaced: bool,
    /// A name that is also a common value of its column, as a label in the first record would be.
    pub common_name: Option<String>,
}

/// The first rows under one guess at the syntax.
struct Sample {
    syntax: Syntax,
    rows: Vec<Row>,
    /// The most common number of cells.
    width: usize,
    /// How many rows in a thousand have that many, and are well quoted.
    regularity: usize,
}

impl Sample {
    fn read(
        input: &Input,
        syntax: Syntax,
        from_line: u64,
        longest: u64,
        feed: &Feed,
    ) -> Result<Self> {
        let (mut reader, mut row) = (syntax.rows(input, longest, feed)?, Row::default());
        let (mut rows, mut size) = (Vec::new(), 0);
        while rows.len() < SAMPLE_ROWS && (size < SAMPLE_BYTES || rows.len() < 3) {
            match reader.next(&mut row) {
                Ok(true) if row.line < from_line => continue,
                Ok(true) => size += row.cells.as_slice().len() + row.cells.len(),
                Err(error) if error.kind() == ErrorKind::Limit && longest < u64::MAX => break,
                Err(error) if rows.is_empty() => return Err(error),
                // The real pass reports a failure after the records before it.
                Ok(false) | Err(_) => break,
            }
            rows.push(std::mem::take(&mut row));
        }
        let mut counts = BTreeMap::<usize, usize>::new();
        rows.iter().for_each(|row| *counts.entry(row.cells.len()).or_default() += 1);
        let width = counts.into_iter().max_by_key(|entry| entry.1).map_or(0, |entry| entry.0);
        let regular = rows.iter().filter(|row| row.cells.len() == width && !row.badly_quoted);
        let regularity = regular.count() * 1000 / rows.len().max(1);
        Ok(Self { syntax, rows, width, regularity })
    }

    /// The index of the first row that is not a title or a comment.
    fn header_index(&self) -> usize {
        let regular = self.rows.iter().filter(|row| row.cells.len() == self.width);
        let fullest = regular.map(Row::filled).max().unwrap_or(0);
        let has_spaces = |row: &Row| row.cells.iter().skip(1).any(|cell| cell.starts_with(b" "));
        let is_title = |row: &Row, next: &Row| {
            let (filled, short) = (row.filled(), row.cells.len() < self.width);
            let set_apart = next.line > row.last_line + 1;
            // pandas leaves the first name empty.
            let unnamed_index = !short && is_blank(&row.cells[0]) && filled + 1 == fullest;
            (filled * 2 <= fullest && !unnamed_index)
                || (row.cells[0].starts_with(b"#") && row.cells.len() != self.width)
                || (set_apart && (short || (has_spaces(row) && !has_spaces(next))))
        };
        self.rows.windows(2).take_while(|pair| is_title(&pair[0], &pair[1])).count()
    }
}

pub(super) fn sniff(input: &Input, format: Format, feed: &Feed) -> Result<Dialect> {
    let settings = &feed.settings.table;
    let encoding = encoding::of_text(input, feed)?;
    let mut head = Vec::new();
    read_up_to(&mut encoding::open(input, encoding, feed)?, 8, &mut head)?;
    // Excel's way to name the delimiter.
    let announced = match head.strip_prefix(b"\"").unwrap_or(&head) {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter, ..] => Some(*delimiter),
        _ => None,
    };
    let from_line = settings.header_line.unwrap_or(0).max(1 + u64::from(announced.is_some()));
    let read_best = |delimiter, longest| -> Result<Sample> {
        let read = |quotes| {
            Sample::read(input, Syntax { encoding, delimiter, quotes }, from_line, longest, feed)
        };
        let sample = read(settings.quotes.unwrap_or(true))?;
        // Tab-separated text is often written with no quoting at all.
        if delimiter == b'\t' && settings.quotes.is_none() && sample.regularity < 1000 {
            let plain = read(false)?;
            if plain.regularity > sample.regularity {
                return Ok(plain);
            }
        }
        Ok(sample)
    };
    let sample = match settings.delimiter.map(|c| c as u8).or(announced) {
        Some(delimiter) => read_best(delimiter, u64::MAX)?,
        None => choose(format, read_best)?,
    };
    Dialect::new(sample, from_line, feed)
}

/// The delimiter that gives the most regular rows.
fn choose(format: Format, read: impl Fn(u8, u64) -> Result<Sample>) -> Result<Sample> {
    let usual = if format == Format::Tsv { b'\t' } else { b',' };
    let mut samples =
        b"\t,;|".iter().map(|&c| read(c, LONGEST_TRIAL_ROW)).collect::<Result<Vec<_>>>()?;
    samples.retain(|sample| sample.width > 1);
    // A tab is seldom part of a cell, so it wins a tie.
    let rank = |s: &Sample| Reverse((s.regularity, s.syntax.delimiter == b'\t', s.width));
    samples.sort_by_key(rank);
    if let [first, second, ..] = &samples[..]
        && rank(first) == rank(second)
    {
        let [a, b] = [first, second].map(|sample| char::from(sample.syntax.delimiter));
        let message =
            format!("both `{a}` and `{b}` could be its delimiter; name it with --delimiter");
        return Err(Error::config(message));
    }
    samples.into_iter().next().map_or_else(|| read(usual, u64::MAX), Ok)
}

impl Dialect {
    fn new(sample: Sample, from_line: u64, feed: &Feed) -> Result<Self> {
        let (syntax, given) = (sample.syntax, feed.settings.table.header_line);
        let index = if given.is_some() { 0 } else { sample.header_index() };
        let Some(first) = sample.rows.get(index) else {
            return match given {
                Some(line @ 2..) => Err(Error::config(format!("--header-line: no line {line}"))),
                _ => Ok(Self {
                    syntax,
                    header: None,
                    names: vec![],
                    has_titles: false,
                    first_line: u64::MAX,
                    spaced: false,
                    common_name: None,
                }),
            };
        };
        let at_line = |error: Error| error.context(format_args!("line {}", first.line));
        if first.cells.len() > MOST_CELLS {
            return Err(at_line(too_many_columns()));
        }
        let spaced =
            first.cells.len() > 1 && first.cells.iter().skip(1).all(|c| c.starts_with(b" "));
        if given == Some(0) {
            let names = (1..=sample.width).map(|number| format!("column_{number}")).collect();
            return Ok(Self {
                syntax,
                header: None,
                names,
                has_titles: false,
                first_line: from_line,
                spaced,
                common_name: None,
            });
        }
        first.check_quotes().map_err(at_line)?;
        let is_data = |cell: &[u8]| number::is_number(cell) || cell.starts_with(b" ");
        if index > 0
            && sample.rows[index - 1].last_line + 1 == first.line
            && first.cells.len() == 2
            && first.cells.iter().any(is_data)
        {
            return Err(at_line(Error::config(
                "this could be the header under a title, or a row of a table with one column; \
                 pass --header-line, or a --delimiter that the cells do not hold",
            )));
        }
        let names = names_of(first).map_err(at_line)?;
        let first_line = first.last_line + 1;
        let header = Some(first.clone());
        let has_titles = index > 0;
        let dialect =
            Self { syntax, header, names, has_titles, first_line, spaced, common_name: None };
        Ok(Self { common_name: dialect.name_among_values(&sample.rows[index + 1..]), ..dialect })
    }

    /// A note on the columns that got a new name because theirs was taken.
    pub fn describe_renamed(&self) -> Option<String> {
        let given =
            self.header.as_ref()?.cells.iter().map(|cell| given_name(cell).unwrap_or_default());
        let renamed =
            given.zip(&self.names).filter(|(given, name)| !given.is_empty() && given != name);
        let renamed = Vec::from_iter(renamed.map(|(_, name)| name));
        (!renamed.is_empty()).then(|| {
            format!("a name that comes twice gets its column's number: {}", listed(renamed))
        })
    }

    fn name_among_values(&self, rows: &[Row]) -> Option<String> {
        let rows = Vec::from_iter(rows.iter().filter(|row| !self.is_header(row)));
        let is_common = |&(index, name): &(usize, &[u8])| {
            let count = rows.iter().filter(|row| row.cells.get(index) == Some(name)).count();
            count >= (rows.len() / 100).max(2) && !is_blank(name) && !number::is_number(name)
        };
        let (index, _) = self.header.as_ref()?.cells.iter().enumerate().find(is_common)?;
        Some(self.names[index].clone())
    }
}

/// A cell's text, less the space and quotes that a `spaced` table puts around it.
pub(super) fn unspaced(cell: &[u8]) -> &[u8] {
    match cell.trim_ascii() {
        [b'"', inner @ .., b'"'] if cell.starts_with(b" ") && !inner.contains(&b'"') => inner,
        trimmed => trimmed,
    }
}

fn given_name(cell: &[u8]) -> Result<&str> {
    Ok(encoding::utf8(unspaced(cell))?.trim_start_matches('\u{feff}').trim())
}

/// A distinct name for each column.
fn names_of(header: &Row) -> Result<Vec<String>> {
    let given = header.cells.iter().map(given_name).collect::<Result<Vec<_>>>()?;
    let reserved: HashSet<_> = given.iter().copied().collect();
    let (mut names, mut seen) = (Vec::new(), HashSet::new());
    for (number, &name) in (1..).zip(&given) {
        if !name.is_empty() && seen.insert(name) {
            names.push(name.to_owned());
            continue;
        }
        let mut new = format!("{}_{number}", if name.is_empty() { "column" } else { name });
        while reserved.contains(&*new) {
            new.push('_');
        }
        names.push(new);
    }
    Ok(names)
}
