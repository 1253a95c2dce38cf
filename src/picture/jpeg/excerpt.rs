//! The part of a scan that lies under some MCUs, in pieces that can be decoded side by side.

use std::ops::Range;

use super::bits::ScanData;
use super::header::Scan;
use super::index::{Checkpoint, SeekIndex};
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

    /// `index` must reach the scan's end, but its positions may be nonsense.
    pub(super) fn cut(
        &mut self,
        (data, interval_length): (&ScanData, usize),
        (index, scan): (&SeekIndex, &Scan),
        (across, down): (usize, usize),
        layout::Box { start, end }: layout::Box,
    ) {
        self.pieces.clear();
        self.ranges.clear();
        self.closed = 0;
        let columns = (end[0] - start[0]) as usize;
        for (number, row) in (start[1] as usize..end[1] as usize).enumerate() {
            let first = row * across + start[0] as usize;
            let mut place = Place {
                index,
                interval_length,
                checkpoint: first / index.stride,
                interval: first / interval_length,
            };
            let mut from = place.state(data);
            let origin = self.open(from.position as usize / 8);
            while place.mcu() < first + columns {
                let mcu = place.mcu();
                place.advance();
                let kept = mcu.max(first)..place.mcu().min(first + columns);
                let mut dc = [0; 4];
                scan.members()
                    .iter()
                    .zip(from.dc)
                    .for_each(|(member, value)| dc[member.component] = value);
                self.pieces.push(Piece {
                    bit: from.position.wrapping_sub(origin),
                    skipped: (kept.start - mcu) as i32,
                    first: (number * columns + kept.start - first) as i32,
                    count: kept.len() as i32,
                    dc,
                });
                from = match place.mcu() < across * down {
                    true => place.state(data),
                    false => Checkpoint { position: 8 * data.len() as u32, dc },
                };
            }
            if let Some(range) = self.ranges.last_mut() {
                range.end = range.end.max((from.position as usize).div_ceil(8));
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

/// An MCU at which decoding can start: the later of a checkpoint and a restart marker.
struct Place<'a> {
    index: &'a SeekIndex,
    interval_length: usize,
    checkpoint: usize,
    interval: usize,
}

impl Place<'_> {
    fn mcu(&self) -> usize {
        (self.checkpoint * self.index.stride).max(self.interval * self.interval_length)
    }

    fn advance(&mut self) {
        let (checkpoint, restart) =
            ((self.checkpoint + 1) * self.index.stride, (self.interval + 1) * self.interval_length);
        self.checkpoint += usize::from(checkpoint <= restart);
        self.interval += usize::from(restart <= checkpoint);
    }

    fn state(&self, data: &ScanData) -> Checkpoint {
        let (start, end) = data.interval(self.interval);
        match self.index.checkpoints[self.checkpoint] {
            _ if self.mcu() == self.interval * self.interval_length => {
                Checkpoint { position: start as u32, dc: [0; 4] }
            }
            Checkpoint { position, dc } => Checkpoint { position: position.min(end as u32), dc },
        }
    }
}
