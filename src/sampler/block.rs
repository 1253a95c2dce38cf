//! A shuffle that reads in long runs, for data larger than memory.

use super::base::check_positive;
use super::runs::Runs;
use super::{EpochSpec, Plan, Sampler};
use crate::Result;
use crate::dataset::Run;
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
        let block_at = move |slot| if slot < full_blocks { blocks.get(slot) } else { slot };
        let block_for_runs = block_at.clone();
        let find = move |positions: std::ops::Range<u64>, is_first, runs: &mut Vec<Run>| {
            let window = |at: u64| if is_first { at / window_len } else { at.div_ceil(window_len) };
            let windows = [window(positions.start), positions.end.div_ceil(window_len)];
            let [first, end] =
                windows.map(|it| it.saturating_mul(window_len).min(len).div_ceil(block_size));
            for start in (first..end).map(|slot| block_for_runs(slot) * block_size) {
                let (start, end) =
                    (start + rotation, start + block_size.min(len - start) + rotation);
                let parts = [
                    start.min(len)..end.min(len),
                    start.saturating_sub(len)..end.saturating_sub(len),
                ];
                runs.extend(parts.map(|soon| Run { end: soon.end, soon }));
            }
        };
        let readers = spec.topology().world_size().into();
        let runs = Runs { count: self.window, window: block_size, readers, find: Box::new(find) };
        let plan = Plan::from_order(spec, len, move |positions| {
            for run in positions.chunk_by_mut(|a, b| a / window_len == b / window_len) {
                let window = run[0] / window_len;
                let start = window * window_len;
                run.iter_mut().for_each(|position| *position -= start);
                Permutation::keyed(window_len.min(len - start), key.with(2).with(window))
                    .apply(run);
                for position in run {
                    let (slot, offset) = ((start + *position) / block_size, *position % block_size);
                    *position = (block_at(slot) * block_size + offset + rotation) % len;
                }
            }
        });
        Ok(plan.with_runs(runs))
    }
}
