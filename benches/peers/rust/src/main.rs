//! Framework overhead of Rust loaders: 784-byte items in memory, shuffled, batch 256.
//!
//! Usage: `rust-peers burn|ai-dataloader|loop WORKERS SECONDS`. Prints one JSON object.

use std::{hint::black_box, time::Instant};

use ai_dataloader::{GetSample, Len, collate::Collate, indexable::DataLoader};
use burn::data::dataloader::{DataLoaderBuilder, batcher::Batcher};
use burn::data::dataset::InMemDataset;
use burn::tensor::Device;

const ITEMS: usize = 60_000;
const BATCH: usize = 256;

type Item = [u8; 784];

/// Turns a batch of items into one contiguous buffer.
struct Concat;

impl Batcher<Item, Vec<u8>> for Concat {
    fn batch(&self, items: Vec<Item>, _: &Device) -> Vec<u8> {
        items.into_flattened()
    }
}

impl Collate<Item> for Concat {
    type Output = Vec<u8>;

    fn collate(&self, items: Vec<Item>) -> Vec<u8> {
        items.into_flattened()
    }
}

struct Items(Vec<Item>);

impl Len for Items {
    fn len(&self) -> usize {
        self.0.len()
    }
}

impl GetSample for Items {
    type Sample = Item;

    fn get_sample(&self, index: usize) -> Item {
        self.0[index]
    }
}

impl ai_dataloader::Dataset for Items {}

fn cpu_seconds() -> f64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is a valid, writable timespec.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut now) };
    now.tv_sec as f64 + now.tv_nsec as f64 * 1e-9
}

fn count(batches: impl Iterator<Item = Vec<u8>>) -> usize {
    batches.map(|batch| black_box(batch).len() / size_of::<Item>()).sum()
}

/// `epoch` makes one pass and returns how many items it saw.
fn measure(duration: f64, mut epoch: impl FnMut() -> usize) {
    assert_eq!(epoch(), ITEMS);
    let (start, cpu) = (Instant::now(), cpu_seconds());
    let (mut samples, mut seconds) = (0, 0.0);
    while seconds < duration {
        samples += epoch();
        seconds = start.elapsed().as_secs_f64();
    }
    let cpu = cpu_seconds() - cpu;
    println!(r#"{{"samples": {samples}, "seconds": {seconds}, "cpu_seconds": {cpu}}}"#);
}

fn main() {
    let args: Vec<String> = std::env::args().collect();
    let [_, peer, workers, seconds] = &args[..] else {
        panic!("usage: rust-peers burn|ai-dataloader|loop WORKERS SECONDS");
    };
    let workers: usize = workers.parse().expect("WORKERS is a number");
    let seconds: f64 = seconds.parse().expect("SECONDS is a number");
    let items: Vec<Item> = (0..ITEMS).map(|i| [i as u8; 784]).collect();

    match peer.as_str() {
        "burn" => {
            let loader = DataLoaderBuilder::new(Concat)
                .batch_size(BATCH)
                .shuffle(0)
                .num_workers(workers)
                .build(InMemDataset::new(items));
            measure(seconds, || count(loader.iter().map(Result::unwrap)));
        }
        "ai-dataloader" => {
            let loader = DataLoader::builder(Items(items))
                .batch_size(BATCH)
                .shuffle()
                .num_threads(workers)
                .collate_fn(Concat)
                .build();
            measure(seconds, || count(loader.iter()));
        }
        // No framework: shuffle and gather on one thread.
        "loop" => {
            let mut order: Vec<usize> = (0..ITEMS).collect();
            let mut state = 1u64;
            measure(seconds, || {
                for i in (1..ITEMS).rev() {
                    state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
                    order.swap(i, (((state >> 32) * (i as u64 + 1)) >> 32) as usize);
                }
                count(order.chunks(BATCH).map(|chunk| {
                    chunk.iter().map(|&i| items[i]).collect::<Vec<_>>().into_flattened()
                }))
            });
        }
        other => panic!("unknown peer {other}"),
    }
}
