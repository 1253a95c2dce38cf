//! The barrier that every collective is made of. The loom model compiles this file as it is, so
//! it imports nothing but its atomic type.
//!
//! The state word holds the round (bits 18 to 31), `FAILED`, `SLEEPING`, and the number of ranks
//! that have arrived (bits 0 to 15). The rules:
//!
//! 1. A rank writes its arrival word, then adds one to the state. It does so once in a round.
//! 2. The rank that completes the count compares all arrival words. If they agree it starts the
//!    next round, which releases the others; whatever any rank wrote before arriving is then
//!    visible to all.
//! 3. Anyone may set `FAILED`, after storing a cause unless there is one. It is never cleared,
//!    and no round starts after it. So a round either releases every rank or none.
//! 4. A rank sets `SLEEPING` before it sleeps. Whoever ends the round wakes the sleepers.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::time::Duration;

use super::AtomicU32;

const STATE: usize = 0;
const CAUSE: usize = 1;
const ARRIVALS: usize = 2;

const COUNT: u32 = 0xffff;
const SLEEPING: u32 = 1 << 16;
const FAILED: u32 = 1 << 17;
const ONE_ROUND: u32 = 1 << 18;
const ROUND: u32 = !(ONE_ROUND - 1);

const RANK_BITS: u32 = 14;
/// The most ranks that a barrier can have.
pub const MAX_RANKS: u32 = (1 << RANK_BITS) - 1;

/// Zeroed words that all ranks see, with a futex's two operations.
pub trait Memory {
    fn word(&self, index: usize) -> &AtomicU32;
    fn wait(&self, index: usize, expected: u32, timeout: Duration);
    fn wake_all(&self, index: usize);
}

/// What a rank has come for: an operation (below 16) and its root.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    pub operation: u32,
    pub root: u32,
}

/// Why a barrier has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Died(u32),
    Left(u32),
    /// The rank could not do its part, and knows why.
    Broke(u32),
    /// A leader that waits for its own build is both.
    Timeout {
        waiter: u32,
        late: u32,
    },
    Mismatch(u32, u32),
}

impl Cause {
    /// One word, so that no rank can die halfway through storing it. Never zero.
    fn to_word(self) -> u32 {
        let (kind, first, second) = match self {
            Self::Died(rank) => (1, rank, 0),
            Self::Left(rank) => (2, rank, 0),
            Self::Broke(rank) => (3, rank, 0),
            Self::Timeout { waiter, late } => (4, waiter, late),
            Self::Mismatch(one, other) => (5, one, other),
        };
        (kind << RANK_BITS | second) << RANK_BITS | first
    }

    fn from_word(word: u32) -> Self {
        let (first, second) = (word & MAX_RANKS, word >> RANK_BITS & MAX_RANKS);
        match word >> (2 * RANK_BITS) {
            1 => Self::Died(first),
            2 => Self::Left(first),
            4 => Self::Timeout { waiter: first, late: second },
            5 => Self::Mismatch(first, second),
            _ => Self::Broke(first),
        }
    }
}

/// One passage through the barrier.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Round(u32);

impl Round {
    /// 0 and 1 by turns. What is written for one round may be read until the end of the next.
    pub fn parity(self) -> usize {
        (self.0 / ONE_ROUND % 2) as usize
    }

    fn next(self) -> u32 {
        self.0.wrapping_add(ONE_ROUND)
    }
}

pub struct Barrier<M> {
    pub memory: M,
    pub size: u32,
}

/// How many words a barrier uses, from the start of its memory.
pub fn words(size: u32) -> usize {
    ARRIVALS + size as usize
}

impl<M: Memory> Barrier<M> {
    /// The round that a rank outside the barrier enters next. It cannot end without that rank.
    #[inline]
    pub fn round(&self) -> Result<Round, Cause> {
        let state = self.memory.word(STATE).load(Acquire);
        if state & FAILED == 0 { Ok(Round(state & ROUND)) } else { Err(self.cause()) }
    }

    #[inline]
    pub fn arrive(&self, round: Round, rank: u32, call: Call) {
        // The next round's number, because the zeroed word must not look like an arrival.
        let mark = round.next() | call.operation << RANK_BITS | call.root;
        self.arrival(rank).store(mark, Relaxed);
        let state = self.memory.word(STATE);
        if state.fetch_add(1, AcqRel) & COUNT != self.size - 1 {
            return;
        }
        if let Some(other) = (0..self.size).find(|&other| self.arrival(other).load(Relaxed) != mark)
        {
            return self.fail(Cause::Mismatch(rank.min(other), rank.max(other)));
        }
        let release = |state| (state & FAILED == 0).then_some(round.next());
        if state.fetch_update(Release, Relaxed, release).is_ok_and(|state| state & SLEEPING != 0) {
            self.memory.wake_all(STATE);
        }
    }

    /// `None` while the round lasts. A release outranks a later failure, so that a rank may exit
    /// as soon as it has passed its last barrier.
    #[inline]
    pub fn outcome(&self, round: Round) -> Option<Result<(), Cause>> {
        let state = self.memory.word(STATE).load(Acquire);
        if state & ROUND != round.0 {
            return Some(Ok(()));
        }
        (state & FAILED != 0).then(|| Err(self.cause()))
    }

    /// Sleeps until the round may have an outcome, or for `timeout`.
    pub fn sleep(&self, round: Round, timeout: Duration) {
        let announce = |state| (state & (ROUND | FAILED) == round.0).then_some(state | SLEEPING);
        if let Ok(state) = self.memory.word(STATE).fetch_update(Relaxed, Relaxed, announce) {
            self.memory.wait(STATE, state | SLEEPING, timeout);
        }
    }

    /// Fails this round and every later one. The first cause stays.
    pub fn fail(&self, cause: Cause) {
        let _ = self.memory.word(CAUSE).compare_exchange(0, cause.to_word(), AcqRel, Acquire);
        self.memory.word(STATE).fetch_or(FAILED, AcqRel);
        // Whatever `SLEEPING` says: a rank may have died between a release and its wake.
        self.memory.wake_all(STATE);
    }

    /// What `rank` has come to the current round for; `None` if it has not arrived.
    pub fn call_of(&self, rank: u32) -> Option<Call> {
        let round = Round(self.memory.word(STATE).load(Acquire) & ROUND);
        let mark = self.arrival(rank).load(Relaxed);
        let call = Call { operation: (mark & !ROUND) >> RANK_BITS, root: mark & MAX_RANKS };
        (mark & ROUND == round.next()).then_some(call)
    }

    #[cold]
    fn cause(&self) -> Cause {
        Cause::from_word(self.memory.word(CAUSE).load(Relaxed))
    }

    #[inline]
    fn arrival(&self, rank: u32) -> &AtomicU32 {
        self.memory.word(ARRIVALS + rank as usize)
    }
}
