//! Taking a rank's rows from its lanes.
//!
//! Position p is row p / L of lane p mod L. The ranks fall into gcd(L, ranks) groups, each with
//! lanes of its own. A group takes its positions in order, less those of dry lanes, and its ranks
//! take turns with them. So until a lane runs dry, rank r has positions r, r + ranks and so on.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use super::dealt::Hand;
use super::lane::{Entered, Lane};
use crate::Result;
use crate::loader::source::crew::Crew;

/// The position that a group has reached, and the rows of each of its lanes, once all are dry.
pub(super) const DRY: u64 = u64::MAX;

/// A rank's part in the lanes.
#[derive(Clone, Copy)]
pub(crate) struct Seat {
    pub lanes: u64,
    pub groups: u64,
    pub group: u64,
    /// The ranks in a group, and which of them this is.
    pub members: u64,
    member: u64,
}

impl Seat {
    pub fn new(lanes: u64, rank: u64, ranks: u64) -> Self {
        let (mut groups, mut rest) = (lanes, ranks);
        while rest != 0 {
            (groups, rest) = (rest, groups % rest);
        }
        Self { lanes, groups, group: rank % groups, members: ranks / groups, member: rank / groups }
    }

    pub fn own_lanes(self) -> impl Iterator<Item = u64> {
        (self.group..self.lanes).step_by(self.groups as usize)
    }

    /// How many of a lane's rows lie before `position`.
    pub fn rows_before(self, position: u64, lane: u64) -> u64 {
        if position == DRY { DRY } else { position.saturating_sub(lane).div_ceil(self.lanes) }
    }
}

pub(super) struct Dealer {
    pub lanes: Vec<Lane>,
    /// The position after the last that was asked for.
    pub reached: u64,
    seat: Seat,
    /// The next position of each lane that is not known to be dry.
    due: BinaryHeap<Reverse<(u64, usize)>>,
}

impl Dealer {
    /// `taken` says how many rows a lane has given.
    pub fn new(seat: Seat, lanes: Vec<Lane>, taken: impl Fn(u64) -> u64) -> Self {
        let next = |lane| taken(lane).saturating_mul(seat.lanes).saturating_add(lane);
        let due = lanes.iter().map(|lane| next(lane.hint.lane)).zip(0..).map(Reverse).collect();
        Self { lanes, reached: 0, seat, due }
    }

    /// This rank's next rows and their positions, fewer than `rows` only if its lanes are dry.
    pub fn deal(
        &mut self,
        rows: usize,
        row_len: u32,
        crew: &Crew,
        entered: &mut Entered<'_>,
    ) -> Result<(Hand, Vec<u64>)> {
        let (mut hand, mut positions) = (Hand::with_room(rows), Vec::with_capacity(rows));
        self.lanes.iter_mut().for_each(|lane| lane.in_hand = None);
        let mut turns = (0..rows).flat_map(|_| 0..self.seat.members).peekable();
        while let Some(&member) = turns.peek()
            && let Some(mut next) = self.due.peek_mut()
        {
            let (Reverse((position, lane)), is_own) = (*next, member == self.seat.member);
            self.reached = position.saturating_add(1);
            if self.lanes[lane].take_row(row_len, is_own.then_some(&mut hand), crew, entered)? {
                next.0.0 = position.saturating_add(self.seat.lanes);
                positions.extend(is_own.then_some(position));
                turns.next();
            } else {
                PeekMut::pop(next);
            }
        }
        if self.due.is_empty() {
            self.reached = DRY;
        }
        Ok((hand, positions))
    }
}
