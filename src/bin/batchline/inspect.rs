//! `batchline inspect`.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;

use batchline::list::Codec;
use batchline::text::Corpus;
use batchline::{BoxError, Dataset, ShardedList};
use indicatif::HumanBytes;
use serde::Serialize;

use crate::source::{Options, Report, Value, dtype_name, is_url, printable, write_json};

/// How many records of a list are looked at, spread evenly, to find its fields.
const SAMPLE: u64 = 1000;
/// By URL it is the first ones, since each jump is a download.
const REMOTE_SAMPLE: u64 = 100;
/// Records whose keys are data could have any number.
const MOST_FIELDS: usize = 1000;

#[derive(clap::Args)]
pub struct Args {
    /// A list, or anything that `pack` accepts, by path or URL
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: Options,
}

#[derive(Serialize, Default)]
struct Summary {
    format: String,
    records: u64,
    bytes: u64,
    fields: Vec<Field>,
    #[serde(skip_serializing_if = "Option::is_none")]
    classes: Option<Vec<String>>,
    #[serde(flatten)]
    list: Option<ListSummary>,
    #[serde(flatten)]
    corpus: Option<CorpusSummary>,
}

#[derive(Serialize)]
struct CorpusSummary {
    tokens: u64,
    dtype: String,
}

#[derive(Serialize)]
struct ListSummary {
    codec: String,
    shards: usize,
    fingerprint: String,
    metadata: Value,
}

#[derive(Serialize)]
struct Field {
    name: String,
    types: BTreeSet<&'static str>,
    #[serde(skip)]
    count: u64,
}

/// The fields of the records so far, in the order in which they first came.
#[derive(Default)]
struct Fields {
    fields: Vec<Field>,
    places: HashMap<String, usize>,
    records: u64,
}

impl Fields {
    fn add(&mut self, record: &Value) {
        self.records += 1;
        let Value::Map(entries) = record else { return };
        for (key, value) in entries {
            let name = key.key();
            if self.fields.len() < MOST_FIELDS && !self.places.contains_key(&*name) {
                self.places.insert(name.to_string(), self.fields.len());
                self.fields.push(Field {
                    name: name.to_string(),
                    types: BTreeSet::new(),
                    count: 0,
                });
            }
            if let Some(&place) = self.places.get(&*name) {
                self.fields[place].types.insert(value.type_name());
                self.fields[place].count += 1;
            }
        }
    }

    fn finish(mut self) -> Vec<Field> {
        for field in self.fields.iter_mut().filter(|field| field.count < self.records) {
            field.types.insert("missing");
        }
        self.fields
    }
}

pub fn run(args: Args) -> Result<(), BoxError> {
    let summary = match args.options.list(&args.paths)? {
        Some(list) => of_list(&list, args.paths.iter().any(|path| is_url(path)))?,
        None if let Some(corpus) = args.options.corpus(&args.paths)? => of_corpus(&corpus),
        None => of_import(&args)?,
    };
    let mut out = io::stdout().lock();
    Ok(if args.json { write_json(&mut out, &summary) } else { summary.print(&mut out) }?)
}

fn of_list(list: &ShardedList<Value>, is_remote: bool) -> Result<Summary, BoxError> {
    let mut fields = Fields::default();
    if list.codec() == Codec::MessagePack {
        let (count, step) =
            if is_remote { (REMOTE_SAMPLE, 1) } else { (SAMPLE, list.len().div_ceil(SAMPLE)) };
        for index in (0..list.len()).step_by(step.max(1) as usize).take(count as usize) {
            fields.add(&list.get(index)?);
        }
    }
    let mut metadata = Vec::new();
    for key in list.metadata_keys()? {
        metadata.push((Value::Text(key.to_owned()), list.metadata(key)?.unwrap_or(Value::Null)));
    }
    Ok(Summary {
        format: "list".to_owned(),
        records: list.len(),
        bytes: list.size(),
        fields: fields.finish(),
        classes: list.metadata("classes").unwrap_or(None),
        list: Some(ListSummary {
            codec: codec_name(list.codec()),
            shards: list.shard_count(),
            fingerprint: format!("{:016x}", list.fingerprint().unwrap_or_default()),
            metadata: Value::Map(metadata),
        }),
        corpus: None,
    })
}

fn of_corpus(corpus: &Corpus) -> Summary {
    Summary {
        format: "megatron".to_owned(),
        records: corpus.len(),
        bytes: corpus.size(),
        fields: vec![Field { name: "tokens".to_owned(), types: ["array"].into(), count: 0 }],
        corpus: Some(CorpusSummary {
            tokens: corpus.token_count(),
            dtype: dtype_name(corpus.dtype()),
        }),
        ..Summary::default()
    }
}

/// As flags and JSON spell it, which `Display` does not promise.
fn codec_name(codec: Codec) -> String {
    format!("{codec:?}").to_lowercase()
}

fn of_import(args: &Args) -> Result<Summary, BoxError> {
    let (report, mut fields) = (Report::with_progress(), Fields::default());
    report.attach(args.options.import(&args.paths).check_images(false)).for_each(|record| {
        fields.add(&record);
        ControlFlow::Continue(())
    })?;
    let mut seen = report.seen();
    Ok(Summary {
        format: seen.format.map(|format| format.to_string()).unwrap_or_default(),
        records: seen.records,
        bytes: seen.input_bytes,
        fields: fields.finish(),
        classes: seen.classes.take(),
        ..Summary::default()
    })
}

impl Summary {
    fn print(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "format       {}", self.format)?;
        writeln!(out, "records      {}", self.records)?;
        writeln!(out, "size         {}", HumanBytes(self.bytes))?;
        if let Some(ListSummary { codec, shards, fingerprint, metadata }) = &self.list {
            if *shards > 1 {
                writeln!(out, "shards       {shards}")?;
            }
            writeln!(out, "codec        {codec}\nfingerprint  {fingerprint}")?;
            if let Value::Map(entries) = metadata
                && !entries.is_empty()
            {
                let keys: Vec<_> = entries.iter().map(|(key, _)| key.key()).collect();
                writeln!(out, "metadata     {}", printable(&keys.join(", ")))?;
            }
        }
        if let Some(CorpusSummary { tokens, dtype }) = &self.corpus {
            writeln!(out, "tokens       {tokens}, as {dtype}")?;
        }
        if let Some(classes) = &self.classes {
            let first = printable(&classes[..classes.len().min(5)].join(", "));
            let more = if classes.len() > 5 { ", ..." } else { "" };
            writeln!(out, "classes      {}: {first}{more}", classes.len())?;
        }
        let names: Vec<_> = self.fields.iter().map(|field| printable(&field.name)).collect();
        let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0).min(40);
        for (index, (name, field)) in names.iter().zip(&self.fields).enumerate() {
            let types = Vec::from_iter(field.types.iter().copied()).join(" or ");
            writeln!(out, "{:13}{name:width$}  {types}", if index == 0 { "fields" } else { "" })?;
        }
        Ok(())
    }
}
