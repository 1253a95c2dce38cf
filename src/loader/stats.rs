//! Throughput, waiting, and the bottleneck.

use std::collections::VecDeque;
use std::fmt;
use std::time::{Duration, Instant};

use super::monitor::{Activity, Monitor, Time};
use super::pipeline::Shared;
use crate::Error;

const FAILURES_KEPT: usize = 1000;
/// A trainer that waits less than this share of its time is not held back by the loader.
const NEGLIGIBLE_WAIT: f64 = 0.05;

/// The counts that the trainer's side keeps.
#[derive(Clone, Debug)]
pub(super) struct Tally {
    started: Option<Instant>,
    pub(super) waited: Duration,
    batches: u64,
    samples: u64,
    skipped: u64,
    failures: VecDeque<Error>,
}

impl Tally {
    pub(super) fn new() -> Self {
        let (waited, failures) = (Duration::ZERO, VecDeque::new());
        Self { started: None, waited, batches: 0, samples: 0, skipped: 0, failures }
    }

    pub(super) fn start(&mut self, monitor: &Monitor) {
        self.started.get_or_insert_with(|| {
            monitor.reset();
            Instant::now()
        });
    }

    pub(super) fn count(&mut self, rows: usize, failures: Vec<Error>) {
        self.batches += 1;
        self.samples += rows as u64;
        for failure in failures {
            tracing::warn!(sample = failure.sample(), "skipped a bad sample: {failure}");
            self.skipped += 1;
            if self.failures.len() == FAILURES_KEPT {
                self.failures.pop_front();
            }
            self.failures.push_back(failure);
        }
    }
}

/// How the actors of one stage spent their time, summed over them.
#[derive(Clone, Debug)]
pub struct StageStats {
    name: &'static str,
    actors: usize,
    busy: Duration,
    ahead: Duration,
    memory: Duration,
    fetch: Duration,
}

impl StageStats {
    fn new(name: &'static str, actors: &[Activity]) -> Self {
        let sum = |time| actors.iter().map(|actor| actor.spent(time)).sum();
        Self {
            name,
            actors: actors.len(),
            busy: sum(Time::Busy),
            ahead: sum(Time::Ahead),
            memory: sum(Time::Memory),
            fetch: sum(Time::Fetch),
        }
    }

    /// `"sampler"`, `"load"` or `"upload"`.
    pub fn name(&self) -> &str {
        self.name
    }

    /// The number of actors.
    pub fn actors(&self) -> usize {
        self.actors
    }

    /// Time at work.
    pub fn busy(&self) -> Duration {
        self.busy
    }

    /// Time with work in hand, but waiting for the trainer, for memory or for a fetch.
    pub fn blocked(&self) -> Duration {
        self.ahead + self.memory + self.fetch
    }
}

/// A snapshot of a loader's statistics. `Display` gives a short report.
///
/// Times run from the first request for a batch, and include the trainer's own work.
#[derive(Clone, Debug)]
pub struct Stats {
    tally: Tally,
    elapsed: Duration,
    stages: Vec<StageStats>,
    ready_batches: usize,
    peak_bytes: usize,
    allocations: u64,
}

impl Stats {
    pub(super) fn new(tally: &Tally, shared: &Shared) -> Self {
        let monitor = &shared.monitor;
        let mut stages = vec![
            StageStats::new("sampler", std::slice::from_ref(&monitor.sampler)),
            StageStats::new("load", &monitor.loaders),
        ];
        if monitor.prefetch.is_some() {
            stages.push(StageStats::new("upload", monitor.prefetch.as_slice()));
        }
        Self {
            tally: tally.clone(),
            elapsed: tally.started.map_or(Duration::ZERO, |started| started.elapsed()),
            stages,
            ready_batches: monitor.ready_batches(),
            peak_bytes: shared.budget.usage().1,
            allocations: shared.pool.allocations(),
        }
    }

    /// Batches delivered.
    pub fn batches(&self) -> u64 {
        self.tally.batches
    }

