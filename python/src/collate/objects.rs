//! Collating Python's own objects: into a list, or with the user's function.

use batchline::batch::{Collect, Rows};
use batchline::{BoxError, Collator};
use pyo3::prelude::*;
use pyo3::types::PyList;

use super::erased::AnyCollator;
use super::tree::Tree;
use crate::error::Raised;
use crate::interpreter::{Function, Turns};
use crate::manner::Manner;
use crate::payload::Payload;
use crate::record::{Reader, Records};
use crate::sample::Sample;

/// What `read` makes of each of the rows' samples, as a Python object.
///
/// They are loaded first, without the GIL, which is then taken once for all: behind a busy trainer
/// each taking costs up to 5 ms.
pub fn read_each<T>(
    rows: &mut Rows<'_, Sample>,
    samples: Vec<Sample>,
    turns: &Turns,
    read: impl Fn(Bound<'_, PyAny>) -> PyResult<T>,
) -> Result<Vec<T>, BoxError> {
    turns.take(|py| {
        let (mut all, mut reader) = (Vec::with_capacity(samples.len()), Reader::new(py));
        for (row, sample) in samples.into_iter().enumerate() {
            rows.write(row, sample, |sample, _| {
                all.push(read(sample.into_python(&mut reader)?).map_err(Raised::from)?);
                Ok(())
            })?;
        }
        Ok(all)
    })
}

fn end_to_end(samples: &[Sample]) -> Option<Records> {
    let mut records = Records::default();
    for sample in samples {
        let Sample::Record(record) = sample else { return None };
        records.push(record);
    }
    Some(records)
}

pub fn list(manner: &Manner) -> AnyCollator {
    let turns = manner.turns.clone();
    AnyCollator::new(move |rows| {
        let samples = Collect::new().collate(rows)?;
        if let Some(records) = end_to_end(&samples) {
            return Ok(Payload::Records(records));
        }
        if !samples.iter().any(Sample::has_calls) {
            return Ok(Payload::Samples(samples));
        }
        let objects = read_each(rows, samples, &turns, |it| Ok(Payload::Object(it.unbind())))?;
        Ok(Payload::List(objects))
    })
}

pub fn with_function(function: Function, manner: &Manner) -> AnyCollator {
    let (turns, has_device) = (manner.turns.clone(), manner.has_device);
    AnyCollator::new(move |rows| {
        let (samples, seed) = (rows.collect()?, rows.rng().next_u64());
        let tree = turns.take(|py| {
            let objects = read_each(rows, samples, &turns, |object| Ok(object.unbind()))?;
            let objects = PyList::new(py, objects).map_err(Raised::from)?.into_any();
            let output = function.call(objects, Some(seed))?;
            Ok(match has_device {
                true => Tree::of_batch(output).map_err(Raised::from)?,
                false => Tree::Other(output.unbind()),
            })
        })?;
        tree.into_payload(rows)
    })
}
