//! From records to a table's rows.

use std::collections::{BTreeMap, HashMap};

use super::dataset::{ENCODING, Row, Table};
use super::encoding::{Encoding, Number, VERSION, Vocabulary};
use super::record::{Cell, Record};
use super::select::{Cells, Selection};
use crate::list::{Codec, ListWriter};
use crate::{Dataset, Error, ErrorKind, Result};

impl Encoding {
    /// Reads the records once, and holds their rows in memory. Unseen categories and missing
    /// labels are counted in warnings. At inference, the label and targets may be absent.
    pub fn apply(&self, records: &impl Dataset<Item = Record>) -> Result<Table> {
        if self.version != VERSION {
            let message = format!(
                "the encoding is of version {}, and this release reads {VERSION}",
                self.version
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let (mut encoder, mut list) =
            (Encoder::new(self), ListWriter::<Row>::in_memory(Codec::Raw)?);
        let selection =
            Selection::over(records, |cells| list.push_encoded(encoder.encode(cells)?))?;
        let is_predicted = |name: &str| {
            self.label.iter().map(|label| &label.column).chain(&self.targets).any(|own| own == name)
        };
        selection.absent(|name| !is_predicted(name)).map_or(Ok(()), Err)?;
        for ((column, what), count) in encoder.counts {
            let absent = selection
                .absent(|name| name == column)
                .map_or(String::new(), |error| format!(" ({error})"));
            tracing::warn!("in {count} of {} rows, {column:?} {what}{absent}", records.len());
        }
        list.set_metadata(ENCODING, self)?;
        Table::from_list(list.finish()?)
    }
}

struct Ids<'e> {
    column: &'e str,
    ids: HashMap<&'e str, usize>,
    len: usize,
}

impl<'e> Ids<'e> {
    fn of(Vocabulary { column, values }: &'e Vocabulary) -> Self {
        Self {
            column,
            ids: values.iter().map(String::as_str).zip(0..).collect(),
            len: values.len(),
        }
    }

    fn label(&self, cell: Cell<&str>) -> Result<Option<i64>> {
        if self.len == 0 {
            return cell.integer();
        }
        let unseen = |name: &str| {
            Error::data(format!(
                "{name:?} is none of the {} classes; `Columns::classes` can name them all",
                self.len
            ))
        };
        cell.name()?
            .map(|name| self.ids.get(&*name).map(|&id| id as i64).ok_or_else(|| unseen(&name)))
            .transpose()
    }
}

/// For a column and something that is odd about it, the number of rows.
type Counts<'e> = BTreeMap<(&'e str, &'static str), u64>;

struct Encoder<'e> {
    encoding: &'e Encoding,
    label: Option<Ids<'e>>,
    categories: Vec<Ids<'e>>,
    one_hot: Vec<Ids<'e>>,
    row: Vec<u8>,
    mask: Vec<u8>,
    counts: Counts<'e>,
}

impl<'e> Encoder<'e> {
    fn new(encoding: &'e Encoding) -> Self {
        let [categories, one_hot] =
            [&encoding.categories, &encoding.one_hot].map(|all| all.iter().map(Ids::of).collect());
        let (label, counts) = (encoding.label.as_ref().map(Ids::of), Counts::new());
        Self { encoding, label, categories, one_hot, row: Vec::new(), mask: Vec::new(), counts }
    }

    fn encode(&mut self, cells: &mut Cells) -> Result<&[u8]> {
        let Self { encoding, label, categories, one_hot, row, mask, counts } = self;
        let mut count = |column, what| *counts.entry((column, what)).or_default() += 1;
        row.clear();
        mask.clear();
        let mut id = None;
        if let Some(label) = label {
            id = cells.read(label.column, |cell| label.label(cell))?;
            if id.is_none() {
                count(label.column, "is missing, so the label is -1");
            }
        }
        row.extend(id.unwrap_or(-1).to_ne_bytes());
        let mut id_in = |ids: &Ids<'e>, cells: &mut Cells| -> Result<usize> {
            let Some(name) = cells.read(ids.column, Cell::name)? else { return Ok(ids.len) };
            Ok(ids.ids.get(&*name).copied().unwrap_or_else(|| {
                count(ids.column, "has a value that was not fitted, and counts as missing");
                ids.len
            }))
        };
        for ids in categories {
            row.extend((id_in(ids, cells)? as i64).to_ne_bytes());
        }
        for Number { column, fill, offset, scale } in &encoding.numbers {
            let value = cells.read(column, Cell::number)?;
            row.extend((((value.unwrap_or(*fill) - offset) / scale) as f32).to_ne_bytes());
            mask.extend(encoding.mask_missing.then_some(u8::from(value.is_none())));
        }
        for ids in one_hot {
            let id = id_in(ids, cells)?;
            row.extend((0..ids.len).flat_map(|place| f32::from(place == id).to_ne_bytes()));
        }
        for column in &encoding.targets {
            let value = cells.read(column, Cell::number)?;
            if value.is_none() {
                count(column, "is missing, so the target is NaN");
            }
            row.extend(value.map_or(f32::NAN, |value| value as f32).to_ne_bytes());
        }
        row.extend_from_slice(mask);
        if let Some(column) = &encoding.text {
            row.extend_from_slice(cells.read(column, Cell::text)?.as_bytes());
        }
        Ok(row)
    }
}
