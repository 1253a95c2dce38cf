use std::collections::HashSet;

use batchline::sampler::Global;
use batchline::{ErrorKind, Loader, Topology};

use crate::common::watchdog;
use crate::support::*;

#[test]
fn worker_count_prefetch_and_timing_change_no_byte() {
    let _watchdog = watchdog();
    let run = |(workers, prefetch)| {
        let dataset = FromFn(203, |index| {
            jitter();
            Ok(index)
        });
        let mut loader = Loader::builder(dataset)
            .batch_size(7)
            .workers(workers)
            .prefetch(prefetch)
            .map(|index, rng| [index, rng.next_u64()])
            .collate_with(|rows| {
                let mut array = rows.zeros::<u64>(&[rows.len(), 4])?;
                let of_batch = rows.rng().next_u64();
                rows.for_each(|row, [index, drawn], context| {
                    let values = [index, drawn, context.rng().next_u64(), of_batch];
                    assert_ne!(values[1], values[2]);
                    array.row_mut(row).copy_from_slice(&values);
                    Ok(())
                })?;
                Ok(array)
            })
            .build()
            .unwrap();
        [epoch(&mut loader), epoch(&mut loader)]
    };
    let [one, two, eight] = [(1, 1), (2, 3), (8, 32)].map(run);
    assert!(one == two && one == eight);
}

#[test]
fn random_values_differ_across_samples_ranks_and_epochs() {
    let _watchdog = watchdog();
    let mut seen = HashSet::new();
    for rank in 0..3 {
        let mut loader =
            drawing(60, rank, 3).sampler(Global::eval()).batch_size(8).build().unwrap();
        for _ in 0..3 {
            seen.extend(rows(&epoch(&mut loader)).into_iter().map(|(_, drawn)| drawn));
        }
    }
    assert_eq!(seen.len(), 180);
}

#[test]
fn each_epoch_and_seed_has_its_own_order() {
    let _watchdog = watchdog();
    let mut orders = HashSet::new();
    for seed in [7, 8] {
        let mut loader = Loader::builder(numbers(50)).seed(seed).batch_size(8).build().unwrap();
        for number in 0..3 {
            let batches = epoch(&mut loader);
            for (step, batch) in (0..).zip(&batches) {
                assert_eq!((batch.epoch(), batch.step()), (number, step));
                assert_eq!(batch.indices(), batch.data());
            }
            let mut order = rows(&batches);
            orders.insert(order.clone());
            order.sort();
            assert_eq!(order, numbers(50));
        }
    }
    assert_eq!(orders.len(), 6);
}

#[test]
fn every_rank_sees_every_class_of_sorted_data() {
    let _watchdog = watchdog();
    for rank in 0..4 {
        let order = rows(&epoch(&mut drawing(800, rank, 4).batch_size(50).build().unwrap()));
        assert_eq!(order.iter().map(|(index, _)| index / 100).collect::<HashSet<_>>().len(), 8);
    }
}

#[test]
fn batch_counts_do_not_depend_on_workers_and_no_batch_is_empty() {
    let _watchdog = watchdog();
    let cases: [(u64, bool, &[usize]); 7] = [
        (442, false, &[100, 100, 100, 100, 42]),
        (442, true, &[100; 4]),
        (1, false, &[1]),
        (100, true, &[100]),
        (200, false, &[100, 100]),
        (201, false, &[100, 100, 1]),
        (201, true, &[100, 100]),
    ];
    for (len, drop_last, expected) in cases {
        for workers in [1, 3, 8] {
            let builder = Loader::builder(numbers(len)).batch_size(100).workers(workers);
            let mut loader = builder.drop_last(drop_last).build().unwrap();
            assert_eq!(loader.steps(), expected.len() as u64);
            let sizes: Vec<_> = epoch(&mut loader).iter().map(|batch| batch.len()).collect();
            assert_eq!(sizes, expected);
        }
    }
}

#[test]
fn settings_that_cannot_work_are_errors_at_build() {
    let builder = |len| Loader::builder(numbers(len));
    let cases = [
        (builder(0), "0 samples give no batch"),
        (builder(3).batch_size(4).drop_last(true), "last short batch dropped"),
        (builder(3).topology(Topology::new(0, 4).unwrap()), "on 4 rank(s)"),
        (builder(3).batch_size(0), "batch size"),
        (builder(3).workers(0), "`workers` is 0"),
        (builder(3).prefetch(usize::MAX), "`prefetch`"),
        (builder(3).timeout(std::time::Duration::ZERO), "timeout"),
        (builder(3).skip_bad_share(f64::NAN), "share of bad samples"),
    ];
    for (builder, expected) in cases {
        let error = builder.build().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert_mentions(&error, &[expected]);
    }
}

#[test]
fn extreme_settings_still_work() {
    let _watchdog = watchdog();
    let mut loader = Loader::builder(numbers(5))
        .batch_size(usize::MAX)
        .seed(u64::MAX)
        .memory_limit(0)
        .prefetch(1)
        .fetch_ahead(0)
        .timeout(std::time::Duration::MAX)
        .skip_bad_samples(u64::MAX)
        .build()
        .unwrap();
    assert_eq!(loader.epoch_at(u64::MAX).into_iter().next().unwrap().unwrap().len(), 5);
    assert_eq!(epoch(&mut loader).len(), 1);
}

#[test]
fn an_epoch_dropped_early_is_followed_by_the_next_and_any_can_be_asked_for() {
    let _watchdog = watchdog();
    let make = || drawing(40, 0, 1).batch_size(3).build().unwrap();
    let mut unbroken = make();
    let expected: Vec<_> = (0..5).map(|_| epoch(&mut unbroken)).collect();

    let mut loader = make();
    assert_eq!(loader.epoch().into_iter().take(2).count(), 2);
    assert_eq!(loader.state(), expected[0][1].state());
    assert_eq!(epoch(&mut loader), expected[1]);
    std::mem::forget(loader.epoch());
    assert_eq!(epoch(&mut loader), expected[3]);
    let again = loader.epoch_at(1);
    assert_eq!((again.number(), again.remaining()), (1, 14));
    assert_eq!(again.into_iter().map(Result::unwrap).collect::<Vec<_>>(), expected[1]);
    assert_eq!(epoch(&mut loader), expected[2]);

    let all: Vec<_> =
        make().into_batches().until_epoch(5).into_iter().map(Result::unwrap).collect();
    assert_eq!(all, expected.concat());
}
