//! The long stretches of a dataset that an order goes through, so that they can be read ahead.

use std::ops::Range;

use crate::dataset::Run;

/// Appends what this rank needs at some positions. Unless the flag says that the pass starts with
/// them, it leaves out what it has given for those before.
type Find = dyn Fn(Range<u64>, bool, &mut Vec<Run>) + Send + Sync;

pub(crate) struct Runs {
    /// How many runs a rank reads from at once, and how many samples of each.
    pub(crate) count: u64,
    pub(crate) window: u64,
    /// How many ranks read each run.
    pub(crate) readers: u64,
    pub(crate) find: Box<Find>,
}

impl Runs {
    /// Of `len` samples as they are stored, dealt to `ranks`.
    pub(super) fn in_order(len: u64, ranks: u32) -> Self {
        let find = move |positions: Range<u64>, _, runs: &mut Vec<Run>| {
            runs.push(Run { soon: positions.start..positions.end.min(len), end: len });
        };
        Self { count: 1, window: 1, readers: ranks.into(), find: Box::new(find) }
    }
}
