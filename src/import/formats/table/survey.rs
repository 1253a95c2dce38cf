//! The first reading of the tables, which decides the type of each column.

use std::collections::{HashMap, HashSet};

use super::column::{Evidence, Example, Type};
use super::dialect::{self, Dialect};
use super::number::{self, Mark, Number};
use super::rows::{Row, is_blank};
use super::{Field, Table};
use crate::import::Format;
use crate::import::feed::Feed;
use crate::import::input::Input;
use crate::import::notes::listed;
use crate::{Error, Result};

/// Columns of one name share their type over all the files.
#[derive(Default)]
pub(in crate::import::formats) struct Survey<'a> {
    files: Vec<(&'a Input, Dialect, Vec<Evidence>)>,
    by_name: HashMap<String, Evidence>,
    /// The guessed headers that have been reported, which the other shards repeat.
    reported: HashSet<(u64, Vec<String>)>,
}

impl<'a> Survey<'a> {
    pub fn add(&mut self, input: &'a Input, format: Format, feed: &Feed) -> Result<()> {
        let mut dialect = dialect::sniff(input, format, feed)?;
        let may_drop_quotes =
            dialect.syntax.delimiter == b'\t' && feed.settings.table.quotes.is_none();
        let mut reading = Reading::over(input, &dialect, feed)?;
        if may_drop_quotes && dialect.syntax.quotes && reading.bad_rows > 0 {
            dialect.syntax.quotes = false;
            let plain = Reading::over(input, &dialect, feed)?;
            dialect.syntax.quotes = plain.bad_rows >= reading.bad_rows;
            reading = if dialect.syntax.quotes { reading } else { plain };
        }
        let merged = reading
            .merged
            .filter(|_| !reading.has_line_break && feed.settings.table.quotes.is_none());
        let columns = reading.finish(&dialect, feed)?;
        if may_drop_quotes && !dialect.syntax.quotes {
            feed.note("its quotes are read as ordinary characters; --quotes true says otherwise")?;
        }
        if let Some((first, last)) = merged {
            feed.note(format!(
                "there are two readings: quotes make one record of lines {first} to {last}, as in \
                 pandas, but each line is also a whole row; pass --quotes false for that, or \
                 --quotes true"
            ))?;
        }
        dialect.describe_renamed().map_or(Ok(()), |note| feed.note(note))?;
        self.report_guessed_header(&dialect, &columns, feed)?;
        for (name, column) in dialect.names.iter().zip(&columns) {
            self.by_name.entry(name.clone()).or_default().merge(column);
        }
        self.files.push((input, dialect, columns));
        Ok(())
    }

    /// A header is evident only in the first row, with names above numbers or booleans.
    fn report_guessed_header(
        &mut self,
        dialect: &Dialect,
        columns: &[Evidence],
        feed: &Feed,
    ) -> Result<()> {
        let Some(Row { cells, line, .. }) = dialect.guessed_header(feed) else { return Ok(()) };
        let named = columns.iter().zip(cells).filter(|(_, cell)| !is_blank(cell));
        let clues =
            Vec::from_iter(named.filter_map(|(column, cell)| column.sets_apart(cell.trim_ascii())));
        let is_evident = !dialect.has_titles && !clues.is_empty() && !clues.contains(&false);
        if is_evident || !self.reported.insert((*line, dialect.names.clone())) {
            return Ok(());
        }
        let titles = if dialect.has_titles { ", and the rows above it as titles" } else { "" };
        feed.note(format!(
            "line {line} ({}) is taken as the column names{titles}; pass --header-line 0 if there \
             is no header, or --header-line with its line",
            listed(&dialect.names),
        ))
    }

