//! Datasets: the user's own, and the ways to cut and join any.

use std::sync::Arc;

use batchline::dataset::{Concat, Context, Subset, Zip};
use batchline::{BoxError, Dataset as _, Loader};
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyRange, PyRangeMethods, PyType};

use super::base::Source;
use super::converted::converted;
use crate::arguments::as_list;
use crate::error::{OrRaise, refusal};
use crate::interpreter::{Function, Turns};
use crate::record::Reader;
use crate::sample::{FromSample, Sample};
use crate::wait::on_thread;

/// Samples by index. `Dataset(own)` makes one of any object with `__len__` and `__getitem__`.
///
/// A `Loader` does that by itself; do it yourself to cut or join yours. `a + b` puts two end to end.
#[derive(Clone)]
#[pyclass(frozen, subclass, sequence, extends = Source, module = "batchline")]
pub struct Dataset {
    inner: Arc<dyn batchline::Dataset<Item = Sample>>,
    /// Whether a read may wait, for a server or for its turn with the GIL.
    may_wait: bool,
    has_own_code: bool,
}

struct Own {
    len: u64,
    get_item: Function,
}

impl batchline::Dataset for Own {
    type Item = Sample;

    fn len(&self) -> u64 {
        self.len
    }

    fn get(&self, index: u64) -> Result<Sample, BoxError> {
        Ok(Sample::Index(index).passed_to(&self.get_item, None))
    }

    fn get_with(&self, index: u64, context: &mut Context) -> Result<Sample, BoxError> {
        Ok(Sample::Index(index).passed_to(&self.get_item, Some(context.rng().next_u64())))
    }
}

impl Dataset {
    pub fn of(dataset: impl batchline::Dataset<Item: Into<Sample>>, may_wait: bool) -> Self {
        Self {
            inner: Arc::new(converted(dataset, |item| Ok(item.into()))),
            may_wait,
            has_own_code: false,
        }
    }

    /// Takes over what holds for the datasets that this one reads from.
    pub fn over(dataset: impl batchline::Dataset<Item: Into<Sample>>, parts: &[&Self]) -> Self {
        let has_own_code = parts.iter().any(|part| part.has_own_code);
        Self { has_own_code, ..Self::of(dataset, parts.iter().any(|part| part.may_wait)) }
    }

    /// For one that calls the user's code itself, and so takes a turn.
    pub fn taking_turns(self) -> Self {
        Self { may_wait: self.may_wait || self.has_own_code, ..self }
    }

    /// The dataset itself, or one made of the user's.
    pub fn from_any(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        if let Ok(dataset) = object.cast::<Self>() {
            return Ok(dataset.get().clone());
        }
        let get_item = Function::new("`__getitem__`", object.getattr("__getitem__")?)?;
        Ok(Self {
            has_own_code: true,
            ..Self::of(Own { len: object.len()? as u64, get_item }, false)
        })
    }

    /// For a ready-made dataset that is built on this one.
    pub fn typed<T: FromSample>(&self) -> impl batchline::Dataset<Item = T> + use<T> {
        let turns = Turns::new(false);
        converted(Arc::clone(&self.inner), move |sample: Sample| sample.into_item(&turns))
    }

    pub fn source(&self) -> Source {
        let dataset = Arc::clone(&self.inner);
        Source::new(move |_| Ok(Loader::builder(Arc::clone(&dataset))))
            .with_own_code(self.has_own_code)
    }

    pub fn into_base(self) -> PyClassInitializer<Self> {
        PyClassInitializer::from(self.source()).add_subclass(self)
    }

    pub fn into_object(self, py: Python<'_>) -> PyResult<Py<Self>> {
        Py::new(py, self.into_base())
    }

    fn position(&self, index: i64) -> PyResult<u64> {
        let len = self.inner.len();
        let position = if index < 0 { len.checked_add_signed(index) } else { Some(index as u64) };
        (position.filter(|&position| position < len))
            .ok_or_else(|| PyIndexError::new_err(format!("no sample {index} among {len}")))
    }
}

