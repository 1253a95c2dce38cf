//! A running loader. `batchline/_loader.py` gives it the manners that trainers expect.

use std::sync::{Mutex, PoisonError, mpsc};
use std::task::Poll;
use std::time::Duration;
use std::{mem, process};

use batchline::device::{Cuda, Upload, Uploader, ValidMask};
use batchline::loader::{Builder, Epoch};
use batchline::{Error, ErrorKind, Loader, Result};
use futures::StreamExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use self_cell::{MutBorrow, self_cell};

use crate::array::Tensor;
use crate::batch::{Batch, Delivered, state_dict};
use crate::collate::{AnyCollator, collator};
use crate::error::{OrRaise, config};
use crate::interpreter::{Turns, is_exiting, without_collector};
use crate::manner::Manner;
use crate::payload::Payload;
use crate::sample::Sample;
use crate::source::Source;
use crate::stats::{self, Drawn, Stats};
use crate::wait::{on_thread, spawn, until_ready};
use crate::{arguments, logs, settings};

const PATIENCE: Duration = Duration::from_millis(100);

type Batches<'a> = Epoch<'a, Delivered>;

self_cell! {
    struct Pass {
        owner: MutBorrow<Loader<Delivered>>,
        #[not_covariant]
        dependent: Batches,
    }
}

enum Phase {
    Between(Box<Loader<Delivered>>),
    Reading(Pass),
    Closed,
}

impl Phase {
    /// Gives up any pass, and leaves it closed.
    fn take(&mut self) -> Result<Loader<Delivered>> {
        match mem::replace(self, Self::Closed) {
            Self::Between(loader) => Ok(*loader),
            Self::Reading(pass) => Ok(pass.into_owner().into_inner()),
            Self::Closed => Err(closed()),
        }
    }
}

fn closed() -> Error {
    config("the loader is closed")
}

/// A loader waits a second for stuck code, which is too long for Ctrl-C and for an exit.
fn stop(phase: Phase) {
    let (dropping, dropped) = mpsc::channel::<()>();
    let _ = spawn(move || drop((phase, dropping)));
    let _ = dropped.recv_timeout(PATIENCE);
}

/// A payload that takes its validity mask along to the GPU.
struct WithMask(Payload);

impl Upload<Cuda> for WithMask {
    type Output = Delivered;

    fn upload(self, to: &mut Uploader<'_, Cuda>) -> Result<Delivered> {
        let (payload, valid) = (self.0, ValidMask).upload(to)?;
        Ok((payload, Some(Tensor::from(valid))))
    }
}

fn build(
    builder: Builder<Sample>,
    collator: AnyCollator,
    gpu: Option<u32>,
) -> Result<Loader<Delivered>> {
    let Some(gpu) = gpu else {
        return builder.collate(collator).map_batch(|payload, _| (payload, None)).build();
    };
    let mut cuda = Cuda::new(gpu)?;
    let failed = |cause| Error::new(ErrorKind::Device, "checking the device").with_source(cause);
    collator.device_checks.iter().try_for_each(|check| check(&mut cuda)).map_err(failed)?;
    builder.collate(collator).map_batch(|payload, _| WithMask(payload)).prefetch_to(cuda).build()
}

#[pyclass(frozen, module = "batchline._native")]
pub struct Pipeline {
    /// Only ever locked without the GIL, which the loader's threads may need before they let go.
    phase: Mutex<Phase>,
    gpu: u32,
    process: u32,
}

