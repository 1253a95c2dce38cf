//! The measuring loop that all loader workloads share.

use std::time::Duration;

use batchline::device::{Cuda, Upload};
use batchline::loader::{Batches, Builder, Iter};
use batchline::sampler::Registry;
use batchline::{BoxError, Collator, Loader, Node};
use indicatif::{ProgressBar, ProgressStyle};
use xxhash_rust::xxh3::Xxh3;

use super::digest::Digest;
use super::input::Input;
use super::options::{Destination, Options, Workload};
use super::report::{Report, Stopwatch};
use crate::gpu;

const DEFAULT_TIME: Duration = Duration::from_secs(3);

pub struct Bench<'a> {
    pub args: &'a Options,
    pub node: &'a Node,
    pub input: &'a Input<'a>,
    pub workload: Workload,
}

impl Bench<'_> {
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
        self.measure(builder, default_batch_size, |builder| builder.build(), digest)
    }

    /// [`stream`](Self::stream) to wherever `--device` says.
    pub fn stream_anywhere<Item: 'static, C>(
        &self,
        builder: Builder<Item, C>,
        default_batch_size: usize,
    ) -> Result<Report, BoxError>
    where
        C: Collator<Item, Output: Digest + Upload<Cuda, Output: Digest>>,
    {
        match self.args.device {
            Destination::Host => self.stream(builder, default_batch_size, Digest::digest),
            Destination::Cuda => self.stream_to_gpu(builder, default_batch_size),
        }
    }

    pub fn stream_to_gpu<Item: 'static, C>(
        &self,
        builder: Builder<Item, C>,
        default_batch_size: usize,
    ) -> Result<Report, BoxError>
    where
        C: Collator<Item, Output: Upload<Cuda, Output: Digest>>,
    {
        let cuda = gpu::open(self.node.topology().local_rank())?;
        self.measure(
            builder,
            default_batch_size,
            |builder| builder.prefetch_to(cuda).build(),
            Digest::digest,
        )
    }

    /// Then nothing is downloaded for an epoch that will not come.
    fn is_one_remote_epoch(&self) -> bool {
        let (Some(list), Some(samples)) = (&self.input.list, self.args.samples) else {
            return false;
        };
        self.input.paths.iter().any(|path| crate::source::is_url(path))
            && samples.get() <= list.len() / u64::from(self.node.topology().world_size())
    }

    fn measure<Item: 'static, C, T: 'static>(
        &self,
        builder: Builder<Item, C>,
        default_batch_size: usize,
        build: impl FnOnce(Builder<Item, C>) -> batchline::Result<Loader<T>>,
        digest: impl Fn(&T, &mut Xxh3) -> Result<(), BoxError>,
    ) -> Result<Report, BoxError> {
        let args = self.args;
        let batch_size = args.batch_size.map_or(default_batch_size, usize::from);
        let mut builder = builder
            .batch_size(batch_size)
            .seed(args.seed)
            .topology(self.node.topology())
            .lazy_epochs(self.is_one_remote_epoch());
        if let Some(config) = &args.sampler {
            builder = builder.sampler(Registry::new().build(&config.parse()?)?);
        }
        if args.stream {
            builder =
                args.lanes.into_iter().fold(builder.steps_per_epoch(u64::MAX), Builder::lanes);
            builder = args.shuffle_window.into_iter().fold(builder, Builder::shuffle_window);
        }
        if let Some(workers) = args.workers {
            builder = builder.workers(workers.get());
        }
        if let Some(prefetch) = args.prefetch {
            builder = builder.prefetch(prefetch.get());
        }
        self.node.blocking_barrier()?;

        // Started before the loader, which would otherwise get a head start.
        let mut watch = Stopwatch::start();
        let mut batches = build(builder)?.into_batches().into_iter();
        let (mut checksum, mut first_batch) = (Xxh3::new(), None);
        let mut step = |batches: &mut Iter<Batches<T>>| {
            let batch = batches.next().ok_or("the stream ended")??;
            first_batch.get_or_insert_with(|| self.input.started.elapsed());
            if args.checksum {
                digest(&batch, &mut checksum)?;
            }
            args.step_ms.inspect(|&step| std::thread::sleep(step));
            Ok::<_, BoxError>(batch)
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
            let batch = step(&mut batches)?;
            samples += batch.indices().len() as u64;
            let done = match args.samples {
                Some(wanted) => samples as f64 / wanted.get() as f64,
                None => watch.elapsed().div_duration_f64(args.seconds.unwrap_or(DEFAULT_TIME)),
            };
            if done >= 1.0 {
                // Reading it back waits until the GPU has caught up.
                if args.device == Destination::Cuda {
                    digest(&batch, &mut Xxh3::new())?;
                }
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
        report.set("active_workers", stats.active_workers());
        report.set("prefetch", stats.prefetch());
        report.set("fetch_ahead", stats.fetch_ahead());
        report.set("peak_pooled_bytes", stats.peak_bytes());
        report.set("downloaded_bytes", stats.downloaded_bytes());
        report.set("requests", stats.requests());
        report.set("cache_hits", stats.cache_hits());
        report.set("cache_misses", stats.cache_misses());
        report.set("first_batch_ms", first_batch.map(|time| time.as_secs_f64() * 1e3));
        report.set("bottleneck", stats.bottleneck());
        if args.device == Destination::Cuda {
            let counts = stats.rows_on_host().map(|(reason, rows)| (reason.into(), rows.into()));
            report.set("rows_on_host", serde_json::Map::from_iter(counts));
        }
        if args.checksum {
            let checksum = format!("{:016x}", checksum.digest());
            report.details += &format!("\nchecksum {checksum}");
            report.set("checksum", checksum);
        }
        Ok(report)
    }
}
