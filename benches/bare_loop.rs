//! The loader with two workers against two threads that do the same work with no channels.
//!
//! The bare threads keep no order, hand nothing over, and reuse one buffer each.

use std::hint::black_box;
use std::io::Write;
use std::time::{Duration, Instant};

use batchline::batch::DType;
use batchline::list::{Codec, ListWriter};
use batchline::loader::Builder;
use batchline::sampler::{EpochSpec, Global, Sampler};
use batchline::text::{Inputs, TokenWindows};
use batchline::{BoxError, Collator, Dataset, KeyedRng, Loader};

#[path = "../src/bin/batchline/bench/annotation.rs"]
mod annotation;

const THREADS: u64 = 2;
const ROUNDS: usize = 7;
const ROUND: Duration = Duration::from_millis(500);
const WINDOW: usize = 2048;

/// Samples a second.
fn rate(mut step: impl FnMut() -> usize) -> f64 {
    let (start, mut samples) = (Instant::now(), 0);
    while start.elapsed() < ROUND {
        samples += step();
    }
    samples as f64 / start.elapsed().as_secs_f64()
}

fn bare<W: FnMut(&[u64])>(spec: &EpochSpec, make_work: &(impl Fn() -> W + Sync)) -> f64 {
    let plan = &Global::train().plan(spec).unwrap();
    let run = |thread| {
        let (mut work, mut steps) = (make_work(), (thread..plan.steps()).step_by(2).cycle());
        rate(|| {
            let batch = plan.batch(steps.next().unwrap()).unwrap();
            work(batch.indices());
            batch.indices().len()
        })
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|at| scope.spawn(move || run(at))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    })
}

fn compare<Item: 'static, W: FnMut(&[u64])>(
    name: &str,
    spec: EpochSpec,
    builder: Builder<Item, impl Collator<Item>>,
    make_work: impl Fn() -> W + Sync,
) -> Result<(), BoxError> {
    let loader = builder.batch_size(spec.batch_size()).workers(THREADS as usize).build()?;
    let mut batches = loader.into_batches().into_iter();
    let mut ours = || rate(|| batches.next().unwrap().unwrap().indices().len());
    // The first round faults the pages in.
    let mut rounds: Vec<_> = (0..=ROUNDS).map(|_| (ours(), bare(&spec, &make_work))).collect();
    rounds.remove(0);
    rounds.sort_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
    let (ours, bare) = rounds[ROUNDS / 2];
    println!("{name:22} loader {ours:9.0}/s  bare {bare:9.0}/s  ratio {:.2}", ours / bare);
    Ok(())
}

/// Without this the bare loop would wait for each record in turn, and be easy to beat.
fn prefetch(bytes: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    for byte in bytes.iter().step_by(64).chain(bytes.last()) {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        #[allow(unsafe_code)]
        // SAFETY: SSE is part of x86-64, and a prefetch has no effect that a program can observe.
        unsafe {
            _mm_prefetch::<_MM_HINT_T1>(std::ptr::from_ref(byte).cast());
        }
    }
    black_box(bytes);
}

fn records(codec: Codec) -> Result<(), BoxError> {
    let mut writer = ListWriter::in_memory(codec)?;
    (0..860_000).try_for_each(|id| writer.push(&annotation::Annotation::generate(id)))?;
    let list = &writer.finish()?;
    let spec = EpochSpec::new(list.len()).with_batch_size(256);
    compare(&format!("records, {codec}"), spec, Loader::builder(list.clone()), || {
        |indices: &[u64]| {
            let records: Vec<_> = indices.iter().map(|&at| list.encoded(at).unwrap()).collect();
            records.into_iter().for_each(prefetch);
            black_box(indices.iter().map(|&index| list.get(index).unwrap()).collect::<Vec<_>>());
        }
    })
}

/// Gives the bare loop the instructions that the loader uses.
fn widen(tokens: &[u16], out: &mut [i64]) {
    #[inline(always)]
    fn plain(tokens: &[u16], out: &mut [i64]) {
        out.iter_mut().zip(tokens).for_each(|(out, &token)| *out = token.into());
    }
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2(tokens: &[u16], out: &mut [i64]) {
            plain(tokens, out);
        }
        #[allow(unsafe_code)]
        // SAFETY: the processor has AVX2, as was just checked.
        return unsafe { with_avx2(tokens, out) };
    }
    plain(tokens, out);
}

fn tokens() -> Result<(), BoxError> {
    let mut rng = KeyedRng::new(0);
    let tokens: &Vec<u16> = &(0..512 << 20).map(|_| rng.below(50_257) as u16).collect();
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(bytemuck::cast_slice(tokens))?;
    file.as_file().sync_all()?;
    let windows = TokenWindows::open(&[file.path()], DType::U16, WINDOW)?;
    let spec = EpochSpec::new(windows.len()).with_batch_size(64);
    compare("token windows", spec, Loader::builder(windows).collate(Inputs::<i64>::new()), || {
        let mut out = vec![0; 64 * WINDOW];
        move |indices: &[u64]| {
            for (row, &index) in out.chunks_exact_mut(WINDOW).zip(indices) {
                widen(&tokens[index as usize * WINDOW..][..WINDOW], row);
            }
            black_box(&out);
        }
    })
}

fn main() -> Result<(), BoxError> {
    records(Codec::MessagePack)?;
    records(Codec::Postcard)?;
    tokens()
}
