//! The workers' queue: which work may start, and who is woken for it.
//!
//! Jobs start in delivery order, so the oldest undelivered batch always has a worker. A worker
//! helps with another's batch only when no job may start, and does a chore only after that.
//! Workers are woken one at a time, the latest sleeper first, and each wakes the next only if work
//! is left: however many there are, no more are awake than the work needs.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard};
use std::thread::{self, Thread, ThreadId};
use std::time::{Duration, Instant};

use crate::sys::lock::Lock;

pub(super) enum Task<Job, Offer, Chore> {
    Make(Job),
    Help(Offer),
    Do(Chore),
}

pub(super) struct WorkQueue<Job, Offer, Chore>(Mutex<State<Job, Offer, Chore>>);

/// Time summed over the workers that may be awake.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Seats {
    pub(super) total: Duration,
    /// The part in which they had nothing to start.
    pub(super) idle: Duration,
}

struct State<Job, Offer, Chore> {
    jobs: VecDeque<(u64, Job)>,
    /// Batches whose rows are open to helpers, oldest first.
    offers: Vec<(u64, Offer)>,
    chores: VecDeque<Chore>,
    oldest: u64,
    depth: u64,
    /// While this is set, no later job starts, so that all workers help with this one.
    first: Option<u64>,
    /// How many workers may be awake.
    active: usize,
    awake: usize,
    asleep: Vec<Thread>,
    /// Counted as awake, but not running yet.
    waking: Option<ThreadId>,
    is_closed: bool,
    seats: Seats,
    counted_until: Instant,
}

impl<Job, Offer, Chore> State<Job, Offer, Chore> {
    fn may_start(&self) -> bool {
        self.jobs.front().is_some_and(|&(serial, _)| {
            serial.saturating_sub(self.oldest) < self.depth
                && self.first.is_none_or(|first| serial <= first)
        })
    }

    /// To be called before `active` or `awake` changes.
    fn count_seats(&mut self) {
        let now = Instant::now();
        let passed = now - std::mem::replace(&mut self.counted_until, now);
        self.seats.total += passed * self.active.max(self.awake) as u32;
        self.seats.idle += passed * self.active.saturating_sub(self.awake) as u32;
    }
}

impl<Job, Offer: Clone, Chore> WorkQueue<Job, Offer, Chore> {
    pub(super) fn new(active: usize, depth: usize) -> Self {
        Self(Mutex::new(State {
            jobs: VecDeque::new(),
            offers: Vec::new(),
            chores: VecDeque::new(),
            oldest: 0,
            depth: depth as u64,
            first: None,
            active,
            awake: 0,
            asleep: Vec::new(),
            waking: None,
            is_closed: false,
            seats: Seats::default(),
            counted_until: Instant::now(),
        }))
    }

    /// Makes a change, then wakes a worker if there is now work for one.
    fn change<R>(&self, change: impl FnOnce(&mut State<Job, Offer, Chore>) -> R) -> R {
        let mut state = self.0.locked();
        let result = change(&mut state);
        Self::wake_one(state);
        result
    }

    fn wake_one(mut state: MutexGuard<'_, State<Job, Offer, Chore>>) {
        if state.waking.is_none()
            && state.awake < state.active
            && (state.may_start() || !state.offers.is_empty() || !state.chores.is_empty())
            && let Some(worker) = state.asleep.pop()
        {
            state.count_seats();
            (state.awake, state.waking) = (state.awake + 1, Some(worker.id()));
            drop(state);
            worker.unpark();
        }
    }

    /// Blocks a worker, which has just `made` a batch, until there is a task for it; `None` once
    /// the queue is closed.
    pub(super) fn next(&self, made: Option<u64>) -> Option<Task<Job, Offer, Chore>> {
        let mut state = self.0.locked();
        state.first.take_if(|first| Some(*first) == made);
        while !state.is_closed {
            let task = match state.awake <= state.active {
                true if state.may_start() => state.jobs.pop_front().map(|(_, job)| Task::Make(job)),
                true => (state.offers.first().map(|(_, rows)| Task::Help(rows.clone())))
                    .or_else(|| state.chores.pop_front().map(Task::Do)),
                false => None,
            };
            if task.is_some() {
                Self::wake_one(state);
                return task;
            }
            let me = thread::current();
            state.count_seats();
            state.awake -= 1;
            state.asleep.push(me.clone());
            while state.waking.take_if(|id| *id == me.id()).is_none() && !state.is_closed {
                drop(state);
                thread::park();
                state = self.0.locked();
            }
        }
        None
    }

    /// A closed queue drops the job.
    pub(super) fn push(&self, serial: u64, job: Job) {
        let _refused = self.change(|state| match state.is_closed {
            true => Some(job),
            false => {
                state.jobs.push_back((serial, job));
                None
            }
        });
    }

    /// A closed queue drops the chore.
    pub(super) fn push_chore(&self, chore: Chore) {
        let mut chore = Some(chore);
        self.change(|state| state.chores.extend(chore.take_if(|_| !state.is_closed)));
    }

    /// Makes `serial` the oldest undelivered batch.
    pub(super) fn advance(&self, serial: u64) {
        self.change(|state| state.oldest = serial);
    }

    /// Drops all jobs, and starts anew at `serial`, with all workers on it if `together`.
    pub(super) fn restart(&self, serial: u64, together: bool) {
        let _dropped = self.change(|state| {
            (state.oldest, state.first) = (serial, together.then_some(serial));
            std::mem::take(&mut state.jobs)
        });
    }

    pub(super) fn offer(&self, serial: u64, rows: Offer) {
        self.change(|state| {
            let at = state.offers.partition_point(|&(older, _)| older < serial);
            state.offers.insert(at, (serial, rows));
        });
    }

    /// Says that the batch `serial` has no rows for helpers, or no more.
    pub(super) fn withdraw(&self, serial: u64) {
        self.change(|state| {
            state.offers.retain(|&(offered, _)| offered != serial);
            state.first.take_if(|first| *first == serial);
        });
    }

    /// Lets later jobs start if the first has no offer, and `is_alone` says that none is coming.
    pub(super) fn release_first_if(&self, is_alone: impl FnOnce(u64) -> bool) {
        self.change(|state| {
            state.first.take_if(|first| state.offers.is_empty() && is_alone(*first))
        });
    }

    pub(super) fn set_limits(&self, active: usize, depth: usize) {
        self.change(|state| {
            state.count_seats();
            (state.active, state.depth) = (active, depth as u64);
        });
    }

    pub(super) fn seats(&self) -> Seats {
        let mut state = self.0.locked();
        state.count_seats();
        state.seats
    }

    /// Counts a worker in, before its thread starts.
    pub(super) fn join(&self) {
        let mut state = self.0.locked();
        state.count_seats();
        state.awake += 1;
    }

    /// Counts a worker out. With the last one goes the queue, so that no one waits for its jobs.
    pub(super) fn leave(&self) {
        let is_deserted = self.change(|state| {
            state.count_seats();
            state.awake = state.awake.saturating_sub(1);
            state.awake == 0 && state.asleep.is_empty()
        });
        if is_deserted {
            self.close();
        }
    }

    pub(super) fn close(&self) {
        let mut state = self.0.locked();
        state.is_closed = true;
        let asleep = std::mem::take(&mut state.asleep);
        let _dropped = (std::mem::take(&mut state.jobs), std::mem::take(&mut state.chores));
        drop(state);
        asleep.iter().for_each(Thread::unpark);
    }
}