    /// The tables, in the order in which they were added.
    pub fn finish(self, feed: &Feed<'a>) -> Result<Vec<Table<'a>>> {
        let kept_as_text = &feed.settings.table.text_columns;
        if let Some(name) = kept_as_text.iter().find(|name| !self.by_name.contains_key(*name)) {
            return Err(Error::config(format!("--text-column: no column is named {name:?}")));
        }
        let shown_by_some = |mark| {
            let shows = |(name, column): (_, &Evidence)| {
                column.only_mark() == Some(mark) && !kept_as_text.contains(name)
            };
            self.by_name.iter().any(shows)
        };
        let shown = [Mark::Point, Mark::Comma].map(shown_by_some);
        let mut tables = Vec::new();
        for (input, dialect, columns) in self.files {
            feed.begin(input, None, 0)?;
            let mut fields = Vec::new();
            for (index, (name, local)) in dialect.names.iter().zip(&columns).enumerate() {
                let all = &self.by_name[name];
                let header = dialect.header.as_ref().map(|header| &header.cells[index]);
                // Spreadsheets add such columns at the edges.
                if header.is_some_and(is_blank) && !all.has_content {
                    continue;
                }
                let column =
                    Column { name, all, local, delimiter: dialect.syntax.delimiter, shown };
                let kind =
                    if kept_as_text.contains(name) { Type::Text } else { column.decide(feed)? };
                fields.push(Field { index, name: name.clone(), kind });
            }
            tables.push(Table { input, dialect, fields });
        }
        Ok(tables)
    }
}

/// One reading of one file.
#[derive(Default)]
struct Reading {
    /// Without the first row, which may turn out to be a second header.
    columns: Vec<Evidence>,
    first_row: Option<Row>,
    last_row: Row,
    bad_rows: u64,
    /// The first and last line of the first row whose lines would each do as a row.
    merged: Option<(u64, u64)>,
    /// Whether some other row spans lines, which shows that the file's quotes do enclose cells.
    has_line_break: bool,
}

impl Reading {
    fn over(input: &Input, dialect: &Dialect, feed: &Feed) -> Result<Self> {
        let columns = vec![Evidence::default(); dialect.names.len()];
        let mut reading = Self { columns, ..Self::default() };
        let (mut rows, mut row) = (dialect.rows(input, feed)?, Row::default());
        let mut number = Number::default();
        // The second reading reports a failure after the records before it.
        while rows.next(&mut row).unwrap_or(false) {
            if row.line < dialect.first_line || dialect.is_header(&row) {
                continue;
            }
            if row.last_line > row.line {
                reading.observe_lines(&row, dialect);
            }
            if dialect.check(&row, feed.settings).is_err() {
                reading.bad_rows += 1;
            } else if reading.first_row.is_none() {
                reading.first_row = Some(row.clone());
            } else {
                reading.observe(&row, dialect, &mut number);
                std::mem::swap(&mut row, &mut reading.last_row);
            }
        }
        Ok(reading)
    }

    fn observe_lines(&mut self, row: &Row, dialect: &Dialect) {
        let text = row.cells.iter().collect::<Vec<_>>().join(&dialect.syntax.delimiter);
        let cells = |line: &[u8]| line.split(|&byte| byte == dialect.syntax.delimiter).count();
        let mut lines =
            text.split(|byte| matches!(byte, b'\r' | b'\n')).filter(|line| !line.is_empty());
        if dialect.names.len() > 1
            && lines.clone().count() > 1
            && lines.all(|line| cells(line) == dialect.names.len())
        {
            self.merged.get_or_insert((row.line, row.last_line));
        } else {
            self.has_line_break = true;
        }
    }

    fn observe(&mut self, row: &Row, dialect: &Dialect, number: &mut Number) {
        for (column, cell) in self.columns.iter_mut().zip(&row.cells) {
            column.observe(dialect.content(cell).trim_ascii(), row.line, number);
        }
    }

    fn finish(mut self, dialect: &Dialect, feed: &Feed) -> Result<Vec<Evidence>> {
        let Some(first) = self.first_row.take() else { return Ok(self.columns) };
        let guessed = dialect.guessed_header(feed);
        if let Some(Row { line: header, .. }) = guessed {
            let keep = format!("or keep it as a record with --header-line {header}");
            if self.looks_like_heading(&first) {
                let line = first.line;
                return Err(Error::config(format!(
                    "lines {header} and {line} both look like headers; take the second with \
                     --header-line {line}, pass over it with --skip-line {line}, {keep}"
                )));
            }
            if self.looks_like_total(&self.last_row) {
                let line = self.last_row.line;
                return Err(Error::config(format!(
                    "line {line} looks like a total; pass over it with --skip-line {line}, {keep}"
                )));
            }
        }
        self.observe(&first, dialect, &mut Number::default());
        let Some(header) = guessed else { return Ok(self.columns) };
        let doubt = match (&self.above_numbers(header)[..], &dialect.common_name) {
            ([], Some(name)) => format!("{name:?}, which is also a common value below it"),
            (cells, _) if looks_like_data(cells) => {
                "numbers where the header should have names".into()
            }
            _ => return Ok(self.columns),
        };
        let line = header.line;
        Err(Error::config(format!(
            "line {line} has {doubt}; pass --header-line 0 if there is no header, or \
             --header-line {line} if this is it"
        )))
    }

