//! Reading a list that is not in the page cache: the loader, which reads ahead, beside a plain
//! loop over the mapping with the same threads and the same order.
//!
//! `cargo bench --bench cold -- [GB]` writes 1 GB, or as many as you say, under the target folder,
//! and needs Linux. To see it with less memory than data, ask for more than the machine has.

use std::hint::black_box;
use std::path::Path;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use batchline::list::{Codec, ListWriter};
use batchline::loader::Builder;
use batchline::sampler::BlockShuffle;
use batchline::{BoxError, Bytes, KeyedRng, Loader, SerializedList};

const THREADS: usize = 2;
const BATCH: usize = 256;
/// Each case stops after this long, or after one pass.
const LONGEST: Duration = Duration::from_secs(3);

#[cfg(target_os = "linux")]
fn evict(path: &Path) -> Result<(), BoxError> {
    use rustix::fs::{Advice, fadvise};
    Ok(fadvise(std::fs::File::open(path)?, 0, None, Advice::DontNeed)?)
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

fn main() -> Result<(), BoxError> {
    let gigabytes = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(1);
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let path = folder.path().join("cold.bl");
    println!("record bytes   shuffle   loader MB/s   plain loop MB/s   ratio");
    for size in [100_000, 4_000] {
        let mut rng = KeyedRng::new(0);
        let record: Vec<_> = (0..size).map(|_| rng.next_u64() as u8).collect();
        let mut writer = ListWriter::<Bytes>::create(&path, Codec::Raw)?;
        (0..gigabytes * 1_000_000_000 / size).try_for_each(|_| writer.push_encoded(&record))?;
        drop(writer.finish()?);
        for (name, block_size) in [("full", None), ("block", Some((1_000_000 / size) as u64))] {
            let cold = |read: fn(_, _) -> Result<f64, BoxError>| -> Result<f64, BoxError> {
                evict(&path)?;
                Ok(read(SerializedList::open(&path)?, block_size)? * size as f64 / 1e6)
            };
            let (plain, ours) = (cold(plain_loop)?, cold(through_loader)?);
            println!("{size:12}   {name:7} {ours:13.0} {plain:17.0} {:7.2}", ours / plain);
        }
    }
    Ok(())
}
