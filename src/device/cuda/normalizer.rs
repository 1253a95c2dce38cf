//! The kernel that normalizes pixels.

use std::sync::Arc;

use super::array::Buffer;
use super::driver::Streams;
use super::module::Module;
use crate::Result;
use crate::batch::{DType, FloatElement};

const PTX: &str = include_str!("kernels/normalize.ptx");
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
const THREADS_PER_BLOCK: usize = 256;
/// Enough to fill any GPU; past it, each thread takes several elements.
const MAX_BLOCKS: usize = 4096;

pub(super) struct Normalizer(Module);

impl Normalizer {
    /// The kernel that writes `F`.
    pub(super) fn load<F: FloatElement>(streams: &Arc<Streams>) -> Result<Self> {
        let store = match F::DTYPE {
            DType::F16 => STORE_F16,
            DType::BF16 => STORE_BF16,
            _ => STORE_F32,
        };
        Module::load(streams, &PTX.replace("// store %value", store), ["normalize".into()])
            .map(Self)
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
        let blocks = len.div_ceil(THREADS_PER_BLOCK).clamp(1, MAX_BLOCKS);
        let [len, run_length, channels] = [len, run_length, channels].map(|count| count as u64);
        let arguments =
            [floats.address(), bytes.address(), coefficients.address(), len, run_length, channels];
        // SAFETY: these are the kernel's six parameters, and the caller vouches for the sizes.
        unsafe { self.0.launch(0, ([blocks, 1], THREADS_PER_BLOCK), arguments) }
    }
}
