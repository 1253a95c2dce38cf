//! Atomic words that ranks share, and can sleep on.

use std::ops::Deref;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use super::Segment;
use crate::sys::lock::Lock;

/// Zeroed words, shared among threads or among processes.
pub(crate) enum Words {
    /// The lock and the condition variable stand in for a futex, on any system.
    Heap(Box<[AtomicU32]>, Mutex<()>, Condvar),
    Shared(Segment),
}

impl Words {
    pub(crate) fn on_heap(len: usize) -> Self {
        Self::Heap((0..len).map(|_| AtomicU32::new(0)).collect(), Mutex::new(()), Condvar::new())
    }

    /// Sleeps until [`wake_all`](Self::wake_all), unless the word has already changed from
    /// `expected`. It may also return for no reason.
    pub(crate) fn wait(&self, index: usize, expected: u32, timeout: Duration) {
        match self {
            Self::Heap(words, lock, changed) => {
                let guard = lock.locked();
                if words[index].load(Ordering::Relaxed) == expected {
                    drop(changed.wait_timeout(guard, timeout));
                }
            }
            Self::Shared(segment) => segment.wait(index, expected, timeout),
        }
    }

    pub(crate) fn wake_all(&self, index: usize) {
        match self {
            Self::Heap(_, lock, changed) => {
                drop(lock.lock());
                changed.notify_all();
            }
            Self::Shared(segment) => segment.wake_all(index),
        }
    }
}

impl Deref for Words {
    type Target = [AtomicU32];

    #[inline]
    fn deref(&self) -> &[AtomicU32] {
        match self {
            Self::Heap(words, ..) => words,
            Self::Shared(segment) => segment.words(),
        }
    }
}
