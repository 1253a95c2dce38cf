use batchline::dataset::Remote;
use batchline::sampler::Global;
use batchline::{Array, ErrorKind, Loader};

use crate::common::watchdog;
use crate::support::*;

const MB: usize = 1 << 20;

/// Batches of 32 MB under a limit of 128 MB. Batch 0 waits for `first` before it allocates.
fn large_batches(allocated: &Counter, first: &Counter) -> Loader<Array<u8>> {
    let (allocated, first) = (allocated.clone(), first.clone());
    Loader::builder(numbers(40))
        .sampler(Global::eval())
        .workers(16)
        .memory_limit(128 * MB)
        .collate_with(move |rows| {
            if rows.indices() == [0] {
                first.wait_for(1);
            }
            let array = rows.recycled(&[32 * MB])?;
            allocated.bump();
            Ok(array)
        })
        .build()
        .unwrap()
}

#[test]
fn the_byte_limit_holds_with_a_stalled_trainer_or_a_stalled_first_batch() {
    let _watchdog = watchdog();
    for first_stalls in [false, true] {
        let (allocated, first) = (Counter::default(), Counter::default());
        let mut loader = large_batches(&allocated, &first);
        if first_stalls {
            allocated.wait_for(4);
        }
        first.bump();
        allocated.wait_for(4);
        for (delivered, batch) in (1..).zip(loader.epoch()) {
            drop(batch.unwrap());
            assert!(allocated.get() <= delivered + 5);
        }
        let stats = loader.stats();
        assert!((128 * MB..=160 * MB).contains(&stats.peak_bytes()), "{stats:?}");
        assert!(stats.buffer_allocations() <= 7, "{stats:?}");
    }
}

#[test]
fn a_batch_above_the_limit_arrives_and_a_trainer_may_keep_them_all() {
    let _watchdog = watchdog();
    let builder = Loader::builder(numbers(64)).batch_size(2).workers(4).memory_limit(1000);
    let fill = |index, row: &mut [u64]| {
        row.fill(index);
        Ok(())
    };
    let mut loader = builder.collate_array(&[32, 16], fill).build().unwrap();
    let kept = epoch(&mut loader);
    assert_eq!(loader.stats().peak_bytes(), 2 * 512 * 8);
    drop(loader);
    assert_eq!(kept.len(), 32);
    for batch in kept {
        assert_eq!((batch.shape(), batch.as_ptr().addr() % 64), (&[2, 32, 16][..], 0));
        assert_eq!(batch.row(1), [batch.indices()[1]; 512]);
    }
}

#[test]
fn a_warm_pool_allocates_nothing_and_shows_no_old_bytes() {
    let _watchdog = watchdog();
    let mark = |index, row: &mut [u8]| {
        row[index as usize] = 1;
        Ok(())
    };
    let builder = Loader::builder(numbers(1000)).batch_size(10).workers(2).prefetch(4);
    let mut loader = builder.collate_array(&[1000], mark).build().unwrap();
    for _ in 0..3 {
        for batch in loader.epoch() {
            assert_eq!(batch.unwrap().iter().filter(|&&byte| byte != 0).count(), 10);
        }
    }
    assert!(loader.stats().buffer_allocations() <= 6);
}

#[test]
fn an_impossible_array_is_an_error() {
    let _watchdog = watchdog();
    for shape in [[usize::MAX, 2], [1 << 30, 1 << 29]] {
        let builder = Loader::builder(numbers(1));
        let builder = builder.collate_with(move |rows| Ok(rows.zeros::<f32>(&shape)?));
        assert_eq!(until_error(&mut builder.build().unwrap()).1.kind(), ErrorKind::Limit);
    }
}

#[test]
fn work_in_flight_is_bounded_and_runs_across_epochs() {
    let _watchdog = watchdog();
    let (fetched, loaded) = (Counter::default(), Counter::default());
    let (on_fetch, on_load) = (fetched.clone(), loaded.clone());
    let remote = Remote::new(3, move |indices| {
        on_fetch.bump();
        async { Ok(indices) }
    });
    let builder = Loader::builder(remote).workers(8).prefetch(5).fetch_ahead(4);
    let loader = builder.map(move |_, _| on_load.bump()).build().unwrap();
    let mut batches = loader.into_batches().into_iter();
    for delivered in 0..50 {
        loaded.wait_for(delivered + 5);
        fetched.wait_for(delivered + 9);
        assert_eq!((loaded.get(), fetched.get()), (delivered + 5, delivered + 9));
        batches.next().unwrap().unwrap();
    }
}

#[test]
fn many_fetches_run_at_once_with_one_worker() {
    let _watchdog = watchdog();
    let meeting = std::sync::Arc::new(tokio::sync::Barrier::new(8));
    let remote = Remote::new(8, move |indices| {
        let meeting = meeting.clone();
        async move {
            meeting.wait().await;
            Ok(indices)
        }
    });
    assert_eq!(epoch(&mut Loader::builder(remote).workers(1).build().unwrap()).len(), 8);
}

struct ReadsAhead(Counter);

impl batchline::Dataset for ReadsAhead {
    type Item = u64;

    fn len(&self) -> u64 {
        100
    }

    fn get(&self, _: u64) -> Result<u64, batchline::BoxError> {
        Ok(self.0.get())
    }

    fn fetch(&self, _: &[u64]) -> Option<batchline::dataset::Fetch> {
        let done = self.0.clone();
        Some(batchline::dataset::Fetch::read_ahead(move || {
            jitter();
            done.bump();
        }))
    }
}

#[test]
fn read_ahead_cannot_fall_behind_the_batches() {
    let _watchdog = watchdog();
    let builder = Loader::builder(ReadsAhead(Counter::default())).workers(1).fetch_ahead(0);
    let done = rows(&epoch(&mut builder.build().unwrap()));
    assert!((1..).zip(done).all(|(batches, done)| done >= batches));
}
