//! The sync workload: barriers among the ranks of a machine.

use std::time::{Duration, Instant};

use batchline::{BoxError, Node};

use super::driver::Bench;
use super::report::{Report, Stopwatch};

const DEFAULT_TIME: Duration = Duration::from_secs(3);
/// The async form is timed afterwards, on at most this many barriers.
const ASYNC_BARRIERS: u64 = 2000;

pub fn run(bench: &Bench<'_>) -> Result<Report, BoxError> {
    let (node, args) = (bench.node, bench.args);
    let mut barriers = Barriers { node, step: args.step_ms, stepped: Duration::ZERO };
    if let Some(time) = args.warm_up {
        barriers.pass_for(time)?;
    }
    node.blocking_barrier()?;

    barriers.stepped = Duration::ZERO;
    let watch = Stopwatch::start();
    let count = match args.samples {
        Some(count) => barriers.pass(count.get())?,
        None => barriers.pass_for(args.seconds.unwrap_or(DEFAULT_TIME))?,
    };
    let mut report = bench.report(count, &watch);
    let waited = report.seconds - barriers.stepped.as_secs_f64();
    report.wait_fraction = waited / report.seconds;

    let blocking_ns = 1e9 * waited / count as f64;
    let async_ns = async_nanoseconds(node, count.min(ASYNC_BARRIERS))?;
    report.set("barrier_ns", blocking_ns);
    report.set("async_barrier_ns", async_ns);
    let ranks = node.topology().local_size();
    report.set("local_size", ranks);
    let company = match ranks {
        1 => "alone (for company, use `batchline launch`)".to_owned(),
        _ => format!("among {ranks} ranks"),
    };
    report.details =
        format!("a barrier {company} takes {blocking_ns:.0} ns, or {async_ns:.0} ns if awaited");
    Ok(report)
}

struct Barriers<'a> {
    node: &'a Node,
    /// A trainer's step, before each barrier.
    step: Option<Duration>,
    stepped: Duration,
}

impl Barriers<'_> {
    fn pass(&mut self, count: u64) -> Result<u64, BoxError> {
        for _ in 0..count {
            if let Some(step) = self.step {
                let start = Instant::now();
                std::thread::sleep(step);
                self.stepped += start.elapsed();
            }
            self.node.blocking_barrier()?;
        }
        Ok(count)
    }

    /// The leader's clock decides, so that all ranks stop after the same barrier.
    fn pass_for(&mut self, time: Duration) -> Result<u64, BoxError> {
        let (start, mut passed) = (Instant::now(), 0);
        loop {
            passed += self.pass(passed / 16 + 1)?;
            if self.node.blocking_broadcast(0, Some(&(start.elapsed() >= time)))? {
                return Ok(passed);
            }
        }
    }
}

fn async_nanoseconds(node: &Node, count: u64) -> Result<f64, BoxError> {
    tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
        node.barrier().await?;
        let start = Instant::now();
        for _ in 0..count {
            node.barrier().await?;
        }
        Ok(1e9 * start.elapsed().as_secs_f64() / count as f64)
    })
}
