//! The leaf columns of a Parquet file: their levels, and their values as MessagePack.

use parquet::basic::{ConvertedType, LogicalType};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{DataType, Int96};
use parquet::schema::types::ColumnDescriptor;

use super::checked::checked;
use crate::import::encode;
use crate::{Error, Result};

/// What a column's stored values stand for.
#[derive(Clone, Copy)]
pub(super) enum Meaning {
    Plain,
    Unsigned,
    Text,
    Float16,
    Decimal { scale: usize },
}

impl Meaning {
    pub fn of(column: &ColumnDescriptor) -> Self {
        use ConvertedType as C;
        match column.converted_type() {
            C::UINT_8 | C::UINT_16 | C::UINT_32 | C::UINT_64 => Self::Unsigned,
            C::UTF8 | C::ENUM | C::JSON => Self::Text,
            C::DECIMAL => Self::Decimal { scale: column.type_scale().clamp(0, 1000) as usize },
            _ if column.logical_type_ref() == Some(&LogicalType::Float16) => Self::Float16,
            _ => Self::Plain,
        }
    }
}

/// Some rows of one column.
pub(super) struct Column {
    /// Empty where every level is zero.
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    levels: usize,
    pub rows: usize,
    max_definition: i16,
    values: Values,
    meaning: Meaning,
}

enum Values {
    Bool(Vec<bool>),
    Int32(Vec<i32>),
    Int64(Vec<i64>),
    Int96(Vec<Int96>),
    Float(Vec<f32>),
    Double(Vec<f64>),
    Bytes(Vec<parquet::data_type::ByteArray>),
}

impl Column {
    pub fn read(reader: &mut ColumnReader, about: &ColumnDescriptor, rows: usize) -> Result<Self> {
        Some(Self::read_up_to(reader, about, rows)?)
            .filter(|column| column.rows == rows)
            .ok_or_else(inconsistent)
    }

    pub fn read_up_to(
        reader: &mut ColumnReader,
        about: &ColumnDescriptor,
        rows: usize,
    ) -> Result<Self> {
        let mut column = Self {
            definitions: Vec::new(),
            repetitions: Vec::new(),
            levels: 0,
            rows: 0,
            max_definition: about.max_def_level(),
            values: Values::Bool(Vec::new()),
            meaning: Meaning::of(about),
        };
        column.values = match reader {
            ColumnReader::BoolColumnReader(from) => Values::Bool(column.fill(from, rows)?),
            ColumnReader::Int32ColumnReader(from) => Values::Int32(column.fill(from, rows)?),
            ColumnReader::Int64ColumnReader(from) => Values::Int64(column.fill(from, rows)?),
            ColumnReader::Int96ColumnReader(from) => Values::Int96(column.fill(from, rows)?),
            ColumnReader::FloatColumnReader(from) => Values::Float(column.fill(from, rows)?),
            ColumnReader::DoubleColumnReader(from) => Values::Double(column.fill(from, rows)?),
            ColumnReader::ByteArrayColumnReader(from) => Values::Bytes(column.fill(from, rows)?),
            ColumnReader::FixedLenByteArrayColumnReader(from) => {
                Values::Bytes(column.fill(from, rows)?.into_iter().map(Into::into).collect())
            }
        };
        Ok(column)
    }

    fn fill<T: DataType>(
        &mut self,
        from: &mut ColumnReaderImpl<T>,
        rows: usize,
    ) -> Result<Vec<T::T>> {
        let mut values = Vec::new();
        let (definitions, repetitions) = (Some(&mut self.definitions), Some(&mut self.repetitions));
        (self.rows, _, self.levels) =
            checked(|| from.read_records(rows, definitions, repetitions, &mut values))?;
        Ok(values)
    }

    /// About how many bytes its rows become.
    pub fn weight(&self) -> usize {
        let strings = match &self.values {
            Values::Bytes(values) => values.iter().map(|value| value.len()).sum(),
            _ => 0,
        };
        strings + 8 * self.levels
    }

