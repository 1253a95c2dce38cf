//! The samples of one job, and how a worker finds them.

use std::ops::Range;
use std::sync::Arc;

use super::block::{Sample, Window};
use crate::dataset::{Context, Fetch, InHand, MemoryHint};
use crate::loader::source::job::Samples;
use crate::sampler::IndexBatch;
use crate::{Error, KeyedRng, Result};

/// Up to this many stand-ins for one row are tried from its own batch.
pub(crate) const TRIES_IN_BATCH: u64 = 8;

/// Rows, each of one sample or of pieces of several.
#[derive(Clone)]
pub(crate) struct Hand {
    pub windows: Vec<Arc<Window>>,
    pub parts: Vec<Part>,
    /// Where each row's parts end.
    pub ends: Vec<usize>,
}

#[derive(Clone)]
pub(crate) struct Part {
    pub window: u32,
    pub sample: Sample,
    pub units: Range<u32>,
}

impl Hand {
    pub fn with_room(rows: usize) -> Self {
        Self {
            windows: Vec::new(),
            parts: Vec::with_capacity(rows),
            ends: Vec::with_capacity(rows),
        }
    }

    /// A row for each of the window's samples.
    pub fn of(window: Arc<Window>, row_len: u32) -> Self {
        let part =
            |&sample: &Sample| Part { window: 0, sample, units: 0..sample.units.min(row_len) };
        let parts = Vec::from_iter(window.samples.iter().map(part));
        Self { ends: (1..=parts.len()).collect(), parts, windows: vec![window] }
    }

    fn row(&self, row: usize) -> Option<&[Part]> {
        let start = row.checked_sub(1).map_or(Some(&0), |before| self.ends.get(before))?;
        Some(&self.parts[*start..*self.ends.get(row)?])
    }

    pub fn index(&self, row: usize) -> Option<u64> {
        Some(self.row(row)?.first()?.sample.index)
    }

    fn find(&self, index: u64) -> Option<usize> {
        (0..self.ends.len()).find(|&row| self.index(row) == Some(index))
    }
}

/// Rows that can fill up any batch, and stand in for its bad samples.
pub(crate) trait Spares: Send + Sync {
    /// At least one. The first call may have to read them.
    fn get(&self) -> Result<&Hand>;

    /// Then they are the first batch's rows, which may be few, so each is tried in turn.
    fn are_live(&self) -> bool;
}

pub(crate) struct Dealt {
    pub hand: Hand,
    pub spares: Arc<dyn Spares>,
}

impl Samples for Dealt {
    fn fetch(&self, _: &[u64]) -> Option<Fetch> {
        None
    }

    /// Shuffled records lie all over their windows, and another core wrote them.
    fn memory_hints(&self, _: &[u64], found: &mut Vec<MemoryHint>) {
        let hint = |Part { window, sample, .. }: &Part| {
            let holder = &self.hand.windows[*window as usize].holders[sample.holder as usize];
            encoded(holder, sample.at as usize).map(MemoryHint::of)
        };
        found.extend(self.hand.parts.iter().map_while(hint));
    }

    fn stand_in(&self, rows: &IndexBatch, tries: u64, rng: &mut KeyedRng) -> Result<u64> {
        let tries_in_batch = if self.hand.ends.len() > 1 { TRIES_IN_BATCH } else { 0 };
        let (hand, in_order) = match tries.checked_sub(tries_in_batch) {
            None => (&self.hand, None),
            Some(tried) => (self.spares.get()?, self.spares.are_live().then_some(tried)),
        };
        let len = hand.ends.len() as u64;
        let row = in_order.unwrap_or_else(|| rng.below(len));
        if row >= len {
            return Err(Error::data(
                "the live source's first batch has no good sample to stand in (a `filter` after \
                 a map leaves out what fails in that map)",
            ));
        }
        Ok(hand.index(row as usize).unwrap_or(rows.indices[0]))
    }

    fn in_hand(self: Arc<Self>) -> Option<InHand> {
        Some(self)
    }
}

#[cfg(feature = "import")]
fn encoded(holder: &InHand, at: usize) -> Option<&[u8]> {
    holder.downcast_ref::<crate::import::Records>()?.get(at).ok()
}

#[cfg(not(feature = "import"))]
fn encoded(_: &InHand, _: usize) -> Option<&[u8]> {
    None
}

fn lost() -> Error {
    Error::config("a stream's sample was asked for outside its batch")
}

/// Each part of the row that the context names: its holder, its place there, and its units.
#[inline]
pub(super) fn parts_in_hand<Holder: 'static>(
    context: &Context,
    row: usize,
) -> Result<impl Iterator<Item = Result<(&Holder, usize, Range<usize>)>>> {
    let dealt: &Dealt =
        context.in_hand.as_ref().and_then(|it| it.downcast_ref()).ok_or_else(lost)?;
    let (mut hand, mut row) = (&dealt.hand, Some(row));
    if row.and_then(|row| hand.index(row)) != Some(context.index) {
        row = hand.find(context.index);
    }
    if row.is_none() {
        hand = dealt.spares.get()?;
        row = hand.find(context.index);
    }
    let parts = row.and_then(|row| hand.row(row)).ok_or_else(lost)?;
    Ok(parts.iter().map(|Part { window, sample, units }| {
        let holder = hand.windows[*window as usize].holders[sample.holder as usize].downcast_ref();
        Ok((holder.ok_or_else(lost)?, sample.at as usize, units.start as usize..units.end as usize))
    }))
}

/// The holder of a batch's row, or of a block's sample, and the place there.
#[inline]
pub(crate) fn sample_in_hand<Holder: 'static>(
    context: &Context,
    row: usize,
) -> Result<(&Holder, usize)> {
    if let Some(holder) = context.in_hand.as_ref().and_then(|it| it.downcast_ref()) {
        return Ok((holder, row));
    }
    let (holder, at, _) = parts_in_hand(context, row)?.next().ok_or_else(lost)??;
    Ok((holder, at))
}
