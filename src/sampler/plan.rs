//! One rank's batches for one epoch.

use std::fmt;
use std::ops::Range;

use super::EpochSpec;
use crate::{Error, ErrorKind, KeyedRng, Result};

/// Leaves room for padding and for the ranks' strides, so that positions cannot overflow.
const MAX_LEN: u64 = 1 << 63;
/// A batch's index lists are allocated before any limit on bytes applies.
const MAX_BATCH_ROWS: u64 = 1 << 28;
/// Where a batch's samples were chosen to go together, the first stand-ins come from it.
const TRIES_WITHIN_BATCH: u64 = 8;

/// The indices of one batch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IndexBatch {
    pub(crate) indices: Vec<u64>,
    pub(crate) valid: Vec<bool>,
    pub(crate) positions: Vec<u64>,
    pub(crate) reference: Option<u64>,
}

impl IndexBatch {
    /// Adds a row. Its `position` keys the sample's random generator, so it should be unique in
    /// the epoch over all ranks. A row that only fills up is not `valid`.
    pub fn push(&mut self, index: u64, position: u64, valid: bool) {
        self.indices.push(index);
        self.positions.push(position);
        self.valid.push(valid);
    }

    /// Names the sample that the others of this batch should be fitted to.
    pub fn set_reference(&mut self, index: u64) {
        self.reference = Some(index);
    }

    /// Each row's index in the dataset.
    pub fn indices(&self) -> &[u64] {
        &self.indices
    }

    /// Whether each row counts.
    pub fn valid(&self) -> &[bool] {
        &self.valid
    }

    /// Each row's position in the epoch.
    pub fn positions(&self) -> &[u64] {
        &self.positions
    }

    /// The group's reference index, under the group sampler.
    pub fn reference(&self) -> Option<u64> {
        self.reference
    }
}

type MapPositions = dyn Fn(&mut [u64]) + Send + Sync;
type FillBatch = dyn Fn(u64, &mut IndexBatch) + Send + Sync;

/// One rank's batches for one epoch. It is immutable, and any step can be asked for at any time.
pub struct Plan {
    shape: Shape,
    dataset_len: u64,
    /// What must stay the same for a mid-epoch resume; `None` if anything may change.
    layout: Option<String>,
}

enum Shape {
    Order(Order),
    Batches { steps: u64, skipped: u64, rows: u64, fill: Box<FillBatch> },
}

/// One sequence, dealt to the ranks like cards.
struct Order {
    len: u64,
    map: Box<MapPositions>,
    extend: bool,
    drop_last: bool,
    batch_size: u64,
    rank: u64,
    ranks: u64,
    /// Positions that were delivered before a resume.
    start: u64,
    /// This rank's rows from `start` on.
    rows: u64,
    /// Sets apart the positions of machines that each deal an order of their own.
    position_offset: u64,
    /// `map` knows no position before this one.
    first_defined: u64,
}

impl Order {
    fn deal_from(&mut self, start: u64) {
        let left = self.len - start;
        self.start = start;
        self.set_rows(if self.extend { left.div_ceil(self.ranks) } else { left / self.ranks });
    }

    fn set_rows(&mut self, rows: u64) {
        self.rows = if self.drop_last { rows - rows % self.batch_size } else { rows };
    }

    fn steps(&self) -> Range<u64> {
        let first = self.start / self.ranks / self.batch_size;
        first..first + self.rows.div_ceil(self.batch_size)
    }

    fn batch(&self, step: u64) -> Result<IndexBatch> {
        let first = (step - self.steps().start) * self.batch_size;
        let count = self.batch_size.min(self.rows - first);
        check_rows(count)?;
        let mut positions: Vec<u64> =
            (first..first + count).map(|row| self.start + row * self.ranks + self.rank).collect();
        let valid = positions.iter().map(|&position| position < self.len).collect();
        let mut indices = positions.clone();
        // Only a rank's last row can be padding, which wraps to the front of the order.
        if let Some(last) = indices.last_mut() {
            *last %= self.len;
        }
        (self.map)(&mut indices);
        positions.iter_mut().for_each(|at| *at = at.wrapping_add(self.position_offset));
        Ok(IndexBatch { indices, valid, positions, reference: None })
    }
}

pub(super) fn check_rows(rows: u64) -> Result<()> {
    if rows > MAX_BATCH_ROWS {
        let message = format!("a batch of {rows} rows is past the limit of {MAX_BATCH_ROWS}");
        return Err(Error::new(ErrorKind::Limit, message));
    }
    Ok(())
}

