//! A row as it was imported, and the ways to read its cells.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::de::{
    self, Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess,
};

use crate::{Error, Result};

/// Text that pandas, R and SQL write for a missing value. An import keeps it in a column of text.
const MISSING: [&str; 7] = ["", "NA", "N/A", "NaN", "nan", "NULL", "null"];

/// A record with any named cells, for [`Columns`](super::Columns) to choose from. Read a list as
/// this, or deserialize one from a JSON object.
#[derive(Clone, Default)]
pub struct Record {
    /// The names and the text cells, which would each be an allocation.
    text: String,
    cells: Vec<(Range<usize>, Cell<Range<usize>>)>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Cell<Text> {
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(Text),
    /// Bytes, an array or a map.
    Other,
}

impl Record {
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|(name, _)| &self.text[name.clone()])
    }

    /// `place` is where the cell was in the record before, and is most likely again.
    pub(super) fn get(&self, name: &str, place: &mut usize) -> Option<Cell<&str>> {
        if self.cells.get(*place).is_none_or(|(own, _)| self.text[own.clone()] != *name) {
            *place = self.names().position(|own| own == name)?;
        }
        Some(match self.cells[*place].1 {
            Cell::Null => Cell::Null,
            Cell::Bool(value) => Cell::Bool(value),
            Cell::Integer(value) => Cell::Integer(value),
            Cell::Float(value) => Cell::Float(value),
            Cell::Text(ref range) => Cell::Text(&self.text[range.clone()]),
            Cell::Other => Cell::Other,
        })
    }
}

/// Each reading gives `None` for a missing value.
impl<'r> Cell<&'r str> {
    pub fn is_missing(self) -> bool {
        match self {
            Self::Null => true,
            Self::Float(value) => value.is_nan(),
            Self::Text(text) => MISSING.contains(&text),
            _ => false,
        }
    }

    /// Text is read too, since Parquet's decimals are imported as that.
    pub fn number(self) -> Result<Option<f64>> {
        let number = match self {
            _ if self.is_missing() => return Ok(None),
            Self::Bool(value) => u8::from(value).into(),
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
            Self::Text(text) => text.trim().parse().map_err(|_| {
                let text = &text[..text.floor_char_boundary(40)];
                Error::data(format!("{text:?} is no number; `one_hot` and `categories` take text"))
            })?,
            Self::Null | Self::Other => return Err(not_single()),
        };
        match (number as f32).is_finite() {
            true => Ok(Some(number)),
            false => Err(Error::data(format!("{number:e} is not a finite f32"))),
        }
    }

    /// The name of a category. 7 and 7.0 are one, since pandas writes either.
    pub fn name(self) -> Result<Option<Cow<'r, str>>> {
        if self.is_missing() { Ok(None) } else { self.text().map(Some) }
    }

    pub fn text(self) -> Result<Cow<'r, str>> {
        Ok(match self {
            Self::Null => "".into(),
            Self::Bool(value) => value.to_string().into(),
            Self::Integer(value) => value.to_string().into(),
            Self::Float(value) => value.to_string().into(),
            Self::Text(text) => text.into(),
            Self::Other => return Err(not_single()),
        })
    }

    /// A label that is its own id.
    pub fn integer(self) -> Result<Option<i64>> {
        match self {
            _ if self.is_missing() => Ok(None),
            Self::Bool(value) => Ok(Some(value.into())),
            Self::Integer(value) => Ok(Some(value)),
            Self::Float(value) if value.fract() == 0.0 && value.abs() < 1e15 => {
                Ok(Some(value as i64))
            }
            Self::Float(value) => {
                Err(Error::data(format!("{value} is no class; `targets` takes numbers to predict")))
            }
            _ => {
                let text = self.text()?;
                text.parse().map(Some).map_err(|_| {
                    Error::data(format!(
                        "{text:?} is no integer, as the labels that were fitted are"
                    ))
                })
            }
        }
    }
}

fn not_single() -> Error {
    Error::data("it holds bytes, an array or a map, and not a single value")
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cells = self
            .names()
            .zip(0..)
            .filter_map(|(name, mut place)| Some((name, self.get(name, &mut place)?)));
        f.debug_map().entries(cells).finish()
    }
}

impl<'de> Deserialize<'de> for Record {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> de::Visitor<'de> for Record {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a record with named fields")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        let len = map.size_hint().unwrap_or(0).min(4096);
        self.cells.reserve(len);
        self.text.reserve(16 * len);
        while let Some(name) = map.next_key_seed(CellReader(&mut self.text))? {
            let cell = map.next_value_seed(CellReader(&mut self.text))?;
            if let Cell::Text(name) = name {
                self.cells.push((name, cell));
            }
        }
        Ok(self)
    }
}

/// Appends a cell's text to a record's.
struct CellReader<'r>(&'r mut String);

impl<'de> DeserializeSeed<'de> for CellReader<'_> {
    type Value = Cell<Range<usize>>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> de::Visitor<'de> for CellReader<'_> {
    type Value = Cell<Range<usize>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Cell::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Self::Value, E> {
        Ok(Cell::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Self::Value, E> {
        Ok(Cell::Integer(value))
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Self::Value, E> {
        value.try_into().map(Cell::Integer).or_else(|_| self.visit_str(&value.to_string()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Self::Value, E> {
        Ok(Cell::Float(value))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        self.0.push_str(text);
        Ok(Cell::Text(self.0.len() - text.len()..self.0.len()))
    }

    fn visit_bytes<E>(self, _: &[u8]) -> Result<Self::Value, E> {
        Ok(Cell::Other)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        IgnoredAny.visit_seq(items).map(|_| Cell::Other)
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<Self::Value, A::Error> {
        IgnoredAny.visit_map(entries).map(|_| Cell::Other)
    }
}
