//! The user's iterable.

use std::sync::Arc;

use pyo3::prelude::*;

use super::base::Source;
use crate::error::Raised;
use crate::interpreter::{Items, attach};
use crate::sample::Sample;

/// A live source: the samples of `iterable` in their order, which a thread reads a little ahead.
///
/// A `Loader` makes one of any iterable; make it yourself to add stages.
#[pyclass(frozen, extends = Source, module = "batchline")]
pub struct Stream;

#[pymethods]
impl Stream {
    #[new]
    fn new(iterable: Py<PyAny>) -> PyClassInitializer<Self> {
        let iterable = Arc::new(iterable);
        let origin = Arc::clone(&iterable);
        let source = Source::new(move |manner| {
            let samples = batchline::Loader::from_iterator(Pull::new(&iterable, manner.is_endless));
            Ok(samples.try_map(|sample, _| Ok(sample?)))
        });
        PyClassInitializer::from(source.of(origin)).add_subclass(Self)
    }
}

struct Pull {
    iterable: Arc<Py<PyAny>>,
    is_endless: bool,
    items: Option<Items>,
    /// It comes again and again, so that no skip budget can pass it off as the end.
    failure: Option<Raised>,
}

impl Pull {
    fn new(iterable: &Arc<Py<PyAny>>, is_endless: bool) -> Self {
        Self { iterable: Arc::clone(iterable), is_endless, items: None, failure: None }
    }

    fn pull<'py>(&mut self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        match self.items.as_ref().map(|items| items.next(py)).transpose()? {
            Some(item) if item.is_some() || !self.is_endless => Ok(item),
            _ => self.items.insert(Items::of(self.iterable.bind(py))?).next(py),
        }
    }
}

impl Iterator for Pull {
    type Item = Result<Sample, Raised>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.failure.is_none() {
            // It takes no turn, since it may wait for long.
            let pulled = attach(|py| {
                let item = self.pull(py).map_err(|failure| Raised::by("the iterable", failure));
                Ok(item.map(|item| item.map(Sample::object)))
            });
            match pulled.ok()? {
                Ok(sample) => return sample.map(Ok),
                Err(raised) => self.failure = Some(raised),
            }
        }
        self.failure.clone().map(Err)
    }
}
