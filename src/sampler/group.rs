//! Batches of neighbours, for data sorted by size or aspect ratio.

use super::base::check_positive;
use super::index_batch::check_rows;
use super::{EpochSpec, Plan, Sampler};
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
        let (len, seats) = (spec.dataset_len(), spec.seats().check()?);
        let per_step = seats.count();
        let rows = if train { len / per_step } else { len.div_ceil(per_step) };
        check_rows(size.min(rows))?;
        let (full_steps, short) = (rows / size, rows % size);
        let has_short = short > u64::from(train) && !spec.drop_last();
        let full_groups = full_steps * per_step;
        let key = spec.key(Purpose::Order);
        let shuffles = train.then(|| {
            (
                Permutation::keyed(full_groups, key.with(0)),
                Permutation::keyed(per_step, key.with(1)),
            )
        });
        let steps = (full_steps + u64::from(has_short)).saturating_mul(seats.accumulation);
        Ok(Plan::from_batches(spec, steps, move |step, batch| {
            let (step, seat) = seats.of_step(step);
            let (first, count) = if step < full_steps {
                let slot = step * per_step + seat;
                (shuffles.as_ref().map_or(slot, |(full, _)| full.get(slot)) * size, size)
            } else {
                let group = shuffles.as_ref().map_or(seat, |(_, short)| short.get(seat));
                (full_groups * size + group * short, short)
            };
            let index = |position: u64| position.min(len - 1);
            for position in first..first + count {
                batch.push(index(position), position, position < len);
            }
            batch.set_reference(index(first).midpoint(index(first + count - 1)));
        })
        .with_layout(format!("{}, drop_last={}", seats.layout(), spec.drop_last())))
    }
}
