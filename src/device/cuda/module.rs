//! PTX that the driver has compiled, and launching its kernels.

use std::ffi::CString;
use std::ptr;
use std::sync::Arc;

use cudarc::driver::{result, sys};

use super::capture::CaptureGuard;
use super::driver::{Streams, failed};
use crate::{Error, Result};

pub(super) struct Module {
    module: sys::CUmodule,
    kernels: Vec<sys::CUfunction>,
    streams: Arc<Streams>,
}

// SAFETY: the driver's handles are good on any thread where their context is current.
unsafe impl Send for Module {}

impl Module {
    /// The driver compiles `ptx` for whatever GPU it has, so no toolkit is needed.
    pub(super) fn load(
        streams: &Arc<Streams>,
        ptx: &str,
        kernels: impl IntoIterator<Item = String>,
    ) -> Result<Self> {
        let terminated =
            |text: &str| CString::new(text).map_err(|cause| Error::wrap("a kernel", cause.into()));
        streams.bound_copy_stream()?;
        // SAFETY: the text ends in a NUL, and the context is current.
        let module = unsafe { result::module::load_data(terminated(ptx)?.as_ptr().cast()) }
            .map_err(failed("compiling the kernel"))?;
        let mut loaded = Self { module, kernels: Vec::new(), streams: Arc::clone(streams) };
        for name in kernels {
            // SAFETY: the module has just been loaded.
            let kernel = unsafe { result::module::get_function(module, terminated(&name)?) };
            loaded.kernels.push(kernel.map_err(failed("finding the kernel"))?);
        }
        Ok(loaded)
    }

    /// Queues a kernel on the copy stream, with so many blocks across and down.
    ///
    /// # Safety
    /// The kernel must take these arguments, and stay inside the memory that they name.
    pub(super) unsafe fn launch(
        &self,
        kernel: usize,
        (blocks, threads): ([usize; 2], usize),
        mut arguments: [u64; 6],
    ) -> Result<()> {
        let stream = self.streams.bound_copy_stream()?;
        let mut pointers = arguments.each_mut().map(|argument| ptr::from_mut(argument).cast());
        let (grid, block) = ((blocks[0] as u32, blocks[1] as u32, 1), (threads as u32, 1, 1));
        // SAFETY: the caller vouches for the arguments.
        unsafe {
            result::launch_kernel(self.kernels[kernel], grid, block, 0, stream, &mut pointers)
        }
        .map_err(failed("launching the kernel"))
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        let _guard = CaptureGuard::new();
        if self.streams.copy.synchronize().is_ok() {
            // SAFETY: every launch has finished, and the wait made the context current.
            let _ = unsafe { result::module::unload(self.module) };
        }
    }
}
