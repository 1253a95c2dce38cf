//! Iterators and streams as sources.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use batchline::{ErrorKind, Loader, Topology};

use crate::*;

fn live<T: Clone + Send + Sync + 'static>(
    samples: impl IntoIterator<Item = T> + Send + 'static,
) -> Builder<T> {
    Loader::from_iterator(samples).topology(Topology::single())
}

#[test]
fn samples_come_in_order_and_the_end_is_clean() {
    let _watchdog = common::watchdog();
    for workers in [1, 32] {
        let builder =
            live(0..5000).filter(|number, _| number % 3 > 0).flat_map(|number, _| [number; 2]);
        let loader = builder.workers(workers).batch_size(7).build().unwrap();
        let batches = Vec::from_iter(loader.into_batches().into_iter().map(Result::unwrap));
        let wanted = (0..5000).filter(|number| number % 3 > 0).flat_map(|number| [number; 2]);
        assert_eq!(valid(&batches), Vec::from_iter(wanted));
    }
    let mut loader = live(0..5).batch_size(2).steps_per_epoch(2).build().unwrap();
    assert_eq!([(); 3].map(|()| valid(&epoch(&mut loader))), [vec![0, 1, 2, 3], vec![4], vec![]]);
    assert!(epoch(&mut live(0..0).build().unwrap()).is_empty());
}

#[test]
fn a_full_batch_does_not_wait_for_more_samples() {
    let _watchdog = common::watchdog();
    let (sender, receiver) = async_channel::bounded(4);
    let builder = Loader::from_stream(receiver).topology(Topology::single()).batch_size(2);
    let mut batches = builder.filter(|_, _| true).build().unwrap().into_batches().into_iter();
    for pair in [[1, 2], [3, 4]] {
        pair.into_iter().for_each(|number| sender.send_blocking(number).unwrap());
        assert_eq!(**batches.next().unwrap().unwrap(), pair);
    }
    drop(batches);
    assert!(sender.is_closed());
}

#[test]
fn a_generator_is_held_back() {
    let _watchdog = common::watchdog();
    let made = Arc::new(AtomicU64::new(0));
    let count = Arc::clone(&made);
    let builder = live(std::iter::repeat_with(move || count.fetch_add(1, Relaxed)));
    let loader = builder.batch_size(16).prefetch(2).fetch_ahead(0).build().unwrap();
    for batch in loader.into_batches().into_iter().take(2000) {
        assert!(made.load(Relaxed) - batch.unwrap()[15] <= 8 * 16);
    }
}

#[test]
fn nothing_is_lost_to_a_dropped_epoch_or_a_timeout() {
    let _watchdog = common::watchdog();
    for lazy in [false, true] {
        let documents = (0..300).map(|first| Vec::from_iter(first * 10..first * 10 + 10));
        let rows = live(documents).pack_tokens(3).map(|row, _| row.tokens().to_vec());
        let (mut loader, mut tokens) =
            (rows.batch_size(2).lazy_epochs(lazy).build().unwrap(), Vec::new());
        for steps in (0..40).chain([usize::MAX]) {
            tokens.extend(
                loader
                    .epoch()
                    .into_iter()
                    .take(steps % 7 + steps / 40)
                    .flat_map(|it| it.unwrap().concat()),
            );
        }
        assert_eq!(tokens, Vec::from_iter(0..3000));
    }

    let (sender, receiver) = mpsc::channel();
    let mut loader =
        live(receiver).batch_size(2).timeout(Duration::from_millis(50)).build().unwrap();
    sender.send(1).unwrap();
    assert_eq!(until_error(&mut loader).1.kind(), ErrorKind::Timeout);
    sender.send(2).unwrap();
    let first =
        std::iter::repeat_with(|| loader.epoch().into_iter().next().unwrap()).flatten().next();
    assert_eq!(**first.unwrap(), [1, 2]);
}

#[test]
fn a_panic_is_an_error_and_not_the_end() {
    let _watchdog = common::watchdog();
    let samples = || (0..).inspect(|&number| assert!(number < 3, "no more"));
    let of_stream = Loader::from_stream(futures_util::stream::iter(samples()));
    for builder in [live(samples()), of_stream.topology(Topology::single())] {
        let mut loader = builder.build().unwrap();
        let (before, error) = until_error(&mut loader);
        assert_eq!((valid(&before), error.kind()), (vec![0, 1, 2], ErrorKind::Panic));
        assert_says(until_error(&mut loader).1, &["the live source", "no more"]);
    }
}