    fn encode(&self, index: usize, out: &mut Vec<u8>) -> Result<()> {
        fn at<T>(values: &[T], index: usize) -> Result<&T> {
            values.get(index).ok_or_else(inconsistent)
        }
        let mut integer = |signed: i64, unsigned: u64| match self.meaning {
            Meaning::Unsigned => encode::unsigned(out, unsigned),
            Meaning::Decimal { scale } => encode::text(out, &decimal(&signed.to_be_bytes(), scale)),
            _ => encode::signed(out, signed),
        };
        match &self.values {
            Values::Int32(values) => {
                at(values, index).map(|&v| integer(v.into(), (v as u32).into()))?
            }
            Values::Int64(values) => at(values, index).map(|&v| integer(v, v as u64))?,
            Values::Int96(values) => encode::signed(out, nanoseconds(at(values, index)?)?),
            Values::Bool(values) => encode::bool(out, *at(values, index)?),
            Values::Float(values) => encode::f32(out, *at(values, index)?),
            Values::Double(values) => encode::f64(out, *at(values, index)?),
            Values::Bytes(values) => match (self.meaning, at(values, index)?.data()) {
                (Meaning::Text, bytes) => {
                    let text =
                        str::from_utf8(bytes).map_err(|_| Error::data("a string is not UTF-8"));
                    encode::text(out, text?);
                }
                (Meaning::Float16, &[low, high]) => {
                    encode::f32(out, half::f16::from_le_bytes([low, high]).to_f32());
                }
                (Meaning::Decimal { scale }, bytes) if bytes.len() <= 512 => {
                    encode::text(out, &decimal(bytes, scale));
                }
                (_, bytes) => encode::bytes(out, bytes),
            },
        }
        Ok(())
    }
}

/// A place in a column.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    column: &'a Column,
    level: usize,
    value: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(column: &'a Column) -> Self {
        Self { column, level: 0, value: 0 }
    }

    pub fn definition(&self) -> i16 {
        self.column.definitions.get(self.level).copied().unwrap_or(0)
    }

    /// Zero at the start of a row, and at the end.
    pub fn repetition(&self) -> i16 {
        self.column.repetitions.get(self.level).copied().unwrap_or(0)
    }

    pub fn skip(&mut self) {
        self.value += usize::from(self.definition() == self.column.max_definition);
        self.level += 1;
    }

    pub fn skip_row(&mut self) {
        self.skip();
        while self.repetition() > 0 {
            self.skip();
        }
    }

    pub fn encode(&mut self, out: &mut Vec<u8>) -> Result<()> {
        if self.definition() != self.column.max_definition {
            return Err(inconsistent());
        }
        self.column.encode(self.value, out)?;
        self.skip();
        Ok(())
    }
}

pub(super) fn inconsistent() -> Error {
    Error::data("the file is damaged: its columns do not agree")
}

/// The old timestamps: nanoseconds into a Julian day.
fn nanoseconds(timestamp: &Int96) -> Result<i64> {
    const UNIX_EPOCH_DAY: i128 = 2_440_588;
    let &[low, high, day] = timestamp.data() else { return Err(inconsistent()) };
    let days = i128::from(day as i32) - UNIX_EPOCH_DAY;
    let within = (i64::from(high) << 32) | i64::from(low);
    i64::try_from(days * 86_400_000_000_000 + i128::from(within))
        .map_err(|_| Error::data("a timestamp is outside the years 1678 to 2261"))
}

/// A big-endian two's-complement integer of any length, with `scale` digits after the point.
fn decimal(bytes: &[u8], scale: usize) -> String {
    let negative = bytes.first().is_some_and(|&byte| byte >= 0x80);
    // The magnitude's digits, least significant first.
    let mut digits = vec![0; scale + 1];
    let mut multiply_add = |factor: u32, mut carry: u32| {
        for digit in &mut digits {
            carry += *digit * factor;
            (*digit, carry) = (carry % 10, carry / 10);
        }
        while carry > 0 {
            digits.push(carry % 10);
            carry /= 10;
        }
    };
    bytes.iter().for_each(|&byte| multiply_add(256, if negative { !byte } else { byte }.into()));
    multiply_add(1, negative.into());
    let mut text: String =
        digits.iter().rev().map(|&digit| char::from(b'0' + digit as u8)).collect();
    if scale > 0 {
        text.insert(text.len() - scale, '.');
    }
    if negative { format!("-{text}") } else { text }
}

#[cfg(test)]
mod tests {
    use super::decimal;

    #[test]
    fn decimals_keep_every_digit() {
        assert_eq!(decimal(&100i32.to_be_bytes(), 2), "1.00");
        assert_eq!(decimal(&(-5i64).to_be_bytes(), 3), "-0.005");
        assert_eq!(decimal(&[0], 0), "0");
        assert_eq!(decimal(&i128::MIN.to_be_bytes(), 0), i128::MIN.to_string());
    }
}
