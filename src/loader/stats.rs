//! Throughput, waiting, and the bottleneck.

use std::collections::VecDeque;
use std::fmt;
use std::time::Duration;

use super::monitor::{Reading, Spent};
use super::source::Skipped;
use crate::Error;
use crate::batch::{Counted, Counts};
use crate::dataset::Traffic;

const FAILURES_KEPT: usize = 1000;
/// A trainer that waits less than this share of its time is not held back by the loader.
const NEGLIGIBLE_WAIT: f64 = 0.05;

/// The counts that the trainer's side keeps.
#[derive(Clone, Debug, Default)]
pub(super) struct Tally {
    /// Taken at the first request.
    started: Option<Reading>,
    batches: u64,
    samples: u64,
    skipped: u64,
    failures: VecDeque<Error>,
    counts: Counts,
    /// The downloads that do not count.
    earlier: Traffic,
}

impl Tally {
    pub(super) fn after(earlier: Option<Traffic>) -> Self {
        Self { earlier: earlier.unwrap_or_default(), ..Self::default() }
    }

    pub(super) fn start(&mut self, read: impl FnOnce() -> Reading) {
        self.started.get_or_insert_with(read);
    }

    pub(super) fn count(&mut self, rows: usize, counts: Counts) {
        self.batches += 1;
        self.samples += rows as u64;
        for (counted, rows) in counts {
            *self.counts.entry(counted).or_insert_with(|| {
                match counted {
                    Counted::OnHost(why) => {
                        tracing::warn!("`decode_on_device` leaves work to the host: {why}")
                    }
                    Counted::Flaw(what) => {
                        tracing::warn!("there are {what}; `Stats::flaws` counts them")
                    }
                }
                0
            }) += rows;
        }
    }

    pub(super) fn count_skipped(&mut self, skipped: Skipped) {
        self.skipped += skipped.count;
        for failure in skipped.listed {
            let what = failure.sample().map_or("the rest of a bad shard", |_| "a bad sample");
            tracing::warn!(sample = failure.sample(), "skipped {what}: {failure}");
            if self.failures.len() == FAILURES_KEPT {
                self.failures.pop_front();
            }
            self.failures.push_back(failure);
        }
    }
}

/// The pipeline as it is at one moment.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Gauges {
    pub(super) workers: usize,
    pub(super) uploads: bool,
    pub(super) active_workers: usize,
    pub(super) prefetch: usize,
    pub(super) fetch_ahead: usize,
    pub(super) ready_batches: usize,
    pub(super) peak_bytes: usize,
    pub(super) allocations: u64,
    pub(super) traffic: Option<Traffic>,
}

/// How the actors of one stage spent their time, summed over them.
#[derive(Clone, Debug)]
pub struct StageStats {
    name: &'static str,
    actors: usize,
    busy: Duration,
    blocked: Duration,
}

impl StageStats {
    /// A stretch is booked when it ends, so it may have begun before the time that is `available`.
    fn new(name: &'static str, actors: usize, spent: Spent, available: Duration) -> Self {
        let busy = spent.busy.min(available);
        let blocked = (spent.ahead + spent.memory + spent.fetch).min(available - busy);
        Self { name, actors, busy, blocked }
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

    /// Time spent waiting for the trainer, for memory or for a fetch. Workers that are not
    /// [active](Stats::active_workers) do not count.
    pub fn blocked(&self) -> Duration {
        self.blocked
    }
}

/// A snapshot of a loader's statistics. `Display` gives a short report.
///
/// Times run from the first request for a batch, and include the trainer's own work.
#[derive(Clone, Debug)]
pub struct Stats {
    tally: Tally,
    spent: Reading,
    stages: Vec<StageStats>,
    gauges: Gauges,
}

impl Stats {
    pub(super) fn new(tally: &Tally, now: Reading, gauges: Gauges) -> Self {
        let spent = now - tally.started.unwrap_or(now);
        let all_workers = spent.elapsed * gauges.workers as u32;
        let mut stages = vec![
            StageStats::new("sampler", 1, spent.sampler, spent.elapsed),
            StageStats::new("load", gauges.workers, spent.workers, all_workers),
        ];
        if gauges.uploads {
            stages.push(StageStats::new("upload", 1, spent.upload, spent.elapsed));
        }
        Self { tally: tally.clone(), spent, stages, gauges }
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
        self.spent.elapsed
    }

    /// Rows delivered per second.
    pub fn samples_per_second(&self) -> f64 {
        self.per_second(self.tally.samples as f64)
    }

    /// The share of the time, from 0 to 1, in which the trainer waited for a batch. A wait
    /// runs from the first poll until the batch is taken, even if that poll was cancelled.
    pub fn wait_fraction(&self) -> f64 {
        self.per_second(self.spent.waited.as_secs_f64()).min(1.0)
    }

    /// The stages, in the order in which a batch passes them.
    pub fn stages(&self) -> &[StageStats] {
        &self.stages
    }

    /// How many workers may be awake at present.
    pub fn active_workers(&self) -> usize {
        self.gauges.active_workers
    }

    /// The present [`prefetch`](super::Builder::prefetch), set or chosen.
    pub fn prefetch(&self) -> usize {
        self.gauges.prefetch
    }

    /// The present [`fetch_ahead`](super::Builder::fetch_ahead), set or chosen.
    pub fn fetch_ahead(&self) -> usize {
        self.gauges.fetch_ahead
    }

