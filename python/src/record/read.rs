//! From a record to Python values.

use pyo3::exceptions::PyValueError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString};

use super::token::{Token, float, token};

const KEY_SLOTS: usize = 64;

/// Makes the values of records, which share their keys' strings.
pub struct Reader<'py> {
    py: Python<'py>,
    /// Short keys, by their bytes as one number.
    keys: [Option<(u128, Bound<'py, PyAny>)>; KEY_SLOTS],
}

impl<'py> Reader<'py> {
    pub fn new(py: Python<'py>) -> Self {
        Self { py, keys: [const { None }; KEY_SLOTS] }
    }

    pub fn py(&self) -> Python<'py> {
        self.py
    }

    pub(super) fn value(&mut self, rest: &mut &[u8], is_key: bool) -> PyResult<Bound<'py, PyAny>> {
        let py = self.py;
        Ok(match token(rest).ok_or_else(|| PyValueError::new_err("the record has changed"))? {
            Token::Null => py.None().into_bound(py),
            Token::Bool(flag) => PyBool::new(py, flag).to_owned().into_any(),
            Token::Unsigned(number) => PyInt::new(py, number).into_any(),
            Token::Signed(number) => PyInt::new(py, number).into_any(),
            Token::Float(number) => PyFloat::new(py, number).into_any(),
            Token::Text(text) if is_key => self.key(text)?,
            Token::Text(text) => PyString::from_bytes(py, text)?.into_any(),
            Token::Bytes(bytes) => PyBytes::new(py, bytes).into_any(),
            // A list cannot be a key.
            Token::Array(len) if is_key => self.list(rest, len, true)?.to_tuple().into_any(),
            Token::Array(len) => self.list(rest, len, false)?.into_any(),
            Token::Map(len) => {
                let dict = PyDict::new(py);
                for _ in 0..len {
                    dict.set_item(self.value(rest, true)?, self.value(rest, false)?)?;
                }
                dict.into_any()
            }
        })
    }

    #[allow(unsafe_code, reason = "filling the list directly is faster than pyo3's way")]
    fn list(&mut self, rest: &mut &[u8], len: usize, is_key: bool) -> PyResult<Bound<'py, PyList>> {
        // SAFETY: the GIL is held. The list is given out only when all its slots are set, each with
        // a new reference, and Python frees one that is partly filled.
        unsafe {
            let list = Bound::from_owned_ptr_or_err(self.py, ffi::PyList_New(len as isize))?;
            for at in 0..len as isize {
                let item = match float(rest) {
                    Some(number) => {
                        Bound::from_owned_ptr_or_err(self.py, ffi::PyFloat_FromDouble(number))?
                    }
                    None => self.value(rest, is_key)?,
                };
                ffi::PyList_SetItem(list.as_ptr(), at, item.into_ptr());
            }
            Ok(list.cast_into_unchecked())
        }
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
