//! Going through the records, and reading the chosen columns by name.

use super::record::{Cell, Record};
use crate::dataset::describe_sample;
use crate::{Dataset, Error, Result};

/// How many of the real columns an error lists.
const MOST_LISTED: usize = 200;

/// Remembers where each column was, and whether it ever was.
#[derive(Default)]
pub(super) struct Selection {
    /// In the order in which each record is asked for them.
    columns: Vec<Column>,
    real: Vec<String>,
}

struct Column {
    name: String,
    place: usize,
    exists: bool,
}

/// One record's cells. Ask every record for the same columns, in the same order.
pub(super) struct Cells<'r> {
    record: &'r Record,
    columns: &'r mut Vec<Column>,
    next: usize,
}

impl<'r> Cells<'r> {
    /// A record that lacks the column has a null there.
    pub fn read<T>(
        &mut self,
        name: &str,
        read: impl FnOnce(Cell<&'r str>) -> Result<T>,
    ) -> Result<T> {
        if self.next == self.columns.len() {
            self.columns.push(Column { name: name.to_owned(), place: 0, exists: false });
        }
        let column = &mut self.columns[self.next];
        self.next += 1;
        let cell = self.record.get(name, &mut column.place);
        column.exists |= cell.is_some();
        read(cell.unwrap_or(Cell::Null))
            .map_err(|error| error.context(format_args!("column {name:?}")))
    }
}

impl Selection {
    pub fn over(
        records: &impl Dataset<Item = Record>,
        mut visit: impl FnMut(&mut Cells) -> Result<()>,
    ) -> Result<Self> {
        let mut this = Self::default();
        for index in 0..records.len() {
            let place = || describe_sample(records, index);
            let record = records
                .get(index)
                .map_err(|cause| Error::wrap(place(), cause).with_sample(index))?;
            visit(&mut Cells { record: &record, columns: &mut this.columns, next: 0 })
                .map_err(|error| error.context(place()).with_sample(index))?;
            // Records may vary, but the first few do for a message.
            for name in record.names().take(if index < 100 { MOST_LISTED + 1 } else { 0 }) {
                if this.real.len() <= MOST_LISTED && !this.real.iter().any(|known| known == name) {
                    this.real.push(name.to_owned());
                }
            }
        }
        Ok(this)
    }

    /// The error for the first of the columns for which `matters` holds and that no record had.
    pub fn absent(&self, matters: impl Fn(&str) -> bool) -> Option<Error> {
        let Column { name, .. } =
            self.columns.iter().find(|column| !column.exists && matters(&column.name))?;
        let (listed, more) = self.real.split_at(self.real.len().min(MOST_LISTED));
        let more = if more.is_empty() { "" } else { " and more" };
        Some(Error::config(format!("no column is named {name:?}; there are {listed:?}{more}")))
    }
}
