//! The part of a scan that lies under some MCUs, in pieces that can be decoded side by side.

use std::ops::Range;

use super::header::Scan;
use super::pieces::Indexed;
use crate::picture::layout::{self, Piece};

#[derive(Default)]
pub(in crate::picture) struct Excerpt {
    pub(in crate::picture) pieces: Vec<Piece>,
    /// The bytes of the scan's data that they read. Their bits count in these, one after another.
    pub(in crate::picture) ranges: Vec<Range<usize>>,
    /// The length of all the ranges but the last.
    closed: usize,
}

impl Excerpt {
    pub(in crate::picture) fn len(&self) -> usize {
        self.closed + self.ranges.last().map_or(0, Range::len) + size_of_val(&self.pieces[..])
    }

    /// The index must reach the scan's end.
    pub(super) fn cut(
        &mut self,
        indexed: Indexed<'_>,
        (scan, across): (&Scan, usize),
        layout::Box { start, end }: layout::Box,
    ) {
        self.pieces.clear();
        self.ranges.clear();
        self.closed = 0;
        let columns = (end[0] - start[0]) as usize;
        for (number, row) in (start[1] as usize..end[1] as usize).enumerate() {
            let (first, mut origin) = (row * across + start[0] as usize, 0);
            for piece in indexed.pieces(first..first + columns, 1) {
                if piece.mcus.start == first {
                    origin = self.open(piece.start.position as usize / 8);
                }
                let mut dc = [0; 4];
                scan.members()
                    .iter()
                    .zip(piece.start.dc)
                    .for_each(|(member, value)| dc[member.component] = value);
                self.pieces.push(Piece {
                    bit: piece.start.position.wrapping_sub(origin),
                    skipped: piece.skipped as i32,
                    first: (number * columns + piece.mcus.start - first) as i32,
                    count: piece.mcus.len() as i32,
                    dc,
                });
                if let Some(range) =
                    self.ranges.last_mut().filter(|_| piece.mcus.end == first + columns)
                {
                    range.end = range.end.max(indexed.end_of(&piece).div_ceil(8));
                }
            }
        }
    }

    /// Begins a range, unless the last one reaches it. Returns the bit of the scan that would be
    /// the excerpt's first.
    fn open(&mut self, byte: usize) -> u32 {
        let start = match self.ranges.last() {
            Some(last) if byte <= last.end => last.start,
            last => {
                self.closed += last.map_or(0, Range::len);
                self.ranges.push(byte..byte);
                byte
            }
        };
        8 * (start - self.closed) as u32
    }
}
