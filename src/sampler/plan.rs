//! One rank's batches for one epoch.

use std::fmt;
use std::ops::Range;

use super::order::{MidStep, Order};
use super::runs::Runs;
use super::spec::Seats;
use super::{EpochSpec, IndexBatch};
use crate::{Error, ErrorKind, KeyedRng, Result};

/// Leaves room for padding and for the ranks' strides, so that positions cannot overflow.
const MAX_LEN: u64 = 1 << 63;
/// Where a batch's samples were chosen to go together, the first stand-ins come from it.
const TRIES_WITHIN_BATCH: u64 = 8;

type FillBatch = dyn Fn(u64, &mut IndexBatch) + Send + Sync;

/// One rank's batches for one epoch. It is immutable, and any step can be asked for at any time.
pub struct Plan {
    shape: Shape,
    dataset_len: u64,
    seats: Seats,
    /// What must stay the same for a mid-epoch resume; `None` if anything may change.
    layout: Option<String>,
    runs: Option<Runs>,
}

enum Shape {
    Order(Order),
    Batches { steps: u64, skipped: u64, rows: u64, fill: Box<FillBatch> },
}

impl Plan {
    /// A plan from one order of `len` positions for all ranks; rank `r` takes positions `r`,
    /// `r + world`, and so on. Such a plan can be resumed on any number of ranks.
    ///
    /// `map` replaces each position, all below `len`, by its dataset index. The order is cut to
    /// a multiple of the world size, times the [accumulation](EpochSpec::with_accumulation),
    /// unless you [`extend`](Self::extend) it.
    pub fn from_order(
        spec: &EpochSpec,
        len: u64,
        map: impl Fn(&mut [u64]) + Send + Sync + 'static,
    ) -> Self {
        let shape = Shape::Order(Order::new(spec, len, Box::new(map)));
        Self {
            shape,
            dataset_len: spec.dataset_len(),
            seats: spec.seats(),
            layout: None,
            runs: None,
        }
    }

    /// A plan of `steps` batches, where `fill` adds this rank's rows for a step. Within an
    /// epoch, such a plan can be resumed only with the same world size and batch settings.
    ///
    /// Under [accumulation](EpochSpec::accumulation), `steps` must be a multiple of it.
    pub fn from_batches(
        spec: &EpochSpec,
        steps: u64,
        fill: impl Fn(u64, &mut IndexBatch) + Send + Sync + 'static,
    ) -> Self {
        let rows = spec.dataset_len().div_ceil(spec.seats().ranks);
        Self {
            shape: Shape::Batches { steps, skipped: 0, rows, fill: Box::new(fill) },
            dataset_len: spec.dataset_len(),
            seats: spec.seats(),
            layout: Some(describe_layout(spec)),
            runs: None,
        }
    }

    /// Sets whether an order is padded from its front with invalid rows, not cut, to fit the
    /// ranks. A plan of whole batches stays as it is.
    #[must_use]
    pub fn extend(mut self, extend: bool) -> Self {
        if let Shape::Order(order) = &mut self.shape {
            order.set_extend(extend);
        }
        self
    }

    pub(super) fn defined_from(mut self, position: u64) -> Self {
        if let Shape::Order(order) = &mut self.shape {
            order.first_defined = Some(position);
        }
        self
    }

    pub(super) fn with_runs(self, runs: impl Into<Option<Runs>>) -> Self {
        Self { runs: runs.into(), ..self }
    }

    /// `None` if the order jumps all over the dataset, for all that is known.
    pub(crate) fn runs(&self) -> Option<&Runs> {
        self.runs.as_ref()
    }

    /// The length of the one order that all ranks share, if it is such a plan.
    pub(crate) fn order_len(&self) -> Option<u64> {
        match &self.shape {
            Shape::Order(order) if self.layout.is_none() => Some(order.len),
            _ => None,
        }
    }

    /// The index at a position of that order.
    pub(crate) fn index_at(&self, position: u64) -> Result<u64> {
        let mut index = [position];
        if let Shape::Order(order) = &self.shape {
            (order.map)(&mut index);
        }
        let out_of_range = || crate::dataset::out_of_range(index[0], self.dataset_len);
        Some(index[0]).filter(|&index| index < self.dataset_len).ok_or_else(out_of_range)
    }

    /// Whether a mix made this very plan, so that the cursor counts the mix's own positions.
    pub(super) fn is_mix(&self) -> bool {
        matches!(&self.shape, Shape::Order(order) if order.first_defined.is_some())
    }

    /// For batches that depend on fewer settings than [`from_batches`](Self::from_batches) assumes.
    pub(super) fn with_layout(self, layout: String) -> Self {
        Self { layout: Some(layout), ..self }
    }

    /// Deals the order among the ranks of one machine, which is number `machine` of the job.
    pub(super) fn per_machine(mut self, spec: &EpochSpec, machine: u64) -> Self {
        let topology = spec.topology();
        if let Shape::Order(order) = &mut self.shape {
            order.set_machine(topology, machine);
        }
        self.layout =
            Some(format!("{}, local_ranks={}", describe_layout(spec), topology.local_size()));
        self
    }

    /// The number of batches, the same on every rank.
    pub fn steps(&self) -> u64 {
        self.remaining().end
    }

    /// Whether the batch of `step` is the last of its optimizer step. Without
    /// [accumulation](EpochSpec::with_accumulation), every batch is.
    pub fn ends_optimizer_step(&self, step: u64) -> bool {
        step % self.seats.accumulation == self.seats.accumulation - 1
    }

