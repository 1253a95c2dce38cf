//! CSV and TSV: a record for each row, with the header's names as its fields.

mod column;
mod dialect;
mod number;
mod quoting;
mod rows;
mod survey;

pub(super) use survey::Survey;

use std::sync::Arc;

use crate::import::chunk::{Image, JOB_SIZE};
use crate::import::encode;
use crate::import::feed::Feed;
use crate::import::input::Input;
use crate::import::settings::Settings;
use crate::{Error, Result};
use dialect::Dialect;
use number::Number;
use rows::{Row, Rows, is_blank};

/// A file that has been surveyed.
pub(super) struct Table<'a> {
    input: &'a Input,
    dialect: Dialect,
    fields: Vec<Field>,
}

struct Field {
    index: usize,
    name: String,
    kind: column::Type,
}

/// The rows of one job, as one run of cells.
#[derive(Default)]
struct Batch {
    cells: csv::ByteRecord,
    /// Each row's line, and what is wrong with it. Only good rows have cells, one for each field.
    rows: Vec<(u64, Result<()>)>,
}

impl<'a> Table<'a> {
    pub fn read(self, feed: &Feed<'a>) -> Result<()> {
        let (table, mut batch) = (Arc::new(self), Batch::default());
        let outcome = table.cut(&mut batch, feed);
        table.send(batch, feed)?;
        outcome
    }

    fn cut(self: &Arc<Self>, batch: &mut Batch, feed: &Feed<'a>) -> Result<()> {
        let dialect = &self.dialect;
        let (mut rows, mut row) = (dialect.rows(self.input, feed)?, Row::default());
        let name_bytes: usize = self.fields.iter().map(|field| field.name.len() + 1).sum();
        while rows.next(&mut row)? {
            if row.line < dialect.first_line {
                continue;
            }
            if dialect.is_header(&row) {
                feed.note("rows that repeat the header are passed over")?;
                continue;
            }
            let verdict = dialect.check(&row, feed.settings);
            for field in self.fields.iter().filter(|_| verdict.is_ok()) {
                batch.cells.push_field(dialect.content(row.cells.get(field.index).unwrap_or(b"")));
            }
            batch.rows.push((row.line, verdict));
            if batch.cells.as_slice().len() + batch.rows.len() * (name_bytes + 16) >= JOB_SIZE {
                self.send(std::mem::take(batch), feed)?;
            }
        }
        Ok(())
    }

    fn send(self: &Arc<Self>, batch: Batch, feed: &Feed<'a>) -> Result<()> {
        let table = Arc::clone(self);
        feed.job(move |chunk| {
            let (mut next, mut number) = (0, Number::default());
            for (line, verdict) in batch.rows {
                chunk.record(format_args!("line {line}"), Image::None, |out| {
                    verdict?;
                    let cells = next..;
                    next += table.fields.len();
                    encode::map(out, table.fields.len());
                    table.fields.iter().zip(cells).try_for_each(
                        |(Field { name, kind, .. }, cell)| {
                            encode::text(out, name);
                            (kind.encode(&batch.cells[cell], &mut number, out))
                                .map_err(|error| error.context(format_args!("column {name:?}")))
                        },
                    )
                });
            }
        })
    }
}

impl Dialect {
    fn rows(&self, input: &Input, feed: &Feed) -> Result<Rows> {
        let mut rows = self.syntax.rows(input, u64::MAX, feed)?;
        rows.has_one_column = self.names.len() == 1;
        Ok(rows)
    }

    /// The header, unless the user named its line.
    fn guessed_header(&self, feed: &Feed) -> Option<&Row> {
        self.header.as_ref().filter(|_| feed.settings.table.header_line.is_none())
    }

    /// Joining files leaves their headers in the middle. One name, or numbers, could be data.
    fn is_header(&self, row: &Row) -> bool {
        fn unmarked(cell: &[u8]) -> &[u8] {
            cell.strip_prefix("\u{feff}".as_bytes()).unwrap_or(cell)
        }
        self.header.as_ref().is_some_and(|Row { cells: names, .. }| {
            names.len() > 1
                && names.len() == row.cells.len()
                && names.iter().eq(row.cells.iter().map(unmarked))
                && !names.iter().all(|name| is_blank(name) || number::is_number(name))
        })
    }

    fn content<'c>(&self, cell: &'c [u8]) -> &'c [u8] {
        if self.spaced { dialect::unspaced(cell) } else { cell }
    }

    fn check(&self, row: &Row, settings: &Settings) -> Result<()> {
        row.check_quotes()?;
        let (found, wanted) = (row.cells.len(), self.names.len());
        if found == wanted {
            return Ok(());
        }
        let unnamed_from = |from| {
            self.header.as_ref().is_some_and(|header| header.cells.iter().skip(from).all(is_blank))
        };
        let advice = if found < wanted {
            if settings.table.pad_rows || unnamed_from(found) {
                return Ok(());
            }
            "--skip-line passes over a line that is no record, and --pad-rows fills up short rows"
        } else if row.cells.iter().skip(wanted).all(is_blank) {
            return Ok(());
        } else {
            "quote cells that hold the delimiter, or pass the right --delimiter or --header-line"
        };
        let delimiter = char::from(self.syntax.delimiter);
        Err(Error::data(format!(
            "{delimiter:?} splits it into {found} instead of {wanted} cells; {advice}"
        )))
    }
}
