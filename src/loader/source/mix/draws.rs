//! Which source each of a lane's turns goes to. Saved states refer to this.

use crate::batch::MixRecord;
use crate::rng::Key;
use crate::sampler::comb::{self, BLOCK};

pub(super) struct Draws {
    /// Each source's draws before `turn`.
    pub drawn: Vec<u64>,
    turn: u64,
    /// The sources of the next turns, as far as one block and one set of weights go.
    coming: std::vec::IntoIter<usize>,
}

impl Draws {
    pub fn at(record: &MixRecord, key: Key, lane: u64, turn: u64) -> Self {
        let first_turn = |(start, _): &(u64, _)| start.saturating_sub(lane).div_ceil(record.lanes);
        let (mut drawn, mut coming) = (vec![0; record.sources.len()], Vec::new());
        let ends = record.weights.iter().skip(1).map(first_turn).chain([u64::MAX]);
        for (weights, end) in
            record.weights.iter().zip(ends).take_while(|(it, _)| first_turn(it) <= turn)
        {
            let turns = turn.min(end) - first_turn(weights);
            let key = key.with(weights.0).with(lane);
            coming = comb::block(&weights.1, turns / BLOCK, key, &mut drawn);
            coming.drain(..(turns % BLOCK) as usize).for_each(|source| drawn[source] += 1);
            coming.truncate(end.saturating_sub(turn).min(BLOCK) as usize);
        }
        Self { drawn, turn, coming: coming.into_iter() }
    }

    /// The source of a later turn, and its draws before that; `None` if the turn is not at hand.
    pub fn advance_to(&mut self, turn: u64) -> Option<(usize, u64)> {
        let passed = turn.checked_sub(self.turn).filter(|&it| it < self.coming.len() as u64)?;
        self.coming.by_ref().take(passed as usize).for_each(|source| self.drawn[source] += 1);
        let source = self.coming.next()?;
        (self.drawn[source], self.turn) = (self.drawn[source] + 1, turn + 1);
        Some((source, self.drawn[source] - 1))
    }
}
