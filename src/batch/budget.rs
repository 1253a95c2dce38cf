//! The two limits on work in flight: a number of batches and a number of bytes.
//!
//! Batches are numbered in delivery order. The oldest undelivered one passes both limits, which
//! rules out deadlock; numbers below it belong to a pass that was given up.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::{Error, ErrorKind, Result};

#[derive(Debug)]
pub(crate) struct Budget {
    byte_limit: usize,
    /// Written under the lock, so that no waiter misses a change.
    oldest: AtomicU64,
    ledger: Mutex<Ledger>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct Ledger {
    reserved: usize,
    peak: usize,
    waiters: usize,
}

impl Budget {
    pub(crate) fn new(byte_limit: usize) -> Arc<Self> {
        Arc::new(Self {
            byte_limit,
            oldest: AtomicU64::new(0),
            ledger: Mutex::default(),
            changed: Condvar::new(),
        })
    }

    pub(crate) fn ticket(self: &Arc<Self>, serial: u64) -> Ticket {
        Ticket { budget: Arc::clone(self), serial, bytes: 0, starved: Duration::ZERO }
    }

    #[inline]
    pub(crate) fn oldest(&self) -> u64 {
        self.oldest.load(Ordering::Acquire)
    }

    /// Makes `serial` the oldest undelivered batch, cancelling any before it.
    pub(crate) fn advance(&self, serial: u64) {
        self.update(|_| self.oldest.store(serial, Ordering::Release));
    }

    /// Bytes reserved now, and the most that ever were.
    pub(crate) fn usage(&self) -> (usize, usize) {
        let ledger = self.lock();
        (ledger.reserved, ledger.peak)
    }

    fn lock(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn update(&self, change: impl FnOnce(&mut Ledger)) {
        let mut ledger = self.lock();
        change(&mut ledger);
        let anyone_waits = ledger.waiters > 0;
        drop(ledger);
        if anyone_waits {
            self.changed.notify_all();
        }
    }

    fn wait<'a>(&self, mut ledger: MutexGuard<'a, Ledger>) -> MutexGuard<'a, Ledger> {
        ledger.waiters += 1;
        ledger = self.changed.wait(ledger).unwrap_or_else(PoisonError::into_inner);
        ledger.waiters -= 1;
        ledger
    }
}

/// One batch's claim on the budget, given up when it is dropped.
#[derive(Debug)]
pub(crate) struct Ticket {
    budget: Arc<Budget>,
    serial: u64,
    bytes: usize,
    starved: Duration,
}

impl Ticket {
    /// Blocks until this batch is among the `depth` oldest.
    pub(crate) fn wait_for_turn(&self, depth: u64) -> Result<()> {
        let is_early = || self.serial.saturating_sub(self.budget.oldest()) >= depth;
        if is_early() {
            let mut ledger = self.budget.lock();
            while is_early() {
                ledger = self.budget.wait(ledger);
            }
        }
        self.check_wanted()
    }

    /// Blocks until `bytes` more fit under the limit, or this batch is the oldest.
    pub(crate) fn reserve(&mut self, bytes: usize) -> Result<()> {
        let budget = &*self.budget;
        let mut ledger = budget.lock();
        while ledger.reserved.saturating_add(bytes) > budget.byte_limit
            && self.serial > budget.oldest()
        {
            let since = Instant::now();
            ledger = budget.wait(ledger);
            self.starved += since.elapsed();
        }
        self.check_wanted()?;
        let total = ledger.reserved.checked_add(bytes);
        ledger.reserved = total.ok_or_else(|| Error::new(ErrorKind::Limit, "batch too large"))?;
        ledger.peak = ledger.peak.max(ledger.reserved);
        self.bytes += bytes;
        Ok(())
    }

    #[inline]
    pub(crate) fn check_wanted(&self) -> Result<()> {
        if self.serial < self.budget.oldest() {
            return Err(Self::unwanted());
        }
        Ok(())
    }

    #[cold]
    pub(crate) fn unwanted() -> Error {
        Error::new(ErrorKind::Disconnected, "the batch is no longer wanted")
    }

    /// Bytes that this batch has reserved.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Time spent waiting for memory since the last call.
    pub(crate) fn take_starved(&mut self) -> Duration {
        std::mem::take(&mut self.starved)
    }

    /// Gives up the claim and makes the next batch the oldest, in one step.
    pub(crate) fn deliver(mut self) {
        let bytes = std::mem::take(&mut self.bytes);
        self.budget.update(|ledger| {
            ledger.reserved -= bytes;
            self.budget.oldest.store(self.serial + 1, Ordering::Release);
        });
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.budget.update(|ledger| ledger.reserved -= self.bytes);
        }
    }
}
