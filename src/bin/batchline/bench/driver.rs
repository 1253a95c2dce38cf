//! The measuring loop that all loader workloads share.

use std::time::{Duration, Instant};

use batchline::loader::{Batches, Builder, Iter};
use batchline::sampler::Registry;
use batchline::{BoxError, Collator, Node};
use indicatif::{ProgressBar, ProgressStyle};
use xxhash_rust::xxh3::Xxh3;

use super::options::{Options, Workload};
use super::report::{Report, Stopwatch};

const DEFAULT_TIME: Duration = Duration::from_secs(3);

pub struct Bench<'a> {
    pub args: &'a Options,
    pub node: &'a Node,
    workload: Workload,
    started: Instant,
}

impl<'a> Bench<'a> {
    pub(super) fn new(args: &'a Options, node: &'a Node, workload: Workload) -> Self {
        Self { args, node, workload, started: Instant::now() }
    }

    pub fn report(&self, samples: u64, watch: &Stopwatch) -> Report {
        Report::new(self.workload, self.node.topology().rank(), samples, watch)
    }

    /// Streams from the loader that `builder` describes. `digest` feeds a payload to the checksum.
    pub fn stream<Item: 'static, C: Collator<Item>>(
        &self,
        builder: Builder<Item, C>,
        default_batch_size: usize,
        digest: impl Fn(&C::Output, &mut Xxh3) -> Result<(), BoxError>,
    ) -> Result<Report, BoxError> {
        let args = self.args;
        let batch_size = args.batch_size.map_or(default_batch_size, usize::from);
        let mut builder = builder
            .batch_size(batch_size)
            .seed(args.seed)
            .sampler(Registry::new().build(&args.sampler.parse()?)?)
            .topology(self.node.topology());
        if let Some(workers) = args.workers {
            builder = builder.workers(workers.get());
        }
        if let Some(prefetch) = args.prefetch {
            builder = builder.prefetch(prefetch.get());
        }
        self.node.blocking_barrier()?;

        // Started before the loader, which would otherwise get a head start.
        let mut watch = Stopwatch::start();
        let mut batches = builder.build()?.into_batches().into_iter();
        let (mut checksum, mut first_batch) = (Xxh3::new(), None);
        let mut step = |batches: &mut Iter<Batches<C::Output>>| {
            let batch = batches.next().ok_or("the stream ended")??;
            first_batch.get_or_insert_with(|| self.started.elapsed());
            if args.checksum {
                digest(&batch, &mut checksum)?;
            }
            args.step_ms.inspect(|&step| std::thread::sleep(step));
            Ok::<_, BoxError>(batch.indices().len() as u64)
        };
        if let Some(warm_up) = args.warm_up {
            while watch.elapsed() < warm_up {
                step(&mut batches)?;
            }
            batches.get_mut().reset_stats();
            watch = Stopwatch::start();
        }

        let style = ProgressStyle::with_template("{wide_bar} {percent}%")?;
        let (progress, mut samples) = (ProgressBar::new(100).with_style(style), 0);
        loop {
            samples += step(&mut batches)?;
            let done = match args.samples {
                Some(wanted) => samples as f64 / wanted.get() as f64,
                None => watch.elapsed().div_duration_f64(args.seconds.unwrap_or(DEFAULT_TIME)),
            };
            if done >= 1.0 {
                break;
            }
            if (done * 100.0) as u64 > progress.position() {
                progress.set_position((done * 100.0) as u64);
            }
        }
        // What the last batch holds beyond the samples asked for is paid for, but not counted.
        let mut report = self.report(args.samples.map_or(samples, u64::from), &watch);
        progress.finish_and_clear();

        let stats = batches.get_ref().loader().stats();
        report.wait_fraction = stats.wait_fraction();
        report.details = stats.to_string();
        report.set("batch_size", batch_size);
        report.set("workers", stats.stages().get(1).map(|stage| stage.actors()));
        report.set("first_batch_ms", first_batch.map(|time| time.as_secs_f64() * 1e3));
        report.set("bottleneck", stats.bottleneck());
        if args.checksum {
            let checksum = format!("{:016x}", checksum.digest());
            report.details += &format!("\nchecksum {checksum}");
            report.set("checksum", checksum);
        }
        Ok(report)
    }
}
