//! A stream as a [`Source`]: which lanes a pass uses, and what is kept from one to the next.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use futures::FutureExt;

use super::block::Window;
use super::course::{Course, queued};
use super::dealer::{DRY, Dealer};
use super::lane::Lane;
use super::origin::Route;
use super::pass::{Open, Pass};
use super::supply::{FirstSamples, Supply};
use super::vote::Standing;
use super::windowing::Shape;
use crate::batch::{Cursor, StreamState};
use crate::dataset::Traffic;
use crate::loader::source::crew::Crew;
use crate::loader::source::job::{Jobs, Keys, Label, Outline, Source, Verdict, Vote};
use crate::{Error, Result, State};

pub(crate) struct Streamed {
    course: Arc<Course>,
    open: Mutex<Option<Open>>,
    spares: OnceLock<Arc<FirstSamples>>,
    delivered: Mutex<Delivered>,
}

/// What lets the lanes go on from the latest batch, though they have run ahead of it.
#[derive(Default)]
struct Delivered {
    state: Arc<StreamState>,
    /// Of a live source: its rows, and the windows that were dealt and end after those.
    rows: u64,
    windows: VecDeque<Arc<Window>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Streamed {
    pub(crate) fn new(course: Course) -> Self {
        let lanes = course.seat.own_lanes().count() as u64;
        course.stages.origin.links().iter().for_each(|link| link.readers.store(lanes, Relaxed));
        let state = course.first.stream.clone().unwrap_or_default();
        Self {
            course: course.into(),
            open: Mutex::default(),
            spares: OnceLock::new(),
            delivered: Mutex::new(Delivered { state, ..Delivered::default() }),
        }
    }

    pub(crate) fn first_outline(&self) -> Result<Outline> {
        self.outline(self.course.first.cursor)
    }

    fn state_at(&self, cursor: Cursor) -> State {
        let course = &self.course;
        let hints = match course.steps {
            _ if cursor == course.first.cursor => return course.first.clone(),
            Some(_) => lock(&self.delivered).state.hints.clone(),
            None => Vec::new(),
        };
        course.state(cursor, StreamState { hints, ..StreamState::default() })
    }

    fn route(&self, crew: &Crew) -> Route {
        let (queued, runtime) = (queued(&self.course.spec), crew.runtime.clone());
        Route { lane: 0, lanes: 1, seed: None, epoch: Some(0), queued, runtime }
    }

    fn start_lanes(&self, start: &State, crew: &Crew) -> Result<Dealer> {
        let Course { stages, seat, shape, spec, .. } = &*self.course;
        let (taken, stream) = (self.course.taken(start), start.stream.clone().unwrap_or_default());
        let epoch = self.course.steps.is_none().then_some(start.cursor.epoch);
        let seed = self.course.shuffles_shards.then_some(spec.seed());
        let shape = Shape { key: shape.key.map(|key| key.with(epoch.unwrap_or(0))), ..*shape };
        let most_chores = (2 * crew.workers / seat.own_lanes().count()).max(2);
        let start = |lane| {
            let route = Route { lane, lanes: seat.lanes, seed, epoch, ..self.route(crew) };
            let taken = taken(lane).saturating_mul(self.course.row_len.into());
            let (stages, from) = (Arc::clone(stages), Course::hint(&stream.hints, lane, taken));
            Lane::start(Supply { stages, route, shape, from, taken, most_chores }, crew)
        };
        let lanes = seat.own_lanes().filter(|&lane| taken(lane) != DRY).map(start);
        Ok(Dealer::new(*seat, lanes.collect::<Result<_>>()?, taken))
    }

    /// The lanes, at `start`.
    fn open_at(&self, start: &State, crew: &Crew) -> Result<MutexGuard<'_, Option<Open>>> {
        let mut open = lock(&self.open);
        let dealer = match open.take() {
            // What was dealt and never delivered cannot be read again, so it was kept.
            Some(Open { mut dealer, first_serial, .. })
                if self.course.is_live && first_serial != crew.first_serial =>
            {
                let Delivered { rows, windows, .. } = &mut *lock(&self.delivered);
                let units = rows.saturating_mul(self.course.row_len.into());
                dealer.lanes[0].rewind(units, std::mem::take(windows));
                Dealer::new(self.course.seat, dealer.lanes, |_| *rows)
            }
            Some(open) if self.course.is_live || open.at == Some(start.cursor) => open.dealer,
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
        let course = &self.course;
        let rows = course.steps.unwrap_or(0).saturating_mul(course.spec.batch_size() as u64);
        Ok(Outline {
            start: self.state_at(from),
            steps: course.steps_from(from),
            skip_budget: course.bad_samples.of(rows),
            dealing: course.spec.dealing(),
        })
    }

    fn jobs<'a>(&'a self, from: Cursor, crew: &'a Crew) -> Result<Jobs<'a>> {
        let (course, Outline { start, steps, skip_budget, .. }) =
            (&*self.course, self.outline(from)?);
        let spares = self.spares.get_or_init(|| {
            let (stages, route) =
                (Arc::clone(&course.stages), (!course.is_live).then(|| self.route(crew)));
            Arc::new(FirstSamples {
                stages,
                route,
                row_len: course.row_len,
                found: OnceLock::new(),
            })
        });
        let needs_spares = skip_budget > 0 || course.ranks.is_some() || course.accumulation() > 1;
        let keep = move |window: &Arc<Window>| {
            if course.is_live {
                needs_spares.then(|| spares.offer(window));
                lock(&self.delivered).windows.push_back(Arc::clone(window));
            }
        };
        Ok(Box::new(Pass {
            open: self.open_at(&start, crew)?,
            spares: Arc::clone(spares) as _,
            keep: Box::new(keep),
            keys: Keys::new(&course.spec.clone().with_epoch(from.epoch)),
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
        *state = self.state_at(to);
    }

    fn note_delivered(&self, label: &Label) {
        let (mut delivered, Some(progress)) = (lock(&self.delivered), &label.progress) else {
            return;
        };
        delivered.state = label.state_after.stream.clone().unwrap_or_default();
        delivered.rows = progress.reached.max(delivered.rows);
        let units = delivered.rows.saturating_mul(self.course.row_len.into());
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
            group: course.seat.group,
            reached: progress.reached,
            goes_on: progress.goes_on,
        }));
        let (mut state, skipped) = (state_after.clone(), progress.skipped.clone());
        let before = Cursor { epoch: place.epoch, position: place.position };
        let decide = move |all: Vec<Standing>| {
            let going_on = all.iter().filter(|standing| standing.goes_on).count();
            if going_on < if course.spec.drop_last() { all.len() } else { 1 } {
                return course.end(before, skipped).map(Verdict::End);
            }
            let taken = &mut Arc::make_mut(state.stream.get_or_insert_default()).taken;
            all.iter().for_each(|it| course.advance(taken, it.group, it.reached));
            Ok(Verdict::Deliver(state))
        };
        Some(all.map(|all| all.and_then(decide)).boxed())
    }

    fn traffic(&self) -> Option<Traffic> {
        Traffic::of(self.course.stages.origin.links())
    }

    fn describe(&self, index: u64) -> String {
        self.course.stages.origin.describe(index)
    }
}
