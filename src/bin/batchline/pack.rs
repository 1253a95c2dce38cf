//! `batchline pack`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use batchline::BoxError;
use indicatif::HumanBytes;
use serde_json::json;
use signal_hook::{consts, flag};

use crate::source::{Options, Report, printable, write_json};

#[derive(clap::Args)]
pub struct Args {
    /// Files, folders, shards such as 'train-{000..127}.tar', or - for stdin
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The list to write; an older file is replaced only once the new one is whole
    #[arg(short, long, value_name = "OUT.bl")]
    output: PathBuf,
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
    let (start, report) = (Instant::now(), Report::with_progress());
    let (listener, mut interrupted) = (report.listener(), None);
    let import = import.on_event(move |event| {
        listener.hear(event);
        // Before the first event there is nothing to clean up, and a pipe may keep us waiting.
        if interrupted.is_none() {
            interrupted = Some(catch_signals()?);
        }
        match interrupted.as_ref().is_some_and(|flag| flag.load(Relaxed)) {
            true => Err("interrupted; the output is as it was".into()),
            false => Ok(()),
        }
    });
    let list = import.to_file::<()>(&args.output)?;
    let (skipped, seconds) = (report.seen().skipped, start.elapsed().as_secs_f64());
    drop(report);

    let (records, bytes, mut out) = (list.len(), list.size(), io::stdout());
    if args.json {
        let outcome =
            json!({"records": records, "bytes": bytes, "skipped": skipped, "seconds": seconds});
        return Ok(write_json(&mut out, &outcome)?);
    }
    let (path, size) = (printable(&args.output.to_string_lossy()), HumanBytes(bytes));
    let skipped = if skipped > 0 { format!(", {skipped} skipped") } else { String::new() };
    Ok(writeln!(out, "{path}: {records} records, {size}{skipped}, in {seconds:.1} s")?)
}

/// Lets the import end by itself, and so remove its unfinished file on file systems where that has
/// a name. A second signal ends the process at once.
fn catch_signals() -> io::Result<Arc<AtomicBool>> {
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [consts::SIGINT, consts::SIGTERM] {
        flag::register_conditional_default(signal, Arc::clone(&interrupted))?;
        flag::register(signal, Arc::clone(&interrupted))?;
    }
    crate::output::survive_size_limit()?;
    Ok(interrupted)
}
