//! A lane's samples on their way: in blocks as they are read, and in windows as they are dealt.

use std::sync::Arc;

use crate::Error;
use crate::batch::Mark;
use crate::dataset::InHand;

/// One sample, whatever its type. Its content stays in a holder, with that of its neighbours.
#[derive(Clone, Copy)]
pub(crate) struct Sample {
    /// That of the record which it came from.
    pub index: u64,
    /// Which of a window's holders.
    pub holder: u32,
    pub at: u32,
    /// 1, or its tokens if those are packed.
    pub units: u32,
    /// What it counts for in a window.
    pub bytes: u32,
}

/// What became of some consecutive records.
pub(crate) struct Block {
    pub holder: InHand,
    /// In the order of their indices, as the failures are.
    pub samples: Vec<Sample>,
    pub failures: Vec<(u64, Error)>,
    /// The index and the place of the first record.
    pub first: u64,
    pub mark: Mark,
    /// The epoch, or how often an endless stream has been through its shards.
    pub round: u64,
}

impl Block {
    pub fn empty(first: u64, mark: Mark, round: u64) -> Self {
        Self { holder: Arc::new(()), samples: Vec::new(), failures: Vec::new(), first, mark, round }
    }

    /// The place of the record with this index.
    pub fn mark_of(&self, index: u64) -> Mark {
        Mark { record: self.mark.record.wrapping_add(index.wrapping_sub(self.first)), ..self.mark }
    }
}

#[derive(Default)]
pub(crate) struct Window {
    pub holders: Vec<InHand>,
    pub samples: Vec<Sample>,
    pub failures: Vec<Error>,
    pub mark: Mark,
    /// The lane's units before it, and up to its end.
    pub before: u64,
    pub end: u64,
}
