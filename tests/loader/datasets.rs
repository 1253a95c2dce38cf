use batchline::dataset::{Concat, Remote, Subset};
use batchline::sampler::Global;
use batchline::text::{Overlong, Packed};
use batchline::{Dataset, Loader};

use crate::common::watchdog;
use crate::support::*;

fn all<D: Dataset>(dataset: &D) -> Vec<D::Item> {
    (0..dataset.len()).map(|index| dataset.get(index).unwrap()).collect()
}

#[test]
fn a_split_is_disjoint_complete_and_keyed_by_its_seed() {
    let (train, held_out) = Subset::split(numbers(1003), 0.2, 1).unwrap();
    assert_eq!((train.len(), held_out.len()), (802, 201));
    let mut both = [all(&train), all(&held_out)].concat();
    both.sort();
    assert_eq!(both, numbers(1003));
    let (other, _) = Subset::split(numbers(1003), 0.2, 2).unwrap();
    assert!(all(&other) != all(&train) && other.fingerprint() != train.fingerprint());
    assert!(Subset::split(numbers(3), 1.5, 0).is_err());
}

#[test]
fn subsets_and_concatenations_map_indices_and_refuse_wrong_ones() {
    let picked = Subset::new(numbers(10), [7, 7, 2]).unwrap();
    let joined = Concat::new([numbers(2), vec![]]).chain(picked).chain(FromFn(1, |_| Ok(99)));
    assert_eq!((all(&joined), joined.lens()), (vec![0, 1, 7, 7, 2, 99], vec![2, 0, 3, 1]));
    assert_eq!(joined.name(5).unwrap(), "file-0.dat");
    assert!(joined.get(6).is_err());
    assert_eq!(all(&Subset::range(joined, 3..5).unwrap()), [7, 2]);
    assert!(Subset::new(numbers(3), [3]).is_err() && Subset::range(numbers(3), 1..4).is_err());
}

#[test]
fn fetched_data_reaches_its_sample_through_every_wrapper() {
    let _watchdog = watchdog();
    let remote = |first: u32| {
        Remote::new(10, move |indices| async move {
            tokio::task::yield_now().await;
            Ok(indices.into_iter().map(|index| vec![first + index as u32]).collect())
        })
    };
    let local: Vec<_> = (10..20).map(|id| vec![id]).collect();
    let joined = Concat::new([remote(0)]).chain(local).chain(remote(20));
    let reversed = Subset::new(joined, (0..30).rev()).unwrap();
    let packed = Packed::new(reversed, [1; 30], 4, Overlong::Error).unwrap();
    let builder = Loader::builder(packed).sampler(Global::eval()).batch_size(5);
    let rows = rows(&epoch(&mut builder.build().unwrap()));
    assert!(rows.iter().flat_map(|row| row.tokens()).copied().eq((0..30).rev()));
}

#[test]
fn scratch_space_stays_with_its_actor() {
    let _watchdog = watchdog();
    let builder = Loader::builder(numbers(5)).workers(1).try_map(|_, context| {
        *context.scratch::<u64>() += 1;
        Ok((*context.scratch::<u64>(), *context.scratch::<u8>(), context.position()))
    });
    let seen = rows(&epoch(&mut builder.build().unwrap()));
    assert_eq!(seen, [(1, 0, 0), (2, 0, 1), (3, 0, 2), (4, 0, 3), (5, 0, 4)]);
}

#[test]
fn a_lists_records_are_dropped_on_the_loader_actors_and_none_is_leaked() {
    use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
    static ALIVE: AtomicI64 = AtomicI64::new(0);
    static DROPPED_HERE: AtomicI64 = AtomicI64::new(0);

    #[derive(serde::Deserialize)]
    #[serde(from = "u64")]
    struct Record;

    impl From<u64> for Record {
        fn from(_: u64) -> Self {
            ALIVE.fetch_add(1, SeqCst);
            Self
        }
    }

    impl Drop for Record {
        fn drop(&mut self) {
            ALIVE.fetch_sub(1, SeqCst);
            let on_actor = std::thread::current().name().unwrap().starts_with("bl-load");
            DROPPED_HERE.fetch_add((!on_actor).into(), SeqCst);
        }
    }

    let _watchdog = watchdog();
    let list = batchline::SerializedList::from_records(0..50u64).unwrap().cast::<Record>();
    let builder = || Loader::builder(list.clone()).workers(1).prefetch(2);
    // After a map, a sample may hold something that `get` is waiting for, so it is dropped at once.
    // So is a batch that comes back while its worker has the queue locked, which is rare.
    for (builder, expected) in [(builder(), 0..=10), (builder().map(|record, _| record), 50..=50)] {
        DROPPED_HERE.store(0, SeqCst);
        let mut loader = builder.build().unwrap();
        loader.epoch().into_iter().for_each(drop);
        assert!(expected.contains(&DROPPED_HERE.load(SeqCst)), "{DROPPED_HERE:?}");
        let kept = epoch(&mut loader);
        drop(loader);
        assert_eq!(ALIVE.load(SeqCst), 50);
        drop(kept);
        assert_eq!(ALIVE.load(SeqCst), 0);
    }
}

#[test]
fn nothing_that_the_trainer_left_in_a_batch_shows_in_a_later_one() {
    let _watchdog = watchdog();
    let list = batchline::SerializedList::from_records(numbers(103)).unwrap();
    for builder in [Loader::builder(list), Loader::builder(numbers(103))] {
        let loader = builder.batch_size(10).workers(2).build().unwrap();
        for (step, batch) in loader.into_batches().until_epoch(20).into_iter().enumerate() {
            let mut batch = batch.unwrap();
            assert_eq!(batch.data(), batch.indices());
            assert!(batch.capacity() <= 20);
            batch.clear();
            batch.resize(step % 23, u64::MAX);
            batch.reserve(step % 3 * 1000);
        }
    }
}

#[test]
fn a_used_record_that_panics_when_dropped_is_not_blamed_on_another() {
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
    static ANY_DROPPED: AtomicBool = AtomicBool::new(false);

    #[derive(serde::Deserialize)]
    struct Record(serde::de::IgnoredAny);

    impl Drop for Record {
        fn drop(&mut self) {
            assert!(ANY_DROPPED.swap(true, SeqCst), "cannot close");
        }
    }

    let _watchdog = watchdog();
    let list = batchline::SerializedList::from_records(0..500u64).unwrap().cast::<Record>();
    let builder = Loader::builder(list).batch_size(10).workers(1).prefetch(1);
    let mut loader = builder.skip_bad_samples(5).build().unwrap();
    let error = loader.epoch().into_iter().find_map(Result::err).unwrap();
    assert!(format!("{error:#}").contains("cannot close"), "{error:#}");
    assert_eq!(error.sample(), None);
}
