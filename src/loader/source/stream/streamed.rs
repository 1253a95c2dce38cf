//! A stream as a [`Source`]: which lanes a pass uses, and what is kept from one to the next.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};

use futures::FutureExt;

use super::block::Window;
use super::course::Course;
use super::dealer::{DRY, Dealer};
use super::pass::{Open, Pass};
use super::vote::Standing;
use crate::batch::Cursor;
use crate::dataset::Traffic;
use crate::loader::source::crew::Crew;
use crate::loader::source::job::{Jobs, Keys, Label, Outline, Source, Verdict, Vote};
use crate::sys::lock::Lock;
use crate::{Error, Result, State};

pub(crate) struct Streamed {
    course: Arc<Course>,
    open: Mutex<Option<Open>>,
    delivered: Mutex<Delivered>,
}

/// What lets a live source go on from the latest batch, though it has run ahead of that.
#[derive(Default)]
struct Delivered {
    rows: u64,
    /// Those that were dealt, and end after the rows.
    windows: VecDeque<Arc<Window>>,
}

impl Streamed {
    pub(crate) fn new(course: Course) -> Self {
        Self { course: course.into(), open: Mutex::default(), delivered: Mutex::default() }
    }

    pub(crate) fn first_outline(&self) -> Result<Outline> {
        self.outline(self.course.calendar.first.cursor)
    }

    fn start_lanes(&self, start: &State, crew: &Crew) -> Result<Dealer> {
        let Course { plan, calendar, .. } = &*self.course;
        let (taken, stream) = (self.course.taken(start), start.stream.clone().unwrap_or_default());
        let epoch = calendar.steps.is_none().then_some(start.cursor.epoch);
        let start = |lane| {
            let hint = stream.hints.iter().find(|hint| hint.lane == lane).copied();
            plan.start(lane, taken(lane), hint, epoch, crew)
        };
        let lanes = plan.seat.own_lanes().filter(|&lane| taken(lane) != DRY).map(start);
        Ok(Dealer::new(plan.seat, lanes.collect::<Result<_>>()?, taken))
    }

    /// The lanes, at `start`.
    fn open_at(&self, start: &State, crew: &Crew) -> Result<MutexGuard<'_, Option<Open>>> {
        let mut open = self.open.locked();
        let dealer = match open.take() {
            // What was dealt and never delivered cannot be read again, so it was kept.
            Some(Open { mut dealer, first_serial, .. })
                if self.course.plan.is_live() && first_serial != crew.first_serial =>
            {
                let Delivered { rows, windows } = &mut *self.delivered.locked();
                let units = rows.saturating_mul(self.course.plan.row_len.into());
                dealer.lanes[0].rewind(units, std::mem::take(windows));
                Dealer::new(self.course.plan.seat, dealer.lanes, |_| *rows)
            }
            Some(open) if self.course.plan.is_live() || open.at == Some(start.cursor) => {
                open.dealer
            }
            stale => {
                drop(stale);
                self.start_lanes(start, crew)?
            }
        };
        *open = Some(Open { dealer, at: None, first_serial: crew.first_serial });
        Ok(open)
    }
}

impl Source for Streamed {
    fn outline(&self, from: Cursor) -> Result<Outline> {
        Ok(self.course.calendar.outline(from))
    }

    fn jobs<'a>(&'a self, from: Cursor, crew: &'a Crew) -> Result<Jobs<'a>> {
        let (course, Outline { start, steps, skip_budget, .. }) =
            (&*self.course, self.outline(from)?);
        let keep = move |window: &Arc<Window>| {
            if course.plan.is_live() {
                self.delivered.locked().windows.push_back(Arc::clone(window));
            }
        };
        Ok(Box::new(Pass {
            open: self.open_at(&start, crew)?,
            spares: Arc::clone(course.plan.spares(crew)),
            keep: Box::new(keep),
            keys: Keys::new(&course.calendar.spec.clone().with_epoch(from.epoch)),
            cursor: from,
            ahead: VecDeque::new(),
            course,
            crew,
            start,
            steps,
            skip_budget,
        }))
    }

    fn move_state(&self, state: &mut State, to: Cursor) {
        *state = self.course.calendar.state_at(to);
    }

    fn note_delivered(&self, label: &Label) {
        let Some(progress) = &label.progress else { return };
        self.course.calendar.note_delivered(label);
        let mut delivered = self.delivered.locked();
        delivered.rows = progress.reached.max(delivered.rows);
        let units = delivered.rows.saturating_mul(self.course.plan.row_len.into());
        let is_over = |window: &mut Arc<Window>| window.before < units && window.end <= units;
        while delivered.windows.pop_front_if(is_over).is_some() {}
    }

    fn vote(&self, next: Result<&Label, &Error>) -> Option<Vote> {
        let (ranks, course) = (self.course.ranks.as_ref()?, Arc::clone(&self.course));
        let label = match next {
            Ok(label) => label,
            Err(error) => {
                let (told, error) = (ranks.vote(Err(error)), error.clone());
                return Some(told.map(|_| Err(error)).boxed());
            }
        };
        let (Label { place, state_after, .. }, progress) = (label, label.progress.as_ref()?);
        let all = ranks.vote(Ok(Standing {
            place: [course.hash, place.epoch, place.step],
            group: course.plan.seat.group,
            reached: progress.reached,
            goes_on: progress.goes_on,
        }));
        let (mut state, skipped) = (state_after.clone(), progress.skipped.clone());
        let before = Cursor { epoch: place.epoch, position: place.position };
        let decide = move |all: Vec<Standing>| {
            let going_on = all.iter().filter(|standing| standing.goes_on).count();
            if going_on < if course.calendar.spec.drop_last() { all.len() } else { 1 } {
                return course.end(before, skipped).map(Verdict::End);
            }
            let taken = &mut Arc::make_mut(state.stream.get_or_insert_default()).taken;
            all.iter().for_each(|it| course.advance(taken, it.group, it.reached));
            Ok(Verdict::Deliver(state))
        };
        Some(all.map(|all| all.and_then(decide)).boxed())
    }

    fn traffic(&self) -> Option<Traffic> {
        Traffic::of(self.course.plan.stages.origin.links())
    }

    fn describe(&self, index: u64) -> String {
        self.course.plan.stages.origin.describe(index)
    }
}
