//! The order in which a block's coefficients are stored.

use crate::picture::simd::slot;

/// The slot of each zigzag position. Those past the end, which an end of block or a damaged run
/// leads to, get the last one.
pub(super) const ZIGZAG: [u8; 256] = {
    let mut slots = [slot(7, 7) as u8; 256];
    let (mut row, mut column, mut at) = (0, 0, 0);
    while at < 64 {
        slots[at] = slot(row, column) as u8;
        (row, column) = match ((row + column) % 2 == 0, row, column) {
            (true, _, 7) | (false, 0..7, 0) => (row + 1, column),
            (true, 0, _) | (false, 7, _) => (row, column + 1),
            (true, ..) => (row - 1, column + 1),
            (false, ..) => (row + 1, column - 1),
        };
        at += 1;
    }
    slots
};