    /// Rows delivered, invalid ones included.
    pub fn samples(&self) -> u64 {
        self.tally.samples
    }

    /// Time since the first request.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// Rows delivered per second.
    pub fn samples_per_second(&self) -> f64 {
        self.per_second(self.tally.samples as f64)
    }

    /// The share of the time, from 0 to 1, in which the trainer waited for a batch. A wait
    /// runs from the first poll until the batch is taken, even if that poll was cancelled.
    pub fn wait_fraction(&self) -> f64 {
        self.per_second(self.tally.waited.as_secs_f64()).min(1.0)
    }

    /// The stages, in the order in which a batch passes them.
    pub fn stages(&self) -> &[StageStats] {
        &self.stages
    }

    /// Batches that are collated and not yet delivered.
    pub fn ready_batches(&self) -> usize {
        self.ready_batches
    }

    /// The most bytes that undelivered batches have held at once in the loader's life.
    pub fn peak_bytes(&self) -> usize {
        self.peak_bytes
    }

    /// Host buffers allocated in the loader's life. It stops growing once the pool is warm.
    pub fn buffer_allocations(&self) -> u64 {
        self.allocations
    }

    /// Bad samples that were replaced.
    pub fn skipped(&self) -> u64 {
        self.tally.skipped
    }

    /// Why they were bad: the latest thousand failures, oldest first.
    pub fn failures(&self) -> impl Iterator<Item = &Error> {
        self.tally.failures.iter()
    }

    /// One sentence that names the bottleneck and what to change.
    pub fn bottleneck(&self) -> String {
        if self.tally.batches == 0 {
            return "No batch has been delivered yet.".to_owned();
        }
        let waited = 100.0 * self.wait_fraction();
        if self.wait_fraction() < NEGLIGIBLE_WAIT {
            return format!(
                "The trainer is the bottleneck: it waited {waited:.1}% of the time, so the loader \
                 needs no change."
            );
        }
        let (sampler, load) = (&self.stages[0], &self.stages[1]);
        let each = |time: Duration| time / load.actors as u32;
        let upload = self.stages.get(2).map_or(Duration::ZERO, StageStats::busy);
        // Loader actors also stand still while the trainer pauses or a later stage is slow, so
        // only waiting that nothing else explains counts against the prefetch depth.
        let explained = each(load.busy + load.fetch + load.memory).max(upload);
        let shallow = each(load.ahead).min(self.tally.waited.saturating_sub(explained));
        let suspects = [
            (each(load.busy), "Loading", "add `workers` if CPUs are free, or make samples cheaper"),
            (each(load.fetch), "The fetch", "raise `fetch_ahead`, or move the data closer"),
            (each(load.memory), "The memory limit", "raise `memory_limit`"),
            (shallow, "The prefetch depth", "raise `prefetch` to even out slow batches"),
            (sampler.busy, "The sampler", "use larger batches, or a cheaper sampler"),
            (upload, "The upload", "send fewer bytes, such as u8 in place of f32"),
        ];
        let worst = suspects.into_iter().reduce(|a, b| if b.0 > a.0 { b } else { a });
        let (_, name, advice) = worst.unwrap_or(suspects[0]);
        format!(
            "{name} is the bottleneck, and the trainer waited {waited:.0}% of the time: {advice}."
        )
    }

    fn per_second(&self, amount: f64) -> f64 {
        if self.elapsed.is_zero() { 0.0 } else { amount / self.elapsed.as_secs_f64() }
    }
}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (samples, batches, rate) = (self.samples(), self.batches(), self.samples_per_second());
        writeln!(f, "{samples} samples in {batches} batches, {:.2?}: {rate:.0}/s", self.elapsed)?;
        for stage in &self.stages {
            let (name, actors, busy) = (stage.name, stage.actors, stage.busy);
            writeln!(f, "  {name} x{actors}: busy {busy:.2?}, blocked {:.2?}", stage.blocked())?;
        }
        if self.skipped() > 0 {
            writeln!(f, "  bad samples skipped: {}", self.skipped())?;
        }
        f.write_str(&self.bottleneck())
    }
}
