//! The trainer's waits for batches.

use std::sync::Mutex;
use std::task::Waker;
use std::time::{Duration, Instant};

use crate::sys::lock::Lock;

#[derive(Debug, Default)]
pub(super) struct TrainerWait(Mutex<Waits>);

#[derive(Debug, Default)]
struct Waits {
    ended: Duration,
    current: Option<Wait>,
}

#[derive(Debug)]
struct Wait {
    since: Instant,
    waker: Waker,
    has_expired: bool,
}

impl TrainerWait {
    /// Starts or goes on with a wait; `false` if it has expired.
    pub(super) fn keep_waiting(&self, waker: &Waker) -> bool {
        let mut waits = self.0.locked();
        let start = || Wait { since: Instant::now(), waker: waker.clone(), has_expired: false };
        let wait = waits.current.get_or_insert_with(start);
        wait.waker.clone_from(waker);
        !wait.has_expired
    }

    pub(super) fn stop_waiting(&self) {
        let mut waits = self.0.locked();
        if let Some(Wait { since, .. }) = waits.current.take() {
            waits.ended += since.elapsed();
        }
    }

    /// The start of the wait under way.
    pub(super) fn current(&self) -> Option<Instant> {
        self.0.locked().current.as_ref().map(|wait| wait.since)
    }

    /// Ends the wait that began at `since`, if it is still under way.
    pub(super) fn expire(&self, since: Instant) {
        let mut waits = self.0.locked();
        if let Some(wait) = waits.current.as_mut().filter(|wait| wait.since == since) {
            wait.has_expired = true;
            let waker = wait.waker.clone();
            drop(waits);
            waker.wake();
        }
    }

    pub(super) fn total(&self) -> Duration {
        let waits = self.0.locked();
        waits.ended + waits.current.as_ref().map_or(Duration::ZERO, |wait| wait.since.elapsed())
    }
}
