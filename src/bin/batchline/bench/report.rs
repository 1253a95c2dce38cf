//! What a run found.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::{Map, Value};

use super::options::Workload;

/// Wall time and the process's CPU time.
pub struct Stopwatch {
    wall: Instant,
    cpu: Duration,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { wall: Instant::now(), cpu: cpu_time() }
    }

    pub fn elapsed(&self) -> Duration {
        self.wall.elapsed()
    }
}

#[cfg(unix)]
fn cpu_time() -> Duration {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
    now.try_into().unwrap_or_default()
}

#[cfg(not(unix))]
fn cpu_time() -> Duration {
    Duration::ZERO
}

#[derive(Serialize)]
pub struct Report {
    workload: Workload,
    rank: u32,
    samples: u64,
    pub seconds: f64,
    samples_per_s: f64,
    cpu_seconds: f64,
    pub wait_fraction: f64,
    /// Keys that only some runs have.
    #[serde(flatten)]
    extra: Map<String, Value>,
    /// For a person: what follows the first line.
    #[serde(skip)]
    pub details: String,
}

impl Report {
    pub(super) fn new(workload: Workload, rank: u32, samples: u64, watch: &Stopwatch) -> Self {
        let seconds = watch.elapsed().as_secs_f64();
        Self {
            workload,
            rank,
            samples,
            seconds,
            samples_per_s: samples as f64 / seconds,
            cpu_seconds: cpu_time().saturating_sub(watch.cpu).as_secs_f64(),
            wait_fraction: 0.0,
            extra: Map::new(),
            details: String::new(),
        }
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.extra.insert(key.to_owned(), value.into());
    }

    pub fn print(&self, json: bool) -> io::Result<()> {
        let Self { rank, samples, seconds, samples_per_s, cpu_seconds, details, .. } = self;
        let text = match json {
            true => format!("{}\n", serde_json::to_string(self)?),
            false => format!(
                "rank {rank}: {samples_per_s:.0} samples/s ({samples} in {seconds:.2} s, with \
                 {cpu_seconds:.2} s of CPU)\n{details}\n"
            ),
        };
        // One write, so that the ranks' reports do not run into each other.
        io::stdout().write_all(text.as_bytes())
    }
}
