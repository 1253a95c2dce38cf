//! Named sources by weight.

use std::collections::BTreeMap;

use batchline::Loader;
use pyo3::prelude::*;

use super::base::Source;
use super::dataset::Dataset;

/// Draws from named sources by weight, without an end. Each method gives a changed copy.
///
/// A resume may add, drop or reweigh sources; each goes on where it was.
#[derive(Clone, Default)]
#[pyclass(frozen, extends = Source, module = "batchline")]
pub struct Mix {
    sources: Vec<(String, Source, f64)>,
    schedule: Vec<(u64, BTreeMap<String, f64>)>,
}

impl Mix {
    fn into_class(self) -> PyClassInitializer<Self> {
        let Self { sources, schedule } = self.clone();
        let has_own_code = sources.iter().any(|(_, source, _)| source.has_own_code);
        let source = Source::new(move |manner| {
            let mut mix = batchline::Mix::new();
            for (name, source, weight) in &sources {
                mix = mix.source(name, source.builder(manner)?, *weight);
            }
            for (samples, weights) in &schedule {
                mix = mix.weights_from(*samples, weights.clone());
            }
            Ok(Loader::builder(mix))
        });
        PyClassInitializer::from(source.with_own_code(has_own_code)).add_subclass(self)
    }
}

#[pymethods]
impl Mix {
    #[new]
    fn new() -> PyClassInitializer<Self> {
        Self::default().into_class()
    }

    /// Adds a dataset or shards. Weights are shares of the samples, and need not sum to 1.
    fn source(&self, name: String, source: &Bound<'_, PyAny>, weight: f64) -> PyResult<Py<Self>> {
        let (mut mix, py) = (self.clone(), source.py());
        let source = match source.cast::<Source>() {
            Ok(source) => source.get().clone(),
            Err(_) => Dataset::from_any(source)?.source(),
        };
        mix.sources.push((name, source, weight));
        Py::new(py, mix.into_class())
    }

    /// Sets some weights once `samples` have been given, over all ranks and epochs.
    fn weights_from(
        &self,
        py: Python<'_>,
        samples: u64,
        weights: BTreeMap<String, f64>,
    ) -> PyResult<Py<Self>> {
        let mut mix = self.clone();
        mix.schedule.push((samples, weights));
        Py::new(py, mix.into_class())
    }
}
