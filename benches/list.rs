//! What a serialized list costs: to build, to open, and to read COCO-like records at random.
//!
//! `cargo bench --bench list`. The `start` group writes a list of 10^8 records, 1.3 GB, under the
//! target folder.

#![allow(missing_docs, reason = "criterion's macros define public items")]

use std::hint::black_box;
use std::time::Duration;

use batchline::list::{Codec, ListWriter};
use batchline::{KeyedRng, Loader, SerializedList};
use criterion::{Criterion, Throughput, criterion_group, criterion_main};

#[path = "../src/bin/batchline/bench/annotation.rs"]
mod annotation;

use annotation::Annotation;

const RECORDS: u64 = 860_000;
const BATCH: usize = 256;

fn build(codec: Codec, len: u64) -> SerializedList<Annotation> {
    let mut writer = ListWriter::in_memory(codec).unwrap();
    (0..len).for_each(|id| writer.push(&Annotation::generate(id)).unwrap());
    writer.finish().unwrap()
}

fn read(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("read");
    group.throughput(Throughput::Elements(BATCH as u64));
    for codec in [Codec::MessagePack, Codec::Postcard] {
        let list = std::cell::LazyCell::new(|| {
            let list = build(codec, RECORDS);
            list.verify().unwrap();
            list
        });
        let mut rng = KeyedRng::new(1);
        let mut case = |name: &str, decode: &dyn Fn(u64) -> Annotation| {
            group.bench_function(format!("{codec}/{name}"), |bencher| {
                std::cell::LazyCell::force(&list);
                bencher.iter(|| {
                    let indices = [(); BATCH].map(|()| rng.next_u64() % RECORDS);
                    Vec::from_iter(indices.iter().map(|&index| decode(index)))
                });
            });
        };
        case("with `get`", &|index| list.get(index).unwrap());
        if codec == Codec::MessagePack {
            case("by rmp-serde", &|i| rmp_serde::from_slice(list.encoded(i).unwrap()).unwrap());
        }
        group.bench_function(format!("{codec}/through a loader of 2 workers"), |bencher| {
            let loader = Loader::builder((*list).clone()).batch_size(BATCH).workers(2);
            let mut batches = loader.build().unwrap().into_batches().into_iter();
            bencher.iter(|| batches.next().unwrap().unwrap());
        });
    }
}

fn write(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("write");
    group.throughput(Throughput::Elements(10_000));
    for codec in [Codec::MessagePack, Codec::Postcard] {
        group.bench_function(codec.to_string(), |bencher| bencher.iter(|| build(codec, 10_000)));
    }
}

fn start(criterion: &mut Criterion) {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    for len in [1_000u64, 100_000_000] {
        let path = folder.path().join(format!("{len}.bl"));
        criterion.bench_function(&format!("start/open to first batch/{len}"), |bencher| {
            if !path.exists() {
                let mut writer = ListWriter::create(&path, Codec::MessagePack).unwrap();
                (0..len).for_each(|index| writer.push(&((index % 100) as u8)).unwrap());
                writer.finish().unwrap();
            }
            let first_batch = || {
                let list = SerializedList::<u8>::open(&path).unwrap();
                let mut loader = Loader::builder(list).batch_size(BATCH).build().unwrap();
                black_box(loader.epoch().into_iter().next().unwrap().unwrap());
                loader
            };
            bencher.iter_batched(|| (), |()| first_batch(), criterion::BatchSize::PerIteration);
        });
    }
}

fn quick() -> Criterion {
    let second = Duration::from_secs(1);
    Criterion::default().sample_size(20).warm_up_time(second / 2).measurement_time(2 * second)
}

criterion_group!(name = benches; config = quick(); targets = read, write, start);
criterion_main!(benches);
