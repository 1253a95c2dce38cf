//! The cost of the order and of the pipeline itself.

#![allow(missing_docs, reason = "criterion's macros make public functions")]

use std::hint::black_box;

use batchline::Loader;
use batchline::sampler::{EpochSpec, Global, Sampler};
use criterion::{Criterion, Throughput, criterion_group, criterion_main};

const SAMPLES: u64 = 100_000_000;

fn order(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("order");
    let spec = |len| EpochSpec::new(len).with_batch_size(256);
    group.bench_function("first batch of 10^8", |bencher| {
        bencher.iter(|| Global::train().plan(black_box(&spec(SAMPLES))).unwrap().batch(0));
    });
    group.throughput(Throughput::Elements(256));
    // Just above a power of two, the permutation walks the furthest.
    for (name, len) in [("shuffle 10^8", SAMPLES), ("shuffle 2^26+1", (1 << 26) + 1)] {
        let plan = Global::train().plan(&spec(len)).unwrap();
        let mut steps = (0..plan.steps() - 1).cycle();
        group.bench_function(name, |bencher| bencher.iter(|| plan.batch(steps.next().unwrap())));
    }
}

fn pipeline(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("pipeline");
    let builder = || Loader::builder(vec![(); SAMPLES as usize]).workers(2);
    group.bench_function("build, first batch of 10^8, drop", |bencher| {
        bencher.iter(|| builder().batch_size(256).build().unwrap().epoch().into_iter().next());
    });
    for rows in [1, 64] {
        let mut batches = builder().batch_size(rows).build().unwrap().into_batches().into_iter();
        let name = format!("a batch of {rows} empty samples");
        group.bench_function(name, |bencher| bencher.iter(|| batches.next().unwrap().unwrap()));
    }
}

criterion_group!(benches, order, pipeline);
criterion_main!(benches);
