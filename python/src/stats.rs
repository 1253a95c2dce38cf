//! A loader's statistics.

use std::collections::BTreeMap;

use batchline::loader;
use pyo3::prelude::*;

use crate::error::exception;

/// A snapshot of a loader's statistics. `print` gives a short report.
#[pyclass(frozen, module = "batchline")]
pub struct Stats(pub loader::Stats);

macro_rules! getters {
    ($($(#[$doc:meta])* $name:ident: $type:ty;)+ @ $($rest:tt)*) => {
        #[pymethods]
        impl Stats {
            $(
                $(#[$doc])*
                #[getter]
                fn $name(&self) -> $type {
                    self.0.$name()
                }
            )+
            $($rest)*
        }
    };
}

getters! {
    /// Batches delivered.
    batches: u64;
    /// Rows delivered, invalid ones included.
    samples: u64;
    /// Rows delivered per second, since the first request.
    samples_per_second: f64;
    /// The share of that time in which the trainer waited for a batch.
    wait_fraction: f64;
    /// One sentence that names the bottleneck and what to change.
    bottleneck: String;
    /// How many workers may be awake at present.
    active_workers: usize;
    /// The present `prefetch`, set or chosen.
    prefetch: usize;
    /// Batches that are collated and not yet delivered.
    ready_batches: usize;
    /// The most bytes that undelivered batches have held at once.
    peak_bytes: usize;
    /// Host buffers allocated. It stops growing once the pool is warm.
    buffer_allocations: u64;
    /// Bytes downloaded.
    downloaded_bytes: u64;
    /// The requests that those took.
    requests: u64;
    /// Bad samples that were replaced, and bad records and shards that a stream passed over.
    skipped: u64;
    @

    /// Why they were bad: the latest thousand, as exceptions.
    #[getter]
    fn failures(&self) -> Vec<PyErr> {
        self.0.failures().map(exception).collect()
    }

    /// What was delivered but is most likely not what you meant, with its counts.
    #[getter]
    fn flaws(&self) -> BTreeMap<&str, u64> {
        self.0.flaws().collect()
    }

    /// Under `decode_on_device`, the rows that the host had to work on, by reason.
    #[getter]
    fn rows_on_host(&self) -> BTreeMap<&str, u64> {
        self.0.rows_on_host().collect()
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }
}

/// What a mix has drawn from one source, over all ranks and earlier runs.
#[pyclass(frozen, get_all, module = "batchline")]
pub struct Drawn {
    /// The samples.
    samples: u64,
    /// Their tokens, for windows and packed rows.
    tokens: Option<u64>,
    /// How often the source has been gone through.
    epochs: f64,
}

#[pymethods]
impl Drawn {
    fn __repr__(&self) -> String {
        format!("Drawn({} samples, {:.2} epochs)", self.samples, self.epochs)
    }
}

pub fn named(
    loader::Drawn { name, samples, tokens, epochs, .. }: loader::Drawn,
) -> (String, Drawn) {
    (name, Drawn { samples, tokens, epochs })
}