    /// Whether `row` has names or units where the rows below it have numbers.
    fn looks_like_heading(&self, row: &Row) -> bool {
        let cells = self.above_numbers(row);
        let words = cells.iter().filter(|cell| number::is_word(cell)).count();
        let are_names = words >= 2 && words == cells.len();
        let are_units = words == row.filled() && row.cells.len() > 1;
        (are_names || are_units) && self.columns.iter().any(|column| column.numbers >= 3)
    }

    fn looks_like_total(&self, row: &Row) -> bool {
        let words: [&[u8]; 4] = [b"total", b"totals", b"grand total", b"sum"];
        let label = row.cells.iter().find(|cell| !is_blank(cell)).unwrap_or_default().trim_ascii();
        let label = label.strip_suffix(b":").unwrap_or(label);
        words.iter().any(|word| label.eq_ignore_ascii_case(word))
            && self.above_numbers(row).into_iter().any(number::is_number)
    }

    /// The cells of `row` in the columns that are made of numbers.
    fn above_numbers<'r>(&self, row: &'r Row) -> Vec<&'r [u8]> {
        let pairs = self.columns.iter().zip(&row.cells);
        pairs.filter(|(column, _)| column.is_numeric()).map(|(_, cell)| cell.trim_ascii()).collect()
    }
}

/// Years, and the 0, 1, 2 of pandas, are numbers that do head columns.
fn looks_like_data(cells: &[&[u8]]) -> bool {
    let named: Vec<_> = cells.iter().filter(|cell| !number::is_missing(cell)).collect();
    let integers: Option<Vec<u32>> =
        named.iter().map(|cell| str::from_utf8(cell).ok()?.parse().ok()).collect();
    let are_names = integers.is_some_and(|integers| {
        let are_years = integers.iter().all(|year| (1800..2200).contains(year))
            && integers.is_sorted_by(|a, b| a < b);
        integers.len() > 1 && (are_years || integers.iter().zip(0..).all(|(&a, b)| a == b))
    });
    !named.is_empty() && named.iter().all(|cell| number::is_number(cell)) && !are_names
}

struct Column<'a> {
    name: &'a str,
    all: &'a Evidence,
    /// The evidence of this file alone, which has the examples.
    local: &'a Evidence,
    delimiter: u8,
    /// Whether some column has numbers only with a decimal point, and only with a decimal comma.
    shown: [bool; 2],
}

impl Column<'_> {
    fn decide(&self, feed: &Feed) -> Result<Type> {
        let name = self.name;
        let given =
            feed.settings.table.decimal.map(|c| if c == '.' { Mark::Point } else { Mark::Comma });
        let mark = given.map_or_else(|| self.mark(), Ok)?;
        let Some(kind) = self.all.numeric(mark) else {
            let example = self.local.first_word.as_ref().or(self.local.first_marked.as_ref());
            if self.all.is_mostly_numbers()
                && let Some(Example { line, text }) = example
            {
                feed.note(format!("column {name:?} is text, because line {line} holds {text:?}"))?;
            }
            return Ok(self.all.otherwise());
        };
        let is_guess = mark == Mark::Comma && self.local.first_marked.is_some() && given.is_none();
        if is_guess || self.all.is_grouped(mark) {
            let how =
                if self.all.is_grouped(mark) { "grouped thousands" } else { "decimal commas" };
            feed.note(format!(
                "column {name:?} is read as numbers with {how}; --text-column keeps it as text"
            ))?;
        }
        Ok(kind)
    }

    fn mark(&self) -> Result<Mark> {
        let [points, commas] = self.shown;
        if let Some(mark) = self.all.only_mark() {
            // Among decimal points in a comma-separated file, "1,2" is a list.
            return Ok(if points && self.delimiter == b',' { Mark::Point } else { mark });
        }
        let example = self.local.first_marked.as_ref().filter(|_| self.all.is_numeric());
        let Some(Example { line, text }) = example else {
            return Ok(if commas && !points { Mark::Comma } else { Mark::Point });
        };
        if points != commas {
            Ok(if points { Mark::Point } else { Mark::Comma })
        } else if self.delimiter != b';' && !self.all.is_grouped(Mark::Point) {
            Ok(Mark::Point)
        } else {
            Err(Error::config(format!(
                "line {line}, column {:?}: {text} could have a decimal mark or grouped thousands; \
                 name the decimal mark with --decimal . or --decimal ,",
                self.name,
            )))
        }
    }
}
