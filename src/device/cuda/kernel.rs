//! The kernel that normalizes pixels.

use std::ptr;
use std::sync::Arc;

use cudarc::driver::{result, sys};

use super::array::Buffer;
use super::driver::{Streams, failed};
use crate::Result;
use crate::batch::{DType, FloatElement};

/// The driver compiles this for whatever GPU it has, so no toolkit is needed.
const PTX: &str = concat!(include_str!("normalize.ptx"), "\0");
const STORE_F32: &str = "
    mad.lo.u64 %at, %i, 4, %floats;
    st.global.f32 [%at], %value;";
const STORE_F16: &str = "
    cvt.rn.f16.f32 %half, %value;
    mad.lo.u64 %at, %i, 2, %floats;
    st.global.b16 [%at], %half;";
/// GPUs before sm_80 have no conversion to bf16, so its bits are rounded by hand, ties to even.
const STORE_BF16: &str = "
    mov.b32 %bits, %value;
    shr.u32 %is_odd, %bits, 16;
    and.b32 %is_odd, %is_odd, 1;
    add.u32 %bits, %bits, %is_odd;
    add.u32 %bits, %bits, 32767;
    shr.u32 %bits, %bits, 16;
    cvt.u16.u32 %half, %bits;
    mad.lo.u64 %at, %i, 2, %floats;
    st.global.b16 [%at], %half;";
const THREADS_PER_BLOCK: u32 = 256;
/// Enough to fill any GPU; past it, each thread takes several elements.
const MAX_BLOCKS: usize = 4096;

pub(super) struct Kernel {
    module: sys::CUmodule,
    function: sys::CUfunction,
    streams: Arc<Streams>,
}

// SAFETY: the driver's handles are good on any thread where their context is current.
unsafe impl Send for Kernel {}

impl Kernel {
    /// The kernel that writes `F`.
    pub(super) fn load<F: FloatElement>(streams: &Arc<Streams>) -> Result<Self> {
        let store = match F::DTYPE {
            DType::F16 => STORE_F16,
            DType::BF16 => STORE_BF16,
            _ => STORE_F32,
        };
        let text = PTX.replace("// store %value", store);
        streams.bound_copy_stream()?;
        // SAFETY: the text ends in a NUL, and the context is current.
        let module = unsafe { result::module::load_data(text.as_ptr().cast()) }
            .map_err(failed("compiling the kernel"))?;
        let mut kernel = Self { module, function: ptr::null_mut(), streams: Arc::clone(streams) };
        // SAFETY: the module has just been loaded.
        kernel.function = unsafe { result::module::get_function(module, c"normalize".into()) }
            .map_err(failed("finding the kernel"))?;
        Ok(kernel)
    }

    /// Queues the kernel on the copy stream.
    ///
    /// # Safety
    /// The buffers must hold `len` of the kernel's type, `len` bytes and two `f32` a channel.
    pub(super) unsafe fn launch(
        &self,
        [floats, bytes, coefficients]: [&Buffer; 3],
        len: usize,
        run_length: usize,
        channels: usize,
    ) -> Result<()> {
        let stream = self.streams.bound_copy_stream()?;
        let blocks = len.div_ceil(THREADS_PER_BLOCK as usize).clamp(1, MAX_BLOCKS) as u32;
        let [len, run_length, channels] = [len, run_length, channels].map(|count| count as u64);
        let mut arguments =
            [floats.address(), bytes.address(), coefficients.address(), len, run_length, channels];
        let mut pointers = arguments.each_mut().map(|argument| ptr::from_mut(argument).cast());
        let (grid, block) = ((blocks, 1, 1), (THREADS_PER_BLOCK, 1, 1));
        // SAFETY: these are the kernel's six parameters, and the caller vouches for the sizes.
        unsafe { result::launch_kernel(self.function, grid, block, 0, stream, &mut pointers) }
            .map_err(failed("launching the kernel"))
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        if self.streams.copy.synchronize().is_ok() {
            // SAFETY: every launch has finished, and the wait made the context current.
            let _ = unsafe { result::module::unload(self.module) };
        }
    }
}
