//! A recipe allocates for a batch, and not for a sample. It replaces the process's allocator.

#![cfg(feature = "image")]
#![allow(unsafe_code, reason = "an allocator is an unsafe trait")]

mod common;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use batchline::vision::{Decoder, ImageSample, Recipe};
use batchline::{Bytes, Loader};

static COUNT: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// Only the worker counts: what the tuner allocates grows with the time that a batch takes.
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        COUNT.fetch_add(IS_WORKER.get().into(), Relaxed);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(block, layout) }
    }
}

#[test]
fn a_recipe_allocates_nothing_for_a_sample() {
    const ROWS: usize = 256;
    let _watchdog = common::watchdog();
    let file = Bytes::from(include_bytes!("vision/fixtures/420.jpg").to_vec());
    let index = Decoder::new().seek_index(&file).unwrap().unwrap();
    let sample = ImageSample::from((file, 1)).with_seek_index(index);
    for name in ["deit", "resnet-v2", "simclr"] {
        let builder = Loader::builder(vec![sample.clone(); ROWS])
            .batch_size(ROWS)
            .workers(1)
            .lazy_epochs(true)
            .map(|sample, _| {
                IS_WORKER.set(true);
                sample
            });
        let mut loader =
            builder.collate(Recipe::named(name, Some(8)).unwrap().classes(2)).build().unwrap();
        let [_, count] = [0; 2].map(|_| {
            let before = COUNT.load(Relaxed);
            loader.epoch().into_iter().for_each(|batch| drop(batch.unwrap()));
            COUNT.load(Relaxed) - before
        });
        assert!((1..ROWS / 2).contains(&count), "{name}: {count}");
    }
}
