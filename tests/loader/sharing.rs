//! Several workers on the rows of one batch, and how many are awake.

use std::collections::HashSet;
use std::sync::{Arc, Barrier, Mutex};
use std::time::Duration;

use batchline::batch::{Rows, Stack};
use batchline::dataset::Remote;
use batchline::loader::Builder;
use batchline::sampler::Global;
use batchline::text::Padding;
use batchline::{Array, BoxError, Collator, ErrorKind, Loader};

use crate::common::watchdog;
use crate::support::*;

/// One batch of four samples, none of which can be got until all four are being got.
fn meeting<T: 'static>(sample: fn(u64) -> T) -> Builder<T> {
    let meeting = Barrier::new(4);
    let dataset = FromFn(4, move |index| {
        meeting.wait();
        Ok(sample(index))
    });
    Loader::builder(dataset).sampler(Global::eval()).batch_size(4).workers(4).lazy_epochs(true)
}

fn first<T: 'static, C: Collator<T>>(builder: Builder<T, C>) -> C::Output {
    epoch(&mut builder.build().unwrap()).remove(0).into_data()
}

#[test]
fn the_ready_made_collators_share_a_batch_among_the_workers() {
    let _watchdog = watchdog();
    assert_eq!(first(meeting(|index| index)), [0, 1, 2, 3]);
    assert_eq!(*first(meeting(|index| [index; 2]).collate(Stack::new())), [0, 0, 1, 1, 2, 2, 3, 3]);
    let written = meeting(|index| index).collate_array(&[1], |index, row| {
        row[0] = index;
        Ok(())
    });
    assert_eq!(*first(written), [0, 1, 2, 3]);
    let padded = meeting(|index| vec![7; index as usize % 2]).collate(Padding::<u32>::new(0));
    assert_eq!(*first(padded).tokens, [0, 7, 0, 7]);
    #[cfg(feature = "image")]
    {
        use batchline::vision::{Images, Picture};
        let grey = |index| Picture::new(1, 1, vec![index as u8; 3]).unwrap();
        let pixels = first(meeting(grey).collate(Images::eval(1))).pixels;
        assert_eq!(*pixels, [0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3]);
    }
}

/// Rows that cost enough to be shared, of which every seventh sample is bad.
fn costly(workers: usize) -> Builder<u64, impl Collator<u64, Output = Array<u64>>> {
    let builder = Loader::builder(Remote::new(96, |indices| async { Ok(indices) }));
    builder.batch_size(32).workers(workers).prefetch(1).collate_array(&[1], |index, row| {
        std::thread::sleep(Duration::from_micros(100));
        jitter();
        row[0] = index;
        if index % 7 == 3 { Err("torn".into()) } else { Ok(()) }
    })
}

#[test]
fn sharing_changes_no_byte_no_stand_in_and_no_error() {
    let _watchdog = watchdog();
    let run = |workers| {
        let mut skipping = costly(workers).skip_bad_share(0.5).build().unwrap();
        let batches = epoch(&mut skipping);
        assert!(batches.iter().all(|batch| batch.indices() == &batch[..]));
        let failed = Vec::from_iter(skipping.stats().failures().map(|failure| failure.sample()));
        let errors = [costly(workers), costly(workers).skip_bad_samples(2)]
            .map(|builder| until_error(&mut builder.build().unwrap()).1.to_string());
        (batches, failed, errors)
    };
    let alone = run(1);
    assert_eq!(alone.1.len(), 14);
    assert!([2, 5, 32].into_iter().all(|workers| run(workers) == alone));
}

const HUGE: usize = 160 << 20;

