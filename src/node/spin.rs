//! The short wait before a sleep.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// Longer than a sleeper takes to wake. With less, ranks that once slept would never meet awake.
const LIMIT: Duration = Duration::from_micros(100);
/// What failed spins may cost for each wait, in the long run.
const WASTE: Duration = Duration::from_nanos(250);

/// Spins for as long as that pays. On a busy machine the awaited rank may need this very core, so
/// each failure doubles the number of waits that go straight to sleep.
pub(super) struct Spinner {
    /// Whether every rank can have a core. If not, a waiting rank offers its own to the others.
    own_core: bool,
    /// Only the thread that has the node's turn uses these.
    backoff: AtomicU32,
    skips_left: AtomicU32,
}

impl Spinner {
    pub(super) fn new(own_core: bool) -> Self {
        Self { own_core, backoff: AtomicU32::new(0), skips_left: AtomicU32::new(0) }
    }

    #[inline]
    pub(super) fn until<T>(&self, poll: impl Fn() -> Option<T>) -> Option<T> {
        if let Some(left) = self.skips_left.load(Relaxed).checked_sub(1) {
            self.skips_left.store(left, Relaxed);
            return None;
        }
        let (start, backoff) = (Instant::now(), self.backoff.load(Relaxed));
        loop {
            let outcome = if self.own_core {
                (0..64).find_map(|_| {
                    std::hint::spin_loop();
                    poll()
                })
            } else {
                std::thread::yield_now();
                poll()
            };
            let spent = start.elapsed();
            if spent > LIMIT {
                let most = (spent.as_nanos() / WASTE.as_nanos()).min(1 << 16) as u32;
                let backoff = (2 * backoff + 1).min(most);
                self.backoff.store(backoff, Relaxed);
                self.skips_left.store(backoff, Relaxed);
                return outcome;
            }
            if outcome.is_some() {
                self.backoff.store(backoff.saturating_sub(1), Relaxed);
                return outcome;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn spins_that_keep_failing_become_rare_but_never_stop() {
        let spinner = Spinner::new(true);
        let spins = |_: &u32| {
            let polled = Cell::new(false);
            spinner.until(|| {
                polled.set(true);
                None::<()>
            });
            polled.get()
        };
        let tried: Vec<_> = (0..300).filter(spins).collect();
        assert_eq!(tried, [0, 2, 6, 14, 30, 62, 126, 254]);
        assert!((0..=1 << 16).any(|_| spinner.until(|| Some(())).is_some()));
    }
}
