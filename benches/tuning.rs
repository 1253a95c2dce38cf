//! A loader that tunes itself, beside the best of a range of fixed settings.
//!
//! An argument chooses the loads whose names contain it.

use std::hint::black_box;
use std::thread::sleep;
use std::time::{Duration, Instant};

use batchline::dataset::Remote;
use batchline::loader::{Builder, Stats};
use batchline::{Collator, KeyedRng, Loader, Result};

const LEN: u64 = 1 << 30;
const BATCH_SIZE: usize = 32;
/// What the tuner is given before it is measured.
const TUNING: Duration = Duration::from_secs(2);
const MEASURED: Duration = Duration::from_millis(600);
const ROUNDS: usize = 3;

/// Workers, prefetch and fetch ahead.
type Fixed = (usize, usize, usize);

/// Roughly a microsecond of arithmetic for each unit.
fn compute(units: u64) {
    let mut rng = KeyedRng::new(units);
    black_box((0..units * 1000).fold(0, |sum, _| sum ^ rng.next_u64()));
}

fn samples(load: fn(&mut KeyedRng)) -> Builder<()> {
    Loader::builder(vec![(); LEN as usize]).map(move |(), rng| load(rng))
}

fn measure<C: Collator<()>>(builder: Builder<(), C>, warm_up: Duration) -> Result<Stats> {
    let mut batches = builder.batch_size(BATCH_SIZE).build()?.into_batches().into_iter();
    for time in [warm_up, MEASURED] {
        batches.get_mut().reset_stats();
        let start = Instant::now();
        while start.elapsed() < time {
            batches.next().transpose()?;
        }
    }
    Ok(batches.get_ref().loader().stats())
}

fn compare<C: Collator<()>>(
    name: &str,
    settings: &[Fixed],
    builder: impl Fn() -> Builder<(), C>,
) -> Result<()> {
    if std::env::args().skip(1).any(|wanted| wanted != "--bench" && !name.contains(&wanted)) {
        return Ok(());
    }
    let fixed = |(workers, prefetch, fetch_ahead): Fixed| -> Result<f64> {
        let builder = builder().workers(workers).prefetch(prefetch).fetch_ahead(fetch_ahead);
        Ok(measure(builder, MEASURED / 2)?.samples_per_second())
    };
    let mut best = (0.0, settings[0]);
    for &setting in settings {
        let rate = fixed(setting)?;
        best = if rate > best.0 { (rate, setting) } else { best };
    }
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let tuned = measure(builder(), TUNING)?;
        rounds.push((tuned.samples_per_second() / fixed(best.1)?, tuned));
    }
    rounds.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (ratio, tuned) = &rounds[ROUNDS / 2];
    let chosen = (tuned.active_workers(), tuned.prefetch(), tuned.fetch_ahead());
    let rate = tuned.samples_per_second();
    println!("{name:<40} {ratio:.2}  {rate:>7.0}/s  chose {chosen:?}, best fixed {:?}", best.1);
    Ok(())
}

fn main() -> Result<()> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let for_cpus = [(cores, 2 * cores + 2, 8), (cores, 64, 8), (2 * cores, 64, 8), (32, 128, 8)];
    let for_sleep = [8, 32, 128, 256, 512].map(|workers| (workers, 2 * workers + 2, 8));
    let for_fetch = [8, 32, 128, 512, 2048].map(|ahead| (cores, 2 * cores + 2, ahead));
    let whole = |samples: Vec<()>| samples.len();

    println!("tuned over the best fixed (workers, prefetch, fetch ahead)");
    compare("CPU-bound", &for_cpus, || samples(|_| compute(300)))?;
    let sleeping = || samples(|_| (sleep(Duration::from_millis(5)), compute(20)).1);
    compare("sleeps 5 ms", &for_sleep, sleeping)?;
    compare("sleeps 5 ms, a worker a batch", &for_sleep, || sleeping().collate(whole))?;
    let uneven = || samples(|rng| compute(if rng.chance(0.01) { 5000 } else { 50 }));
    compare("1 in 100 costs 100 times", &for_cpus, uneven)?;
    compare("1 in 100 costs 100 times, a worker a batch", &for_cpus, || uneven().collate(whole))?;
    compare("a fetch of 50 ms", &for_fetch, || {
        let remote = Remote::new(LEN, |indices| async move {
            tokio::time::sleep(Duration::from_millis(50)).await;
            Ok(vec![(); indices.len()])
        });
        Loader::builder(remote).map(|(), _| compute(20))
    })
}