/// Huge batches of 64 costly rows on 32 workers. `prepare` runs before a batch's rows.
fn huge(
    len: u64,
    prepare: fn(&Rows<'_, u64>),
) -> Builder<u64, impl Collator<u64, Output = Array<u8>>> {
    Loader::builder(numbers(len)).batch_size(64).workers(32).collate_with(move |rows| {
        let untouched = rows.recycled::<u8>(&[HUGE])?;
        prepare(rows);
        rows.fill(0.., |_, _, _| {
            std::thread::sleep(Duration::from_millis(1));
            Ok(())
        })?;
        Ok(untouched)
    })
}

#[test]
fn costly_batches_in_flight_do_not_grow_with_the_workers() {
    let _watchdog = watchdog();
    // As if it zeroed its array: the tuner looks before anything shows that rows are shared.
    let slow_to_start = huge(1000, |_| std::thread::sleep(Duration::from_millis(50)));
    for builder in [huge(1000, |_| {}), slow_to_start] {
        let mut loader = builder.build().unwrap();
        loader.epoch().into_iter().for_each(|batch| drop(batch.unwrap()));
        assert!(loader.stats().peak_bytes() <= 4 * HUGE, "{:?}", loader.stats());
    }
}

#[test]
fn a_short_last_batch_does_not_deepen_the_prefetch() {
    let _watchdog = watchdog();
    for short in [1, 2] {
        let builder = huge(64 + short, |rows| {
            std::thread::sleep(Duration::from_millis(if rows.len() < 64 { 50 } else { 0 }));
        });
        let mut loader = builder.lazy_epochs(true).build().unwrap();
        loader.epoch().into_iter().for_each(|batch| drop(batch.unwrap()));
        // The trainer validates, and the tuner has time to look.
        std::thread::sleep(Duration::from_millis(100));
        assert_eq!(loader.stats().prefetch(), 4, "after a batch of {short}");
    }
}

#[test]
fn batches_that_are_not_shared_reach_every_worker_before_one_is_done() {
    let _watchdog = watchdog();
    let meeting = Barrier::new(32);
    let builder = Loader::builder(numbers(64)).batch_size(2).workers(32).lazy_epochs(true);
    let builder = builder.collate_with(move |rows| {
        let samples = rows.collect()?;
        meeting.wait();
        Ok(samples)
    });
    assert_eq!(epoch(&mut builder.build().unwrap()).len(), 32);
}

#[test]
fn too_few_slots_are_an_error() {
    let _watchdog = watchdog();
    for workers in [1, 2] {
        let builder = Loader::builder(numbers(4)).batch_size(4).workers(workers);
        let builder = builder.collate_with(|rows| Ok(rows.fill(0..3, |_, _, _| Ok(()))?));
        assert_mentions(&until_error(&mut builder.build().unwrap()).1, &["3 slots for 4 rows"]);
    }
}

/// Fails, or is stuck, only on a thread that helps.
fn on_a_helper(
    act: impl Fn(&mut batchline::dataset::Context) -> Result<(), BoxError> + Send + Sync + 'static,
) -> Builder<u64, impl Collator<u64, Output = ()>> {
    meeting(|index| index).collate_with(move |rows| {
        let lead = std::thread::current().id();
        let helps = || std::thread::current().id() != lead;
        Ok(rows.fill(0.., |_, _, context| if helps() { act(context) } else { Ok(()) })?)
    })
}

#[test]
fn a_helper_that_breaks_down_or_is_stuck_is_an_error() {
    #[derive(Default)]
    struct Bomb;

    impl Drop for Bomb {
        fn drop(&mut self) {
            std::panic::resume_unwind(Box::new("dropped"));
        }
    }

    let _watchdog = watchdog();
    let breaking = on_a_helper(|context| {
        context.scratch::<Bomb>();
        Err("torn".into())
    });
    let (batches, error) = until_error(&mut breaking.skip_bad_samples(9).build().unwrap());
    assert_eq!((batches.len(), error.kind()), (0, ErrorKind::Panic));

    let release = Counter::default();
    let gate = release.clone();
    let stuck = on_a_helper(move |_| {
        gate.wait_for(1);
        Ok(())
    });
    let mut loader = stuck.timeout(Duration::from_secs(1)).build().unwrap();
    let error = until_error(&mut loader).1;
    assert_mentions(&error, &["collate is still at work on sample"]);
    release.bump();
}

#[test]
fn workers_that_were_set_all_wake_when_samples_wait_for_each_other() {
    let _watchdog = watchdog();
    let cores = std::thread::available_parallelism().unwrap().get();
    let workers = 4 * cores;
    let meeting = Barrier::new(workers);
    let builder = Loader::builder(numbers(workers as u64)).workers(workers).lazy_epochs(true);
    let builder = builder.try_map(move |_, context| {
        match context.epoch() {
            u64::MAX => drop(meeting.wait()),
            _ => (0..100_000).for_each(|turn| _ = std::hint::black_box(turn)),
        }
        Ok(())
    });
    let mut loader = builder.build().unwrap();
    while cfg!(target_os = "linux") && loader.stats().active_workers() > cores {
        epoch(&mut loader);
    }
    assert_eq!(loader.epoch_at(u64::MAX).into_iter().map(Result::unwrap).count(), workers);
}

#[test]
#[cfg(target_os = "linux")]
fn workers_are_added_for_samples_that_sleep_and_rest_behind_a_slow_trainer() {
    let _watchdog = watchdog();
    let threads = Arc::new(Mutex::new(HashSet::new()));
    let seen = Arc::clone(&threads);
    let sleeping = Loader::builder(numbers(100)).batch_size(2).map(move |index, rng| {
        seen.lock().unwrap().insert(std::thread::current().id());
        std::thread::sleep(Duration::from_millis(2));
        (index, rng.next_u64())
    });
    let mut expected = drawing(100, 0, 1).batch_size(2).build().unwrap().into_batches().into_iter();
    let mut batches = sleeping.build().unwrap().into_batches().into_iter();
    let mut step = || {
        assert_eq!(batches.next().unwrap().unwrap(), expected.next().unwrap().unwrap());
        batches.get_ref().loader().stats()
    };
    while step().active_workers() < 40 || threads.lock().unwrap().len() < 40 {}
    while step().active_workers() > 1 {
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn more_is_fetched_ahead_for_a_slow_server_unless_that_was_set() {
    let _watchdog = watchdog();
    let slow = || {
        Loader::builder(Remote::new(1 << 20, |indices| async {
            tokio::time::sleep(Duration::from_millis(20)).await;
            Ok(indices)
        }))
    };
    let mut tuned = slow().build().unwrap().into_batches().into_iter();
    while tuned.get_ref().loader().stats().fetch_ahead() < 100 {
        tuned.next().unwrap().unwrap();
    }
    let mut set = slow().workers(1).prefetch(3).fetch_ahead(2).build().unwrap();
    assert_eq!(set.epoch().into_iter().take(50).count(), 50);
    let stats = set.stats();
    assert_eq!((stats.active_workers(), stats.prefetch(), stats.fetch_ahead()), (1, 3, 2));
}
