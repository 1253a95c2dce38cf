//! Blocking the trainer's thread, and waking it once for several quick batches.
//!
//! Where a batch takes some tens of microseconds, switching to the trainer's thread for each
//! costs a tenth of the throughput. Gathering only puts off the ordinary wait, and by a bounded
//! time, so nothing depends on being woken from it.

use std::future::poll_fn;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use crate::sys::blocking::block_on;
use crate::sys::lock::Lock;

const LONGEST: Duration = Duration::from_millis(2);
/// Gathering that ran out of time shows that something holds batches back, so this many waits go
/// without.
const PAUSE: u32 = 256;

#[derive(Default)]
pub(super) struct Wakeup {
    /// The finished batches for which the trainer is woken.
    enough: AtomicUsize,
    ready: Arc<()>,
    is_gathering: AtomicBool,
    /// The waits that are left of a pause.
    pause: Mutex<u32>,
    gathered: Condvar,
}

/// Counts a finished batch for as long as it is undelivered.
pub(super) type ReadyMark = Arc<()>;

impl Wakeup {
    pub(super) fn mark_ready(&self) -> ReadyMark {
        Arc::clone(&self.ready)
    }

    pub(super) fn ready_batches(&self) -> usize {
        Arc::strong_count(&self.ready) - 1
    }

    pub(super) fn gather_up_to(&self, batches: usize) {
        self.enough.store(batches, Relaxed);
    }

    fn lacks_batches(&self) -> bool {
        let enough = self.enough.load(Relaxed);
        enough > 1 && self.ready_batches() < enough
    }

    /// For a worker, when it has handed over a batch.
    pub(super) fn batch_finished(&self) {
        if !self.lacks_batches() && self.is_gathering.swap(false, SeqCst) {
            drop(self.pause.lock());
            self.gathered.notify_one();
        }
    }

    /// Blocks until `poll` is ready.
    pub(super) fn block_on<R>(&self, mut poll: impl FnMut(&mut Context<'_>) -> Poll<R>) -> R {
        if let Poll::Ready(result) = poll(&mut Context::from_waker(Waker::noop())) {
            return result;
        }
        self.gather();
        block_on(poll_fn(poll))
    }

    fn gather(&self) {
        if !self.lacks_batches() {
            return;
        }
        let mut pause = self.pause.locked();
        if *pause > 0 {
            return *pause -= 1;
        }
        let goes_on = |_: &mut u32| {
            self.is_gathering.store(true, SeqCst);
            self.lacks_batches()
        };
        let waited = self.gathered.wait_timeout_while(pause, LONGEST, goes_on);
        let (mut pause, wait) = waited.unwrap_or_else(PoisonError::into_inner);
        self.is_gathering.store(false, Relaxed);
        if wait.timed_out() {
            *pause = PAUSE;
        }
    }
}
