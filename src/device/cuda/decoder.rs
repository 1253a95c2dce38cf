//! The kernels that decode pictures.

use std::sync::Arc;

use super::array::Buffer;
use super::driver::Streams;
use super::module::Module;
use crate::Result;
use crate::picture::Launch;
use crate::picture::layout::STAGES;

const PTX: &str = include_str!("kernels/decode.ptx");
/// A picture has only a few hundred pieces, and small blocks spread those over the GPU.
const THREADS_PER_BLOCK: usize = 128;
/// Enough to fill any GPU; past it, each thread takes several items.
const MAX_BLOCKS: usize = 16_384;

pub(super) struct Decoder(Module);

impl Decoder {
    pub(super) fn load(streams: &Arc<Streams>) -> Result<Self> {
        Module::load(streams, PTX, (0..STAGES).map(|stage| format!("stage_{stage}"))).map(Self)
    }

    /// Queues a program's launches on the copy stream.
    ///
    /// # Safety
    /// The buffers must hold the program's rows and table, and have room for its scratch and pixels.
    pub(super) unsafe fn launch(&self, launches: &[Launch], buffers: [&Buffer; 4]) -> Result<()> {
        let [rows, table, scratch, pixels] = buffers.map(Buffer::address);
        launches.iter().try_for_each(|Launch { stage, jobs, items, round }| {
            let blocks = items.div_ceil(THREADS_PER_BLOCK).min(MAX_BLOCKS.div_ceil(jobs.len()));
            let arguments = [rows, table, scratch, pixels, jobs.start as u64, u64::from(*round)];
            // SAFETY: every place that a stage touches follows from sizes that the host worked out.
            unsafe { self.0.launch(*stage, ([blocks, jobs.len()], THREADS_PER_BLOCK), arguments) }
        })
    }
}
