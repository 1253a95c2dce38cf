//! Arguments that Python spells differently: paths, ranges, names for choices, keywords.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use batchline::batch::DType;
use batchline::text::Overlong;
use batchline::vision::{Filter, Layout};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::error::refusal;

/// One path, pattern or URL, or several.
pub fn paths(value: &Bound<'_, PyAny>) -> PyResult<Vec<PathBuf>> {
    match value.extract() {
        Ok(path) => Ok(vec![path]),
        Err(_) => value.try_iter()?.map(|path| path?.extract()).collect(),
    }
}

/// An array of any framework as Python's own lists and numbers; anything else as it is.
pub fn as_list<'py>(value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    value.getattr_opt("tolist")?.map_or_else(|| Ok(value.clone()), |to_list| to_list.call0())
}

pub fn seconds(seconds: f64) -> PyResult<Duration> {
    Duration::try_from_secs_f64(seconds).map_err(|_| refusal(format!("{seconds} s is no duration")))
}

/// Applies each keyword that is not `None`. An error names the keyword.
pub fn apply<T>(
    mut target: T,
    keywords: Option<&Bound<'_, PyDict>>,
    set: impl Fn(T, &str, &Bound<'_, PyAny>) -> PyResult<T>,
) -> PyResult<T> {
    for (name, value) in keywords.into_iter().flatten().filter(|(_, value)| !value.is_none()) {
        target = set(target, name.extract()?, &value)
            .map_err(|cause| refusal(format!("`{name}`: {}", cause.value(value.py()))))?;
    }
    Ok(target)
}

/// What the Rust method takes for an argument as Python gives it.
pub trait Rust<T> {
    fn rust(self) -> PyResult<T>;
}

impl<T> Rust<T> for T {
    fn rust(self) -> PyResult<T> {
        Ok(self)
    }
}

/// The least and the greatest value.
pub type Range = [f64; 2];

impl Rust<RangeInclusive<f64>> for Range {
    fn rust(self) -> PyResult<RangeInclusive<f64>> {
        Ok(self[0]..=self[1])
    }
}

fn choose<T: Copy>(name: &str, choices: &[(&str, T)]) -> PyResult<T> {
    let chosen = choices.iter().find(|(own, _)| own.eq_ignore_ascii_case(name));
    chosen.map(|(_, choice)| *choice).ok_or_else(|| {
        let names = Vec::from_iter(choices.iter().map(|(name, _)| name));
        refusal(format!("{name:?} is not one of {names:?}"))
    })
}

impl Rust<Layout> for &str {
    fn rust(self) -> PyResult<Layout> {
        choose(self, &[("nchw", Layout::Nchw), ("nhwc", Layout::Nhwc)])
    }
}

impl Rust<Filter> for &str {
    fn rust(self) -> PyResult<Filter> {
        use Filter::{Bicubic, Bilinear, Nearest};
        choose(self, &[("nearest", Nearest), ("bilinear", Bilinear), ("bicubic", Bicubic)])
    }
}

impl Rust<Overlong> for &str {
    fn rust(self) -> PyResult<Overlong> {
        use Overlong::{Error, Split, Truncate};
        choose(self, &[("error", Error), ("truncate", Truncate), ("split", Split)])
    }
}

/// One of `allowed`, by NumPy's name or as the type of NumPy, JAX or PyTorch.
pub fn dtype(value: &Bound<'_, PyAny>, allowed: &[DType]) -> PyResult<DType> {
    let text = value.getattr_opt("__name__")?.as_ref().unwrap_or(value).str()?.to_string();
    let names = Vec::from_iter(allowed.iter().map(|&it| crate::array::Kind::of(it).to_string()));
    let choices = Vec::from_iter(names.iter().map(String::as_str).zip(allowed.iter().copied()));
    choose(text.trim_start_matches("torch."), &choices)
}
