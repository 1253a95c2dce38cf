//! Waking a blocked trainer once for several quick batches.
//!
//! Where a batch takes some tens of microseconds, switching to the trainer's thread for each
//! costs a tenth of the throughput. A doze only puts off the ordinary wait, and by a bounded time,
//! so nothing depends on being woken from it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::monitor::Monitor;

/// A batch that takes longer to make pays for a wake of its own.
const QUICK: Duration = Duration::from_micros(250);
const LONGEST: Duration = Duration::from_millis(2);
const MOST_BATCHES: usize = 4;
/// A doze that ran out shows that something holds batches back, so this many waits go without.
const PAUSE: u32 = 2048;

pub(super) struct Doze {
    /// The finished batches that end a doze.
    enough: usize,
    is_quick: AtomicBool,
    is_dozing: AtomicBool,
    /// The waits that are left of a pause.
    pause: Mutex<u32>,
    ended: Condvar,
}

impl Doze {
    /// `spare` is the number of batches that can be finished before an actor has to stop.
    pub(super) fn new(spare: usize) -> Self {
        Self {
            enough: spare.min(MOST_BATCHES),
            is_quick: AtomicBool::new(false),
            is_dozing: AtomicBool::new(false),
            pause: Mutex::new(0),
            ended: Condvar::new(),
        }
    }

    fn is_worthwhile(&self, monitor: &Monitor) -> bool {
        self.is_quick.load(Relaxed) && monitor.ready_batches() < self.enough
    }

    /// For the trainer, when its next batch is not ready.
    pub(super) fn take(&self, monitor: &Monitor) {
        if self.enough < 2 || !self.is_worthwhile(monitor) {
            return;
        }
        let mut pause = self.pause.lock().unwrap_or_else(PoisonError::into_inner);
        if *pause > 0 {
            return *pause -= 1;
        }
        let goes_on = |_: &mut u32| {
            self.is_dozing.store(true, SeqCst);
            self.is_worthwhile(monitor)
        };
        let waited = self.ended.wait_timeout_while(pause, LONGEST, goes_on);
        let (mut pause, wait) = waited.unwrap_or_else(PoisonError::into_inner);
        self.is_dozing.store(false, Relaxed);
        if wait.timed_out() {
            *pause = PAUSE;
        }
    }

    /// For a loader actor, when it has handed over a batch that `took` so long.
    pub(super) fn batch_finished(&self, took: Duration, monitor: &Monitor) {
        self.is_quick.store(took < QUICK, Relaxed);
        if !self.is_worthwhile(monitor) && self.is_dozing.swap(false, SeqCst) {
            drop(self.pause.lock());
            self.ended.notify_one();
        }
    }
}
