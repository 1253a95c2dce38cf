//! The sizes, layouts and weights that every form of a kernel shares.

/// Rows are processed in runs of this many samples, and padded to it.
pub(in crate::picture) const LANES: usize = 32;

/// The weights of a resampling filter sum to `1 << WEIGHT_BITS`.
pub(in crate::picture) const WEIGHT_BITS: u32 = 14;

/// A fine weight has this many more bits, and then as many as Pillow's.
pub(in crate::picture) const FINE_BITS: u32 = 8;

/// The coefficients of one 8×8 block, each at its [`slot`].
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(32))]
pub(in crate::picture) struct Block(pub(in crate::picture) [i16; 64]);

impl Block {
    pub(in crate::picture) const ZERO: Self = Self([0; 64]);
}

/// The inverse DCT multiplies these frequencies in pairs: (0, 4), (2, 6), (1, 3) and (5, 7).
pub(super) const PAIRED: [usize; 8] = [0, 4, 2, 6, 1, 3, 5, 7];

/// Where a coefficient lives in a [`Block`]. Rows are interleaved in pairs and columns ordered by
/// pair, which spares the inverse DCT most of its shuffles.
pub(in crate::picture) const fn slot(row: usize, column: usize) -> usize {
    const RANK: [usize; 8] = [0, 4, 2, 5, 1, 6, 3, 7];
    RANK[row] / 2 * 16 + RANK[column] * 2 + RANK[row] % 2
}

/// The slot of each zigzag position. Those past the end, which an end of block or a damaged run
/// leads to, get the last one.
pub(in crate::picture) const ZIGZAG: [u8; 256] = {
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

/// For each slot, where the two bytes of its coefficient are in zigzag order.
pub(super) const UNZIGZAG: [[u8; 2]; 64] = {
    let (mut bytes, mut at) = ([[0; 2]; 64], 0);
    while at < 64 {
        bytes[ZIGZAG[at as usize] as usize] = [2 * at, 2 * at + 1];
        at += 1;
    }
    bytes
};

/// The Loeffler, Ligtenberg and Moschytz inverse DCT in 13-bit fixed point, multiplied out so
/// that it rounds as libjpeg's accurate integer method does. These weigh frequencies 2 and 6.
pub(super) const EVEN: [[i16; 2]; 2] = [[10703, 4433], [4433, -10704]];
/// The weights of frequencies 1, 3, 5 and 7 in each of the first four samples.
pub(super) const ODD: [[i16; 4]; 4] = [
    [11363, 9633, 6437, 2260],
    [9633, -2259, -11362, -6436],
    [6437, -11362, 2261, 9633],
    [2260, -6436, 9633, -11363],
];
pub(super) const COLUMN_SHIFT: i32 = 11;
pub(super) const ROW_SHIFT: i32 = 18;
pub(super) const COLUMN_BIAS: i32 = 1 << (COLUMN_SHIFT - 1);
/// Rounds, and moves samples from signed to unsigned.
pub(super) const ROW_BIAS: i32 = (1 << (ROW_SHIFT - 1)) + (128 << ROW_SHIFT);