impl Pipeline {
    fn locked<T>(&self, work: impl FnOnce(&mut Phase) -> T) -> T {
        work(&mut self.phase.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn ask<T: Send>(&self, py: Python<'_>, ask: fn(&Loader<Delivered>) -> T) -> PyResult<T> {
        logs::forward(py)?;
        let answer = |phase: &mut Phase| match phase {
            Phase::Between(loader) => Ok(ask(loader)),
            Phase::Reading(pass) => Ok(pass.with_dependent(|_, epoch| ask(epoch.loader()))),
            Phase::Closed => Err(closed()),
        };
        py.detach(|| self.locked(answer)).or_raise()
    }
}

#[pymethods]
impl Pipeline {
    #[new]
    fn new(
        source: &Source,
        collate: &Bound<'_, PyAny>,
        turns: Turns,
        gpu: Option<u32>,
        rounds: u64,
        keywords: &Bound<'_, PyDict>,
    ) -> PyResult<Self> {
        let py = collate.py();
        logs::forward(py)?;
        let is_endless = keywords.get_item("steps_per_epoch")?.is_some_and(|it| !it.is_none());
        // A seed that is no number is refused below.
        let seed = keywords.as_any().get_item("seed")?.extract().unwrap_or(0);
        let manner = Manner { turns, has_device: gpu.is_some(), is_endless, seed, rounds };
        let builder =
            arguments::apply(source.builder(&manner).or_raise()?, Some(keywords), settings::set)?;
        let collator = collator(collate, &manner)?;
        // Should the wait be interrupted, the loader is dropped where no GIL is held.
        let make = move || {
            let phase = Mutex::new(Phase::Between(Box::new(build(builder, collator, gpu)?)));
            Ok(Self { phase, gpu: gpu.unwrap_or(0), process: process::id() })
        };
        on_thread(py, make)
    }

    fn begin(&self, py: Python<'_>, epoch: u64) -> PyResult<()> {
        let begin = |phase: &mut Phase| -> Result<()> {
            let loader = MutBorrow::new(phase.take()?);
            *phase = Phase::Reading(Pass::new(loader, |it| it.borrow_mut().epoch_at(epoch)));
            Ok(())
        };
        py.detach(|| self.locked(begin)).or_raise()
    }

    /// The pass's next batch, or `None` after its last.
    fn next(&self, py: Python<'_>) -> PyResult<Option<Py<Batch>>> {
        let next = until_ready(py, |cx| {
            self.locked(|phase| match phase {
                Phase::Reading(pass) => {
                    pass.with_dependent_mut(|_, epoch| epoch.poll_next_unpin(cx))
                }
                Phase::Between(_) => Poll::Ready(None),
                Phase::Closed => Poll::Ready(Some(Err(closed()))),
            })
        })?;
        if !matches!(next, Some(Ok(_))) {
            logs::forward(py)?;
        }
        let Some(batch) = next.transpose().or_raise()? else { return Ok(None) };
        without_collector(py, || Py::new(py, Batch::new(py, batch, self.gpu)?)).map(Some)
    }

    /// Gives up the rest of the pass.
    fn end(&self, py: Python<'_>) {
        py.detach(|| {
            self.locked(|phase| {
                if let Ok(loader) = phase.take() {
                    *phase = Phase::Between(Box::new(loader));
                }
            })
        });
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| stop(self.locked(|phase| mem::replace(phase, Phase::Closed))));
    }

    /// `None` for a stream whose end is not known.
    fn steps(&self, py: Python<'_>) -> PyResult<Option<u64>> {
        self.ask(py, |loader| Some(loader.steps()).filter(|&steps| steps != u64::MAX))
    }

    fn state_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        state_dict(py, &self.ask(py, Loader::state)?)
    }

    fn stats(&self, py: Python<'_>) -> PyResult<Stats> {
        self.ask(py, Loader::stats).map(Stats)
    }

    fn drawn(&self, py: Python<'_>) -> PyResult<Vec<(String, Drawn)>> {
        Ok(self.ask(py, Loader::drawn)?.into_iter().map(stats::named).collect())
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        let phase = self.phase.get_mut().unwrap_or_else(PoisonError::into_inner);
        match mem::replace(phase, Phase::Closed) {
            Phase::Closed => {}
            phase if is_exiting() || process::id() != self.process => mem::forget(phase),
            phase => Python::attach(|py| py.detach(|| stop(phase))),
        }
    }
}