#[pymethods]
impl Dataset {
    #[new]
    #[classmethod]
    fn new(
        class: &Bound<'_, PyType>,
        own: &Bound<'_, PyAny>,
    ) -> PyResult<PyClassInitializer<Self>> {
        // A loader would not call a subclass's `__getitem__`.
        if !class.is(class.py().get_type::<Self>()) {
            return Err(refusal(
                "a dataset of your own needs no base class, and cannot have this one",
            ));
        }
        let this = Self::from_any(own)?;
        let source = this.source().of(Arc::new(own.clone().unbind()));
        Ok(PyClassInitializer::from(source).add_subclass(this))
    }

    fn __len__(&self) -> usize {
        self.inner.len() as usize
    }

    fn __getitem__<'py>(&self, py: Python<'py>, index: i64) -> PyResult<Option<Bound<'py, PyAny>>> {
        Ok(self.__getitems__(py, vec![index])?.pop())
    }

    fn __iter__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        let indices = PyRange::new(this.py(), 0, this.len()?.try_into()?)?;
        this.py().import("builtins")?.call_method1("map", (this.getattr("__getitem__")?, indices))
    }

    /// PyTorch's `DataLoader` asks for a batch's samples with this.
    fn __getitems__<'py>(
        &self,
        py: Python<'py>,
        indices: Vec<i64>,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let indices = indices.into_iter().map(|index| self.position(index));
        let (indices, dataset) = (indices.collect::<PyResult<Vec<_>>>()?, Arc::clone(&self.inner));
        let get = move || indices.into_iter().map(|index| dataset.get(index)).collect();
        let samples: Result<Vec<_>, _> = match self.may_wait {
            true => on_thread(py, || Ok(get()))?,
            false => get(),
        };
        let mut reader = Reader::new(py);
        let read = |sample: Sample| sample.into_python(&mut reader).map_err(|it| it.exception(py));
        samples.or_raise()?.into_iter().map(read).collect()
    }

    /// The samples at these indices, in their order. A `range` keeps a remote list's read-ahead.
    fn subset(&self, indices: &Bound<'_, PyAny>) -> PyResult<Py<Self>> {
        let whole = Arc::clone(&self.inner);
        let subset = match indices.cast::<PyRange>() {
            Ok(range) if range.step()? == 1 => {
                Subset::range(whole, range.start()?.try_into()?..range.stop()?.try_into()?)
            }
            _ => {
                let index = |index: Bound<'_, PyAny>| match index.is_instance_of::<PyBool>() {
                    true => Err(refusal("`subset` takes indices, not a mask of bools")),
                    false => index.extract(),
                };
                let each = as_list(indices)?.try_iter()?.map(|item| index(item?));
                Subset::new(whole, each.collect::<PyResult<Vec<_>>>()?)
            }
        };
        Self::over(subset.or_raise()?, &[self]).into_object(indices.py())
    }

    /// Two random parts, of which the second has the share `held_out` of the samples.
    fn split(&self, py: Python<'_>, held_out: f64, seed: u64) -> PyResult<(Py<Self>, Py<Self>)> {
        let (kept, held) = Subset::split(Arc::clone(&self.inner), held_out, seed).or_raise()?;
        let object = |part| Self::over(part, &[self]).into_object(py);
        Ok((object(kept)?, object(held)?))
    }

    /// Pairs each sample with that of `other`, which is as long.
    fn zip(&self, other: &Bound<'_, PyAny>) -> PyResult<Py<Self>> {
        let (py, other) = (other.py(), Self::from_any(other)?);
        let pairs = Zip::new(Arc::clone(&self.inner), Arc::clone(&other.inner)).or_raise()?;
        Self::over(pairs, &[self, &other]).into_object(py)
    }

    fn __add__(&self, other: &Bound<'_, PyAny>) -> PyResult<Py<Self>> {
        let (py, other) = (other.py(), Self::from_any(other)?);
        let both = Concat::new([self, &other].map(|part| Arc::clone(&part.inner)));
        Self::over(both, &[self, &other]).into_object(py)
    }
}
