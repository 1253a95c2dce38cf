//! Finding the driver, and the streams that work is queued on.

use std::sync::Arc;

use cudarc::driver::sys::{CUevent_wait_flags, CUresult, CUstream, cuDriverGetVersion};
use cudarc::driver::{CudaContext, CudaEvent, CudaStream, DriverError, result};

use super::capture::{CaptureGuard, LIBRARY};
use crate::{Error, ErrorKind, Result};

pub(super) fn failed(action: impl AsRef<str>) -> impl FnOnce(DriverError) -> Error {
    move |cause| {
        let action = action.as_ref();
        let message = match cause.0 {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => format!("out of memory while {action}"),
            _ => action.to_owned(),
        };
        Error::new(ErrorKind::Device, message).with_source(cause)
    }
}

/// For a failure that has no caller to go to. cudarc would keep it for the context's next call,
/// which would then not be made, and take the blame.
pub(super) fn warn_of_leak(freed: Result<()>) {
    if let Err(error) = freed {
        tracing::warn!("memory stays allocated: {error}");
    }
}

/// A handle on the GPU's primary context, with cudarc's automatic waits off.
pub(super) fn open(ordinal: usize) -> Result<Arc<CudaContext>> {
    // cudarc panics if the library is missing, so it is looked for first.
    // SAFETY: cudarc is about to load the same library and run the same initialisers.
    let _library = unsafe { libloading::Library::new(LIBRARY) }.map_err(|cause| {
        let message = format!("no NVIDIA driver was found ({LIBRARY})");
        Error::new(ErrorKind::Device, message).with_source(cause)
    })?;
    let count = CudaContext::device_count().map_err(failed("starting the NVIDIA driver"))?;
    if !i32::try_from(ordinal).is_ok_and(|ordinal| ordinal < count) {
        let message = format!("there is no CUDA device {ordinal}: this process sees {count}");
        return Err(Error::new(ErrorKind::Device, message));
    }
    let _guard = CaptureGuard::new();
    let context = CudaContext::new(ordinal).map_err(failed(format!("opening GPU {ordinal}")))?;
    // SAFETY: this handle is ours alone, and we order every use of its memory by hand.
    unsafe { context.disable_event_tracking() };
    Ok(context)
}

/// The latest CUDA that the driver supports, as 12040 for 12.4.
pub(super) fn version() -> i32 {
    let mut version = 0;
    // SAFETY: the call writes only `version`.
    let _ = unsafe { cuDriverGetVersion(&raw mut version) };
    version
}

pub(super) struct Streams {
    pub(super) copy: Arc<CudaStream>,
    pub(super) trainer: Arc<CudaStream>,
    /// Stands for the trainer's stream in waits and events.
    gate: Arc<CudaStream>,
    dropping: CaptureGuard,
}

impl Streams {
    pub(super) fn beside(trainer: &Arc<CudaStream>) -> Result<Self> {
        let _guard = CaptureGuard::new();
        // A new stream on the trainer's own handle would make cudarc track all its tensors.
        let context = open(trainer.context().ordinal())?;
        // "The per-thread stream" is another stream on each thread, and a batch may change
        // threads. The legacy default stream is ordered with all of them.
        let is_per_thread = *trainer == context.per_thread_stream();
        Ok(Self {
            copy: context.new_stream().map_err(failed("creating the copy stream"))?,
            trainer: Arc::clone(trainer),
            gate: if is_per_thread { context.default_stream() } else { Arc::clone(trainer) },
            dropping: CaptureGuard::default(),
        })
    }

    /// The copy stream's raw handle, with its context current on this thread.
    pub(super) fn bound_copy_stream(&self) -> Result<CUstream> {
        self.copy.context().bind_to_thread().map_err(failed("selecting the GPU"))?;
        Ok(self.copy.cu_stream())
    }

    pub(super) fn order_trainer_after(&self, event: &CudaEvent) -> Result<()> {
        // cudarc's own wait would fail with whatever error the trainer's drops have left behind.
        self.bound_copy_stream()?;
        let flags = CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT;
        // SAFETY: the stream and the event are alive, and their context is current.
        unsafe { result::stream::wait_event(self.gate.cu_stream(), event.cu_event(), flags) }
            .map_err(failed("making the trainer's stream wait"))
    }

    /// Makes `stream` wait for all that the trainer has queued so far, by way of `event`.
    ///
    /// # Safety
    /// `stream` must be a live stream of this context.
    pub(super) unsafe fn order_after_trainer(
        &self,
        stream: usize,
        event: &CudaEvent,
    ) -> Result<()> {
        self.mark_trainer(event)?;
        let flags = CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT;
        // SAFETY: the event is alive, and recording it has made its context current.
        unsafe { result::stream::wait_event(stream as CUstream, event.cu_event(), flags) }
            .map_err(failed("making a stream wait"))
    }

    /// Makes the trainer's stream wait for all that is queued on `stream`, by way of `event`.
    ///
    /// # Safety
    /// `stream` must be a live stream of this context.
    pub(super) unsafe fn join(&self, stream: usize, event: &CudaEvent) -> Result<()> {
        self.bound_copy_stream()?;
        // SAFETY: the event is alive, and its context is current.
        unsafe { result::event::record(event.cu_event(), stream as CUstream) }
            .map_err(failed("recording an event"))?;
        self.order_trainer_after(event)
    }

    /// Puts `event` behind all that the trainer has queued so far.
    pub(super) fn mark_trainer(&self, event: &CudaEvent) -> Result<()> {
        event.record(&self.gate).map_err(failed("recording an event"))
    }
}

impl Drop for Streams {
    fn drop(&mut self) {
        self.dropping = CaptureGuard::new();
    }
}
