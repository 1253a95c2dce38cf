//! A column's type, decided over all its cells.

use super::number::{self, Mark, Number};
use crate::import::encode;
use crate::import::formats::encoding;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Type {
    Text,
    Bool,
    Integer(Mark),
    Float(Mark),
}

/// A cell to show in a message.
#[derive(Clone, Debug)]
pub(super) struct Example {
    pub line: u64,
    pub text: String,
}

impl Example {
    fn of(cell: &[u8], line: u64) -> Self {
        Self { line, text: String::from_utf8_lossy(&cell[..cell.len().min(40)]).into_owned() }
    }
}

/// What stands against each type under one decimal mark.
#[derive(Clone, Copy, Debug, Default)]
struct Reading {
    not_integer: bool,
    not_float: bool,
    grouped: bool,
}

impl Reading {
    /// What one cell says, if it is a number.
    fn of(cell: &[u8], mark: Mark, number: &mut Number) -> Option<Self> {
        number.read(cell, mark).then(|| {
            let long = (number.is_integer && !number.is_short()).then(|| number.integer());
            Self {
                not_integer: !number.is_integer || long == Some(None),
                // A float would lose the last digits of a long identifier.
                not_float: long
                    .is_some_and(|value| value.is_none_or(|value| value.abs() > 1 << 53)),
                grouped: number.is_grouped,
            }
        })
    }

    fn merge(&mut self, other: Self) {
        self.not_integer |= other.not_integer;
        self.not_float |= other.not_float;
        self.grouped |= other.grouped;
    }

    fn as_type(self, mark: Mark) -> Option<Type> {
        match (self.not_integer, self.not_float) {
            (false, _) => Some(Type::Integer(mark)),
            (true, false) => Some(Type::Float(mark)),
            (true, true) => None,
        }
    }
}

/// What the cells of a column have been.
#[derive(Clone, Debug, Default)]
pub(super) struct Evidence {
    /// Under a decimal point, and under a decimal comma.
    readings: [Reading; 2],
    pub numbers: u64,
    booleans: u64,
    others: u64,
    pub has_content: bool,
    pub first_word: Option<Example>,
    /// The first number with a `.` or a `,` in it.
    pub first_marked: Option<Example>,
}

impl Evidence {
    pub fn observe(&mut self, cell: &[u8], line: u64, number: &mut Number) {
        self.has_content |= !cell.is_empty();
        if number::is_missing(cell) {
            return;
        }
        let is_marked = cell.iter().take(40).any(|byte| matches!(byte, b'.' | b','));
        let point = Reading::of(cell, Mark::Point, number);
        let comma = if is_marked { Reading::of(cell, Mark::Comma, number) } else { point };
        let is_number = point.or(comma).is_some();
        let not_float = is_number || number::non_finite(cell).is_none();
        let word = Reading { not_integer: true, not_float, grouped: false };
        self.readings[0].merge(point.unwrap_or(word));
        self.readings[1].merge(comma.unwrap_or(word));
        let is_earlier = |kept: &Option<Example>| kept.as_ref().is_none_or(|kept| line < kept.line);
        if is_number {
            self.numbers += 1;
            if is_marked && is_earlier(&self.first_marked) {
                self.first_marked = Some(Example::of(cell, line));
            }
        } else if number::boolean(cell).is_some() {
            self.booleans += 1;
        } else {
            self.others += 1;
            if is_earlier(&self.first_word) && number::non_finite(cell).is_none() {
                self.first_word = Some(Example::of(cell, line));
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for (ours, theirs) in self.readings.iter_mut().zip(other.readings) {
            ours.merge(theirs);
        }
        self.numbers += other.numbers;
        self.booleans += other.booleans;
        self.others += other.others;
        self.has_content |= other.has_content;
    }

    /// The column's type under a decimal mark, if it is then made of numbers.
    pub fn numeric(&self, mark: Mark) -> Option<Type> {
        self.readings[mark as usize].as_type(mark).filter(|_| self.numbers > 0)
    }

    pub fn is_numeric(&self) -> bool {
        self.numeric(Mark::Point).or(self.numeric(Mark::Comma)).is_some()
    }

    pub fn is_grouped(&self, mark: Mark) -> bool {
        self.readings[mark as usize].grouped
    }

    /// The only decimal mark under which it is made of numbers.
    pub fn only_mark(&self) -> Option<Mark> {
        match (self.numeric(Mark::Point), self.numeric(Mark::Comma)) {
            (Some(_), None) => Some(Mark::Point),
            (None, Some(_)) => Some(Mark::Comma),
            _ => None,
        }
    }

    pub fn is_mostly_numbers(&self) -> bool {
        self.numbers > self.others + self.booleans
    }

    /// Whether `name` is of another kind than the cells, and so is surely none of them. `None` if
    /// they are text, among which anything could stand.
    pub fn sets_apart(&self, name: &[u8]) -> Option<bool> {
        let is_typed = self.is_numeric() || self.otherwise() == Type::Bool;
        // Marks such as `?` and `-` stand for missing values.
        let has_letter = name.iter().any(|byte| byte.is_ascii_alphabetic() || !byte.is_ascii());
        is_typed.then(|| has_letter && number::is_word(name) && number::boolean(name).is_none())
    }

    /// Its type if it is not made of numbers.
    pub fn otherwise(&self) -> Type {
        if self.booleans > 0 && self.numbers + self.others == 0 { Type::Bool } else { Type::Text }
    }
}

impl Type {
    pub fn encode(self, cell: &[u8], number: &mut Number, out: &mut Vec<u8>) -> Result<()> {
        let changed = || Error::data("the file changed while it was read");
        let value = cell.trim_ascii();
        match self {
            Self::Text => encode::text(out, encoding::utf8(cell)?),
            _ if number::is_missing(value) => encode::null(out),
            Self::Bool => encode::bool(out, number::boolean(value).ok_or_else(changed)?),
            Self::Integer(mark) => {
                let integer = number.read(value, mark).then(|| number.integer()).flatten();
                match integer.ok_or_else(changed)? {
                    integer @ 0.. => encode::unsigned(out, integer as u64),
                    integer => encode::signed(out, integer as i64),
                }
            }
            Self::Float(mark) => {
                let float = if number.read(value, mark) {
                    number.float()
                } else {
                    number::non_finite(value)
                };
                encode::f64(out, float.ok_or_else(changed)?);
            }
        }
        Ok(())
    }
}
