//! One sequence of positions, dealt to the seats of each optimizer step like cards.

use std::fmt;
use std::ops::Range;

use super::index_batch::check_rows;
use super::spec::Seats;
use super::{EpochSpec, IndexBatch};
use crate::{Error, ErrorKind, Result, Topology};

type MapPositions = dyn Fn(&mut [u64]) + Send + Sync;

pub(super) struct Order {
    pub(super) len: u64,
    pub(super) map: Box<MapPositions>,
    extend: bool,
    drop_last: bool,
    batch_size: u64,
    seats: Seats,
    /// Sets apart the positions of machines that each deal an order of their own.
    position_offset: u64,
    /// Set by a mix: `map` knows no position before this one.
    pub(super) first_defined: Option<u64>,
    /// The positions in the optimizer steps that were finished before a resume.
    resumed_at: u64,
    /// This rank's batches of the next optimizer step that were delivered too.
    resumed_batches: u64,
    /// Which of a seat's remaining rows are dealt.
    kept: Range<u64>,
    /// Follows from the fields above, by `deal`.
    rest: Rest,
}

/// The part of an order that is still to be dealt.
#[derive(Clone, Copy, Default)]
struct Rest {
    start: u64,
    /// Each seat's rows.
    rows: u64,
    first_optimizer_step: u64,
}

impl Order {
    pub(super) fn new(spec: &EpochSpec, len: u64, map: Box<MapPositions>) -> Self {
        let mut order = Self {
            len,
            map,
            extend: false,
            drop_last: spec.drop_last(),
            batch_size: spec.batch_size() as u64,
            seats: spec.seats(),
            position_offset: 0,
            first_defined: None,
            resumed_at: 0,
            resumed_batches: 0,
            kept: 0..u64::MAX,
            rest: Rest::default(),
        };
        order.deal();
        order
    }

    pub(super) fn set_extend(&mut self, extend: bool) {
        self.extend = extend;
        self.deal();
    }

    /// Deals among the ranks of one machine, which is number `machine` of the job.
    pub(super) fn set_machine(&mut self, topology: Topology, machine: u64) {
        self.seats.rank = topology.local_rank().into();
        self.seats.ranks = topology.local_size().into();
        self.position_offset = machine.wrapping_mul(self.len.wrapping_add(self.seats.count()));
        self.deal();
    }

    fn deal(&mut self) {
        let (seats, left) = (self.seats.count(), self.len - self.resumed_at);
        let cut = |rows: u64| if self.drop_last { rows - rows % self.batch_size } else { rows };
        let rows = cut(if self.extend { left.div_ceil(seats) } else { left / seats });
        let end = self.kept.end.min(rows);
        let first = self.kept.start.min(end);
        let start = self.resumed_at.saturating_add(first.saturating_mul(seats));
        let first_optimizer_step = start / seats / self.batch_size;
        self.rest = Rest { start, rows: cut(end - first), first_optimizer_step };
    }

    /// The first position of one optimizer step, and the rows in each of its batches.
    fn optimizer_step(&self, number: u64) -> (u64, u64) {
        let Rest { start, rows, first_optimizer_step } = self.rest;
        let before =
            number.saturating_sub(first_optimizer_step).saturating_mul(self.batch_size).min(rows);
        let first = start.saturating_add(before.saturating_mul(self.seats.count()));
        (first, self.batch_size.min(rows - before))
    }

    pub(super) fn steps(&self) -> Range<u64> {
        let Rest { rows, first_optimizer_step: first, .. } = self.rest;
        let end = first + rows.div_ceil(self.batch_size);
        let batches = |steps: u64| steps.saturating_mul(self.seats.accumulation);
        batches(first) + self.resumed_batches..batches(end)
    }

    pub(super) fn batch(&self, step: u64) -> Result<IndexBatch> {
        let (number, seat) = self.seats.of_step(step);
        let (first, rows) = self.optimizer_step(number);
        check_rows(rows)?;
        let seats = self.seats.count();
        let mut positions: Vec<u64> = (0..rows).map(|row| first + row * seats + seat).collect();
        let valid = positions.iter().map(|&position| position < self.len).collect();
        let mut indices = positions.clone();
        // Only a seat's last row can be padding, which wraps to the front of the order.
        if let Some(last) = indices.last_mut() {
            *last %= self.len;
        }
        (self.map)(&mut indices);
        positions.iter_mut().for_each(|at| *at = at.wrapping_add(self.position_offset));
        Ok(IndexBatch { indices, valid, positions, ..IndexBatch::default() })
    }

