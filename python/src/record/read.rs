//! From a record to Python values.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString};

use super::token::{Token, token};

const KEY_SLOTS: usize = 64;

/// Makes the values of records, which share their keys' strings.
pub struct Reader<'py> {
    py: Python<'py>,
    /// Short keys, by their bytes as one number.
    keys: [Option<(u128, Bound<'py, PyAny>)>; KEY_SLOTS],
    /// The items of the lists in the making.
    items: Vec<Bound<'py, PyAny>>,
}

impl<'py> Reader<'py> {
    pub fn new(py: Python<'py>) -> Self {
        Self { py, keys: [const { None }; KEY_SLOTS], items: Vec::new() }
    }

    pub fn py(&self) -> Python<'py> {
        self.py
    }

    pub(super) fn value(&mut self, rest: &mut &[u8], is_key: bool) -> PyResult<Bound<'py, PyAny>> {
        let py = self.py;
        // A list cannot be a key.
        let sequence = |list: Bound<'py, PyList>| match is_key {
            true => list.to_tuple().into_any(),
            false => list.into_any(),
        };
        Ok(match token(rest).ok_or_else(|| PyValueError::new_err("the record has changed"))? {
            Token::Null => py.None().into_bound(py),
            Token::Bool(flag) => PyBool::new(py, flag).to_owned().into_any(),
            Token::Unsigned(number) => PyInt::new(py, number).into_any(),
            Token::Signed(number) => PyInt::new(py, number).into_any(),
            Token::Float(number) => PyFloat::new(py, number).into_any(),
            Token::Text(text) if is_key => self.key(text)?,
            Token::Text(text) => PyString::from_bytes(py, text)?.into_any(),
            Token::Bytes(bytes) => PyBytes::new(py, bytes).into_any(),
            Token::Floats(items) => {
                let floats = items.iter().map(|[_, bits @ ..]| f64::from_be_bytes(*bits));
                sequence(PyList::new(py, floats)?)
            }
            Token::Array(len) => {
                let first = self.items.len();
                for _ in 0..len {
                    let item = self.value(rest, is_key)?;
                    self.items.push(item);
                }
                sequence(PyList::new(py, self.items.drain(first..))?)
            }
            Token::Map(len) => {
                let dict = PyDict::new(py);
                for _ in 0..len {
                    dict.set_item(self.value(rest, true)?, self.value(rest, false)?)?;
                }
                dict.into_any()
            }
        })
    }

    #[inline]
    fn key(&mut self, text: &[u8]) -> PyResult<Bound<'py, PyAny>> {
        let make = || PyString::from_bytes(self.py, text).map(Bound::into_any);
        if text.len() >= size_of::<u128>() {
            return make();
        }
        let whole = text.iter().fold(1u128, |whole, &byte| whole << 8 | u128::from(byte));
        let hash = (whole as u64 ^ (whole >> 64) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Ok(match &mut self.keys[(hash >> 32) as usize % KEY_SLOTS] {
            Some((own, key)) if *own == whole => key.clone(),
            slot => slot.insert((whole, make()?)).1.clone(),
        })
    }
}
