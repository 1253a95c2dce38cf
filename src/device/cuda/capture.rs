//! Keeps our calls from invalidating a CUDA graph capture.
//!
//! While any thread captures in global mode, PyTorch's default, no thread may allocate, free, wait
//! or ask whether work is done, unless its own mode is relaxed. Such calls of ours concern only
//! the copy stream, which is never captured. Every way into the back end holds a guard: a method
//! in a local, and a `Drop` whose fields call the driver in its last field.

use std::sync::OnceLock;

use cudarc::driver::sys::{CUstreamCaptureMode, cuThreadExchangeStreamCaptureMode};

pub(super) const LIBRARY: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };

/// Relaxes this thread's capture mode until it is dropped, on the same thread. The default does
/// nothing.
#[derive(Default)]
pub(super) struct CaptureGuard {
    previous: Option<CUstreamCaptureMode>,
}

impl CaptureGuard {
    pub(super) fn new() -> Self {
        let relaxed = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        Self { previous: has_capture_modes().then(|| exchange(relaxed)).flatten() }
    }
}

impl Drop for CaptureGuard {
    fn drop(&mut self) {
        self.previous.and_then(exchange);
    }
}

/// cudarc panics at a call that the driver lacks.
fn has_capture_modes() -> bool {
    static ANSWER: OnceLock<bool> = OnceLock::new();
    // SAFETY: the library is loaded already, and the symbol is not used.
    *ANSWER.get_or_init(|| unsafe {
        libloading::Library::new(LIBRARY).is_ok_and(|driver| {
            driver.get::<*const ()>("cuThreadExchangeStreamCaptureMode").is_ok()
        })
    })
}

/// Sets this thread's mode, and returns the one that it had.
fn exchange(mut mode: CUstreamCaptureMode) -> Option<CUstreamCaptureMode> {
    // SAFETY: the call reads and writes only `mode`.
    unsafe { cuThreadExchangeStreamCaptureMode(&raw mut mode) }.result().ok().map(|()| mode)
}
