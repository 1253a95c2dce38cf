//! From a record to Python values.

use std::fmt;

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString};
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::Record;

const KEY_SLOTS: usize = 64;

/// Makes the values of records, which share their keys' strings.
pub struct Reader<'py> {
    py: Python<'py>,
    keys: [Option<(Box<str>, Bound<'py, PyAny>)>; KEY_SLOTS],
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

    pub fn read(&mut self, record: &Record) -> PyResult<Bound<'py, PyAny>> {
        let mut bytes = rmp_serde::Deserializer::from_read_ref(&record.0);
        (Value { reader: self, is_key: false }.deserialize(&mut bytes))
            .map_err(|error| pyo3::exceptions::PyValueError::new_err(error.to_string()))
    }

    fn key(&mut self, text: &str) -> Bound<'py, PyAny> {
        let hash = text.bytes().fold(0usize, |hash, byte| hash.wrapping_mul(31) ^ byte as usize);
        match &mut self.keys[hash % KEY_SLOTS] {
            Some((own, key)) if **own == *text => key.clone(),
            slot => slot.insert((text.into(), PyString::new(self.py, text).into_any())).1.clone(),
        }
    }
}

struct Value<'a, 'py> {
    reader: &'a mut Reader<'py>,
    is_key: bool,
}

impl<'de, 'py> DeserializeSeed<'de> for Value<'_, 'py> {
    type Value = Bound<'py, PyAny>;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<Self::Value, D::Error> {
        value.deserialize_any(self)
    }
}

impl<'de, 'py> Visitor<'de> for Value<'_, 'py> {
    type Value = Bound<'py, PyAny>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that Python has")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(self.reader.py.None().into_bound(self.reader.py))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Self::Value, E> {
        Ok(PyBool::new(self.reader.py, value).to_owned().into_any())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Self::Value, E> {
        Ok(PyInt::new(self.reader.py, value).into_any())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Self::Value, E> {
        Ok(PyInt::new(self.reader.py, value).into_any())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Self::Value, E> {
        Ok(PyFloat::new(self.reader.py, value).into_any())
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(match self.is_key {
            true => self.reader.key(text),
            false => PyString::new(self.reader.py, text).into_any(),
        })
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self::Value, E> {
        Ok(PyBytes::new(self.reader.py, bytes).into_any())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let Self { reader, is_key } = self;
        let first = reader.items.len();
        while let Some(item) = items.next_element_seed(Value { reader, is_key })? {
            reader.items.push(item);
        }
        let list = PyList::new(reader.py, reader.items.drain(first..)).map_err(A::Error::custom)?;
        // A list cannot be a key.
        Ok(if is_key { list.to_tuple().into_any() } else { list.into_any() })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let (dict, reader) = (PyDict::new(self.reader.py), self.reader);
        while let Some(key) = entries.next_key_seed(Value { reader, is_key: true })? {
            let value = entries.next_value_seed(Value { reader, is_key: false })?;
            dict.set_item(key, value).map_err(A::Error::custom)?;
        }
        Ok(dict.into_any())
    }
}
