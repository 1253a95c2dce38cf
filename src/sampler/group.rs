//! Batches of neighbours, for data sorted by size or aspect ratio.

use super::plan::check_rows;
use super::{EpochSpec, Plan, Sampler, check_positive};
use crate::Result;
use crate::rng::{Permutation, Purpose};

/// Keeps runs of consecutive indices together: a batch is a group, whatever the batch size.
///
/// As many full groups are made as divide evenly among the ranks, and what is left becomes one
/// shorter, last group per rank. Each batch has a [reference](super::IndexBatch::reference),
/// the index midway between its first and its last.
#[derive(Clone, Debug)]
pub struct Group {
    size: u64,
    train: bool,
}

impl Group {
    /// Shuffles the groups among the ranks each epoch. The length is cut to a multiple of the
    /// world size, and last groups of a single sample are dropped.
    pub fn train(group_size: usize) -> Self {
        Self { size: group_size as u64, train: true }
    }

    /// Deals the groups in order, and pads with the last index, marked invalid.
    pub fn eval(group_size: usize) -> Self {
        Self { size: group_size as u64, train: false }
    }
}

impl Sampler for Group {
    fn describe(&self) -> String {
        let mode = if self.train { "train" } else { "eval" };
        format!("group(group_size={}, mode={mode})", self.size)
    }

    fn plan(&self, spec: &EpochSpec) -> Result<Plan> {
        let Self { size, train } = *self;
        check_positive("group size", size)?;
        let (len, (rank, world)) = (spec.dataset_len(), spec.rank_and_world());
        let rows = if train { len / world } else { len.div_ceil(world) };
        check_rows(size.min(rows))?;
        let (full_steps, short) = (rows / size, rows % size);
        let has_short = short > u64::from(train) && !spec.drop_last();
        let full_groups = full_steps * world;
        let key = spec.key(Purpose::Order);
        let shuffles = train.then(|| {
            (Permutation::keyed(full_groups, key.with(0)), Permutation::keyed(world, key.with(1)))
        });
        Ok(Plan::from_batches(spec, full_steps + u64::from(has_short), move |step, batch| {
            let (first, count) = if step < full_steps {
                let slot = step * world + rank;
                (shuffles.as_ref().map_or(slot, |(full, _)| full.get(slot)) * size, size)
            } else {
                let group = shuffles.as_ref().map_or(rank, |(_, short)| short.get(rank));
                (full_groups * size + group * short, short)
            };
            let index = |position: u64| position.min(len - 1);
            for position in first..first + count {
                batch.push(index(position), position, position < len);
            }
            batch.set_reference(index(first).midpoint(index(first + count - 1)));
        })
        .with_layout(format!("ranks={world}, drop_last={}", spec.drop_last())))
    }
}