    /// Refuses a plan that is not whole optimizer steps of the loader's `accumulation`.
    pub(super) fn check_accumulation(&self, accumulation: Option<usize>) -> Result<()> {
        let (steps, planned) = (self.steps(), self.seats.check()?.accumulation);
        match accumulation {
            Some(wanted) if wanted as u64 != planned => Err(Error::config(format!(
                "the sampler planned for an accumulation of {planned}, but `accumulate` is \
                 {wanted}: it must plan from the spec that it is given"
            ))),
            _ if steps % planned != 0 => Err(Error::config(format!(
                "the sampler makes {steps} batches an epoch, which is no multiple of \
                 `accumulate`, {planned}"
            ))),
            _ => Ok(()),
        }
    }

    /// The batch of one step.
    pub fn batch(&self, step: u64) -> Result<IndexBatch> {
        if !self.remaining().contains(&step) {
            let steps = self.steps();
            return Err(Error::config(format!("no step {step} in an epoch of {steps} steps")));
        }
        let too_long = matches!(&self.shape, Shape::Order(order) if order.len > MAX_LEN);
        if too_long || self.dataset_len > MAX_LEN {
            let message = "a dataset or an epoch holds at most 2^63 samples";
            return Err(Error::new(ErrorKind::Limit, message));
        }
        self.check_accumulation(None)?;
        let batch = match &self.shape {
            Shape::Order(order) => order.batch(step)?,
            Shape::Batches { fill, .. } => {
                let mut batch = IndexBatch::default();
                fill(step, &mut batch);
                batch
            }
        };
        match batch.indices.iter().max() {
            None => Err(Error::config(format!("the sampler's batch for step {step} is empty"))),
            Some(&index) if index >= self.dataset_len => {
                Err(crate::dataset::out_of_range(index, self.dataset_len).context("the sampler"))
            }
            Some(_) => Ok(batch),
        }
    }

    /// The steps still to be delivered.
    pub(crate) fn remaining(&self) -> Range<u64> {
        match &self.shape {
            Shape::Order(order) => order.steps(),
            Shape::Batches { steps, skipped, .. } => *skipped..*steps,
        }
    }

    /// This rank's rows in a whole epoch; an estimate for a plan of whole batches.
    pub(crate) fn epoch_rows(&self) -> u64 {
        match &self.shape {
            Shape::Order(order) => order.epoch_rows(),
            Shape::Batches { rows, .. } => *rows,
        }
    }

    /// The rows still to be delivered. A plan of whole batches has to make them all.
    #[cfg_attr(not(feature = "burn"), allow(dead_code))]
    pub(crate) fn remaining_rows(&self) -> Result<u64> {
        match &self.shape {
            Shape::Order(order) => Ok(order.remaining_rows()),
            Shape::Batches { .. } => {
                self.remaining().map(|step| Ok(self.batch(step)?.indices.len() as u64)).sum()
            }
        }
    }

    /// The sample that stands in for a bad one of `batch`, after `tries` others have failed too.
    pub(crate) fn stand_in(&self, batch: &IndexBatch, tries: u64, rng: &mut KeyedRng) -> u64 {
        match &self.shape {
            // Drawn through the order, so that a sample of weight 0 never shows up.
            Shape::Order(order) => {
                let first = order.first_defined.unwrap_or(0);
                let mut drawn = [first + rng.below(order.len - first)];
                (order.map)(&mut drawn);
                drawn[0]
            }
            Shape::Batches { .. } if tries < TRIES_WITHIN_BATCH => {
                batch.indices[rng.below(batch.indices.len() as u64) as usize]
            }
            Shape::Batches { .. } => rng.below(self.dataset_len),
        }
    }

    pub(super) fn layout(&self) -> Option<&str> {
        self.layout.as_deref()
    }

    /// The cursor's position before `step`. A plan of whole batches counts steps, which is
    /// enough to resume within an optimizer step.
    pub(super) fn before(&self, step: u64) -> (u64, Option<MidStep>) {
        match &self.shape {
            Shape::Order(order) => order.before(step),
            Shape::Batches { .. } => (step, None),
        }
    }

    pub(super) fn skip_to(&mut self, position: u64, mid_step: Option<MidStep>) -> Result<()> {
        match &mut self.shape {
            Shape::Order(order) if position <= order.len => order.skip_to(position, mid_step)?,
            Shape::Batches { steps, skipped, .. } if position <= *steps => *skipped = position,
            _ => {
                let message = format!("the state's position {position} is past its epoch's end");
                return Err(Error::new(ErrorKind::Mismatch, message));
            }
        }
        Ok(())
    }

    /// Keeps a range of this rank's remaining rows; a second call narrows the first.
    #[cfg_attr(not(feature = "burn"), allow(dead_code))]
    pub(crate) fn keep_rows(&mut self, rows: &Range<u64>) -> Result<()> {
        let Shape::Order(order) = &mut self.shape else {
            let message = "a sampler that makes whole batches cannot be sliced by position";
            return Err(Error::new(ErrorKind::Unsupported, message));
        };
        if self.seats.accumulation > 1 {
            let message = "a loader with `accumulate` cannot be sliced by position, because a \
                           slice would not be whole optimizer steps";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        order.keep_rows(rows);
        Ok(())
    }
}

/// Saved states hold this text.
fn describe_layout(spec: &EpochSpec) -> String {
    let (ranks, size, drop_last) = (spec.seats().layout(), spec.batch_size(), spec.drop_last());
    format!("{ranks}, batch_size={size}, drop_last={drop_last}")
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan").field("steps", &self.steps()).finish_non_exhaustive()
    }
}
