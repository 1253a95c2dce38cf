//! Errors as exceptions, and the user's exceptions as errors.

use std::fmt;
use std::iter::successors;
use std::sync::Arc;

use batchline::{Error, ErrorKind};
use pyo3::prelude::*;

/// A Python exception on its way through the loader. Showing it needs no GIL.
#[derive(Clone, Debug)]
pub struct Raised {
    exception: Arc<PyErr>,
    text: String,
}

impl Raised {
    /// `culprit` is the user's function, as the message should name it.
    pub fn by(culprit: &str, exception: PyErr) -> Self {
        Self { text: format!("{culprit} raised {exception}"), exception: Arc::new(exception) }
    }

    pub fn exception(&self, py: Python<'_>) -> PyErr {
        self.exception.clone_ref(py)
    }
}

impl From<PyErr> for Raised {
    fn from(exception: PyErr) -> Self {
        Self { text: exception.to_string(), exception: Arc::new(exception) }
    }
}

impl fmt::Display for Raised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for Raised {}

pub fn config(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Config, message)
}

/// The exception of the error's kind, whose cause is the user's own if there was one.
pub fn exception(error: &Error) -> PyErr {
    let class = match error.kind() {
        ErrorKind::Config | ErrorKind::Unsupported => "ConfigError",
        ErrorKind::Data | ErrorKind::Limit => "DataError",
        ErrorKind::Io => "StorageError",
        ErrorKind::Timeout => "StalledError",
        ErrorKind::Disconnected => "DisconnectedError",
        ErrorKind::Mismatch => "MismatchError",
        ErrorKind::Device => "DeviceError",
        _ => "Error",
    };
    let make = |py: Python<'_>| {
        let value = py.import("batchline._errors")?.call_method1(class, (error.to_string(),))?;
        value.setattr("sample", error.sample())?;
        let exception = PyErr::from_value(value);
        let mut causes = successors(Some(error as &dyn std::error::Error), |it| it.source());
        if let Some(raised) = causes.find_map(|cause| cause.downcast_ref::<Raised>()) {
            exception.set_cause(py, Some(raised.exception(py)));
        }
        Ok(exception)
    };
    Python::attach(make).unwrap_or_else(|failure| failure)
}

pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for batchline::Result<T> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| exception(&error))
    }
}

/// For what a `Dataset::get` gives.
impl<T> OrRaise<T> for Result<T, batchline::BoxError> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|cause| match cause.downcast::<Error>() {
            Ok(error) => exception(&error),
            Err(cause) => exception(&Error::new(ErrorKind::Data, "bad sample").with_source(cause)),
        })
    }
}

pub fn refusal(message: impl Into<String>) -> PyErr {
    exception(&config(message))
}
