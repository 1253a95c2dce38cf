use std::time::Duration;

use batchline::dataset::Remote;
use batchline::loader::{Batches, Epoch};
use batchline::sampler::Global;
use batchline::{Array, Batch, Error, Loader, State};
use futures_util::{FutureExt, StreamExt};

use crate::common::watchdog;
use crate::recorder::traced;
use crate::support::*;

const _: () = {
    const fn send_and_sync<T: Send + Sync>() {}
    send_and_sync::<(Loader<Vec<u8>>, Epoch<'_, u8>, Batches<u8>, Batch<Array<u8>>, State, Error)>(
    );
};

#[tokio::test]
async fn a_cancelled_next_loses_no_batch() {
    let _watchdog = watchdog();
    let allowed = Counter::default();
    let gate = allowed.clone();
    let dataset = FromFn(20, move |index| {
        gate.wait_for(index + 1);
        Ok(index)
    });
    let mut loader = Loader::builder(dataset).sampler(Global::eval()).workers(2).build().unwrap();
    let mut epoch = loader.epoch();
    for index in 0..20 {
        assert!(epoch.next().now_or_never().is_none());
        assert!(epoch.try_next().now_or_never().is_none());
        allowed.bump();
        assert_eq!(epoch.try_next().await.unwrap().unwrap().data(), &[index]);
    }
    assert!(epoch.next().await.is_none() && epoch.next().await.is_none());
}

#[tokio::test]
async fn prefetch_goes_on_while_the_trainer_blocks_its_only_thread() {
    let _watchdog = watchdog();
    let remote = Remote::new(20, |indices| async {
        tokio::time::sleep(Duration::from_millis(10)).await;
        Ok(indices)
    });
    let mut loader = Loader::builder(remote).prefetch(3).build().unwrap();
    let mut epoch = loader.epoch();
    while epoch.try_next().await.unwrap().is_some() {
        // The step blocks this runtime until the queue is full again.
        wait_until(|| epoch.loader().stats().ready_batches() == 3);
    }
    drop(epoch);
    assert_eq!(loader.stats().batches(), 20);
}

#[tokio::test]
async fn a_for_loop_and_a_spawned_stream_work_inside_a_runtime() {
    let _watchdog = watchdog();
    let mut loader = Loader::builder(numbers(1000)).build().unwrap();
    assert_eq!(epoch(&mut loader).len(), 1000);
    let batches = loader.into_batches().until_epoch(3);
    assert_eq!(tokio::spawn(batches.count()).await.unwrap(), 2000);
}

#[test]
fn the_statistics_name_the_bottleneck() {
    let _watchdog = watchdog();
    // Each side's work is a delay that dwarfs the other's.
    const WORK: Duration = Duration::from_millis(40);
    let slow_get = FromFn(6, |index| {
        std::thread::sleep(WORK);
        Ok(index)
    });
    let slow_fetch = Remote::new(3, |indices| async {
        tokio::time::sleep(5 * WORK).await;
        Ok(indices)
    });
    let cases =
        [(Loader::builder(slow_get), "Loading"), (Loader::builder(slow_fetch), "The fetch")];
    for (builder, expected) in cases {
        let mut loader = builder.workers(1).build().unwrap();
        let batches = epoch(&mut loader).len() as u64;
        let stats = loader.stats();
        assert!(stats.bottleneck().starts_with(expected), "{stats}");
        assert_eq!((stats.batches(), stats.samples()), (batches, batches));
        assert!(stats.stages()[1].busy() + stats.stages()[1].blocked() >= WORK);
    }

    // A long pause with the queue full is not the prefetch depth's fault.
    let slow = Loader::builder(numbers(6)).map(|_, _| std::thread::sleep(WORK));
    let mut loader = slow.workers(1).prefetch(1).build().unwrap();
    for _ in 0..2 {
        std::thread::sleep(12 * WORK);
        epoch(&mut loader);
        assert!(loader.stats().bottleneck().starts_with("Loading"), "{}", loader.stats());
        assert!(loader.stats().stages()[1].blocked() <= loader.stats().elapsed());
    }

    // A batch counts as ready just before it is sent, so the fifth shows that four have been.
    let mut loader = Loader::builder(numbers(4)).workers(1).prefetch(5).build().unwrap();
    wait_until(|| loader.stats().ready_batches() == 5);
    epoch(&mut loader);
    assert_eq!(loader.stats().wait_fraction(), 0.0);
    assert!(loader.stats().bottleneck().starts_with("The trainer"));
    loader.reset_stats();
    assert_eq!(loader.stats().batches(), 0);
}

#[test]
fn going_back_from_a_resumed_place_is_warned_of() {
    let _watchdog = watchdog();
    let state =
        drawing(4, 0, 1).build().unwrap().epoch_at(3).into_iter().next().unwrap().unwrap().state();
    let warns = |epoch| {
        let mut loader = drawing(4, 0, 1).resume(state.clone()).build().unwrap();
        let ((), text) = traced(|| drop(loader.epoch_at(epoch)));
        text.contains("gives up the resumed place in epoch 3")
    };
    assert_eq!([0, 3, 4].map(warns), [true, false, false]);
}

#[test]
fn a_finished_batch_is_delivered_though_all_after_it_are_stuck() {
    let _watchdog = watchdog();
    // Quick batches make the trainer wait for several at once.
    for last in (200..232).step_by(3) {
        let released = Counter::default();
        let gate = released.clone();
        let dataset = FromFn(1000, move |index| {
            gate.wait_for(u64::from(index > last));
            Ok(index)
        });
        let builder = Loader::builder(dataset).sampler(Global::eval());
        let mut loader = builder.workers(1).prefetch(8).build().unwrap();
        let batches = loader.epoch().into_iter().take(last as usize + 1);
        assert!(batches.map(|batch| batch.unwrap()[0]).eq(0..=last));
        released.bump();
    }
}

#[test]
fn actors_batches_first_indices_and_bad_samples_are_traced() {
    let _watchdog = watchdog();
    let ((), text) = traced(|| {
        let dataset = FromFn(6, |index| if index == 4 { Err("torn".into()) } else { Ok(index) });
        let builder = Loader::builder(dataset).sampler(Global::eval()).batch_size(3);
        epoch(&mut builder.skip_bad_samples(1).build().unwrap());
    });
    let expected =
        ["role=\"sampler\"", "role=\"load-0\"", "span batch", "indices=[0, 1, 2]", "torn"];
    assert!(expected.iter().all(|part| text.contains(part)), "{text}");
}
