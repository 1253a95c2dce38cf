//! The arrays within nested Python objects, copied out so that the rest needs no GIL.

use std::sync::Arc;

use batchline::BoxError;
use batchline::batch::Rows;
use pyo3::exceptions::PyRecursionError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyMapping, PyString, PyTuple};

use crate::array::{self, Dense, Kind, Tensor};
use crate::payload::Payload;
use crate::sample::Sample;

const MAX_DEPTH: usize = 64;

/// A dict's key, with its text to compare and to show.
pub type Key = (String, Arc<Py<PyAny>>);

pub enum Tree {
    Array(Dense),
    /// Python's numbers, alone or in lists. Unlike an array's, their type may still widen.
    Numbers(Numbers),
    List(Vec<Self>),
    Tuple(Vec<Self>),
    Dict(Vec<(Key, Self)>),
    Other(Py<PyAny>),
}

#[derive(Clone, Copy)]
pub enum Number {
    Bool(bool),
    Int(i64),
    Float(f64),
}

#[derive(Default)]
pub struct Numbers {
    pub shape: Vec<usize>,
    pub values: Vec<Number>,
}

impl Numbers {
    /// `None` unless it is a number, or lists of equal lengths that hold nothing else.
    fn of(object: &Bound<'_, PyAny>) -> PyResult<Option<Self>> {
        let mut numbers = Self::default();
        Ok(numbers.add(object, 0)?.then_some(numbers))
    }

    /// In the narrowest of bool, int64 and float64 that holds them all.
    pub fn into_dense(self) -> Dense {
        let has = |is: fn(&Number) -> bool| self.values.iter().any(is);
        let kind = match () {
            () if has(|it| matches!(it, Number::Float(_))) => Kind::F64,
            () if has(|it| matches!(it, Number::Int(_))) || self.values.is_empty() => Kind::I64,
            () => Kind::BOOL,
        };
        let mut bytes = Vec::with_capacity(self.values.len() * 8);
        for number in self.values {
            let (whole, real) = match number {
                Number::Bool(flag) => (flag.into(), flag.into()),
                Number::Int(whole) => (whole, whole as f64),
                Number::Float(real) => (0, real),
            };
            match kind {
                Kind::F64 => bytes.extend(real.to_ne_bytes()),
                Kind::I64 => bytes.extend(whole.to_ne_bytes()),
                _ => bytes.push(whole as u8),
            }
        }
        Dense { kind, shape: self.shape, bytes }
    }

    fn add(&mut self, object: &Bound<'_, PyAny>, axis: usize) -> PyResult<bool> {
        if let Ok(list) = object.cast::<PyList>() {
            if axis == self.shape.len() && self.values.is_empty() && axis < MAX_DEPTH {
                self.shape.push(list.len());
            }
            let mut fits = self.shape.get(axis) == Some(&list.len());
            for item in list {
                fits = fits && self.add(&item, axis + 1)?;
            }
            return Ok(fits);
        }
        self.values.push(if let Ok(flag) = object.cast::<PyBool>() {
            Number::Bool(flag.is_true())
        } else if object.is_instance_of::<PyInt>() {
            Number::Int(object.extract()?)
        } else if let Ok(number) = object.cast::<PyFloat>() {
            Number::Float(number.value())
        } else {
            return Ok(false);
        });
        Ok(axis == self.shape.len())
    }
}

impl Tree {
    /// Of what a user's collator gave, only the arrays are taken out.
    pub fn of_batch(object: Bound<'_, PyAny>) -> PyResult<Self> {
        Self::of(object, false, 0)
    }

    /// Of a sample, numbers are too; a list of neither stays as it is.
    pub fn of_sample(object: Bound<'_, PyAny>) -> PyResult<Self> {
        Self::of(object, true, 0)
    }

    fn of(object: Bound<'_, PyAny>, is_sample: bool, depth: usize) -> PyResult<Self> {
        if depth == MAX_DEPTH {
            return Err(PyRecursionError::new_err(format!("it nests {MAX_DEPTH} deep")));
        }
        let part = |part| Self::of(part, is_sample, depth + 1);
        let parts = || object.try_iter()?.map(|item| part(item?)).collect::<PyResult<_>>();
        let is_list = object.is_instance_of::<PyList>();
        Ok(if is_sample && let Some(numbers) = Numbers::of(&object)? {
            Self::Numbers(numbers)
        } else if object.is_instance_of::<PyTuple>() {
            Self::Tuple(parts()?)
        } else if is_list && (!is_sample || has_array(&object)?) {
            Self::List(parts()?)
        } else if is_list
            || object.is_instance_of::<PyString>()
            || object.is_instance_of::<PyBytes>()
        {
            Self::Other(object.unbind())
        } else if !object.is_instance_of::<PyDict>() && object.hasattr("__dlpack__")? {
            Self::Array(array::import(&object)?)
        } else if let Ok(mapping) = object.cast::<PyMapping>() {
            let entry = |entry: Bound<'_, PyAny>| {
                let (key, value): (Bound<'_, PyAny>, _) = entry.extract()?;
                let value = Self::of(value, is_sample, depth + 1)?;
                Ok(((key.repr()?.to_string(), Arc::new(key.unbind())), value))
            };
            Self::Dict(mapping.items()?.iter().map(entry).collect::<PyResult<_>>()?)
        } else if is_sample && object.hasattr("__array_interface__")? {
            // NumPy's scalars and Pillow's images.
            let array = object.py().import("numpy")?.call_method1("asarray", (&object,))?;
            Self::Array(array::import(&array)?)
        } else {
            Self::Other(object.unbind())
        })
    }

    /// A user's batch, with its arrays in the loader's memory.
    pub fn into_payload(self, rows: &mut Rows<'_, Sample>) -> Result<Payload, BoxError> {
        let mut each = |parts: Vec<Self>| -> Result<_, BoxError> {
            parts.into_iter().map(|part| part.into_payload(rows)).collect()
        };
        Ok(match self {
            Self::List(parts) => Payload::List(each(parts)?),
            Self::Tuple(parts) => Payload::Tuple(each(parts)?),
            Self::Array(Dense { kind, shape, bytes }) => pooled(rows, kind, shape, &[&bytes])?,
            Self::Dict(entries) => {
                let entry = |((_, key), value): (Key, Self)| Ok((key, value.into_payload(rows)?));
                Payload::Dict(entries.into_iter().map(entry).collect::<Result<_, BoxError>>()?)
            }
            Self::Other(object) => Payload::Object(object),
            Self::Numbers(numbers) => Self::Array(numbers.into_dense()).into_payload(rows)?,
        })
    }
}

fn has_array(list: &Bound<'_, PyAny>) -> PyResult<bool> {
    list.try_iter()?.try_fold(false, |has, item| Ok(has || item?.hasattr("__dlpack__")?))
}

/// A pooled array whose bytes are `pieces`, one after another.
pub fn pooled(
    rows: &mut Rows<'_, Sample>,
    kind: Kind,
    shape: Vec<usize>,
    pieces: &[&[u8]],
) -> Result<Payload, BoxError> {
    let mut array = rows.recycled::<u8>(&[pieces.iter().map(|piece| piece.len()).sum()])?;
    pieces.iter().fold(0, |at, piece| {
        array[at..][..piece.len()].copy_from_slice(piece);
        at + piece.len()
    });
    Ok(Payload::Tensor(Tensor { kind, shape, ..array.into() }))
}