    pub(super) fn epoch_rows(&self) -> u64 {
        let Rest { start, rows, .. } = self.rest;
        (start / self.seats.ranks).saturating_add(rows.saturating_mul(self.seats.accumulation))
    }

    pub(super) fn remaining_rows(&self) -> u64 {
        let rows = self.rest.rows;
        rows.saturating_mul(self.seats.accumulation)
            - self.resumed_batches * rows.min(self.batch_size)
    }

    /// The positions that all ranks have delivered before `step`, and how far into an optimizer
    /// step that is.
    pub(super) fn before(&self, step: u64) -> (u64, Option<MidStep>) {
        let (first, rows) = self.optimizer_step(step / self.seats.accumulation);
        let done = (step % self.seats.accumulation).saturating_mul(self.seats.ranks);
        let mid_step = (done > 0).then(|| MidStep { done, batches: self.seats.count(), rows });
        (first.saturating_add(done.saturating_mul(rows)), mid_step)
    }

    /// Goes on from the optimizer step that starts at `position`, or from within it.
    pub(super) fn skip_to(&mut self, position: u64, mid_step: Option<MidStep>) -> Result<()> {
        self.resumed_at = position;
        self.deal();
        let Some(then) = mid_step else { return Ok(()) };
        let (seats, rows) = (self.seats, self.rest.rows.min(self.batch_size));
        if (then.batches, then.rows) != (seats.count(), rows) || then.done % seats.ranks != 0 {
            let message = format!(
                "cannot resume in the middle of an optimizer step: the state was saved after \
                 {then}, which {} rank(s) that each accumulate {} batch(es) of {rows} rows cannot \
                 finish; keep the layout, or resume from a batch that ends an optimizer step",
                seats.ranks, seats.accumulation
            );
            return Err(Error::new(ErrorKind::Mismatch, message));
        }
        self.resumed_batches = then.done / seats.ranks;
        Ok(())
    }

    pub(super) fn keep_rows(&mut self, rows: &Range<u64>) {
        let within = |row: u64| self.kept.start.saturating_add(row).min(self.kept.end);
        self.kept = within(rows.start)..within(rows.end);
        self.deal();
    }
}

/// A point within an optimizer step. Batches are counted over all ranks.
#[derive(Clone, Copy, Debug)]
pub(super) struct MidStep {
    done: u64,
    batches: u64,
    rows: u64,
}

impl MidStep {
    /// A state's layout: that of the plan, and then this.
    pub(super) fn join(self, layout: Option<&str>) -> String {
        layout.map_or_else(|| self.to_string(), |layout| format!("{layout}; {self}"))
    }

    /// Undoes [`join`](Self::join). Any other layout is given back whole.
    pub(super) fn split(saved: &str) -> (Option<&str>, Option<Self>) {
        let (layout, last) = saved.rsplit_once("; ").map_or((None, saved), |(a, b)| (Some(a), b));
        match Self::parse(last) {
            Some(mid_step) => (layout, Some(mid_step)),
            None => (Some(saved), None),
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let words: Vec<_> = text.split(' ').collect();
        let [done, "of", batches, "batches", "of", rows, "rows"] = words[..] else { return None };
        let (done, batches, rows) = (done.parse().ok()?, batches.parse().ok()?, rows.parse().ok()?);
        (done < batches && rows > 0).then_some(Self { done, batches, rows })
    }

    /// Where the optimizer step began, given the state's position.
    pub(super) fn step_start(self, position: u64) -> Result<u64> {
        (self.done.checked_mul(self.rows).and_then(|done| position.checked_sub(done)))
            .ok_or_else(|| Error::data("the state's record of its optimizer step is damaged"))
    }
}

/// Saved states hold this text.
impl fmt::Display for MidStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} batches of {} rows", self.done, self.batches, self.rows)
    }
}
