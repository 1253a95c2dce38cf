//! Which batch is the oldest undelivered one, and the bytes that all such batches hold.
//!
//! Batches are numbered in delivery order. The oldest passes every limit, which rules out
//! deadlock; numbers below it belong to a pass that was given up.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crate::sys::lock::Lock;
use crate::{Error, ErrorKind, Result};

#[derive(Debug)]
pub(crate) struct Budget {
    byte_limit: usize,
    /// Written under the lock, so that no waiter misses a change.
    oldest: AtomicU64,
    ledger: Mutex<Ledger>,
}

#[derive(Debug, Default)]
struct Ledger {
    reserved: usize,
    peak: usize,
    /// In the order of their serials. A change wakes only those that it lets go on.
    waiters: Vec<Waiter>,
}

/// A thread that sleeps until `serial` is the oldest batch, or until there is room for `bytes`.
#[derive(Debug)]
struct Waiter {
    serial: u64,
    bytes: Option<usize>,
    thread: Thread,
}

impl Budget {
    pub(crate) fn new(byte_limit: usize) -> Arc<Self> {
        Arc::new(Self { byte_limit, oldest: AtomicU64::new(0), ledger: Mutex::default() })
    }

    pub(crate) fn ticket(self: &Arc<Self>, serial: u64) -> Ticket {
        Ticket { budget: Arc::clone(self), serial, bytes: 0, starved: Duration::ZERO }
    }

    #[inline]
    pub(crate) fn oldest(&self) -> u64 {
        self.oldest.load(Ordering::Acquire)
    }

    #[inline]
    pub(crate) fn check_wanted(&self, serial: u64) -> Result<()> {
        if serial < self.oldest() {
            return Err(Self::unwanted());
        }
        Ok(())
    }

    #[cold]
    pub(crate) fn unwanted() -> Error {
        Error::new(ErrorKind::Disconnected, "the batch is no longer wanted")
    }

    /// Makes `serial` the oldest undelivered batch, cancelling any before it.
    pub(crate) fn advance(&self, serial: u64) {
        self.update(|_| self.oldest.store(serial, Ordering::Release));
    }

    /// Sleeps until `serial` is the oldest batch, or until this thread is unparked.
    pub(crate) fn park_until_oldest(&self, serial: u64) {
        let ledger = self.ledger.locked();
        if self.oldest() < serial {
            drop(self.park(ledger, serial, None));
        }
    }

    /// Bytes reserved now, and the most that ever were.
    pub(crate) fn usage(&self) -> (usize, usize) {
        let ledger = self.ledger.locked();
        (ledger.reserved, ledger.peak)
    }

    fn update(&self, change: impl FnOnce(&mut Ledger)) {
        let mut ledger = self.ledger.locked();
        change(&mut ledger);
        let (oldest, mut room) = (self.oldest(), self.byte_limit.saturating_sub(ledger.reserved));
        let woken = Vec::from_iter(ledger.waiters.extract_if(.., |waiter| {
            let goes_on = waiter.serial <= oldest || waiter.bytes.is_some_and(|b| b <= room);
            room = room.saturating_sub(waiter.bytes.filter(|_| goes_on).unwrap_or(0));
            goes_on
        }));
        drop(ledger);
        woken.iter().for_each(|waiter| waiter.thread.unpark());
    }

    fn park<'a>(
        &'a self,
        mut ledger: MutexGuard<'a, Ledger>,
        serial: u64,
        bytes: Option<usize>,
    ) -> MutexGuard<'a, Ledger> {
        let thread = thread::current();
        let id = thread.id();
        let at = ledger.waiters.partition_point(|waiter| waiter.serial < serial);
        ledger.waiters.insert(at, Waiter { serial, bytes, thread });
        drop(ledger);
        thread::park();
        let mut ledger = self.ledger.locked();
        ledger.waiters.retain(|waiter| waiter.thread.id() != id);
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
        let turn = (self.serial + 1).saturating_sub(depth);
        while self.budget.oldest() < turn {
            self.budget.park_until_oldest(turn);
        }
        self.budget.check_wanted(self.serial)
    }

    /// Blocks until `bytes` more fit under the limit, or this batch is the oldest.
    pub(crate) fn reserve(&mut self, bytes: usize) -> Result<()> {
        let budget = &*self.budget;
        let mut ledger = budget.ledger.locked();
        while ledger.reserved.saturating_add(bytes) > budget.byte_limit
            && self.serial > budget.oldest()
        {
            let since = Instant::now();
            ledger = budget.park(ledger, self.serial, Some(bytes));
            self.starved += since.elapsed();
        }
        budget.check_wanted(self.serial)?;
        let total = ledger.reserved.checked_add(bytes);
        ledger.reserved = total.ok_or_else(|| Error::new(ErrorKind::Limit, "batch too large"))?;
        ledger.peak = ledger.peak.max(ledger.reserved);
        self.bytes += bytes;
        Ok(())
    }

    /// Bytes that this batch has reserved.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Gives back part of the claim, for arrays that were dropped.
    pub(crate) fn release(&mut self, bytes: usize) {
        if bytes > 0 {
            self.bytes -= bytes;
            self.budget.update(|ledger| ledger.reserved -= bytes);
        }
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
        self.release(self.bytes);
    }
}
