//! A shuffle in which each rank reads long runs of its own, for data that is far away.

use std::ops::Range;

use super::base::check_positive;
use super::runs::Runs;
use super::{EpochSpec, Plan, Sampler};
use crate::dataset::Run;
use crate::rng::{Key, Permutation, Purpose};
use crate::{Dataset, Error, ErrorKind, Result};

const MOST_LANES: u64 = 1 << 20;

// Saved states refer to the order that these give, so they may never change.
const FEWEST_FITTED: u64 = 16;
const MOST_FITTED: u64 = 64;
const LEAST_LANE_BYTES: u64 = 32 << 20;
const BLOCK_BYTES: u64 = 64 << 20;
const WINDOW_BYTES: u64 = 4 << 20;
const LEAST_WINDOW: u64 = 8;

/// Deals blocks of consecutive samples to lanes, and takes a sample from each lane in turn.
///
/// Each epoch the blocks are shuffled, each is entered at a random place, and each lane shuffles
/// within a window of its own. Where the number of ranks divides that of the lanes, a rank reads only
/// its own lanes' blocks. The order does not depend on the ranks, so any number of them can resume it.
///
/// A batch comes from as many places as the rank has lanes. Data that is sorted should therefore be
/// shuffled once beforehand, as `pack --shuffle` does.
#[derive(Clone, Copy, Debug)]
pub struct Lanes {
    lanes: u64,
    block_size: u64,
    window: u64,
}

impl Lanes {
    /// `lanes` lanes, with blocks of `block_size` samples and a window of as many.
    pub fn new(lanes: u64, block_size: u64) -> Self {
        Self { lanes, block_size, window: block_size }
    }

    /// The default order of a [`ShardedList`](crate::ShardedList), sized by the dataset's bytes:
    /// 16 to 64 lanes, blocks of 64 MiB and a window of 4 MiB.
    pub fn fitted(dataset: &(impl Dataset + ?Sized)) -> Self {
        Self::for_size(dataset.len(), dataset.locality().bytes())
    }

    pub(crate) fn for_size(len: u64, bytes: u64) -> Self {
        let sample = (bytes / len.max(1)).max(1);
        let lanes = (bytes / LEAST_LANE_BYTES).clamp(FEWEST_FITTED, MOST_FITTED);
        let lanes = 1 << lanes.ilog2();
        let block_size = (BLOCK_BYTES / sample).min(len.div_ceil(lanes)).max(1);
        Self { lanes, block_size, window: (WINDOW_BYTES / sample).max(LEAST_WINDOW) }
    }

    /// Sets the number of lanes. On several machines, make it a multiple of the number of ranks.
    #[must_use]
    pub fn lanes(self, lanes: u64) -> Self {
        Self { lanes, ..self }
    }

    /// Sets how many of a lane's samples are shuffled together.
    #[must_use]
    pub fn shuffle_window(self, samples: u64) -> Self {
        Self { window: samples, ..self }
    }
}

impl Sampler for Lanes {
    fn describe(&self) -> String {
        let Self { lanes, block_size, window } = self;
        format!("lanes(lanes={lanes}, block_size={block_size}, shuffle_window={window})")
    }

    fn plan(&self, spec: &EpochSpec) -> Result<Plan> {
        check_positive("number of lanes", self.lanes)?;
        check_positive("block size", self.block_size)?;
        check_positive("shuffle window", self.window)?;
        if self.lanes > MOST_LANES {
            let message = format!("{} lanes are past the limit of {MOST_LANES}", self.lanes);
            return Err(Error::new(ErrorKind::Limit, message));
        }
        let (epoch, topology) = (Epoch::new(self, spec), spec.topology());
        let stride = greatest_common_divisor(self.lanes, topology.world_size().into());
        let own = (u64::from(topology.rank()) % stride..self.lanes).step_by(stride as usize);
        let for_runs = epoch.clone();
        let runs = Runs {
            count: self.lanes / stride,
            window: epoch.window,
            readers: u64::from(topology.world_size()) / stride,
            find: Box::new(move |positions, is_first, runs| {
                own.clone().for_each(|lane| for_runs.runs(lane, &positions, is_first, runs));
            }),
        };
        let map =
            move |positions: &mut [u64]| positions.iter_mut().for_each(|at| *at = epoch.index(*at));
        Ok(Plan::from_order(spec, spec.dataset_len(), map).with_runs(runs))
    }
}

