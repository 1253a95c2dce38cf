//! `batchline bench`: stream samples through a loader and report how fast that went.

mod annotation;
mod driver;
mod images;
mod items;
mod records;
mod report;
mod sync;
mod tokens;

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use batchline::{BoxError, Node};
use clap::ValueEnum;

#[derive(clap::Args)]
pub struct Args {
    /// A list, a token file, or anything that `pack` accepts [default: generated data]
    path: Option<PathBuf>,
    /// What to do with the data [default: by PATH, or images]
    #[arg(long)]
    workload: Option<Workload>,
    /// Samples to stream on each rank, over as many epochs as it takes; barriers for `sync`
    #[arg(long, value_name = "N", conflicts_with = "seconds")]
    samples: Option<NonZeroU64>,
    /// Stream for this long instead [default: 3]
    #[arg(long, value_name = "S", value_parser = seconds)]
    seconds: Option<Duration>,
    /// Stream for this many seconds before measuring
    #[arg(long, value_name = "S", value_parser = seconds, conflicts_with = "checksum")]
    warm_up: Option<Duration>,
    /// Rows in a batch [default: 64 for images and tokens, else 256]
    #[arg(long, value_name = "B")]
    batch_size: Option<NonZeroUsize>,
    /// Loader actors on each rank [default: by the CPUs]
    #[arg(long, value_name = "W")]
    workers: Option<NonZeroUsize>,
    /// Batches in flight [default: by the workers]
    #[arg(long, value_name = "N")]
    prefetch: Option<NonZeroUsize>,
    /// The order, as for `batchline order`
    #[arg(long, value_name = "CONFIG", default_value = "default_train")]
    sampler: String,
    /// The loader's seed
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// Stand in for a trainer whose step takes this many milliseconds
    #[arg(long, value_name = "T", value_parser = milliseconds)]
    step_ms: Option<Duration>,
    /// Also report a checksum of every delivered byte, in order
    #[arg(long)]
    checksum: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten, next_help_heading = "Images")]
    images: images::Options,
    #[command(flatten, next_help_heading = "Records")]
    records: records::Options,
    #[command(flatten, next_help_heading = "Tokens")]
    tokens: tokens::Options,
}

#[derive(Clone, Copy, ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum Workload {
    /// Decode, random resized crop to 224, flip
    Images,
    /// Deserialize whole records
    Records,
    /// Widen token windows to i64
    Tokens,
    /// Stack 784-byte items from memory, which shows the loader's own cost
    Items,
    /// Barriers among the ranks of a machine
    Sync,
}

fn seconds(text: &str) -> Result<Duration, BoxError> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

fn milliseconds(text: &str) -> Result<Duration, BoxError> {
    Ok(seconds(text)? / 1000)
}

pub fn run(args: Args) -> Result<(), BoxError> {
    let workload = args.workload.unwrap_or_else(|| match &args.path {
        Some(path) if tokens::looks_like_tokens(path) => Workload::Tokens,
        Some(path) if !images::holds_images(path) => Workload::Records,
        _ => Workload::Images,
    });
    if let (Some(path), Workload::Items | Workload::Sync) = (&args.path, workload) {
        return Err(format!("this workload reads no data, but {path:?} was given").into());
    }
    let node = Node::blocking_from_env()?;
    let bench = driver::Bench::new(&args, &node, workload);
    let report = match workload {
        Workload::Images => images::run(&bench),
        Workload::Records => records::run(&bench),
        Workload::Tokens => tokens::run(&bench),
        Workload::Items => items::run(&bench),
        Workload::Sync => sync::run(&bench),
    }?;
    Ok(report.print(args.json)?)
}
