//! A tuple of collators, each for its part of the samples.

use batchline::{BoxError, Collator};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

use super::erased::AnyCollator;
use crate::error::{Raised, refusal};
use crate::interpreter::Turns;
use crate::items::unfit;
use crate::payload::Payload;
use crate::record::Reader;
use crate::sample::Sample;

fn split<const N: usize>(sample: Sample, turns: &Turns) -> Result<[Sample; N], BoxError> {
    let parts = match sample {
        Sample::Pair(pair) => vec![pair.0, pair.1],
        other => turns.take(|py| {
            let whole = other.into_python(&mut Reader::new(py))?;
            if !whole.is_instance_of::<PyTuple>() && !whole.is_instance_of::<PyList>() {
                return Err(Raised::from(unfit(&whole, "a tuple, for a tuple of collators")).into());
            }
            let parts: Vec<Bound<'_, PyAny>> = whole.extract().map_err(Raised::from)?;
            Ok(parts.into_iter().map(Sample::object).collect())
        })?,
    };
    let count = parts.len();
    parts.try_into().map_err(|_| format!("it has {count} parts, for {N} collators").into())
}

pub fn tuple(parts: &[AnyCollator], turns: &Turns) -> PyResult<AnyCollator> {
    let turns = turns.clone();
    macro_rules! of {
        ($($part:ident)+) => {{
            let collators = ($($part.clone(),)+);
            AnyCollator::new(move |rows| {
                let split = |sample| split(sample, &turns).map(|[$($part),+]| ($($part,)+));
                let ($($part,)+) = rows.convert(split, |rows| collators.collate(rows))?;
                Ok(Payload::Tuple(vec![$($part),+]))
            })
        }};
    }
    let whole = match parts {
        [a, b] => of!(a b),
        [a, b, c] => of!(a b c),
        [a, b, c, d] => of!(a b c d),
        [a, b, c, d, e] => of!(a b c d e),
        [a, b, c, d, e, f] => of!(a b c d e f),
        _ => return Err(refusal(format!("a tuple has 2 to 6 collators, not {}", parts.len()))),
    };
    Ok(whole.made_of(parts))
}
