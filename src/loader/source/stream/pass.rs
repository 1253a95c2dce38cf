//! The jobs of one pass over a stream.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, MutexGuard};

use super::block::Window;
use super::course::Course;
use super::dealer::{DRY, Dealer};
use super::dealt::{Dealt, Hand, Spares};
use super::supply::FirstSamples;
use crate::batch::{Cursor, Hint, StreamState};
use crate::loader::source::crew::Crew;
use crate::loader::source::job::{Job, Keys, Label, Progress, Skipped, Turn};
use crate::sampler::IndexBatch;
use crate::{Error, Result, State};

/// Positions for rows that only fill up, which no sample's can reach.
const FILLING: u64 = 1 << 63;

/// Hears of each window that is entered.
type Keep<'a> = dyn Fn(&Arc<Window>) + 'a;

/// The lanes, which outlast a pass if the stream goes on in the next.
pub(super) struct Open {
    pub dealer: Dealer,
    /// Where it stands, if that is between two passes.
    pub at: Option<Cursor>,
    /// Of the restart that it was last used after.
    pub first_serial: u64,
}

/// One batch's rows, and where they leave the lanes.
pub(super) struct Taken {
    hand: Hand,
    positions: Vec<u64>,
    skipped: Skipped,
    reached: u64,
    hints: Vec<Hint>,
}

pub(super) struct Pass<'a> {
    pub course: &'a Course,
    pub crew: &'a Crew,
    pub open: MutexGuard<'a, Option<Open>>,
    pub spares: Arc<FirstSamples>,
    pub keep: Box<Keep<'a>>,
    pub start: State,
    pub cursor: Cursor,
    pub steps: Range<u64>,
    pub keys: Keys,
    pub skip_budget: u64,
    pub ahead: VecDeque<Taken>,
}

impl Iterator for Pass<'_> {
    type Item = Result<Turn>;

    fn next(&mut self) -> Option<Self::Item> {
        let Some(step) = self.steps.next() else {
            let is_endless = self.course.calendar.steps.is_some();
            self.open.as_mut()?.at = is_endless.then(|| self.cursor.next_epoch());
            return None;
        };
        Some(self.turn(step))
    }
}

impl Pass<'_> {
    fn take(&mut self) -> Result<Taken> {
        let Self { course, crew, open, spares, keep, skip_budget, .. } = self;
        let Open { dealer, .. } = open.as_mut().ok_or_else(|| Error::config("no lane is open"))?;
        let mut skipped = Skipped::default();
        let mut entered = |window: &Arc<Window>, is_new| {
            keep(window);
            skipped.enter(window.failures.iter().filter(|_| is_new), *skip_budget)
        };
        let (hand, positions) = dealer.deal(
            course.calendar.spec.batch_size(),
            course.plan.row_len,
            crew,
            &mut entered,
        )?;
        let needs_spares =
            *skip_budget > 0 || course.ranks.is_some() || course.calendar.accumulation() > 1;
        if course.plan.is_live() && needs_spares {
            spares.offer(&hand);
        }
        let lanes = dealer.lanes.iter().filter(|_| !course.plan.is_live() && dealer.reached != DRY);
        let hints = lanes.map(|lane| lane.hint).filter(|hint| hint.before > 0).collect();
        Ok(Taken { hand, positions, skipped, reached: dealer.reached, hints })
    }

    fn turn(&mut self, step: u64) -> Result<Turn> {
        let spec = &self.course.calendar.spec;
        let (size, accumulation) = (spec.batch_size(), self.course.calendar.accumulation());
        let (starts_optimizer_step, is_alone) =
            (step.is_multiple_of(accumulation), spec.topology().world_size() == 1);
        let mut taken = self.ahead.pop_front().map_or_else(|| self.take(), Ok)?;
        if spec.drop_last() && starts_optimizer_step {
            self.ahead = (1..accumulation).map(|_| self.take()).collect::<Result<_>>()?;
        }
        let goes_on = match spec.drop_last() {
            _ if !starts_optimizer_step => true,
            true => self.ahead.back().unwrap_or(&taken).positions.len() == size,
            false => !taken.positions.is_empty(),
        };
        if self.course.calendar.steps.is_some() && !is_alone && taken.positions.len() < size {
            return Err(Error::data(
                "the live source has ended, but under `steps_per_epoch` the other ranks go on; \
                 `single_pass` ends them together",
            ));
        } else if !goes_on && is_alone {
            self.steps = step..step;
            self.ahead.drain(..).for_each(|later| taken.skipped.append(later.skipped));
            return self.course.end(self.cursor, taken.skipped).map(Turn::End);
        }
        let rows = self.rows(&taken, if is_alone && accumulation == 1 { 0 } else { size })?;
        let Taken { hand, skipped, reached, hints, .. } = taken;
        let samples = Arc::new(Dealt { hand, spares: Arc::clone(&self.spares) as _ });
        let label = self.label(step, hints, Progress { skipped, reached, goes_on });
        Ok(Turn::Job(Job { rows, samples, keys: self.keys, label, ahead: None }))
    }

    fn rows(&self, Taken { hand, positions, .. }: &Taken, filled_to: usize) -> Result<IndexBatch> {
        let (topology, start) = (
            self.course.calendar.spec.topology(),
            self.course.calendar.start_of(self.cursor.epoch),
        );
        let in_turn = |row: usize| {
            let in_step =
                row as u64 * u64::from(topology.world_size()) + u64::from(topology.rank());
            self.cursor.position.wrapping_add(in_step)
        };
        let mut rows = IndexBatch::with_room(positions.len());
        for (row, position) in positions.iter().enumerate() {
            let position = if self.course.plan.is_live() {
                in_turn(row)
            } else {
                position.wrapping_sub(start)
            };
            rows.push(hand.index(row).unwrap_or_default(), position, true);
        }
        for row in positions.len()..filled_to {
            let hand = if positions.is_empty() { self.spares.get()? } else { hand };
            let index = hand.index(row % hand.ends.len()).unwrap_or_default();
            rows.push(index, FILLING | in_turn(row), false);
        }
        Ok(rows)
    }

    fn label(&mut self, step: u64, hints: Vec<Hint>, progress: Progress) -> Label {
        let (course, mut stream) = (self.course, StreamState { hints, ..StreamState::default() });
        let Course { plan, calendar, .. } = course;
        if calendar.steps.is_none() && !plan.is_live() {
            stream.taken = (0..plan.seat.lanes).map(course.taken(&self.start)).collect();
            course.advance(&mut stream.taken, plan.seat.group, progress.reached);
        }
        calendar.label(&mut self.cursor, step, stream, progress)
    }
}
