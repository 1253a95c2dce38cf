//! A batch as Python gets it.

use batchline::State;
use pyo3::exceptions::{PyAttributeError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyIterator, PyList};

use crate::array::{Array, Kind, Tensor};
use crate::error::OrRaise;
use crate::payload::Payload;
use crate::record::Reader;
use crate::settings::state_json;

/// What a loader delivers: the payload, and on a GPU the validity mask too.
pub type Delivered = (Payload, Option<Tensor>);

/// One batch. Its attributes, its items and its iteration are those of `data`.
#[pyclass(frozen, module = "batchline")]
pub struct Batch {
    /// What the collator made; without one, a list of the samples.
    #[pyo3(get)]
    data: Py<PyAny>,
    /// Whether each row counts, as bool. A row that only fills up or stands in does not.
    #[pyo3(get)]
    valid: Py<Array>,
    /// Each row's index in the dataset, as int64. It stays on the host.
    #[pyo3(get)]
    indices: Py<Array>,
    label: batchline::Batch<()>,
}

impl Batch {
    pub fn new(py: Python<'_>, batch: batchline::Batch<Delivered>, gpu: u32) -> PyResult<Self> {
        let mut delivered = (Payload::None, None);
        let label = batch.map(|data| delivered = data);
        let (payload, valid) = delivered;
        let (rows, mask) = ([label.valid().len()], label.valid().iter().map(|&it| u8::from(it)));
        let on_host =
            || batchline::Array::from_slice(&Vec::from_iter(mask), &rows).map(Tensor::from);
        let valid = Tensor { kind: Kind::BOOL, ..valid.map_or_else(on_host, Ok).or_raise()? };
        let indices = batchline::Array::from_slice(label.indices(), &rows).or_raise()?;
        Ok(Self {
            data: payload.into_python(&mut Reader::new(py), gpu)?.unbind(),
            valid: Py::new(py, Array::new(valid, gpu))?,
            indices: Py::new(py, Array::new(Tensor { kind: Kind::I64, ..indices.into() }, gpu))?,
            label,
        })
    }
}

fn fields<'py>(data: &Bound<'py, PyAny>) -> Option<Bound<'py, PyList>> {
    Some(data.getattr("__dict__").ok()?.cast::<PyDict>().ok()?.keys())
}

pub fn state_dict<'py>(py: Python<'py>, state: &State) -> PyResult<Bound<'py, PyDict>> {
    [("state", state_json(state)?)].into_py_dict(py)
}

#[pymethods]
impl Batch {
    /// The epoch's number, from 0.
    #[getter]
    fn epoch(&self) -> u64 {
        self.label.epoch()
    }

    /// The batch's number in its epoch, from 0.
    #[getter]
    fn step(&self) -> u64 {
        self.label.step()
    }

    /// Whether it is the last of the `accumulate` batches of an optimizer step.
    #[getter]
    fn ends_optimizer_step(&self) -> bool {
        self.label.ends_optimizer_step()
    }

    /// In a mix, the name of each row's source.
    #[getter]
    fn sources<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        PyList::new(py, Vec::from_iter(self.label.sources()))
    }

    /// What the loader's `state_dict` gave right after this batch.
    fn state_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        state_dict(py, &self.label.state())
    }

    /// The number of rows.
    fn __len__(&self) -> usize {
        self.label.valid().len()
    }

    fn __getattr__<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        let data = self.data.bind(py);
        // A protocol such as pickle's must not mistake the batch for its data.
        let found = if name.starts_with("__") { None } else { data.getattr_opt(name)? };
        found.ok_or_else(|| {
            PyAttributeError::new_err(match fields(data) {
                Some(names) => format!("the batch has no {name:?}, but {names}"),
                None => format!("the batch has no {name:?}; its data is a {}", data.get_type()),
            })
        })
    }

    fn __getitem__<'py>(&self, key: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        self.data.bind(key.py()).get_item(key)
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        let data = self.data.bind(py);
        data.try_iter().map_err(|failure| match fields(data) {
            Some(names) => {
                PyTypeError::new_err(format!("the batch is no tuple; use its attributes {names}"))
            }
            None => failure,
        })
    }

    fn __repr__(&self) -> String {
        format!("Batch(epoch {}, step {}, {} rows)", self.epoch(), self.step(), self.__len__())
    }
}
