//! What each actor is doing, and has spent its time on.

use std::ops::{Add, Sub};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::queue::Seats;
use super::trainer_wait::TrainerWait;
use crate::batch::StageCell;
use crate::sys::lock::Lock;

/// Totals that only grow; the difference of two readings describes the time between them.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Spent {
    pub(super) busy: Duration,
    /// Waiting for the trainer to take a batch.
    pub(super) ahead: Duration,
    pub(super) memory: Duration,
    pub(super) fetch: Duration,
    /// How a sample of the busy time divides.
    pub(super) running: Duration,
    pub(super) asleep: Duration,
    pub(super) batches: u64,
    pub(super) rows: u64,
}

macro_rules! by_field {
    ($($trait:ident $method:ident $each:ident),*) => {$(
        impl $trait for Spent {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Self {
                    busy: self.busy.$each(other.busy),
                    ahead: self.ahead.$each(other.ahead),
                    memory: self.memory.$each(other.memory),
                    fetch: self.fetch.$each(other.fetch),
                    running: self.running.$each(other.running),
                    asleep: self.asleep.$each(other.asleep),
                    batches: self.batches.$each(other.batches),
                    rows: self.rows.$each(other.rows),
                }
            }
        }
    )*};
}

by_field!(Add add saturating_add, Sub sub saturating_sub);

/// Written by one actor, for every sample, so it has cache lines of its own.
#[derive(Debug, Default)]
#[repr(align(128))]
pub(super) struct Activity {
    pub(super) stage: StageCell,
    serial: AtomicU64,
    sample: AtomicU64,
    spent: Mutex<Spent>,
}

impl Activity {
    pub(super) fn start_batch(&self, serial: u64) {
        self.serial.store(serial, Relaxed);
    }

    #[inline]
    pub(super) fn start_sample(&self, index: u64) {
        self.sample.store(index, Relaxed);
    }

    pub(super) fn serial(&self) -> u64 {
        self.serial.load(Relaxed)
    }

    pub(super) fn sample(&self) -> u64 {
        self.sample.load(Relaxed)
    }

    pub(super) fn book(&self, more: Spent) {
        let mut spent = self.spent.locked();
        *spent = *spent + more;
    }

    pub(super) fn spent(&self) -> Spent {
        *self.spent.locked()
    }
}

/// The activities of all of a loader's actors, and of its trainer.
#[derive(Debug)]
pub(super) struct Monitor {
    started: Instant,
    pub(super) trainer: TrainerWait,
    pub(super) sampler: Arc<Activity>,
    pub(super) upload: Option<Arc<Activity>>,
    workers: Mutex<Vec<Arc<Activity>>>,
}

impl Monitor {
    pub(super) fn new(uploads: bool) -> Self {
        Self {
            started: Instant::now(),
            trainer: TrainerWait::default(),
            sampler: Arc::default(),
            upload: uploads.then(Arc::default),
            workers: Mutex::default(),
        }
    }

    pub(super) fn workers(&self) -> MutexGuard<'_, Vec<Arc<Activity>>> {
        self.workers.locked()
    }

    /// All actors, the workers first.
    pub(super) fn actors(&self) -> Vec<Arc<Activity>> {
        self.workers().iter().chain(&self.upload).chain([&self.sampler]).cloned().collect()
    }
}

/// Everything that is measured, from the loader's start to one moment, or between two.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reading {
    pub(super) elapsed: Duration,
    /// By the trainer.
    pub(super) waited: Duration,
    /// The time for which workers were allowed to be awake, summed over them. What they did not
    /// use of it is their `ahead`.
    pub(super) active: Duration,
    pub(super) sampler: Spent,
    pub(super) workers: Spent,
    pub(super) upload: Spent,
}

impl Monitor {
    pub(super) fn read(&self, seats: Seats) -> Reading {
        let idle = Spent { ahead: seats.idle, ..Spent::default() };
        Reading {
            elapsed: self.started.elapsed(),
            waited: self.trainer.total(),
            active: seats.total,
            sampler: self.sampler.spent(),
            workers: self.workers().iter().fold(idle, |sum, worker| sum + worker.spent()),
            upload: self.upload.as_ref().map(|upload| upload.spent()).unwrap_or_default(),
        }
    }
}

impl Sub for Reading {
    type Output = Self;

    fn sub(self, before: Self) -> Self {
        Self {
            elapsed: self.elapsed.saturating_sub(before.elapsed),
            waited: self.waited.saturating_sub(before.waited),
            active: self.active.saturating_sub(before.active),
            sampler: self.sampler - before.sampler,
            workers: self.workers - before.workers,
            upload: self.upload - before.upload,
        }
    }
}
