//! `batchline verify`.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Sender};

use batchline::import::{Event, Format, Import};
use batchline::list::Codec;
use batchline::text::Corpus;
use batchline::{BoxError, Dataset, Error, ErrorKind, ShardedList};
use serde::de::IgnoredAny;
use serde_json::json;

use crate::source::{Listener, Options, Report, Value, write_json};

#[derive(clap::Args)]
pub struct Args {
    /// A list, or anything that `pack` accepts, by path or URL
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Print one JSON object, with the faults in `bad`
    #[arg(long)]
    json: bool,
    /// For a corpus: a token of this number or more is a fault
    #[arg(long, value_name = "SIZE")]
    vocabulary: Option<u32>,
    #[command(flatten)]
    options: Options,
}

/// Counts faults, and prints them or keeps them for the JSON.
#[derive(Clone)]
struct Faults {
    listener: Listener,
    kept: Option<Sender<serde_json::Value>>,
    /// Faults that took no record away.
    flaws: Arc<AtomicU64>,
}

impl Faults {
    fn add(&self, fault: &Error) {
        self.add_at(fault.sample(), fault);
    }

    fn add_at(&self, index: Option<u64>, fault: &Error) {
        self.listener.seen().skipped += 1;
        match &self.kept {
            Some(kept) => drop(kept.send(json!({"index": index, "message": fault.to_string()}))),
            None => self.listener.print(&mut io::stdout(), fault),
        }
    }

    /// It has been printed as a note.
    fn add_flaw(&self, flaw: &str) {
        self.flaws.fetch_add(1, Relaxed);
        self.kept.iter().for_each(|kept| drop(kept.send(json!({"index": null, "message": flaw}))));
    }

    fn count(&self) -> u64 {
        self.listener.seen().skipped + self.flaws.load(Relaxed)
    }
}

pub fn run(args: Args) -> Result<(), BoxError> {
    let (report, (kept, messages)) = (Report::with_progress(), mpsc::channel());
    let faults = Faults {
        listener: report.listener(),
        kept: args.json.then_some(kept),
        flaws: Arc::default(),
    };
    let import = args.options.import(&args.paths);
    let records = match args.options.list(&args.paths)? {
        Some(list) => {
            check_bytes(&list, &faults)?;
            if faults.count() == 0 && list.codec() == Codec::MessagePack {
                check_content(
                    import.format(Format::List).max_record_size(u32::MAX.into()),
                    &faults,
                )?;
            }
            list.len()
        }
        None if let Some(corpus) = args.options.corpus(&args.paths)? => {
            check_documents(
                &args.vocabulary.into_iter().fold(corpus.clone(), Corpus::vocabulary),
                &faults,
            )?;
            corpus.len()
        }
        None => {
            check_content(import, &faults)?;
            let seen = report.seen();
            seen.records + seen.skipped
        }
    };
    drop(report);

    let (bad, mut out) = (faults.count(), io::stdout());
    let printed = match (args.json, bad) {
        (true, _) => write_json(
            &mut out,
            &json!({"records": records, "bad": Vec::from_iter(messages.try_iter())}),
        ),
        (false, 0) => writeln!(out, "all {records} records are good"),
        (false, _) => Ok(()),
    };
    match bad {
        0 => Ok(printed?),
        1 => Err(format!("1 fault in {records} records").into()),
        _ => Err(format!("{bad} faults in {records} records").into()),
    }
}

/// Whether the list is as it was written.
fn check_bytes(list: &ShardedList<Value>, faults: &Faults) -> Result<(), Error> {
    let mut last = String::new();
    let mut add = |fault: Error| match fault.kind() {
        // A shard that cannot be opened fails all its records alike.
        ErrorKind::Data if std::mem::replace(&mut last, fault.to_string()) == last => Ok(()),
        ErrorKind::Data => {
            faults.add(&fault);
            Ok(())
        }
        // Such as a server that stays away, which would fail all that follow too.
        _ => Err(fault),
    };
    let (mut done, mut shown) = (0, 0);
    for (index, record) in (0..).zip(list.iter_encoded()) {
        done += record.map(|record| record.len() as u64).or_else(|fault| add(fault).map(|()| 0))?;
        if done > shown + (1 << 20) {
            faults.listener.progress(index, done, list.size());
            shown = done;
        }
    }
    // A fault in a record has been listed already.
    list.verify().err().filter(|fault| fault.sample().is_none()).map_or(Ok(()), add)
}

/// Whether the index is sound all through, and every token is an id.
fn check_documents(corpus: &Corpus, faults: &Faults) -> Result<(), BoxError> {
    let mut done = 0;
    for index in 0..corpus.len() {
        match corpus.get(index).map_err(|fault| fault.downcast::<Error>()) {
            Ok(tokens) => done += (tokens.len() * corpus.dtype().size()) as u64,
            Err(Ok(fault)) if fault.kind() == ErrorKind::Data => {
                let name = corpus.name(index).unwrap_or_default();
                faults.add_at(Some(index), &Error::new(ErrorKind::Data, name).with_source(*fault));
            }
            Err(Ok(fault)) => return Err(fault),
            Err(Err(fault)) => return Err(fault),
        }
        if index % 1024 == 0 {
            faults.listener.progress(index, done, corpus.size());
        }
    }
    Ok(())
}

/// Whether every record parses and every image decodes.
fn check_content(import: Import, faults: &Faults) -> Result<(), Error> {
    let observer = faults.clone();
    let import = import.skip_bad(true).on_event(move |event| {
        match event {
            Event::Skipped(fault) => observer.add(fault),
            Event::Flaw(flaw) => observer.add_flaw(flaw),
            other => observer.listener.hear(other),
        }
        Ok(())
    });
    match import.for_each(|IgnoredAny| ControlFlow::Continue(())) {
        // It says that no record is good, and each has been listed.
        Err(error)
            if error.kind() != ErrorKind::Config
                && faults.listener.seen().skipped > 0
                && faults.listener.seen().records == 0 =>
        {
            Ok(())
        }
        outcome => outcome,
    }
}