/// The shuffled blocks lie end to end, and each lane takes an equal stretch of these *slots*.
#[derive(Clone)]
struct Epoch {
    len: u64,
    lanes: u64,
    block_size: u64,
    window: u64,
    key: Key,
    full_blocks: Permutation,
    /// The slots of the block that is left over.
    short: Range<u64>,
}

impl Epoch {
    fn new(&Lanes { lanes, block_size, window }: &Lanes, spec: &EpochSpec) -> Self {
        let (len, key) = (spec.dataset_len(), spec.key(Purpose::Order));
        let (full, window) = (len / block_size, window.min(len.div_ceil(lanes)).max(1));
        let short = key.with(1).rng().below(full.saturating_add(1)) * block_size;
        let (full_blocks, short) =
            (Permutation::keyed(full, key.with(0)), short..short + len % block_size);
        Self { len, lanes, block_size, window, key, full_blocks, short }
    }

    fn slots(&self, lane: u64) -> Range<u64> {
        let start = |lane: u64| lane * (self.len / self.lanes) + lane.min(self.len % self.lanes);
        start(lane)..start(lane + 1)
    }

    /// The window of a lane's turn number `turn`. The lanes' windows end at different turns, so that
    /// they do not all need new data at once.
    fn window(&self, lane: u64, turn: u64) -> Range<u64> {
        let Range { start: first, end: last } = self.slots(lane);
        let offset = match self.window < last - first {
            true => self.key.with(2).with(lane).rng().below(self.window),
            false => 0,
        };
        let end = (turn + (self.window - (turn + offset) % self.window)).min(u64::MAX - first);
        (first + end.saturating_sub(self.window)).min(last)..(first + end).min(last)
    }

    /// The indices of `slot` and of those after it, as far as they are consecutive.
    fn run(&self, slot: u64) -> Range<u64> {
        let (size, short) = (self.block_size, &self.short);
        let (first, len, offset) = if short.contains(&slot) {
            (self.len / size * size, short.end - short.start, slot - short.start)
        } else {
            let slot = if slot < short.start { slot } else { slot - (short.end - short.start) };
            (self.full_blocks.get(slot / size) * size, size, slot % size)
        };
        let entry = self.key.with(3).with(first).rng().below(len);
        match offset.checked_sub(len - entry) {
            None => first + entry + offset..first + len,
            Some(offset) => first + offset..first + entry,
        }
    }

    fn index(&self, position: u64) -> u64 {
        let (lane, turn) = (position % self.lanes, position / self.lanes);
        let Range { start, end } = self.window(lane, turn);
        let shuffle = Permutation::keyed(end - start, self.key.with(4).with(start));
        self.run(start + shuffle.get(self.slots(lane).start + turn - start)).start
    }

    /// Those of the windows that a lane enters within `positions`.
    fn runs(&self, lane: u64, positions: &Range<u64>, is_first: bool, runs: &mut Vec<Run>) {
        let turns = |before: u64| before.saturating_sub(lane).div_ceil(self.lanes);
        let (first, end) = (turns(positions.start), turns(positions.end.min(self.len)));
        let Range { start: lane_start, end: last } = self.slots(lane);
        let entered = |turns: u64| {
            turns.checked_sub(1).map_or(lane_start, |turn| self.window(lane, turn).end)
        };
        let mut slots =
            if is_first { self.window(lane, first).start } else { entered(first) }..entered(end);
        while !slots.is_empty() {
            let run = self.run(slots.start);
            let up_to = |slot: u64| run.end.min(run.start.saturating_add(slot - slots.start));
            runs.push(Run { soon: run.start..up_to(slots.end), end: up_to(last) });
            slots.start += run.end - run.start;
        }
    }
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
