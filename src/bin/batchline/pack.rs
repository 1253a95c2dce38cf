//! `batchline pack`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Instant;

use batchline::BoxError;
use indicatif::HumanBytes;
use serde_json::json;

use crate::source::{Options, Report, printable, size, write_json};

#[derive(clap::Args)]
pub struct Args {
    /// Files, folders, URLs, shards such as 'train-{000..127}.tar', or - for stdin
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The list to write, on a disk or in a bucket; an older one is replaced only once the new one is whole
    #[arg(short, long, value_name = "OUT.bl")]
    output: PathBuf,
    /// Write shards of at most this size, such as 256M, and their manifest as OUT.bl
    #[arg(long, value_name = "BYTES", value_parser = size)]
    shard_size: Option<u64>,
    /// Store the records in a random order, so that a batch of a few long runs is well mixed
    #[arg(long)]
    shuffle: bool,
    /// The seed of that order
    #[arg(long, value_name = "S", default_value_t = 0, requires = "shuffle")]
    seed: u64,
    /// Leave out bad records and list them, instead of stopping
    #[arg(long)]
    skip_bad: bool,
    /// Shrink images whose longer side is above N pixels
    #[arg(long, value_name = "N")]
    max_side: Option<u32>,
    /// Store images as they are, neither checked nor indexed for cropped decoding
    #[arg(long, conflicts_with = "max_side")]
    no_check_images: bool,
    /// Print the outcome as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: Args) -> Result<(), BoxError> {
    let import = args.options.import(&args.inputs).skip_bad(args.skip_bad);
    let mut import = import.check_images(!args.no_check_images);
    if let Some(side) = args.max_side {
        import = import.max_side(side);
    }
    if args.shuffle {
        import = import.shuffle(args.seed);
    }
    let (start, report) = (Instant::now(), Report::with_progress());
    let import = report.attach_until_interrupted(import);
    let list = match args.shard_size {
        Some(size) => import.to_shards::<()>(&args.output, size)?,
        None => import.to_file(&args.output)?.into(),
    };
    let (skipped, seconds) = (report.seen().skipped, start.elapsed().as_secs_f64());
    drop(report);

    let (records, bytes, mut out) = (list.len(), list.size(), io::stdout());
    if args.json {
        let outcome = json!({"records": records, "bytes": bytes, "shards": list.shard_count(), "skipped": skipped, "seconds": seconds});
        return Ok(write_json(&mut out, &outcome)?);
    }
    let (path, size) = (printable(&args.output.to_string_lossy()), HumanBytes(bytes));
    let skipped = if skipped > 0 { format!(", {skipped} skipped") } else { String::new() };
    let shards =
        args.shard_size.map_or(String::new(), |_| format!(" in {} shards", list.shard_count()));
    Ok(writeln!(out, "{path}: {records} records, {size}{shards}{skipped}, in {seconds:.1} s")?)
}
