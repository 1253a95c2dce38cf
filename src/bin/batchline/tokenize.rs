//! `batchline tokenize`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Instant;

use batchline::text::Tokenize;
use batchline::{BoxError, Dataset};
use indicatif::HumanBytes;
use serde_json::json;

use crate::source::{RecordOptions, Report, dtype_name, printable, write_json};

#[derive(clap::Args)]
pub struct Args {
    /// Anything that `pack` accepts, by path or URL
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// A tokenizer.json of Hugging Face's, by path or URL
    #[arg(long, value_name = "FILE")]
    tokenizer: PathBuf,
    /// Writes PREFIX.bin and PREFIX.idx, on a disk or in a bucket
    #[arg(short, long, value_name = "PREFIX")]
    output: PathBuf,
    /// The field that holds the text
    #[arg(long, value_name = "NAME", default_value = "text")]
    field: String,
    /// End each document with this token
    #[arg(long, value_name = "ID")]
    eos: Option<u32>,
    /// Leave out the tokens that the tokenizer adds by itself, such as one at each start
    #[arg(long)]
    no_special_tokens: bool,
    /// Make one document of each file, with a line end after each record, as plain text needs
    #[arg(long)]
    whole_files: bool,
    /// Leave out records that cannot be parsed or have no text, and list them, instead of stopping
    #[arg(long)]
    skip_bad: bool,
    /// Print the outcome as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: RecordOptions,
}

pub fn run(args: Args) -> Result<(), BoxError> {
    let (start, report) = (Instant::now(), Report::with_progress());
    let import = args.options.import(&args.inputs).skip_bad(args.skip_bad).check_images(false);
    let tokenize = Tokenize::new(report.attach_until_interrupted(import), args.tokenizer);
    let tokenize = tokenize
        .field(args.field)
        .whole_files(args.whole_files)
        .special_tokens(!args.no_special_tokens);
    let corpus = args.eos.into_iter().fold(tokenize, Tokenize::eos).to_corpus(&args.output)?;
    let (skipped, seconds) = (report.seen().skipped, start.elapsed().as_secs_f64());
    drop(report);

    let (records, tokens, dtype) = (corpus.len(), corpus.token_count(), dtype_name(corpus.dtype()));
    if args.json {
        let outcome = json!({"records": records, "tokens": tokens, "dtype": dtype, "bytes": corpus.size(), "skipped": skipped, "seconds": seconds});
        return Ok(write_json(&mut io::stdout(), &outcome)?);
    }
    let (path, size) = (printable(&args.output.to_string_lossy()), HumanBytes(corpus.size()));
    let skipped = if skipped > 0 { format!(", {skipped} skipped") } else { String::new() };
    let outcome = format!("{records} documents, {tokens} tokens as {dtype}, {size}{skipped}");
    Ok(writeln!(io::stdout(), "{path}: {outcome}, in {seconds:.1} s")?)
}
