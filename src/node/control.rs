//! The control block: the barrier's words, each rank's number in the job, and two message slots
//! for each rank.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::barrier::{self, Barrier, Call, Cause, Memory, Round};
use super::message::{Form, SLOT_BYTES};
use super::operation::Operation;
use crate::sys::ipc::Words;
use crate::{Error, ErrorKind};

/// One word for the form and the length, then the bytes.
const SLOT_WORDS: usize = 1 + SLOT_BYTES / 4;
/// Slots start on a cache line of their own.
const LINE_WORDS: usize = 32;

impl Memory for Words {
    #[inline]
    fn word(&self, index: usize) -> &AtomicU32 {
        &self[index]
    }

    fn wait(&self, index: usize, expected: u32, timeout: Duration) {
        Words::wait(self, index, expected, timeout);
    }

    fn wake_all(&self, index: usize) {
        Words::wake_all(self, index);
    }
}

pub(super) struct Control {
    pub(super) barrier: Barrier<Words>,
}

fn first_slot(size: u32) -> usize {
    (barrier::words(size) + size as usize).next_multiple_of(LINE_WORDS)
}

impl Control {
    /// The length of the block for `size` ranks.
    pub(super) fn words(size: u32) -> usize {
        first_slot(size) + 2 * size as usize * SLOT_WORDS
    }

    pub(super) fn new(memory: Words, size: u32) -> Self {
        Self { barrier: Barrier { memory, size } }
    }

    /// Notes each local rank's number in the job, for errors.
    pub(super) fn set_ranks(&self, ranks: impl Iterator<Item = u32>) {
        self.ranks().iter().zip(ranks).for_each(|(word, rank)| word.store(rank, Relaxed));
    }

    fn ranks(&self) -> &[AtomicU32] {
        &self.barrier.memory[barrier::words(self.barrier.size)..][..self.barrier.size as usize]
    }

    fn slot(&self, round: Round, rank: u32) -> &[AtomicU32] {
        let index = 2 * rank as usize + round.parity();
        &self.barrier.memory[first_slot(self.barrier.size) + index * SLOT_WORDS..][..SLOT_WORDS]
    }

    /// Fills a rank's slot. The rank's arrival at `round` publishes it.
    pub(super) fn post(&self, round: Round, rank: u32, form: Form, bytes: &[u8]) {
        let slot = self.slot(round, rank);
        slot[0].store((form as u32) << 16 | bytes.len() as u32, Relaxed);
        for (word, chunk) in slot[1..].iter().zip(bytes.chunks(4)) {
            let mut padded = [0; 4];
            padded[..chunk.len()].copy_from_slice(chunk);
            word.store(u32::from_le_bytes(padded), Relaxed);
        }
    }

    /// What a rank posted for `round`, which must be the last one passed.
    pub(super) fn read(&self, round: Round, rank: u32) -> (Form, Vec<u8>) {
        let slot = self.slot(round, rank);
        let header = slot[0].load(Relaxed);
        let len = (header & 0xffff) as usize;
        let words = slot[1..].iter().take(len.div_ceil(4));
        let mut bytes: Vec<u8> = words.flat_map(|word| word.load(Relaxed).to_le_bytes()).collect();
        bytes.truncate(len);
        (Form::from_code(header >> 16), bytes)
    }

    pub(super) fn name(&self, local_rank: u32) -> String {
        let rank = self.ranks().get(local_rank as usize).map(|word| word.load(Relaxed));
        rank_name(local_rank, rank)
    }

    /// The ranks that have not come to the current round.
    pub(super) fn missing(&self) -> impl Iterator<Item = u32> {
        (0..self.barrier.size).filter(|&rank| self.barrier.call_of(rank).is_none())
    }

    /// The error for a failed barrier, whose arrivals no longer change.
    #[cold]
    pub(super) fn explain(&self, cause: Cause) -> Error {
        let doing = |rank| match self.barrier.call_of(rank) {
            Some(Call { operation, root }) => Operation::describe(operation, root),
            None => "a collective".to_owned(),
        };
        let gone = |rank, how| (ErrorKind::Disconnected, format!("{} {how}", self.name(rank)));
        let (kind, message) = match cause {
            Cause::Died(rank) => gone(rank, "has died or exited"),
            Cause::Left(rank) => gone(rank, "has dropped its Node"),
            Cause::Broke(rank) => gone(rank, "failed in the middle of a collective"),
            Cause::Timeout { waiter, late } if waiter == late => {
                (ErrorKind::Timeout, format!("{} timed out building the list", self.name(late)))
            }
            Cause::Timeout { waiter, late } => {
                let others = self.missing().filter(|&rank| rank != late);
                let late = (late < self.barrier.size).then_some(late).into_iter().chain(others);
                let late = listed(late.map(|rank| self.name(rank)));
                let (name, doing) = (self.name(waiter), doing(waiter));
                (ErrorKind::Timeout, format!("{name} timed out in {doing}, waiting for {late}"))
            }
            Cause::Mismatch(one, other) => {
                let called = |rank| format!("{} called {}", self.name(rank), doing(rank));
                let calls = format!("{} while {}", called(one), called(other));
                (ErrorKind::Mismatch, format!("{calls}; all ranks must make the same calls"))
            }
        };
        Error::new(kind, message)
    }
}

/// Logs and launchers speak of a rank by its number in the job, where that is known.
pub(super) fn rank_name(local_rank: u32, rank: Option<u32>) -> String {
    match rank {
        Some(rank) if rank == local_rank => format!("rank {rank}"),
        Some(rank) => format!("rank {rank} (local rank {local_rank})"),
        None => format!("local rank {local_rank}"),
    }
}

/// The first few names, and how many more there are.
pub(super) fn listed(mut names: impl Iterator<Item = String>) -> String {
    let first = names.by_ref().take(16).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 if first.is_empty() => "a rank that has stopped inside it".to_owned(),
        0 => first,
        more => format!("{first} and {more} more"),
    }
}
