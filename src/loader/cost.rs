//! What the latest batches cost, which decides whether workers share one.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

/// Below either of these, waking a helper and dealing out rows cost more than they bring.
const COSTLY_BATCH: Duration = Duration::from_millis(2);
const COSTLY_ROW: Duration = Duration::from_micros(20);

/// Every worker reads this for every batch, so a field is written only when it changes.
#[derive(Debug, Default)]
pub(super) struct BatchCost {
    is_cheap: AtomicBool,
    /// How many workers one batch can keep busy; 0 until that is known.
    sharers: AtomicUsize,
    /// The most pooled bytes in one batch.
    bytes: AtomicUsize,
    /// The rows of the latest batches. It follows smaller ones by halves.
    rows: AtomicUsize,
}

impl BatchCost {
    /// Whether a batch of `rows` tells of those to come, as an epoch's short last one does not.
    pub(super) fn is_typical(&self, rows: usize) -> bool {
        let usual = self.rows.load(Relaxed);
        if usual != rows {
            self.rows.store(rows.max(usual / 2), Relaxed);
        }
        rows > usual / 2
    }

    pub(super) fn is_costly(&self) -> bool {
        !self.is_cheap.load(Relaxed)
    }

    pub(super) fn sharers(&self) -> Option<usize> {
        Some(self.sharers.load(Relaxed)).filter(|&sharers| sharers > 0)
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    pub(super) fn note_shape(&self, sharers: usize, bytes: usize) {
        if self.sharers.load(Relaxed) != sharers {
            self.sharers.store(sharers, Relaxed);
        }
        if self.bytes() < bytes {
            self.bytes.fetch_max(bytes, Relaxed);
        }
    }

    /// A row is loaded. If no rows were offered before, batches are not shared.
    pub(super) fn note_first_row(&self) {
        let _ = self.sharers.compare_exchange(0, 1, Relaxed, Relaxed);
    }

    /// `work` is summed over all who took part.
    pub(super) fn note_work(&self, work: Duration, rows: usize) {
        let is_costly = work >= COSTLY_BATCH.max(COSTLY_ROW * rows as u32);
        if self.is_costly() != is_costly {
            self.is_cheap.store(!is_costly, Relaxed);
        }
    }
}
