//! Anything that a loader can read, and the stages that can follow it.

use std::sync::Arc;

use batchline::loader::Builder;
use batchline::{BoxError, Result};
use pyo3::prelude::*;

use crate::interpreter::{Function, Items, Turns};
use crate::items::Text;
use crate::manner::Manner;
use crate::record::Reader;
use crate::sample::Sample;

type Start = dyn Fn(&Manner) -> Result<Builder<Sample>> + Send + Sync;

/// What a `Loader` reads: a dataset, shards, a mix or an iterable. Each method gives a new one.
#[derive(Clone)]
#[pyclass(frozen, subclass, module = "batchline")]
pub struct Source {
    /// It makes a builder anew for each resume.
    start: Arc<Start>,
    /// The user's dataset or iterable, if the samples come straight from one.
    origin: Option<Arc<Py<PyAny>>>,
    /// Whether any of the user's code runs in it, which may change between epochs.
    #[pyo3(get, name = "_has_own_code")]
    pub has_own_code: bool,
}

impl Source {
    pub fn new(start: impl Fn(&Manner) -> Result<Builder<Sample>> + Send + Sync + 'static) -> Self {
        Self { start: Arc::new(start), origin: None, has_own_code: false }
    }

    pub fn of(self, origin: Arc<Py<PyAny>>) -> Self {
        Self { origin: Some(origin), ..self }.with_own_code(true)
    }

    pub fn with_own_code(self, has: bool) -> Self {
        Self { has_own_code: self.has_own_code || has, ..self }
    }

    pub fn builder(&self, manner: &Manner) -> Result<Builder<Sample>> {
        (self.start)(manner)
    }

    fn then(
        &self,
        stage: impl Fn(Builder<Sample>, Turns) -> Builder<Sample> + Send + Sync + 'static,
    ) -> Self {
        let before = self.clone();
        let start = move |manner: &Manner| Ok(stage(before.builder(manner)?, manner.turns.clone()));
        Self { start: Arc::new(start), ..self.clone() }
    }

    /// A stage that needs the result of `function` at once, as `read` gives it.
    fn call_then<T: 'static>(
        &self,
        function: Function,
        read: fn(Sample, Bound<'_, PyAny>) -> PyResult<T>,
        stage: fn(Builder<T>) -> Builder<Sample>,
    ) -> Self {
        self.then(move |builder, turns| {
            let function = function.clone();
            stage(builder.try_map(move |sample, context| {
                turns.take(|py| -> Result<T, BoxError> {
                    let object = sample.clone().into_python(&mut Reader::new(py))?;
                    let sample =
                        if sample.has_calls() { Sample::object(object.clone()) } else { sample };
                    let result = function.call(object, Some(context.rng().next_u64()))?;
                    Ok(read(sample, result).map_err(|exception| function.raised(exception))?)
                })
            }))
        })
        .with_own_code(true)
    }
}

#[pymethods]
impl Source {
    #[getter(_origin)]
    fn origin(&self) -> Option<&Py<PyAny>> {
        self.origin.as_deref()
    }

    /// Changes each sample with `function`, on the loader's threads.
    fn map(&self, function: Bound<'_, PyAny>) -> PyResult<Self> {
        let function = Function::new("the transform", function)?;
        Ok(self.clone().with_own_code(true).then(move |builder, _| {
            let function = function.clone();
            builder.map(move |sample, rng| sample.passed_to(&function, Some(rng.next_u64())))
        }))
    }

    /// Keeps the samples of a stream for which `keep` is true. A resume runs it again.
    fn filter(&self, keep: Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(self.call_then(
            Function::new("the filter", keep)?,
            |sample, verdict| Ok((sample, verdict.is_truthy()?)),
            |builder| builder.filter(|(_, keep), _| *keep).map(|(sample, _), _| sample),
        ))
    }

    /// Turns each sample of a stream into all that `function` gives for it. A resume runs it again.
    fn flat_map(&self, function: Bound<'_, PyAny>) -> PyResult<Self> {
        let collect = |_, many: Bound<'_, PyAny>| {
            let items = Items::of(&many)?;
            let items = std::iter::from_fn(|| items.next(many.py()).transpose());
            items.map(|item| item.map(Sample::object)).collect::<PyResult<Vec<_>>>()
        };
        let function = Function::new("`flat_map`", function)?;
        Ok(self.call_then(function, collect, |builder| builder.flat_map(|many, _| many)))
    }

    /// Lays a stream's documents end to end, and cuts rows of `row_len` tokens for `Packing`.
    fn pack_tokens(&self, row_len: usize) -> Self {
        self.then(move |builder, turns| {
            let documents = builder.try_map(move |sample, _| sample.into_item::<Text>(&turns));
            documents.pack_tokens(row_len).map(|row, _| row.into())
        })
    }
}
