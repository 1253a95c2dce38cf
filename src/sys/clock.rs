//! Timeouts that count only the time in which this process runs.
//!
//! The system's clocks go on while a job is stopped, suspended or frozen, and nothing but a signal
//! handler would hear of it. So a waiter sleeps a tick at a time, and a tick that took far too long
//! is taken for a suspension.

use std::time::{Duration, Instant};

/// A timeout, to which a suspension of any length costs at most an eighth, or 200 ms.
///
/// Time counts only while the timer is looked at every tick: sleep for no longer than
/// [`next_wait`](Self::next_wait) says.
#[derive(Clone, Debug)]
pub(crate) struct Timer {
    timeout: Duration,
    elapsed: Duration,
    last_look: Instant,
}

impl Timer {
    /// With `Duration::MAX` it is a stopwatch that ticks every 100 ms.
    pub(crate) fn start(timeout: Duration) -> Self {
        Self { timeout, elapsed: Duration::ZERO, last_look: Instant::now() }
    }

    /// How long the process has run since the start.
    pub(crate) fn elapsed(&mut self) -> Duration {
        self.count_up_to(2 * self.tick());
        self.elapsed
    }

    /// How long to sleep before asking again; `None` once the timeout has passed.
    pub(crate) fn next_wait(&mut self) -> Option<Duration> {
        let left = self.timeout.saturating_sub(self.elapsed());
        (!left.is_zero()).then(|| left.min(self.tick()))
    }

    /// Counts the time since the last look, after a call that may rightly block for up to `most`.
    pub(crate) fn count_up_to(&mut self, most: Duration) {
        let now = Instant::now();
        self.elapsed += (now - self.last_look).min(most);
        self.last_look = now;
    }

    pub(crate) fn tick(&self) -> Duration {
        (self.timeout / 16).clamp(Duration::from_millis(1), Duration::from_millis(100))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_gap_counts_as_two_ticks() {
        let mut timer = Timer::start(Duration::from_millis(800));
        timer.last_look -= Duration::from_secs(5);
        assert_eq!(timer.elapsed(), Duration::from_millis(100));
        assert_eq!(timer.next_wait(), Some(Duration::from_millis(50)));
    }

    #[test]
    fn a_waiter_times_out_and_never_early() {
        for timeout in [0, 30].map(Duration::from_millis) {
            let (start, mut timer) = (Instant::now(), Timer::start(timeout));
            while let Some(wait) = timer.next_wait() {
                std::thread::sleep(wait);
            }
            assert!(start.elapsed() >= timeout);
        }
    }
}
