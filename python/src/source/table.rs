//! Columns as features and labels.

use batchline::table;
use pyo3::prelude::*;

use super::converted::converted;
use super::dataset::Dataset;
use crate::arguments::Rust;
use crate::chain::chain;
use crate::error::refusal;
use crate::record::Record;
use crate::wait::on_thread;

fn records(
    given: &Bound<'_, PyAny>,
) -> PyResult<impl batchline::Dataset<Item = table::Record> + use<>> {
    Ok(converted(Dataset::from_any(given)?.typed(), |record: Record| record.parse()))
}

/// Which columns of a table become what. Each method gives a changed copy.
#[derive(Clone)]
#[pyclass(frozen, module = "batchline")]
pub struct Columns {
    inner: table::Columns,
}

chain! {
    Columns(table::Columns)
    constructors {}
    setters {
        /// Columns of numbers, for `features`.
        numbers(names: Vec<String>);
        /// Columns that give `features` one number for each of their values.
        one_hot(names: Vec<String>);
        /// Columns that give `categories` an id each, for embeddings.
        categories(names: Vec<String>);
        /// The column for `labels`: integers as they are, and names as ids.
        label(name: String);
        /// All the label's names, where the fitted rows may lack some.
        classes(names: Vec<String>);
        /// Columns for `targets`, as they are, for regression.
        targets(names: Vec<String>);
        /// A column that a transform reads as `row.text`.
        text(name: String);
        /// Whether numbers get mean 0 and deviation 1, as they do by default.
        standardize(standardize: bool);
        /// What a missing number becomes; by default its column's mean.
        fill_missing(value: f32);
        /// Whether missing numbers are marked in `missing`.
        mask_missing(mask: bool);
    }

    #[new]
    fn new() -> Self {
        Self { inner: table::Columns::new() }
    }

    /// Finds the means, scales, categories and classes in a dataset of dicts.
    fn fit(&self, records: &Bound<'_, PyAny>) -> PyResult<Encoding> {
        let (columns, typed) = (self.inner.clone(), self::records(records)?);
        on_thread(records.py(), move || columns.fit(&typed)).map(Encoding)
    }
}

/// What `Columns.fit` found. Save its `json` with the model; `Encoding(json)` and Rust read that.
#[pyclass(frozen, module = "batchline")]
pub struct Encoding(table::Encoding);

#[pymethods]
impl Encoding {
    #[new]
    fn new(json: &str) -> PyResult<Self> {
        serde_json::from_str(json).map(Self).map_err(|why| refusal(format!("no encoding: {why}")))
    }

    /// Its stored form.
    #[getter]
    fn json(&self) -> PyResult<String> {
        serde_json::to_string(&self.0).map_err(|why| refusal(why.to_string()))
    }

    fn __getnewargs__(&self) -> PyResult<(String,)> {
        Ok((self.json()?,))
    }

    /// Reads a dataset of dicts once, and gives its rows for `Features`.
    fn apply(&self, records: &Bound<'_, PyAny>) -> PyResult<Py<Dataset>> {
        let (encoding, typed) = (self.0.clone(), self::records(records)?);
        let table = on_thread(records.py(), move || encoding.apply(&typed))?;
        Dataset::of(table, false).into_object(records.py())
    }

    /// A name for each of the `features`.
    #[getter]
    fn feature_names(&self) -> Vec<String> {
        self.0.feature_names()
    }

    /// How many ids each of the `categories` has.
    #[getter]
    fn category_counts(&self) -> Vec<usize> {
        self.0.category_counts()
    }

    /// The labels' names, unless they are integers.
    #[getter]
    fn classes(&self) -> Vec<String> {
        self.0.classes().to_vec()
    }
}
