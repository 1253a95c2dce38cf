//! The user's iterable.

use std::sync::Arc;

use batchline::{KeyedRng, Loader};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::base::Source;
use crate::error::Raised;
use crate::interpreter::{Items, attach, call, with_seed};
use crate::manner::Manner;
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
        let source =
            Source::new(move |manner| Ok(Loader::try_from_iterator(Pull::new(&iterable, manner))));
        PyClassInitializer::from(source.of(origin)).add_subclass(Self)
    }
}

struct Pull {
    iterable: Arc<Py<PyAny>>,
    is_endless: bool,
    key: u64,
    round: u64,
    items: Option<Items>,
}

impl Pull {
    fn new(iterable: &Arc<Py<PyAny>>, &Manner { is_endless, seed, rounds, .. }: &Manner) -> Self {
        let (iterable, key) = (Arc::clone(iterable), KeyedRng::new(seed).next_u64());
        Self { iterable, is_endless, key, round: rounds, items: None }
    }

    /// The same on every rank, so that all can shuffle alike and then take their parts.
    fn seed(&self) -> Option<u64> {
        Some(KeyedRng::new(self.key.wrapping_add(self.round)).next_u64())
    }

    fn pull<'py>(&mut self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        if let Some(items) = &self.items {
            let item = with_seed(self.seed(), || items.next(py))?;
            if item.is_some() || !self.is_endless {
                return Ok(item);
            }
            self.round += 1;
        }
        with_seed(self.seed(), || {
            let iterable = self.iterable.bind(py);
            if let Some(set_epoch) = iterable.getattr_opt("set_epoch")? {
                call(&set_epoch, Some(self.round.into_bound_py_any(py)?))?;
            }
            self.items.insert(Items::of(iterable)?).next(py)
        })
    }
}

impl Iterator for Pull {
    type Item = Result<Sample, Raised>;

    fn next(&mut self) -> Option<Self::Item> {
        // It takes no turn, since it may wait for long.
        let pulled = attach(|py| {
            let item = self.pull(py).map_err(|failure| Raised::by("the iterable", failure));
            Ok(item.map(|item| item.map(Sample::object)))
        });
        pulled.ok()?.transpose()
    }
}
