//! Where files are, and how other people's are read.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use batchline::import::{Format, Import};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arguments::{apply, paths, seconds};
use crate::error::{OrRaise, refusal};

/// The settings for URLs. Without one, those of the environment hold.
///
/// `cache` is a folder and its size in bytes. `retry_for` is how many seconds a server may stay
/// away. `variables` take the place of the environment's, such as `AWS_ENDPOINT_URL`.
#[pyclass(frozen, module = "batchline")]
pub struct Storage {
    inner: batchline::Storage,
    arguments: Arguments,
}

type Arguments = (Option<(PathBuf, u64)>, Option<f64>, Option<HashMap<String, String>>);

#[pymethods]
impl Storage {
    #[new]
    #[pyo3(signature = (cache=None, retry_for=None, variables=None))]
    fn new(
        cache: Option<(PathBuf, u64)>,
        retry_for: Option<f64>,
        variables: Option<HashMap<String, String>>,
    ) -> PyResult<Self> {
        let mut inner = batchline::Storage::new();
        if let Some((folder, size)) = &cache {
            inner = inner.cache(folder, *size);
        }
        if let Some(patience) = retry_for {
            inner = inner.retry_for(seconds(patience)?);
        }
        for (name, value) in variables.iter().flatten() {
            inner = inner.variable(name, value);
        }
        Ok(Self { inner, arguments: (cache, retry_for, variables) })
    }

    fn __getnewargs__(&self) -> Arguments {
        self.arguments.clone()
    }
}

pub fn settings(storage: Option<&Storage>) -> batchline::Storage {
    storage.map_or_else(batchline::Storage::new, |storage| storage.inner.clone())
}

pub fn has_url(paths: &[impl AsRef<Path>]) -> bool {
    paths.iter().any(|path| path.as_ref().to_string_lossy().contains("://"))
}

/// `options` are the methods of Rust's `Import`.
pub fn import(
    path: &Bound<'_, PyAny>,
    storage: Option<&Storage>,
    options: Option<&Bound<'_, PyDict>>,
) -> PyResult<Import> {
    let import = Import::from_paths(&paths(path)?).storage(settings(storage));
    apply(import, options, |import, name, value| {
        macro_rules! options {
            ($($option:ident: $type:ty),+) => {
                match name {
                    $(stringify!($option) => import.$option(value.extract::<$type>()?),)+
                    "format" => import.format(value.extract::<&str>()?.parse::<Format>().or_raise()?),
                    "text_columns" => {
                        value.extract::<Vec<String>>()?.into_iter().fold(import, Import::text_column)
                    }
                    "skip_lines" => value.extract::<Vec<_>>()?.into_iter().fold(import, Import::skip_line),
                    _ => return Err(refusal(concat!(
                        "no such option; there are ",
                        $(stringify!($option), ", ",)+
                        "format, text_columns and skip_lines"
                    ))),
                }
            };
        }
        Ok(options!(
            backslash_quotes: bool, check_images: bool, decimal: char, delimiter: char,
            encoding: String, header_line: u64, image_field: String, images: PathBuf,
            labels: PathBuf, max_decompressed_size: u64, max_depth: usize, max_pixels: u64,
            max_record_size: u64, max_side: u32, pad_rows: bool, quotes: bool, records_in: String,
            shuffle: u64, skip_bad: bool, workers: usize
        ))
    })
}
