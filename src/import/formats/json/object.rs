//! A file that is one object: its members as records, or as the columns of a table.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::scan::Scanner;
use super::transcode;
use crate::import::chunk::{Image, JOB_SIZE};
use crate::import::encode;
use crate::import::feed::Feed;
use crate::import::input::Input;
use crate::{Error, Result};

/// Where a member's name, or pandas' index, is kept.
pub(super) const KEY: &str = "__key__";

/// The whole table, since each row has a part of every column.
#[derive(Default)]
struct Table {
    json: Vec<u8>,
    /// Each column's name, and for each row its place in `json`, which is empty for no value.
    columns: Vec<(String, Vec<Range<usize>>)>,
    /// The rows' names, if the columns are objects.
    keys: Vec<String>,
    len: usize,
}

pub(crate) fn read_columns(input: &Input, feed: &Feed) -> Result<()> {
    let mut table = Table::parse(input, feed)?;
    if table.keys.iter().enumerate().all(|(row, key)| *key == row.to_string()) {
        table.keys.clear();
    }
    let per_job =
        (JOB_SIZE / (table.json.len() / table.len.max(1) + 16 * table.columns.len() + 1)).max(1);
    let table = Arc::new(table);
    (0..table.len).step_by(per_job).try_for_each(|first| {
        let table = Arc::clone(&table);
        feed.job(move |chunk| {
            let (max_depth, mut long_integer) = (chunk.settings.max_depth, false);
            for row in (first..table.len).take(per_job) {
                chunk.record(format_args!("row {row}"), Image::None, |out| {
                    long_integer |= table.encode(row, max_depth, out)?;
                    Ok(())
                });
            }
            if long_integer {
                chunk.note(transcode::LONG_INTEGER);
            }
        })
    })
}

impl Table {
    fn parse(input: &Input, feed: &Feed) -> Result<Self> {
        let (mut scanner, mut table) = (Scanner::open(input, feed)?, Self::default());
        let (mut rows, mut first_array) = (HashMap::new(), None);
        scanner.members(|scanner, name| {
            let (mut cells, is_array) = (Vec::new(), scanner.peek()? == Some(b'['));
            let mut keep = |scanner: &mut Scanner| {
                let start = table.json.len();
                scanner.value(Some(&mut table.json)).map(|()| start..table.json.len())
            };
            match scanner.peek()? {
                Some(b'[') => {
                    scanner.items(|scanner| keep(scanner).map(|cell| cells.push(cell)))?
                }
                Some(b'{') => scanner.members(|scanner, key| {
                    let row = *rows.entry(key.to_owned()).or_insert_with(|| {
                        table.keys.push(key.to_owned());
                        table.keys.len() - 1
                    });
                    cells.resize(cells.len().max(row + 1), 0..0);
                    keep(scanner).map(|cell| cells[row] = cell)
                })?,
                _ => {
                    return Err(scanner
                        .expected("a column, as an array or an object")
                        .context(name));
                }
            }
            if is_array {
                let (first, len) = first_array.get_or_insert((name.to_owned(), cells.len()));
                if *len != cells.len() {
                    return Err(Error::data(format!(
                        "{name:?} has {} values and {first:?} has {len}",
                        cells.len()
                    )));
                }
            }
            table.len = table.len.max(cells.len());
            table.columns.push((name.to_owned(), cells));
            Ok(())
        })?;
        if first_array.is_some() && !rows.is_empty() {
            return Err(Error::data("some of its columns are arrays, and others objects"));
        }
        scanner.end().map(|()| table)
    }

    /// Appends a row, and says whether it has an integer beyond 64 bits.
    fn encode(&self, row: usize, max_depth: usize, out: &mut Vec<u8>) -> Result<bool> {
        encode::map(out, self.columns.len() + usize::from(!self.keys.is_empty()));
        if let Some(key) = self.keys.get(row) {
            encode::text(out, KEY);
            encode::text(out, key);
        }
        self.columns.iter().try_fold(false, |long_integer, (name, cells)| {
            encode::text(out, name);
            let json = cells
                .get(row)
                .filter(|cell| !cell.is_empty())
                .map_or(&b"null"[..], |cell| &self.json[cell.clone()]);
            let remarks =
                transcode::value(json, out, 1, max_depth).map_err(|error| error.context(name))?;
            Ok(long_integer | remarks.long_integer)
        })
    }
}

/// The kinds of an object's members.
#[derive(Default)]
pub(super) struct Members {
    count: u64,
    objects: u64,
    arrays: u64,
    first_array: Option<String>,
    has_numbered_member: bool,
}

impl Members {
    pub fn add(&mut self, name: &str, first_byte: Option<u8>) {
        self.count += 1;
        self.has_numbered_member |= name.parse::<u64>().is_ok();
        self.objects += u64::from(first_byte == Some(b'{'));
        if first_byte == Some(b'[') {
            self.arrays += 1;
            self.first_array.get_or_insert_with(|| name.to_owned());
        }
    }

    /// A note, unless the object is like an ordinary record.
    pub fn describe(&self) -> Option<String> {
        const MOST_FIELDS: u64 = 100;
        let Self { count, objects, arrays, first_array, .. } = self;
        if first_array.as_deref() == Some("columns") && arrays == count && *count <= 3 {
            return Some("the whole file is one record; pandas' orient=\"split\" is not read, but \"records\" and \"columns\" are".into());
        }
        // A table has few columns, and their names are words.
        let is_table = !self.has_numbered_member && *count <= MOST_FIELDS;
        let mut readings =
            vec![format!("--format json-entries reads its {count} entries as records")];
        if objects == count || arrays == count {
            let columns =
                "--format json-columns reads its members as a table's columns, as pandas does";
            readings.insert(usize::from(!is_table), columns.into());
        }
        readings.extend(
            first_array
                .iter()
                .map(|name| format!("--records-in {name} reads the items of that array")),
        );
        let is_doubtful = *count > MOST_FIELDS || 2 * (objects + arrays) >= (*count).max(1);
        is_doubtful.then(|| {
            format!("the whole file is one object, and so one record; {}", readings.join("; "))
        })
    }
}
