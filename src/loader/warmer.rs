//! Drawing the coming samples into the processor's cache.

use super::source::Catalog;
use crate::dataset::Place;
use crate::sys::memory::warm_address;

const LINE: usize = 64;
/// The hardware follows on by itself within a longer sample.
const MAX_BYTES: usize = 16 * LINE;
/// Asking for a whole batch at once overflows the processor's queues, which then stall.
const ROWS_AHEAD: usize = 4;
/// A prefetch waits for its page-table walk, and only those that are issued together overlap. So
/// the first lines of this many rows are asked for in one go, further ahead.
const WALKS: usize = 16;

#[derive(Default)]
pub(super) struct Warmer {
    /// One for each row, or none if the dataset does not say.
    places: Vec<Place>,
}

impl Warmer {
    pub(super) fn start(&mut self, catalog: &dyn Catalog, indices: &[u64]) {
        self.places.clear();
        catalog.places(indices, &mut self.places);
        self.walk(0, 2 * ROWS_AHEAD);
        (0..ROWS_AHEAD).for_each(|row| self.warm(row));
    }

    /// Called as `row` is about to be read.
    #[inline]
    pub(super) fn reach(&self, row: usize) {
        if row.is_multiple_of(WALKS) {
            self.walk(row + 2 * ROWS_AHEAD, WALKS);
        }
        self.warm(row + ROWS_AHEAD);
    }

    fn walk(&self, first: usize, rows: usize) {
        let places = self.places.iter().skip(first).take(rows);
        places.for_each(|place| warm_address(place.start));
    }

    #[inline]
    fn warm(&self, row: usize) {
        let Some(&Place { entry, start, len }) = self.places.get(row) else { return };
        warm_address(entry);
        for line in (start - start % LINE..start + len.min(MAX_BYTES)).step_by(LINE) {
            warm_address(line);
        }
    }
}
