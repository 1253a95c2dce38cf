//! What each actor is doing, and has spent its time on.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Where user code, or a device, has an actor's thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Idle,
    Sampler,
    Fetch,
    Get,
    Map,
    /// The collator, at work on one sample.
    Row,
    Collate,
    Upload,
}

impl Stage {
    const ALL: [Self; 8] = {
        use Stage::*;
        [Idle, Sampler, Fetch, Get, Map, Row, Collate, Upload]
    };

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Idle => "the loader",
            Self::Sampler => "the sampler",
            Self::Fetch => "fetch",
            Self::Get => "get",
            Self::Map => "map",
            Self::Row | Self::Collate => "collate",
            Self::Upload => "upload",
        }
    }

    pub(super) fn is_per_sample(self) -> bool {
        matches!(self, Self::Get | Self::Map | Self::Row)
    }
}

/// What an actor's time can go to, besides waiting for work.
#[derive(Clone, Copy)]
pub(super) enum Time {
    Busy,
    /// Waiting for the trainer to take a batch.
    Ahead,
    Memory,
    Fetch,
}

#[derive(Debug, Default)]
struct Times {
    since: Option<Instant>,
    spent: [Duration; 4],
}

/// Written by one actor, for every sample, so it has cache lines of its own.
#[derive(Debug, Default)]
#[repr(align(128))]
pub(super) struct Activity {
    stage: AtomicU8,
    serial: AtomicU64,
    sample: AtomicU64,
    times: Mutex<Times>,
}

impl Activity {
    pub(super) fn start_batch(&self, serial: u64) {
        self.serial.store(serial, Relaxed);
    }

    #[inline]
    pub(super) fn start_sample(&self, index: u64) {
        self.sample.store(index, Relaxed);
    }

    #[inline]
    pub(super) fn enter(&self, stage: Stage) {
        self.stage.store(stage as u8, Relaxed);
    }

    pub(super) fn stage(&self) -> Stage {
        Stage::ALL[usize::from(self.stage.load(Relaxed))]
    }

    pub(super) fn serial(&self) -> u64 {
        self.serial.load(Relaxed)
    }

    pub(super) fn sample(&self) -> u64 {
        self.sample.load(Relaxed)
    }

    fn times(&self) -> MutexGuard<'_, Times> {
        self.times.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Books what has passed since the last reset of a stretch that ends `now`.
    fn add(&self, time: Time, spent: Duration, now: Instant) {
        let mut times = self.times();
        let counted = times.since.map_or(spent, |since| spent.min(now - since));
        times.spent[time as usize] += counted;
    }

    /// Books the time since `clock` as `time`, and restarts the clock.
    pub(super) fn lap(&self, time: Time, clock: &mut Instant) {
        let since = std::mem::replace(clock, Instant::now());
        self.add(time, *clock - since, *clock);
    }

    /// Books the time since `clock` as work, but for the part spent waiting for memory.
    pub(super) fn finish_batch(&self, clock: Instant, starved: Duration) {
        self.enter(Stage::Idle);
        let now = Instant::now();
        self.add(Time::Memory, starved, now);
        self.add(Time::Busy, (now - clock).saturating_sub(starved), now);
    }

    pub(super) fn spent(&self, time: Time) -> Duration {
        self.times().spent[time as usize]
    }
}

#[derive(Debug)]
pub(super) struct Monitor {
    pub(super) sampler: Activity,
    pub(super) loaders: Box<[Activity]>,
    pub(super) prefetch: Option<Activity>,
    ready: Arc<()>,
}

/// Counts a finished batch for as long as it is undelivered.
pub(super) type ReadyMark = Arc<()>;

impl Monitor {
    pub(super) fn new(workers: usize, prefetches: bool) -> Self {
        Self {
            sampler: Activity::default(),
            loaders: (0..workers).map(|_| Activity::default()).collect(),
            prefetch: prefetches.then(Activity::default),
            ready: Arc::new(()),
        }
    }

    pub(super) fn mark_ready(&self) -> ReadyMark {
        Arc::clone(&self.ready)
    }

    pub(super) fn ready_batches(&self) -> usize {
        Arc::strong_count(&self.ready) - 1
    }

    /// All actors, the loader actors first.
    pub(super) fn actors(&self) -> impl Iterator<Item = &Activity> {
        self.loaders.iter().chain(&self.prefetch).chain([&self.sampler])
    }

    pub(super) fn reset(&self) {
        let since = Some(Instant::now());
        self.actors().for_each(|actor| *actor.times() = Times { since, ..Times::default() });
    }
}
