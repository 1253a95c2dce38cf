//! Reading a list that is not in the page cache: the loader, which reads ahead, beside a plain
//! loop over the mapping with the same threads and the same order.
//!
//! `cargo bench --bench cold -- [GB [FREE_GB]]` writes 1 GB, or as many as you say, under the
//! target folder, and needs Linux. With a second number it takes all of the machine's memory but
//! that much, so run it alone.

use std::fs::File;
use std::hint::black_box;
use std::io::Read;
use std::path::Path;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use batchline::list::{Codec, ListWriter};
use batchline::loader::Builder;
use batchline::sampler::BlockShuffle;
use batchline::{BoxError, Bytes, KeyedRng, Loader, SerializedList};

const THREADS: usize = 2;
const BATCH: usize = 256;
const ROUNDS: usize = 5;
/// Each case stops after this long, or after one pass.
const LONGEST: Duration = Duration::from_secs(2);

#[cfg(target_os = "linux")]
fn evict(path: &Path) -> Result<(), BoxError> {
    use rustix::fs::{Advice, fadvise};
    Ok(fadvise(File::open(path)?, 0, None, Advice::DontNeed)?)
}

#[cfg(not(target_os = "linux"))]
fn evict(_: &Path) -> Result<(), BoxError> {
    Err("only Linux can drop one file from the page cache".into())
}

/// Reads every cache line of a record.
fn touch(record: &[u8]) -> u8 {
    black_box(record.iter().step_by(64).fold(0, |sum, byte| sum ^ byte))
}

fn ordered<T: 'static>(builder: Builder<T>, block_size: Option<u64>) -> Builder<T> {
    let builder = builder.batch_size(BATCH).workers(THREADS);
    match block_size {
        Some(size) => builder.sampler(BlockShuffle::new(size)),
        None => builder,
    }
}

/// Records a second.
fn through_loader(list: SerializedList<Bytes>, block_size: Option<u64>) -> Result<f64, BoxError> {
    let (start, mut count) = (Instant::now(), 0);
    let mut loader = ordered(Loader::builder(list), block_size).map(|r, _| touch(&r)).build()?;
    for batch in loader.epoch().into_iter().take_while(|_| start.elapsed() < LONGEST) {
        count += batch?.indices().len();
    }
    Ok(count as f64 / start.elapsed().as_secs_f64())
}

/// Records a second.
fn plain_loop(list: SerializedList<Bytes>, block_size: Option<u64>) -> Result<f64, BoxError> {
    let mut order = ordered(Loader::builder(vec![(); list.len() as usize]), block_size).build()?;
    let batches = order.epoch().into_iter().map(|batch| Ok(batch?.indices().to_vec()));
    let batches = batches.collect::<Result<Vec<_>, BoxError>>()?;
    let (start, next, count) = (Instant::now(), AtomicUsize::new(0), AtomicU64::new(0));
    let work = || {
        while let Some(batch) = batches.get(next.fetch_add(1, Relaxed)) {
            for &index in batch.iter().take_while(|_| start.elapsed() < LONGEST) {
                touch(list.encoded(index).expect("the index is in range"));
                count.fetch_add(1, Relaxed);
            }
        }
    };
    std::thread::scope(|scope| (0..THREADS).for_each(|_| drop(scope.spawn(work))));
    Ok(count.into_inner() as f64 / start.elapsed().as_secs_f64())
}

/// Megabytes a second, from the front of the file: about the best that the disk can do.
fn in_sequence(path: &Path) -> Result<f64, BoxError> {
    let (mut file, mut buffer) = (File::open(path)?, vec![0; 1 << 20]);
    let (start, mut bytes) = (Instant::now(), 0);
    while let (count @ 1.., true) = (file.read(&mut buffer)?, start.elapsed() < LONGEST) {
        bytes += count;
    }
    Ok(bytes as f64 / 1e6 / start.elapsed().as_secs_f64())
}

/// Takes memory from the page cache, until only `free_bytes` are available.
fn ballast(free_bytes: usize) -> Result<Vec<Vec<u8>>, BoxError> {
    const STEP: usize = 128 << 20;
    let available = || {
        let text = std::fs::read_to_string("/proc/meminfo").ok()?;
        let line = text.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
        Some(line.split_whitespace().next()?.parse::<usize>().ok()? << 10)
    };
    let mut held = Vec::new();
    while available().ok_or("cannot read the available memory")? > free_bytes + STEP {
        held.push(black_box(vec![1; STEP]));
    }
    Ok(held)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() -> Result<(), BoxError> {
    let mut gigabytes = std::env::args().filter_map(|argument| argument.parse::<usize>().ok());
    let data_bytes = gigabytes.next().unwrap_or(1).max(1) * 1_000_000_000;
    let _ballast = gigabytes.next().map(|free| ballast(free.max(1) * 1_000_000_000)).transpose()?;
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let path = folder.path().join("cold.bl");
    println!("Medians of {ROUNDS}, in MB/s");
    println!("record bytes   shuffle   loader   plain loop   ratio   in sequence");
    for size in [100_000, 4_000] {
        let mut rng = KeyedRng::new(0);
        let record: Vec<_> = (0..size).map(|_| rng.next_u64() as u8).collect();
        let mut writer = ListWriter::<Bytes>::create(&path, Codec::Raw)?;
        (0..data_bytes / size).try_for_each(|_| writer.push_encoded(&record))?;
        drop(writer.finish()?);
        for (name, block_size) in [("full", None), ("block", Some((1_000_000 / size) as u64))] {
            let cold = |read: fn(_, _) -> Result<f64, BoxError>| -> Result<f64, BoxError> {
                evict(&path)?;
                Ok(read(SerializedList::open(&path)?, block_size)? * size as f64 / 1e6)
            };
            let mut rounds = Vec::new();
            for _ in 0..ROUNDS {
                let (plain, ours) = (cold(plain_loop)?, cold(through_loader)?);
                evict(&path)?;
                rounds.push([ours, plain, ours / plain, in_sequence(&path)?]);
            }
            let [ours, plain, ratio, floor] =
                [0, 1, 2, 3].map(|at| median(rounds.iter().map(|round| round[at]).collect()));
            println!("{size:12}   {name:7} {ours:8.0} {plain:12.0} {ratio:7.2} {floor:13.0}");
        }
    }
    Ok(())
}