#[test]
fn a_source_that_breaks_fails_whatever_the_budget() {
    let _watchdog = common::watchdog();
    let samples =
        || (0..).map(|it| if it == 3 { Err(io::Error::other("unplugged")) } else { Ok(it) });
    let of_stream = Loader::try_from_stream(futures_util::stream::iter(samples()));
    for builder in [Loader::try_from_iterator(samples()), of_stream] {
        let mut loader = builder.topology(Topology::single()).skip_bad_samples(9).build().unwrap();
        let (before, error) = until_error(&mut loader);
        assert_eq!((before.len(), valid(&before)), (3, vec![0, 1, 2]));
        assert_eq!(error.kind(), ErrorKind::Io);
        assert_eq!(until_error(&mut loader).1.to_string(), "the live source: unplugged");
    }
}

#[test]
fn an_iterator_need_not_be_send() {
    let _watchdog = common::watchdog();
    struct Local;
    impl IntoIterator for Local {
        type Item = u64;
        type IntoIter = Box<dyn Iterator<Item = u64>>;
        fn into_iter(self) -> Self::IntoIter {
            Box::new(0..3)
        }
    }
    assert_eq!(valid(&epoch(&mut live(Local).build().unwrap())), [0, 1, 2]);
}

#[test]
fn a_bad_sample_gets_a_stand_in() {
    let _watchdog = common::watchdog();
    let builder =
        live(0..6).try_map(|number, _| if number == 4 { Err("bad".into()) } else { Ok(number) });
    let batches = epoch(&mut builder.skip_bad_samples(1).build().unwrap());
    assert_eq!((batches.len(), valid(&batches)), (6, vec![0, 1, 2, 3, 5]));
}

#[test]
fn invalid_rows_do_not_depend_on_how_many_samples_came_at_once() {
    let _watchdog = common::watchdog();
    let rows = |builder: Builder<u64>| {
        Vec::from_iter(epoch(&mut builder.build().unwrap()).iter().map(|batch| batch.to_vec()))
    };
    for seed in 0..20 {
        let numbers = || {
            Loader::from_stream(futures_util::stream::iter(0..9))
                .topology(Topology::single())
                .seed(seed)
        };
        let failing = numbers().try_map(|it, _| if it == 4 { Err("bad".into()) } else { Ok(it) });
        assert_eq!(rows(failing.skip_bad_samples(1)).concat(), [0, 1, 2, 3, 0, 5, 6, 7, 8]);
        assert_eq!(rows(numbers().batch_size(4).accumulate(4))[3], [0, 1, 2, 3]);

        let late = || {
            let failing =
                numbers().try_map(|it, _| if it == 0 { Err("bad".into()) } else { Ok(it) });
            failing.skip_bad_samples(1)
        };
        let error = until_error(&mut late().build().unwrap()).1;
        assert_says(error, &["first batch has no good sample", "`filter`", "sample 0", "bad"]);
        assert_eq!(rows(late().filter(|_, _| true)).concat(), Vec::from_iter(1..9));
    }
}

#[test]
fn a_resume_is_refused() {
    let _watchdog = common::watchdog();
    let state = epoch(&mut live(0..5).build().unwrap())[1].state();
    let error = live(0..5).resume(through_json(&state)).build().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Mismatch);
    assert_says(error, &["a live source cannot go back"]);
}

#[test]
fn ranks_end_together_or_say_that_they_cannot() {
    let _watchdog = common::watchdog();
    let builder = |node: &Node| {
        live(0..3 + 6 * node.topology().rank()).topology(node.topology()).batch_size(2)
    };
    let ranks = on_ranks(2, |node| {
        let batches = builder(node).single_pass(node).build().unwrap().into_batches();
        Vec::from_iter(batches.into_iter().map(Result::unwrap))
    });
    assert!(
        ranks.iter().all(|batches| batches.len() == 5 && batches.iter().all(|it| it.len() == 2))
    );
    assert_eq!((valid(&ranks[0]), valid(&ranks[1])), (Vec::from_iter(0..3), Vec::from_iter(0..9)));

    let errors =
        on_ranks(2, |node| until_error(&mut builder(node).steps_per_epoch(9).build().unwrap()).1);
    assert_says(&errors[0], &["has ended", "`single_pass`"]);
}