impl Plan {
    /// A plan from one order of `len` positions for all ranks; rank `r` takes positions `r`,
    /// `r + world`, and so on. Such a plan can be resumed on any number of ranks.
    ///
    /// `map` replaces each position, all below `len`, by its dataset index. The order is cut to
    /// a multiple of the world size, unless you [`extend`](Self::extend) it.
    pub fn from_order(
        spec: &EpochSpec,
        len: u64,
        map: impl Fn(&mut [u64]) + Send + Sync + 'static,
    ) -> Self {
        let (rank, ranks) = spec.rank_and_world();
        let mut order = Order {
            len,
            map: Box::new(map),
            extend: false,
            drop_last: spec.drop_last(),
            batch_size: spec.batch_size() as u64,
            rank,
            ranks,
            start: 0,
            rows: 0,
            position_offset: 0,
            first_defined: 0,
        };
        order.deal_from(0);
        Self { shape: Shape::Order(order), dataset_len: spec.dataset_len(), layout: None }
    }

    /// A plan of `steps` batches, where `fill` adds this rank's rows for a step. Within an
    /// epoch, such a plan can be resumed only with the same world size and batch settings.
    pub fn from_batches(
        spec: &EpochSpec,
        steps: u64,
        fill: impl Fn(u64, &mut IndexBatch) + Send + Sync + 'static,
    ) -> Self {
        let rows = spec.dataset_len().div_ceil(spec.rank_and_world().1);
        Self {
            shape: Shape::Batches { steps, skipped: 0, rows, fill: Box::new(fill) },
            dataset_len: spec.dataset_len(),
            layout: Some(describe_layout(spec)),
        }
    }

    /// Sets whether an order is padded from its front with invalid rows, not cut, to fit the
    /// ranks. A plan of whole batches stays as it is.
    #[must_use]
    pub fn extend(mut self, extend: bool) -> Self {
        if let Shape::Order(order) = &mut self.shape {
            order.extend = extend;
            order.deal_from(order.start);
        }
        self
    }

    pub(super) fn defined_from(mut self, position: u64) -> Self {
        if let Shape::Order(order) = &mut self.shape {
            order.first_defined = position;
        }
        self
    }

    /// For batches that depend on fewer settings than [`from_batches`](Self::from_batches) assumes.
    pub(super) fn with_layout(self, layout: String) -> Self {
        Self { layout: Some(layout), ..self }
    }

    /// Deals the order among the ranks of one machine, which is number `machine` of the job.
    pub(super) fn per_machine(mut self, spec: &EpochSpec, machine: u64) -> Self {
        let topology = spec.topology();
        if let Shape::Order(order) = &mut self.shape {
            (order.rank, order.ranks) =
                (topology.local_rank().into(), topology.local_size().into());
            order.position_offset = machine.wrapping_mul(order.len.wrapping_add(order.ranks));
            order.deal_from(0);
        }
        self.layout =
            Some(format!("{}, local_ranks={}", describe_layout(spec), topology.local_size()));
        self
    }

    /// The number of batches, the same on every rank.
    pub fn steps(&self) -> u64 {
        self.remaining().end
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
            Shape::Order(order) => order.start / order.ranks + order.rows,
            Shape::Batches { rows, .. } => *rows,
        }
    }

    /// The rows still to be delivered. A plan of whole batches has to make them all.
    pub(crate) fn remaining_rows(&self) -> Result<u64> {
        match &self.shape {
            Shape::Order(order) => Ok(order.rows),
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
                let mut drawn = [order.first_defined + rng.below(order.len - order.first_defined)];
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

    /// The cursor's position once `step`, which is not the last, has been delivered.
    pub(super) fn position_after(&self, step: u64) -> u64 {
        match &self.shape {
            Shape::Order(order) => {
                order.start + (step + 1 - order.steps().start) * order.batch_size * order.ranks
            }
            Shape::Batches { .. } => step + 1,
        }
    }

    pub(super) fn skip_to(&mut self, position: u64) -> Result<()> {
        match &mut self.shape {
            Shape::Order(order) if position <= order.len => order.deal_from(position),
            Shape::Batches { steps, skipped, .. } if position <= *steps => *skipped = position,
            _ => {
                let message = format!("the state's position {position} is past its epoch's end");
                return Err(Error::new(ErrorKind::Mismatch, message));
            }
        }
        Ok(())
    }

    /// Keeps a range of this rank's remaining rows.
    pub(super) fn keep_rows(&mut self, rows: &Range<u64>) -> Result<()> {
        let Shape::Order(order) = &mut self.shape else {
            let message = "a sampler that makes whole batches cannot be sliced by position";
            return Err(Error::new(ErrorKind::Unsupported, message));
        };
        let end = rows.end.min(order.rows);
        let start = rows.start.min(end);
        order.start += start * order.ranks;
        order.set_rows(end - start);
        Ok(())
    }
}

/// Saved states hold this text.
fn describe_layout(spec: &EpochSpec) -> String {
    let (ranks, size, drop_last) = (spec.rank_and_world().1, spec.batch_size(), spec.drop_last());
    format!("ranks={ranks}, batch_size={size}, drop_last={drop_last}")
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan").field("steps", &self.steps()).finish_non_exhaustive()
    }
}
