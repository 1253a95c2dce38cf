//! The trainer's waits for batches.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::time::{Duration, Instant};

#[derive(Debug, Default)]
pub(super) struct TrainerWait(Mutex<Waits>);

#[derive(Debug, Default)]
struct Waits {
    ended: Duration,
    current: Option<(Instant, Waker)>,
}

impl TrainerWait {
    fn lock(&self) -> MutexGuard<'_, Waits> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts or goes on with a wait, and gives its length so far.
    pub(super) fn keep_waiting(&self, waker: &Waker) -> Duration {
        let (now, mut waits) = (Instant::now(), self.lock());
        let (since, kept) = waits.current.get_or_insert_with(|| (now, waker.clone()));
        kept.clone_from(waker);
        now - *since
    }

    pub(super) fn stop_waiting(&self) {
        let mut waits = self.lock();
        if let Some((since, _)) = waits.current.take() {
            waits.ended += since.elapsed();
        }
    }

    /// The start of the wait under way, and the means to end it.
    pub(super) fn current(&self) -> Option<(Instant, Waker)> {
        self.lock().current.clone()
    }

    pub(super) fn total(&self) -> Duration {
        let waits = self.lock();
        waits.ended + waits.current.as_ref().map_or(Duration::ZERO, |(since, _)| since.elapsed())
    }
}
