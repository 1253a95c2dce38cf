//! Encoded rows as a dataset.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::encoding::Encoding;
use super::layout::Layout;
use crate::dataset::{Context, Held, MemoryHint};
use crate::{BoxError, Dataset, Error, Result, SerializedList};

/// The key of a table's encoding in its list's metadata.
pub(super) const ENCODING: &str = "table_encoding";

/// The rows that [`Encoding::apply`] made. Clones share them.
#[derive(Clone)]
pub struct Table(Arc<Rows>);

struct Rows {
    list: SerializedList<()>,
    encoding: Encoding,
    layout: Layout,
}

impl Table {
    /// The rows with their encoding, for [`Node::share`](crate::Node::share) to hand to a
    /// machine's other ranks.
    pub fn to_list(&self) -> SerializedList<Row> {
        self.0.list.cast()
    }

    /// The table that [`to_list`](Self::to_list) gave this list for.
    pub fn from_list(list: SerializedList<Row>) -> Result<Self> {
        let encoding: Encoding = list
            .metadata(ENCODING)?
            .ok_or_else(|| Error::config("the list is no encoded table"))?;
        Ok(Self(Arc::new(Rows { list: list.cast(), layout: encoding.layout(), encoding })))
    }

    /// How the rows were made.
    pub fn encoding(&self) -> &Encoding {
        &self.0.encoding
    }

    #[inline]
    fn row(&self, index: u64, table: Arc<Held<Rows>>) -> Result<Row, BoxError> {
        let Rows { list, layout, .. } = &*self.0;
        let row = list.encoded(index)?;
        if row.len() < layout.text_start() {
            return Err(Error::data("the row is shorter than its encoding says").into());
        }
        let start = row.as_ptr().addr() - list.mapping().as_ptr().addr();
        Ok(Row { table, bytes: start..start + row.len() })
    }
}

impl Dataset for Table {
    type Item = Row;

    fn len(&self) -> u64 {
        self.0.list.len()
    }

    fn get(&self, index: u64) -> Result<Row, BoxError> {
        self.row(index, Held::new(&self.0))
    }

    #[inline]
    fn get_with(&self, index: u64, context: &mut Context) -> Result<Row, BoxError> {
        self.row(index, context.hold(&self.0))
    }

    fn memory_hints(&self, indices: &[u64], hints: &mut Vec<MemoryHint>) {
        self.0.list.memory_hints(indices, hints);
    }

    fn fingerprint(&self) -> Option<u64> {
        self.0.list.fingerprint()
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Table").field("rows", &self.len()).field("layout", &self.0.layout).finish()
    }
}

/// One row of a [`Table`], for [`Features`](super::Features) to collate or for a `map` to read.
#[derive(Clone)]
pub struct Row {
    table: Arc<Held<Rows>>,
    /// Where it is in the table's list.
    bytes: Range<usize>,
}

impl Row {
    /// The class, or -1 if the row has none.
    pub fn label(&self) -> i64 {
        self.bytes().first_chunk().map_or(-1, |&bytes| i64::from_ne_bytes(bytes))
    }

    /// The column that [`Columns::text`](super::Columns::text) named; empty without one.
    pub fn text(&self) -> &str {
        str::from_utf8(&self.bytes()[self.layout().text_start()..]).unwrap_or_default()
    }

    #[inline]
    pub(super) fn layout(&self) -> Layout {
        self.table.0.layout
    }

    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        &self.table.0.list.mapping()[self.bytes.clone()]
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Row")
            .field("label", &self.label())
            .field("text", &self.text())
            .finish_non_exhaustive()
    }
}
