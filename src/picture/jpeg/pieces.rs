//! The runs of MCUs between one place where decoding can start and the next.

use std::ops::Range;

use super::bits::ScanData;
use super::index::{Checkpoint, SeekIndex};

/// A scan with its index, whose positions may be nonsense.
#[derive(Clone, Copy)]
pub(super) struct Indexed<'a> {
    pub(super) data: &'a ScanData,
    pub(super) index: &'a SeekIndex,
    pub(super) interval_length: usize,
}

/// It starts at a checkpoint or a restart marker.
#[derive(Clone)]
pub(super) struct Piece {
    pub(super) start: Checkpoint,
    /// MCUs from there to the first that is wanted.
    pub(super) skipped: usize,
    pub(super) mcus: Range<usize>,
    /// The bit at which its restart interval ends.
    pub(super) limit: usize,
}

impl Indexed<'_> {
    /// The pieces under `mcus`, which the index must reach. They pass over checkpoints until they
    /// have `least` MCUs.
    pub(super) fn pieces(self, mcus: Range<usize>, least: usize) -> impl Iterator<Item = Piece> {
        let Self { data, index, interval_length } = self;
        let (mut checkpoint, mut interval) =
            (mcus.start / index.stride, mcus.start / interval_length);
        std::iter::from_fn(move || {
            let (noted, restart) = (checkpoint * index.stride, interval * interval_length);
            let first = noted.max(restart);
            if first >= mcus.end {
                return None;
            }
            let ((start, limit), Checkpoint { position, dc }) =
                (data.interval(interval), index.checkpoints[checkpoint]);
            let start = match first == restart {
                true => Checkpoint { position: start as u32, dc: [0; 4] },
                false => Checkpoint { position: position.min(limit as u32), dc },
            };
            let (mut noted, restart) = (noted + index.stride, restart + interval_length);
            while noted < first + least && noted < restart {
                (checkpoint, noted) = (checkpoint + 1, noted + index.stride);
            }
            checkpoint += usize::from(noted <= restart);
            interval += usize::from(restart <= noted);
            let mcus = first.max(mcus.start)..noted.min(restart).min(mcus.end);
            Some(Piece { start, skipped: mcus.start - first, mcus, limit })
        })
    }

    /// A bit past all of `piece`.
    pub(super) fn end_of(&self, piece: &Piece) -> usize {
        let next = self.index.checkpoints.get(piece.mcus.end.div_ceil(self.index.stride));
        next.map_or(piece.limit, |next| piece.limit.min(next.position as usize))
    }
}
