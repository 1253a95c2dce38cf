//! `batchline cat`.

use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;

use batchline::list::Codec;
use batchline::{BoxError, Bytes, Dataset, ShardedList};
use serde_json::json;

use crate::source::{Options, Report, Value, write_json};

#[derive(clap::Args)]
pub struct Args {
    /// A list, or anything that `pack` accepts, by path or URL
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Print only this record, counting from 0
    #[arg(long, value_name = "I")]
    index: Option<u64>,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: Args) -> Result<(), BoxError> {
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    match args.options.list(&args.paths)? {
        Some(list) => print_list(&list, args.index, &mut out)?,
        None if let Some(corpus) = args.options.corpus(&args.paths)? => {
            let print = |index| {
                Ok::<_, BoxError>(write_json(&mut out, &json!({"tokens": corpus.get(index)?}))?)
            };
            args.index
                .into_iter()
                .chain(0..args.index.map_or(corpus.len(), |_| 0))
                .try_for_each(print)?;
        }
        None => print_import(&args, &mut out)?,
    }
    Ok(out.flush()?)
}

fn print_list(
    list: &ShardedList<Value>,
    index: Option<u64>,
    out: &mut impl Write,
) -> Result<(), BoxError> {
    if list.codec() == Codec::Postcard {
        eprintln!("note: postcard records do not describe themselves, and are shown as bytes");
    }
    let as_bytes = |record: batchline::Result<Bytes>| Ok(Value::Bytes(record?.to_vec()));
    let mut print = |record: batchline::Result<Value>| Ok(write_json(out, &record?)?);
    match (index, list.codec()) {
        (Some(index), Codec::MessagePack) => print(list.get(index)),
        (Some(index), _) => print(as_bytes(list.encoded(index))),
        (None, Codec::MessagePack) => list.iter().try_for_each(print),
        (None, _) => list.iter_encoded().map(as_bytes).try_for_each(print),
    }
}

fn print_import(args: &Args, out: &mut impl Write) -> Result<(), BoxError> {
    let report = Report::without_progress();
    let import = report.attach(args.options.import(&args.paths).check_images(false));
    let (mut count, mut written) = (0, Ok(()));
    import.for_each(|record: Value| {
        let is_asked_for = args.index == Some(count);
        count += 1;
        if is_asked_for || args.index.is_none() {
            written = write_json(out, &record);
        }
        if is_asked_for || written.is_err() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    })?;
    match args.index.filter(|&index| index >= count) {
        Some(index) => Err(format!("index {index} is out of range for {count} records").into()),
        None => Ok(written?),
    }
}
