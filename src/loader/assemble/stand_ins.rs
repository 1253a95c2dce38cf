//! The rows of one batch whose own samples failed.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::sys::lock::Lock;
use crate::{Error, Result};

const MOST_TRIES: u64 = 16;

struct Replaced {
    stand_in: u64,
    tries: u64,
    failure: Error,
}

#[derive(Default)]
pub(super) struct StandIns {
    /// While this is 0, as it nearly always is, nothing takes the lock.
    tries: AtomicU64,
    by_row: Mutex<BTreeMap<usize, Replaced>>,
}

impl StandIns {
    fn by_row(&self) -> MutexGuard<'_, BTreeMap<usize, Replaced>> {
        self.by_row.locked()
    }

    /// How many were tried, over all rows.
    #[inline]
    pub(super) fn tries(&self) -> u64 {
        self.tries.load(Relaxed)
    }

    #[inline]
    pub(super) fn of(&self, row: usize) -> Option<u64> {
        if self.tries() == 0 {
            return None;
        }
        self.by_row().get(&row).map(|replaced| replaced.stand_in)
    }

    /// Replaces the row's sample by what `choose` gives for the number of this try. Of a row's
    /// failures the first is kept, which is that of its own sample.
    pub(super) fn replace(
        &self,
        row: usize,
        failure: Error,
        choose: impl FnOnce(u64) -> Result<u64>,
    ) -> Result<u64> {
        let mut by_row = self.by_row();
        let replaced = by_row.entry(row).or_insert(Replaced { stand_in: 0, tries: 0, failure });
        if replaced.tries == MOST_TRIES {
            let note = format!("{MOST_TRIES} stand-ins in a row were bad too");
            return Err(replaced.failure.clone().context(note));
        }
        let no_stand_in = |why| replaced.failure.clone().context(why);
        replaced.stand_in = choose(replaced.tries).map_err(no_stand_in)?;
        replaced.tries += 1;
        self.tries.fetch_add(1, Relaxed);
        Ok(replaced.stand_in)
    }

    pub(super) fn invalidate(&self, valid: &mut [bool]) {
        self.by_row().keys().for_each(|&row| valid[row] = false);
    }

    /// Puts the stand-ins into `indices`, and gives each replaced row with its failure, in order.
    pub(super) fn apply(self, indices: &mut [u64]) -> impl Iterator<Item = (usize, Error)> {
        let by_row = self.by_row.into_inner().unwrap_or_else(PoisonError::into_inner);
        by_row.iter().for_each(|(&row, replaced)| indices[row] = replaced.stand_in);
        by_row.into_iter().map(|(row, replaced)| (row, replaced.failure))
    }
}
