//! Arrays, which go to any framework without a copy.

mod dlpack;
mod kind;
mod memory;

use std::sync::{Arc, Mutex, PoisonError};
use std::{mem, process};

use dlpack::{CPU, CUDA, Device, Export};
pub use dlpack::{Dense, import};
pub use kind::Kind;
use memory::Memory;
pub use memory::Tensor;
use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::error::{OrRaise, config};
use crate::wait::on_thread;

/// Memory that the array and all its consumers hold.
struct Shared {
    memory: Mutex<Option<Box<dyn Memory>>>,
    process: u32,
}

impl Shared {
    fn with<T>(
        &self,
        work: impl FnOnce(&mut dyn Memory) -> batchline::Result<T>,
    ) -> batchline::Result<T> {
        let mut memory = self.memory.lock().unwrap_or_else(PoisonError::into_inner);
        work(memory.as_deref_mut().ok_or_else(|| config("the array is gone"))?)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // After a fork the pool's lock may be held for good. At exit a consumer's stream may be gone.
        if process::id() != self.process || crate::interpreter::is_exiting() {
            mem::forget(mem::take(&mut self.memory));
        }
    }
}

/// An array of a batch, on the host or on a GPU.
///
/// `torch.from_dlpack`, `numpy.from_dlpack` and `jax.numpy.from_dlpack` take it without a copy.
/// Its memory is reused only when it and all that was made from it are gone.
#[pyclass(frozen, module = "batchline")]
pub struct Array {
    shared: Arc<Shared>,
    address: u64,
    device: Device,
    kind: Kind,
    shape: Vec<usize>,
}

impl Array {
    /// `gpu` is the ordinal of the GPU that holds the memory, if one does.
    pub fn new(Tensor { mut memory, kind, shape }: Tensor, gpu: u32) -> Self {
        let address = memory.address();
        let device = if memory.is_on_gpu() { (CUDA, gpu as i32) } else { CPU };
        let shared = Arc::new(Shared { memory: Mutex::new(Some(memory)), process: process::id() });
        Self { shared, address, device, kind, shape }
    }

    fn copy_to_host(&self, py: Python<'_>) -> PyResult<Self> {
        let shared = Arc::clone(&self.shared);
        let memory = on_thread(py, move || shared.with(|memory| memory.copy_to_host()))?;
        Ok(Self::new(Tensor { memory, kind: self.kind, shape: self.shape.clone() }, 0))
    }

    fn export(&self, is_copied: bool) -> Export<'_> {
        let Self { address, device, kind, ref shape, ref shared } = *self;
        Export { address, device, kind, shape, is_copied, owner: Box::new(Arc::clone(shared)) }
    }
}

#[pymethods]
impl Array {
    /// The length of each axis.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.shape)
    }

    /// The elements' type, by NumPy's name.
    #[getter]
    fn dtype(&self) -> String {
        self.kind.to_string()
    }

    /// "cpu", or "cuda:" and the GPU's number.
    #[getter]
    fn device(&self) -> String {
        if self.device == CPU { "cpu".into() } else { format!("cuda:{}", self.device.1) }
    }

    fn __len__(&self) -> PyResult<usize> {
        self.shape.first().copied().ok_or_else(|| PyTypeError::new_err("the array has no axis"))
    }

    fn __repr__(&self) -> String {
        format!("Array({}{:?}, {})", self.kind, self.shape, self.device())
    }

    fn __dlpack_device__(&self) -> Device {
        self.device
    }

    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<isize>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<Device>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let is_versioned = max_version.is_some_and(|(major, _)| major >= 1);
        let device = dl_device.unwrap_or(self.device);
        if device == self.device && copy != Some(true) {
            if let Some(stream) = stream {
                py.detach(|| self.shared.with(|memory| memory.use_on_stream(stream))).or_raise()?;
            }
            self.export(false).into_capsule(py, is_versioned)
        } else if device == CPU && copy != Some(false) {
            self.copy_to_host(py)?.export(true).into_capsule(py, is_versioned)
        } else {
            let message =
                format!("the array is on {}, and is copied only to the CPU", self.device());
            Err(PyBufferError::new_err(message))
        }
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __array__<'py>(
        this: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let numpy = this.py().import("numpy")?;
        let shared = numpy.call_method1("from_dlpack", (this,))?;
        let args = Vec::from_iter([shared].into_iter().chain(args));
        numpy.call_method("asarray", PyTuple::new(this.py(), args)?, kwargs)
    }
}