    /// Batches that are collated and not yet delivered.
    pub fn ready_batches(&self) -> usize {
        self.gauges.ready_batches
    }

    /// The most bytes that undelivered batches have held at once in the loader's life.
    pub fn peak_bytes(&self) -> usize {
        self.gauges.peak_bytes
    }

    /// Host buffers allocated in the loader's life. It stops growing once the pool is warm.
    pub fn buffer_allocations(&self) -> u64 {
        self.gauges.allocations
    }

    fn traffic(&self) -> Traffic {
        self.gauges.traffic.unwrap_or_default() - self.tally.earlier
    }

    /// Bytes that the dataset has downloaded since it was opened, or since the statistics were reset.
    pub fn downloaded_bytes(&self) -> u64 {
        self.traffic().downloaded_bytes
    }

    /// The requests that those took, repeated and hedged ones included.
    pub fn requests(&self) -> u64 {
        self.traffic().requests
    }

    /// Remote samples that were in the cache when their batch was planned, or had been read ahead.
    pub fn cache_hits(&self) -> u64 {
        self.traffic().cache_hits
    }

    /// Remote samples whose batch had to wait for a server.
    pub fn cache_misses(&self) -> u64 {
        self.traffic().cache_misses
    }

    /// Bad samples that were replaced, and bad records and shards that a stream passed over.
    pub fn skipped(&self) -> u64 {
        self.tally.skipped
    }

    /// Why they were bad: the latest thousand failures, oldest first.
    pub fn failures(&self) -> impl Iterator<Item = &Error> {
        self.tally.failures.iter()
    }

    /// Under `decode_on_device`, the delivered rows that the host had to work on: each reason, in
    /// words that may change, with its count.
    pub fn rows_on_host(&self) -> impl Iterator<Item = (&str, u64)> {
        self.tally.counts.iter().filter_map(|(counted, &rows)| match *counted {
            Counted::OnHost(reason) => Some((reason, rows)),
            Counted::Flaw(_) => None,
        })
    }

    /// What was delivered, but is most likely not what you meant, such as documents with no target:
    /// each kind, in words that may change, with its count. The first of each is a warning too.
    pub fn flaws(&self) -> impl Iterator<Item = (&str, u64)> {
        self.tally.counts.iter().filter_map(|(counted, &count)| match *counted {
            Counted::Flaw(flaw) => Some((flaw, count)),
            Counted::OnHost(_) => None,
        })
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
        let Reading { elapsed, active, sampler, workers: load, upload, .. } = self.spent;
        let workers = active.div_duration_f64(elapsed).max(1.0);
        let (each, upload) = (|time: Duration| time.div_f64(workers), upload.busy);
        // Workers also stand still while the trainer pauses or another stage is slow, so only
        // waiting that nothing else explains counts against the prefetch depth.
        let explained = each(load.busy + load.fetch + load.memory)
            .max(upload)
            .max(sampler.busy + sampler.fetch);
        let shallow = each(load.ahead).min(self.spent.waited.saturating_sub(explained));
        let (fetch, fetch_advice) = match self.cache_misses() {
            0 => ("The fetch", "raise `fetch_ahead`, or move the data closer"),
            _ => ("The network", "let the cache hold all the data, or move the data closer"),
        };
        let suspects = [
            (each(load.busy), "Loading", "add `workers` if CPUs are free, or make samples cheaper"),
            (each(load.fetch), fetch, fetch_advice),
            // A stream also waits for its stages, which keep the workers busy.
            (
                sampler.fetch.min(each(load.ahead)),
                "Reading the stream",
                "add `lanes`, move the data closer, or make a live source faster",
            ),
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
        if self.spent.elapsed.is_zero() { 0.0 } else { amount / self.spent.elapsed.as_secs_f64() }
    }
}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (samples, batches, rate) = (self.samples(), self.batches(), self.samples_per_second());
        writeln!(
            f,
            "{samples} samples in {batches} batches, {:.2?}: {rate:.0}/s",
            self.spent.elapsed
        )?;
        for stage in &self.stages {
            let (name, actors, busy) = (stage.name, stage.actors, stage.busy);
            writeln!(f, "  {name} x{actors}: busy {busy:.2?}, blocked {:.2?}", stage.blocked())?;
        }
        let Gauges { active_workers, prefetch, fetch_ahead, .. } = self.gauges;
        writeln!(
            f,
            "  active workers {active_workers}, prefetch {prefetch}, fetch ahead {fetch_ahead}"
        )?;
        if self.gauges.traffic.is_some() {
            let Traffic { downloaded_bytes, requests, cache_hits, cache_misses } = self.traffic();
            let megabytes = downloaded_bytes as f64 / 1e6;
            writeln!(
                f,
                "  downloaded {megabytes:.1} MB ({:.1} MB/s) in {requests} requests; cache: \
                 {cache_hits} hits, {cache_misses} misses",
                self.per_second(megabytes)
            )?;
        }
        if self.skipped() > 0 {
            writeln!(f, "  bad samples skipped: {}", self.skipped())?;
        }
        for (reason, rows) in self.rows_on_host() {
            writeln!(f, "  {rows} rows on the host: {reason}")?;
        }
        self.flaws().try_for_each(|(flaw, count)| writeln!(f, "  {count} {flaw}"))?;
        f.write_str(&self.bottleneck())
    }
}
