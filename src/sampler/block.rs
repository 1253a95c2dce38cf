//! A shuffle that reads in long runs, for data larger than memory.

use super::{EpochSpec, Plan, Sampler, check_positive};
use crate::Result;
use crate::rng::{Permutation, Purpose};

/// Visits blocks of consecutive samples in random order, and shuffles the samples of a few
/// blocks at a time among each other.
///
/// All ranks work through the same window of blocks, so a machine's page cache needs to hold
/// only one window. Block boundaries move from epoch to epoch.
#[derive(Clone, Debug)]
pub struct BlockShuffle {
    block_size: u64,
    window: u64,
}

impl BlockShuffle {
    pub(super) const DEFAULT_WINDOW: u64 = 64;

    /// Blocks of `block_size` samples; choose it so that a block is a megabyte or more.
    pub fn new(block_size: u64) -> Self {
        Self { block_size, window: Self::DEFAULT_WINDOW }
    }

    /// Sets how many blocks are shuffled together; 64 by default.
    #[must_use]
    pub fn window(self, blocks: u64) -> Self {
        Self { window: blocks, ..self }
    }
}

impl Sampler for BlockShuffle {
    fn describe(&self) -> String {
        format!("block(block_size={}, window={})", self.block_size, self.window)
    }

    fn plan(&self, spec: &EpochSpec) -> Result<Plan> {
        let block_size = self.block_size;
        check_positive("block size", block_size)?;
        check_positive("window", self.window)?;
        let window_len = block_size.saturating_mul(self.window);
        let (len, key) = (spec.dataset_len(), spec.key(Purpose::Order));
        let full_blocks = len / block_size;
        let blocks = Permutation::keyed(full_blocks, key.with(0));
        // The short block always comes last, so rotating the data keeps any sample from always
        // being in it.
        let rotation = key.with(1).rng().below(len);
        Ok(Plan::from_order(spec, len, move |positions| {
            for run in positions.chunk_by_mut(|a, b| a / window_len == b / window_len) {
                let window = run[0] / window_len;
                let start = window * window_len;
                run.iter_mut().for_each(|position| *position -= start);
                Permutation::keyed(window_len.min(len - start), key.with(2).with(window))
                    .apply(run);
                for position in run {
                    let (slot, offset) = ((start + *position) / block_size, *position % block_size);
                    let block = if slot < full_blocks { blocks.get(slot) } else { slot };
                    *position = (block * block_size + offset + rotation) % len;
                }
            }
        }))
    }
}
