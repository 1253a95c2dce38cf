//! Each source at two sizes: the time to open it and read one epoch, and the peak of private memory.
//!
//! `cargo bench --features import --bench growth`. It needs Linux, and writes 1 GB of temporary files.

use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use batchline::import::Import;
use batchline::list::{Codec, ShardWriter};
use batchline::loader::Builder;
use batchline::table::{Columns, Features, Record};
use batchline::text::{Corpus, CorpusWriter, Overlong, Packing, Padding, TokenColumn, Tokens};
use batchline::vision::{ImageList, ImageShards, Images};
use batchline::{BoxError, Collator, Dataset, Loader, Mix, ShardedList, Shards, Storage};
use serde::{Deserialize, Serialize};

type Outcome = Result<(), BoxError>;
type Job = fn(&Path) -> Outcome;

const SIZES: [u32; 2] = [200_000, 2_000_000];
const RECORDS_IN_FILE: u32 = 10_000;
const RECORDS_A_PICTURE: u32 = 20;

#[derive(Clone, Serialize, Deserialize)]
struct Example {
    ids: Vec<u32>,
    weight: f32,
    kind: u32,
}

const JOBS: [(&str, Job); 11] = [
    ("sharded list", |at| epoch(Loader::builder(list(at)?))),
    ("token column", |at| {
        epoch(Loader::builder(TokenColumn::new(list(at)?, "ids")?).collate(Padding::<i64>::new(0)))
    }),
    ("table", |at| {
        let records = list(at)?.cast::<Record>();
        let encoding = Columns::new().numbers(["weight"]).one_hot(["kind"]).fit(&records)?;
        epoch(Loader::builder(encoding.apply(&records)?).collate(Features::new()))
    }),
    ("corpus", |at| epoch(Loader::builder(corpus(at)?).collate(Padding::<i64>::new(0)))),
    ("corpus, in windows", |at| {
        epoch(Loader::builder(corpus(at)?.windows(64)).collate(Tokens::<i64>::new().segments(true)))
    }),
    ("corpus, packed", |at| {
        let rows = corpus(at)?.packed(512, Overlong::Split)?;
        epoch(Loader::builder(rows).collate(Packing::<i64>::new(0)))
    }),
    ("shards, packed", |at| epoch(stream(at)?.pack_tokens(512).collate(Packing::<i64>::new(0)))),
    ("mix", |at| {
        let steps = corpus(at)?.len() / 256;
        let mix = Mix::new().source("a", corpus(at)?, 1.0).source("b", stream(at)?, 1.0);
        epoch(Loader::builder(mix).steps_per_epoch(steps))
    }),
    ("iterator", |at| epoch(Loader::from_iterator((0..corpus(at)?.len() as u32).map(example)))),
    ("pictures, sharded list", |at| {
        epoch(Loader::builder(ImageList::open(at.join("pictures"))?).collate(Images::train(32)))
    }),
    ("pictures, shards", |at| {
        let shards = ImageShards::open(at.join("pictures/list.bl"))?;
        epoch(Loader::from_shards(shards).collate(Images::train(32)))
    }),
];

fn example(number: u32) -> Example {
    let ids = (0..4 + number % 57).map(|at| (number + at * 7919) % 50_000).collect();
    Example { ids, weight: number as f32, kind: number % 10 }
}

fn list(folder: &Path) -> batchline::Result<ShardedList<Example>> {
    ShardedList::open(folder.join("list"))
}

fn corpus(folder: &Path) -> batchline::Result<Corpus> {
    Corpus::open(folder.join("corpus"))
}

fn stream(folder: &Path) -> batchline::Result<Builder<Vec<u32>>> {
    let shards = Shards::<Example>::open(folder.join("*.jsonl"))?;
    Ok(Loader::from_shards(shards).map(|example, _| example.ids))
}

fn epoch<Item: 'static>(builder: Builder<Item, impl Collator<Item>>) -> Outcome {
    Ok(builder.batch_size(256).build()?.epoch().into_iter().try_for_each(|it| it.map(drop))?)
}

fn write(folder: &Path, records: u32) -> Outcome {
    let storage = Storage::new();
    let mut list = ShardWriter::create(&storage, folder.join("list"), Codec::MessagePack, 1 << 20)?;
    let mut corpus = CorpusWriter::create(&storage, folder.join("corpus"), 50_000)?;
    for first in (0..records).step_by(RECORDS_IN_FILE as usize) {
        let mut lines = BufWriter::new(fs::File::create(folder.join(format!("{first}.jsonl")))?);
        for example in (first..first + RECORDS_IN_FILE).map(example) {
            list.push(&example)?;
            corpus.push(&example.ids)?;
            writeln!(lines, "{}", serde_json::to_string(&example)?)?;
        }
        lines.flush()?;
    }
    list.finish()?;
    corpus.finish()?;

    let (loose, picture) = (folder.join("loose"), folder.join("picture.jpg"));
    image::RgbImage::from_fn(64, 48, |x, y| [x * 4, y * 5, x * y].map(|it| it as u8).into())
        .save(&picture)?;
    fs::create_dir(&loose)?;
    for number in 0..records / RECORDS_A_PICTURE {
        fs::copy(&picture, loose.join(format!("{number}.jpg")))?;
    }
    Import::new(loose).to_shards::<()>(folder.join("pictures"), 512 << 10)?;
    Ok(())
}

/// Seconds and megabytes of a process of its own. Mapped files are the page cache's.
fn measure(job: &str, folder: &Path) -> Result<(f64, f64), BoxError> {
    let (start, mut peak) = (Instant::now(), 0);
    let mut child = Command::new(env::current_exe()?).arg(job).arg(folder).spawn()?;
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        let report = fs::read_to_string(format!("/proc/{}/status", child.id()))?;
        let own =
            report.lines().filter(|it| it.starts_with("RssAnon") || it.starts_with("RssShmem"));
        peak = own
            .filter_map(|it| it.split_whitespace().nth(1)?.parse::<u64>().ok())
            .sum::<u64>()
            .max(peak);
        thread::sleep(Duration::from_millis(2));
    };
    match status.success() {
        true => Ok((start.elapsed().as_secs_f64(), peak as f64 / 1000.0)),
        false => Err(format!("{job}: {status}").into()),
    }
}

fn main() -> Outcome {
    if let [_, name, folder] = &Vec::from_iter(env::args())[..]
        && let Some((_, job)) = JOBS.iter().find(|job| job.0 == name)
    {
        return job(Path::new(folder));
    }
    let folders = [tempfile::tempdir()?, tempfile::tempdir()?];
    folders.iter().zip(SIZES).try_for_each(|(folder, size)| write(folder.path(), size))?;
    for (name, _) in JOBS {
        let median = |size: usize| {
            let runs = (0..3).map(|_| measure(name, folders[size].path()));
            let mut runs = runs.collect::<Result<Vec<_>, _>>()?;
            runs.sort_by(|a, b| a.0.total_cmp(&b.0));
            Ok::<_, BoxError>(runs[1])
        };
        let (small, large) = (median(0)?, median(1)?);
        println!(
            "{name:<24} {:.3} s, {:.3} s: {:4.1} times; {:.0} MB, {:.0} MB",
            small.0,
            large.0,
            large.0 / small.0,
            small.1,
            large.1
        );
    }
    Ok(())
}
