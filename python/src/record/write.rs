//! From Python values to MessagePack.

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyByteArray, PyBytes, PyDict, PyFloat, PyInt, PyList, PyMapping};
use pyo3::types::{PyString, PyTuple};
use rmp::encode;

use super::token::MAX_DEPTH;

pub fn encode(value: &Bound<'_, PyAny>, out: &mut Vec<u8>) -> PyResult<()> {
    write(value, out, 0)
}

fn length(len: usize) -> PyResult<u32> {
    len.try_into().map_err(|_| PyValueError::new_err(format!("{len} is too long for a record")))
}

/// Writing to a `Vec` cannot fail, so the results of `encode` are passed over.
fn write(value: &Bound<'_, PyAny>, out: &mut Vec<u8>, depth: usize) -> PyResult<()> {
    if depth >= MAX_DEPTH {
        return Err(PyValueError::new_err(format!("it nests {MAX_DEPTH} deep, or holds itself")));
    }
    if let Ok(text) = value.cast::<PyString>() {
        let text = text.to_str()?;
        _ = encode::write_str_len(out, length(text.len())?);
        out.extend(text.as_bytes());
    } else if let Ok(flag) = value.cast::<PyBool>() {
        _ = encode::write_bool(out, flag.is_true());
    } else if value.is_instance_of::<PyInt>() {
        match value.extract() {
            Ok(number) => _ = encode::write_sint(out, number),
            Err(_) => _ = encode::write_uint(out, value.extract()?),
        }
    } else if let Ok(number) = value.cast::<PyFloat>() {
        _ = encode::write_f64(out, number.value());
    } else if value.is_none() {
        _ = encode::write_nil(out);
    } else if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
        let items = value.try_iter()?.collect::<PyResult<Vec<_>>>()?;
        _ = encode::write_array_len(out, length(items.len())?);
        items.iter().try_for_each(|item| write(item, out, depth + 1))?;
    } else if value.is_instance_of::<PyBytes>() || value.is_instance_of::<PyByteArray>() {
        let bytes: std::borrow::Cow<'_, [u8]> = value.extract()?;
        _ = encode::write_bin_len(out, length(bytes.len())?);
        out.extend(&*bytes);
    } else if let Some(entries) = entries(value)? {
        _ = encode::write_map_len(out, length(entries.len())?);
        entries.iter().flatten().try_for_each(|part| write(part, out, depth + 1))?;
    } else if let Some(to_list) = value.getattr_opt("tolist")? {
        write(&to_list.call0()?, out, depth + 1)?;
    } else {
        return Err(PyTypeError::new_err(format!(
            "a record cannot hold a {}, only None, bool, int, float, str, bytes, lists and dicts",
            value.get_type().name()?
        )));
    }
    Ok(())
}

fn entries<'py>(value: &Bound<'py, PyAny>) -> PyResult<Option<Vec<[Bound<'py, PyAny>; 2]>>> {
    match value.cast_exact::<PyDict>() {
        Ok(dict) => Ok(Some(dict.iter().map(Into::into).collect())),
        Err(_) => value.cast::<PyMapping>().ok().map(|it| it.items()?.extract()).transpose(),
    }
}
