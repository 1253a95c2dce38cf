//! The barrier's own source, run by loom in every order that the memory model allows.

#![cfg(test)]

#[allow(dead_code)]
#[path = "../../src/node/barrier.rs"]
mod barrier;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use barrier::{Barrier, Call, Cause, Memory};
use loom::cell::UnsafeCell;
use loom::sync::atomic::AtomicU32;
use loom::sync::{Condvar, Mutex};
use loom::thread;

/// A futex with no timeout and no spurious wake, so that a lost wake-up is a deadlock.
struct Futex {
    words: Vec<AtomicU32>,
    queue: Mutex<()>,
    woken: Condvar,
}

impl Memory for Futex {
    fn word(&self, index: usize) -> &AtomicU32 {
        &self.words[index]
    }

    fn wait(&self, index: usize, expected: u32, _: Duration) {
        let queue = self.queue.lock().unwrap();
        // The kernel compares the latest value, which in loom only a read-modify-write sees.
        if self.words[index].fetch_add(0, Relaxed) == expected {
            drop(self.woken.wait(queue));
        }
    }

    fn wake_all(&self, _: usize) {
        let _queue = self.queue.lock().unwrap();
        self.woken.notify_all();
    }
}

const CALL: Call = Call { operation: 1, root: 0 };

fn pass(barrier: &Barrier<Futex>, rank: u32, call: Call) -> Result<(), Cause> {
    let round = barrier.round()?;
    barrier.arrive(round, rank, call);
    loop {
        if let Some(outcome) = barrier.outcome(round) {
            return outcome;
        }
        barrier.sleep(round, Duration::MAX);
        thread::yield_now();
    }
}

/// Explores `threads` threads around a barrier of `size` ranks, and checks their results.
fn model<S: 'static, T: 'static>(
    (size, threads, preemptions): (u32, u32, usize),
    shared: fn() -> S,
    run: fn(&Barrier<Futex>, &S, u32) -> T,
    check: fn(Vec<T>),
) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(preemptions);
    model.check(move || {
        let words = (0..barrier::words(size)).map(|_| AtomicU32::new(0)).collect();
        let memory = Futex { words, queue: Mutex::new(()), woken: Condvar::new() };
        let all = Arc::new((Barrier { memory, size }, shared()));
        let spawn = |rank| {
            let all = Arc::clone(&all);
            thread::spawn(move || run(&all.0, &all.1, rank))
        };
        let others: Vec<_> = (1..threads).map(spawn).collect();
        let first = run(&all.0, &all.1, 0);
        check([first].into_iter().chain(others.into_iter().map(|t| t.join().unwrap())).collect());
    });
}

/// Two slots for each rank, as in the control block. Loom reports any race on them.
type Slots = [[UnsafeCell<u32>; 2]; 3];

fn exchange<const ROUNDS: u32>(barrier: &Barrier<Futex>, slots: &Slots, rank: u32) {
    for value in 1..=ROUNDS {
        let parity = barrier.round().unwrap().parity();
        // SAFETY: loom checks that no other access can happen at the same time.
        slots[rank as usize][parity].with_mut(|slot| unsafe { *slot = value });
        pass(barrier, rank, CALL).unwrap();
        for other in &slots[..barrier.size as usize] {
            // SAFETY: as above.
            assert_eq!(other[parity].with(|slot| unsafe { *slot }), value);
        }
    }
}

#[test]
fn two_ranks_see_each_others_writes_as_slots_are_reused() {
    model((2, 2, 2), Slots::default, exchange::<3>, drop);
}

#[test]
fn three_ranks_are_never_let_through_early_or_left_asleep() {
    model((3, 3, 1), Slots::default, exchange::<1>, drop);
}

#[test]
fn a_failure_releases_every_rank_or_none() {
    let run = |barrier: &Barrier<Futex>, (): &(), rank| match rank {
        2 => {
            barrier.fail(Cause::Died(1));
            Ok(())
        }
        _ => pass(barrier, rank, CALL),
    };
    model(
        (2, 3, 3),
        || (),
        run,
        |results| {
            assert!(results[0] == results[1] && matches!(results[0], Ok(()) | Err(Cause::Died(1))));
        },
    );
}

#[test]
fn a_rank_may_leave_as_soon_as_it_has_passed() {
    let run = |barrier: &Barrier<Futex>, (): &(), rank| {
        pass(barrier, rank, CALL).unwrap();
        match rank {
            0 => barrier.fail(Cause::Left(0)),
            _ => assert_eq!(pass(barrier, rank, CALL), Err(Cause::Left(0))),
        }
    };
    model((2, 2, 5), || (), run, drop);
}

#[test]
fn different_calls_fail_both_ranks() {
    let run = |barrier: &Barrier<Futex>, (): &(), root| pass(barrier, root, Call { root, ..CALL });
    model((2, 2, 5), || (), run, |results| assert_eq!(results, [Err(Cause::Mismatch(0, 1)); 2]));
}
