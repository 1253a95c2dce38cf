//! A job of 16,384 ranks over 10^12 samples, one rank after another.
//!
//! It counts every allocation of the process, so it has a binary to itself and runs alone.

#![allow(unsafe_code, reason = "an allocator cannot be written without it")]

#[path = "../common/mod.rs"]
mod common;

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use batchline::{BoxError, Dataset, Loader, Topology};

static HELD: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(HELD.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

struct Numbers(u64);

impl Dataset for Numbers {
    type Item = u64;

    fn len(&self) -> u64 {
        self.0
    }

    fn get(&self, index: u64) -> Result<u64, BoxError> {
        Ok(index)
    }
}

const BATCH: usize = 8;

/// A real loader's first batch, its number of steps, and the most heap that it took to get there.
fn start(samples: u64, rank: u32, world: u32) -> (Vec<u64>, u64, usize) {
    let before = HELD.load(Relaxed);
    PEAK.store(before, Relaxed);
    let builder = Loader::builder(Numbers(samples)).topology(Topology::new(rank, world).unwrap());
    let mut loader = builder.batch_size(BATCH).workers(1).build().unwrap();
    let batch = loader.epoch().into_iter().next().unwrap().unwrap();
    (batch.into_data(), loader.steps(), PEAK.load(Relaxed).saturating_sub(before))
}

const SAMPLES: u64 = 1_000_000_000_000;
const RANKS: u32 = 16_384;

fn simulate(ranks: impl ExactSizeIterator<Item = u32>) {
    static ALONE: Mutex<()> = Mutex::new(());
    let _alone = ALONE.lock();
    let expected = BATCH * ranks.len();
    let (mut samples, mut heaps) = (Vec::with_capacity(expected), Vec::with_capacity(ranks.len()));
    for rank in ranks {
        let _watchdog = common::watchdog();
        let (batch, steps, heap) = start(SAMPLES, rank, RANKS);
        assert_eq!(steps, (SAMPLES / u64::from(RANKS)).div_ceil(BATCH as u64));
        samples.extend(batch);
        heaps.push(heap);
    }
    let small = (0..20).map(|_| start(1_000_000, 0, 2).2).max().unwrap();
    heaps.sort_unstable();
    let (usual, most) = (heaps[heaps.len() / 2], heaps[heaps.len() - 1]);
    println!("peak heap of a rank: {usual} bytes, {most} at most; {small} in a small job");
    // Not one byte more for each rank. The worst case leaves room for prefetch to have run ahead.
    assert!(usual < small + RANKS as usize && most < 2 * small);

    samples.sort_unstable();
    samples.dedup();
    assert_eq!(samples.len(), expected, "no two ranks share a sample");
    assert!(samples[0] < SAMPLES / 100 && samples[expected - 1] > SAMPLES - SAMPLES / 100);
}

#[test]
fn ranks_from_first_to_last_start_in_the_memory_of_a_small_job() {
    simulate((0..RANKS).step_by(43));
}

#[test]
#[ignore = "starts 16,384 loaders"]
fn every_rank_starts_in_the_memory_of_a_small_job() {
    simulate(0..RANKS);
}
