//! Shards, read as they are.

use batchline::Loader;
use batchline::loader::Builder;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::base::Source;
use super::storage::{Storage, import};
use crate::record::Record;
use crate::sample::Sample;
use crate::wait::on_thread;

pub struct Window {
    pub shuffle_window: Option<usize>,
    pub shuffle_bytes: Option<u64>,
}

pub fn stream<T: Into<Sample> + 'static>(shards: batchline::Shards<T>, window: Window) -> Source {
    Source::new(move |_| {
        let builder = Loader::from_shards(shards.clone()).map(|record, _| record.into());
        let builder = window.shuffle_window.into_iter().fold(builder, Builder::shuffle_window);
        Ok(window.shuffle_bytes.into_iter().fold(builder, Builder::shuffle_bytes))
    })
}

/// The records of tars, Parquet, Arrow, JSON Lines, CSV, text or lists as a stream of dicts.
///
/// `path` is a file, a folder, braces or a glob, on a disk or by URL. Each lane shuffles
/// `shuffle_window` records at a time, or `shuffle_bytes` if that comes first. `options` are the
/// flags of `batchline pack`.
#[pyclass(frozen, extends = Source, module = "batchline")]
pub struct Shards;

#[pymethods]
impl Shards {
    #[new]
    #[pyo3(signature = (path, *, shuffle_window=None, shuffle_bytes=None, storage=None, **options))]
    fn new(
        path: &Bound<'_, PyAny>,
        shuffle_window: Option<usize>,
        shuffle_bytes: Option<u64>,
        storage: Option<&Storage>,
        options: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<PyClassInitializer<Self>> {
        let import = import(path, storage, options)?;
        let shards = on_thread(path.py(), || batchline::Shards::<Record>::new(import))?;
        let source = stream(shards, Window { shuffle_window, shuffle_bytes });
        Ok(PyClassInitializer::from(source).add_subclass(Self))
    }
}
