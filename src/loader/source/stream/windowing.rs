//! Cutting a lane into windows, and shuffling each. Saved states refer to these rules.
//!
//! A window ends with the record that fills it, and with a round. It shares nothing with the next,
//! so that a resume reads only one again.

use std::sync::Arc;

use super::block::{Block, Sample, Window};
use crate::batch::{Hint, Mark};
use crate::rng::Key;
use crate::{Error, Result};

#[derive(Clone, Copy)]
pub(super) struct Shape {
    /// Failures count as samples.
    pub samples: usize,
    pub bytes: u64,
    /// `None` leaves the samples in their order.
    pub key: Option<Key>,
    /// After so many shards without a sample, an endless lane is given up.
    pub most_barren: u64,
    /// Added to each index, to tell a mix's sources apart.
    pub tag: u64,
}

pub(super) type Emit<'a> = dyn FnMut(Window) -> Result<()> + 'a;

pub(super) struct Windowing<'a> {
    shape: Shape,
    lane: u64,
    /// The units that were taken before this run.
    taken: u64,
    emit: &'a mut Emit<'a>,
    open: Window,
    bytes: u64,
    round: Option<u64>,
    fruitful_turn: u64,
}

impl<'a> Windowing<'a> {
    pub fn new(shape: Shape, from: Hint, taken: u64, emit: &'a mut Emit<'a>) -> Self {
        let Hint { lane, before, mark } = from;
        let open = Window { mark, before, end: before, ..Window::default() };
        Self { shape, lane, taken, emit, open, bytes: 0, round: None, fruitful_turn: mark.turn }
    }

    pub fn push(&mut self, block: &Block) -> Result<()> {
        self.check_fruitful(block)?;
        if self.round.replace(block.round).is_some_and(|round| round != block.round) {
            self.cut(block.mark)?;
        }
        let (mut samples, mut failures) = (&block.samples[..], &block.failures[..]);
        loop {
            let next = [samples.first().map(|it| it.index), failures.first().map(|it| it.0)];
            let Some(index) = next.into_iter().flatten().min() else { return Ok(()) };
            // In order, what comes before a failure is delivered before it.
            if next[1] == Some(index) && self.shape.key.is_none() {
                self.cut(block.mark_of(index))?;
            }
            while let Some((sample, rest)) = samples.split_first().filter(|it| it.0.index == index)
            {
                self.add(*sample, block);
                samples = rest;
            }
            while let Some((failure, rest)) = failures.split_first().filter(|it| it.0.0 == index) {
                self.open.failures.push(failure.1.clone());
                failures = rest;
            }
            let count = self.open.samples.len() + self.open.failures.len();
            if count >= self.shape.samples || self.bytes >= self.shape.bytes {
                self.cut(block.mark_of(index.wrapping_add(1)))?;
            }
        }
    }

    #[inline]
    fn add(&mut self, sample: Sample, block: &Block) {
        let Window { holders, samples, end, .. } = &mut self.open;
        if holders.last().is_none_or(|last| !Arc::ptr_eq(last, &block.holder)) {
            holders.push(Arc::clone(&block.holder));
        }
        let (index, holder) = (sample.index | self.shape.tag, holders.len() as u32 - 1);
        samples.push(Sample { index, holder, ..sample });
        *end = end.saturating_add(sample.units.into());
        self.bytes += u64::from(sample.bytes);
    }

    fn check_fruitful(&mut self, block: &Block) -> Result<()> {
        if !block.samples.is_empty() {
            self.fruitful_turn = block.mark.turn;
        }
        match block.mark.turn.wrapping_sub(self.fruitful_turn) {
            barren if barren > self.shape.most_barren => Err(Error::data(format!(
                "lane {} found no sample in {barren} shards in a row, over several rounds: they are empty or bad, or a \
                 filter keeps nothing",
                self.lane
            ))),
            _ => Ok(()),
        }
    }

    /// Ends the open window. The next starts at `mark`.
    pub fn cut(&mut self, mark: Mark) -> Result<()> {
        let (before, end) = (self.open.end, self.open.end);
        let next = Window { mark, before, end, ..Window::default() };
        let (mut window, _) =
            (std::mem::replace(&mut self.open, next), std::mem::take(&mut self.bytes));
        let is_taken = window.before < self.taken && window.end <= self.taken;
        if is_taken || window.samples.is_empty() && window.failures.is_empty() {
            return Ok(());
        }
        if let Some(key) = self.shape.key {
            let Mark { turn, record, .. } = window.mark;
            key.with(self.lane).with(turn).with(record).rng().shuffle(&mut window.samples);
        }
        (self.emit)(window)
    }
}
