//! Tokens: flat files, corpora, columns and packed rows.

use std::path::PathBuf;

use batchline::batch::DType;
use batchline::text;
use pyo3::prelude::*;

use super::dataset::Dataset;
use super::storage::{Storage, has_url, settings};
use crate::arguments::{self, Rust, paths};
use crate::items::Text;
use crate::wait::on_thread;

/// Windows of `window_len` tokens from flat files of uint16, uint32, int32 or int64, for `Tokens`.
///
/// With `vocabulary`, a token of that size or more is an error.
#[pyclass(frozen, extends = Dataset, module = "batchline")]
pub struct TokenWindows;

#[pymethods]
impl TokenWindows {
    #[new]
    #[pyo3(signature = (path, dtype, window_len, *, vocabulary=None, storage=None))]
    fn new(
        path: &Bound<'_, PyAny>,
        dtype: &Bound<'_, PyAny>,
        window_len: usize,
        vocabulary: Option<u32>,
        storage: Option<&Storage>,
    ) -> PyResult<PyClassInitializer<Self>> {
        let dtype = arguments::dtype(dtype, &[DType::U16, DType::U32, DType::I32, DType::I64])?;
        let (paths, storage) = (paths(path)?, settings(storage));
        let is_remote = has_url(&paths);
        let windows =
            on_thread(path.py(), move || storage.token_windows(&paths, dtype, window_len))?;
        let windows = vocabulary.into_iter().fold(windows, text::TokenWindows::vocabulary);
        Ok(Dataset::of(windows, is_remote).into_base().add_subclass(Self))
    }
}

/// The documents of Megatron's `.bin` and `.idx` files, as `batchline tokenize` writes them.
///
/// With `vocabulary`, a token of that size or more is an error.
#[pyclass(frozen, extends = Dataset, module = "batchline")]
pub struct Corpus {
    inner: text::Corpus,
    is_remote: bool,
}

#[pymethods]
impl Corpus {
    #[new]
    #[pyo3(signature = (path, *, vocabulary=None, storage=None))]
    fn new(
        path: &Bound<'_, PyAny>,
        vocabulary: Option<u32>,
        storage: Option<&Storage>,
    ) -> PyResult<PyClassInitializer<Self>> {
        let (paths, storage) = (paths(path)?, settings(storage));
        let is_remote = has_url(&paths);
        let inner = on_thread(path.py(), move || storage.corpus(&paths))?;
        let inner = vocabulary.into_iter().fold(inner, text::Corpus::vocabulary);
        Ok(Dataset::of(inner.clone(), is_remote)
            .into_base()
            .add_subclass(Self { inner, is_remote }))
    }

    /// The number of tokens in all.
    #[getter]
    fn token_count(&self) -> u64 {
        self.inner.token_count()
    }

    /// Each document's number of tokens.
    fn lengths(&self, py: Python<'_>) -> PyResult<Vec<usize>> {
        let corpus = self.inner.clone();
        on_thread(py, move || corpus.lengths())
    }

    /// Windows of `window_len` tokens, which run across documents, for `Tokens` or `Packing`.
    fn windows(&self, py: Python<'_>, window_len: usize) -> PyResult<Py<Dataset>> {
        Dataset::of(self.inner.windows(window_len), self.is_remote).into_object(py)
    }
}

/// The field `name` of each record of a `List`, as a `Conversation`.
///
/// All tokens are targets, or those that `mask_field` (0 and 1) or `labels_field` (the ids, and
/// negative elsewhere) marks.
#[pyclass(frozen, extends = Dataset, module = "batchline")]
pub struct TokenColumn(text::TokenColumn);

#[pymethods]
impl TokenColumn {
    #[new]
    #[pyo3(signature = (list, name, *, mask_field=None, labels_field=None))]
    fn new(
        list: &Bound<'_, PyAny>,
        name: String,
        mask_field: Option<String>,
        labels_field: Option<String>,
    ) -> PyResult<PyClassInitializer<Self>> {
        let (records, is_remote) = super::list::records(list)?;
        let column = on_thread(list.py(), || text::TokenColumn::new(records, name))?;
        let column = mask_field.into_iter().fold(column, text::TokenColumn::mask_field);
        let column = labels_field.into_iter().fold(column, text::TokenColumn::labels_field);
        Ok(Dataset::of(column.clone(), is_remote).into_base().add_subclass(Self(column)))
    }

    /// Each document's number of tokens.
    fn lengths(&self, py: Python<'_>) -> PyResult<Vec<usize>> {
        let column = self.0.clone();
        on_thread(py, move || column.lengths())
    }
}

/// Rows of `row_len` tokens, each of several whole documents, for `Packing`.
///
/// `lengths` are the documents' own. One that is longer than a row is an "error", or is cut by
/// "truncate" or "split".
#[pyclass(frozen, extends = Dataset, module = "batchline")]
pub struct Packed(text::Packed<Documents>);

type Documents = std::sync::Arc<dyn batchline::Dataset<Item = Text>>;

impl Packed {
    fn of(
        documents: &Bound<'_, PyAny>,
        pack: impl FnOnce(Documents) -> batchline::Result<text::Packed<Documents>> + Send + 'static,
    ) -> PyResult<PyClassInitializer<Self>> {
        let (py, documents) = (documents.py(), Dataset::from_any(documents)?);
        let typed = std::sync::Arc::new(documents.typed());
        let rows = on_thread(py, || pack(typed))?;
        Ok(Dataset::over(rows.clone(), &[&documents])
            .taking_turns()
            .into_base()
            .add_subclass(Self(rows)))
    }
}

#[pymethods]
impl Packed {
    #[new]
    #[pyo3(signature = (documents, lengths, row_len, overlong="error"))]
    fn new(
        documents: &Bound<'_, PyAny>,
        lengths: Vec<usize>,
        row_len: usize,
        overlong: &str,
    ) -> PyResult<PyClassInitializer<Self>> {
        let overlong = overlong.rust()?;
        Self::of(documents, move |documents| {
            text::Packed::new(documents, lengths, row_len, overlong)
        })
    }

    /// Takes up a packing that `save` wrote. A machine's ranks hold it once.
    #[staticmethod]
    fn open(documents: &Bound<'_, PyAny>, path: PathBuf) -> PyResult<Py<Self>> {
        Py::new(
            documents.py(),
            Self::of(documents, |documents| text::Packed::open(documents, path))?,
        )
    }

    /// Writes which documents each row has.
    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        let rows = self.0.clone();
        on_thread(py, move || rows.save(path))
    }

    /// The share of the rows' room that holds tokens.
    #[getter]
    fn fill(&self) -> f64 {
        self.0.fill()
    }
}
