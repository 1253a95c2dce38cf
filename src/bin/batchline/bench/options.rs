//! The flags that every workload takes.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use batchline::{BoxError, ShardedList};
use clap::ValueEnum;

#[derive(clap::Args)]
pub struct Options {
    /// A list, a token file, or anything that `pack` accepts, by path or URL [default: generated data]
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// What to do with the data [default: by PATH, or images]
    #[arg(long)]
    pub workload: Option<Workload>,
    /// Samples to stream on each rank, over as many epochs as it takes; barriers for `sync`
    #[arg(long, value_name = "N", conflicts_with = "seconds")]
    pub samples: Option<NonZeroU64>,
    /// Stream for this long instead [default: 3]
    #[arg(long, value_name = "S", value_parser = seconds)]
    pub seconds: Option<Duration>,
    /// Stream for this many seconds before measuring
    #[arg(long, value_name = "S", value_parser = seconds, conflicts_with = "checksum")]
    pub warm_up: Option<Duration>,
    /// Where batches go: with `cuda`, to this rank's GPU
    #[arg(long, default_value = "host")]
    pub device: Destination,
    /// Rows in a batch [default: 64 for images and tokens, else 256]
    #[arg(long, value_name = "B")]
    pub batch_size: Option<NonZeroUsize>,
    /// Workers on each rank [default: tuned]
    #[arg(long, value_name = "W")]
    pub workers: Option<NonZeroUsize>,
    /// Batches in flight [default: tuned]
    #[arg(long, value_name = "N")]
    pub prefetch: Option<NonZeroUsize>,
    /// The order, as for `batchline order` [default: default_train, or lanes for a sharded list]
    #[arg(long, value_name = "CONFIG")]
    pub sampler: Option<String>,
    /// Read PATH's files as they are, as an endless stream, and not as a list
    #[arg(long, requires = "paths", conflicts_with_all = ["sampler", "positioned_reads", "no_check_records"])]
    pub stream: bool,
    /// The shards that a stream reads side by side [default: up to 16]
    #[arg(long, value_name = "L", requires = "stream")]
    pub lanes: Option<u64>,
    /// The samples that each lane shuffles together [default: 1000]
    #[arg(long, value_name = "N", requires = "stream")]
    pub shuffle_window: Option<usize>,
    /// The loader's seed
    #[arg(long, value_name = "S", default_value_t = 0)]
    pub seed: u64,
    /// Stand in for a trainer whose step takes this many milliseconds
    #[arg(long, value_name = "T", value_parser = milliseconds)]
    pub step_ms: Option<Duration>,
    /// Copy from lists and token files instead of mapping them [default: on network file systems]
    #[arg(long)]
    pub positioned_reads: bool,
    /// Do not compare a list's records with their stored checksums
    #[arg(long)]
    pub no_check_records: bool,
    /// Also report a checksum of every delivered byte, in order
    #[arg(long)]
    pub checksum: bool,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub cache: crate::source::Cache,
}

impl Options {
    /// The list, read as the flags say.
    pub fn reading<T>(&self, list: impl Into<ShardedList<T>>) -> ShardedList<T> {
        let list = list.into();
        let list = if self.positioned_reads { list.positioned_reads(true) } else { list };
        if self.no_check_records { list.check_records(false) } else { list }
    }
}

#[derive(Clone, Copy, ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Workload {
    /// Decode, random resized crop to 224, flip
    Images,
    /// Deserialize whole records
    Records,
    /// Widen token windows to i64
    Tokens,
    /// Stack 784-byte items from memory, which shows the loader's own cost
    Items,
    /// Gather rows of 50 numbers and a label from memory
    Table,
    /// Barriers among the ranks of a machine
    Sync,
}

fn seconds(text: &str) -> Result<Duration, BoxError> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

fn milliseconds(text: &str) -> Result<Duration, BoxError> {
    Ok(seconds(text)? / 1000)
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Destination {
    Host,
    Cuda,
}
