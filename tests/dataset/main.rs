//! Joining, wrapping and iterating over datasets.

#[path = "../common/mod.rs"]
mod common;

use std::collections::BTreeSet;
use std::sync::Arc;

use batchline::dataset::{self, *};
use batchline::sampler::Global;
use batchline::text::{Overlong, Packed};
use batchline::{BoxError, Loader, SerializedList};
use common::watchdog;

fn remote(len: u64, first: u64) -> Remote<u64> {
    Remote::new(len, move |indices| {
        // Made outside the future, so it needs the runtime to be entered.
        let timer = tokio::time::sleep(std::time::Duration::ZERO);
        async move {
            timer.await;
            Ok(indices.into_iter().map(|index| first + index).collect())
        }
    })
}

fn loaded<D: Dataset<Item: Send + Clone>>(dataset: D) -> batchline::Result<Vec<D::Item>> {
    let mut loader = Loader::builder(dataset).sampler(Global::eval()).batch_size(7).build()?;
    let batches = loader.epoch().into_iter().map(|batch| Ok(batch?.data().clone()));
    Ok(batches.collect::<batchline::Result<Vec<_>>>()?.concat())
}

fn iterated<D: Dataset>(dataset: &D) -> Vec<D::Item> {
    dataset::iter(dataset).map(Result::unwrap).collect()
}

/// Each sample is this many random words, and sample 70 is bad.
#[derive(Clone)]
struct Draws(u64, usize);

impl Dataset for Draws {
    type Item = Vec<u64>;

    fn len(&self) -> u64 {
        self.0
    }

    fn get(&self, _: u64) -> Result<Vec<u64>, BoxError> {
        Err("no generator".into())
    }

    fn get_with(&self, index: u64, context: &mut Context) -> Result<Vec<u64>, BoxError> {
        match index {
            70 => Err("torn".into()),
            _ => Ok((0..self.1).map(|_| context.rng().next_u64()).collect()),
        }
    }

    fn name(&self, index: u64) -> Option<String> {
        Some(format!("{}-{index}.dat", self.1))
    }

    fn fingerprint(&self) -> Option<u64> {
        Some(self.1 as u64)
    }
}

#[test]
fn each_side_of_a_zip_gets_its_own_fetch_however_it_is_nested() {
    let _watchdog = watchdog();
    let local = || Vec::from_iter(0..100u64);
    let half_remote = Concat::new([remote(50, 1000)]).chain(Vec::from_iter(1050..1100u64));
    let left = Zip::new(local(), half_remote).unwrap();
    let right = Zip::new(remote(100, 2000), remote(100, 3000)).unwrap();
    let twice = Concat::new(vec![Zip::new(left, right).unwrap(); 2]);
    let reversed = Subset::new(twice, (0..200).rev()).unwrap();
    let expected = (0..200).rev().map(|at| at % 100).map(|i| ((i, 1000 + i), (2000 + i, 3000 + i)));
    let expected = Vec::from_iter(expected);
    assert_eq!(iterated(&reversed), expected);
    assert_eq!(loaded(reversed).unwrap(), expected);
    assert!(Zip::new(local(), local()).unwrap().fetch(&[0]).is_none());
}

#[test]
fn a_failed_fetch_does_not_wait_for_a_silent_one() {
    let _watchdog = watchdog();
    let silent = || Remote::<u64>::new(1, |_| std::future::pending());
    let failing = || Remote::<u64>::new(1, |_| async { Err("503".into()) });
    let zipped = loaded(Zip::new(silent(), failing()).unwrap()).unwrap_err();
    let joined = Concat::new(vec![silent(); 40]).chain(failing());
    let errors = Vec::from_iter(dataset::iter(&joined).map(Result::unwrap_err));
    assert_eq!((errors.len(), errors[40].sample()), (41, Some(40)));
    assert!([&zipped, &errors[0]].iter().all(|error| error.to_string().contains("503")));
}

#[test]
fn the_sides_of_a_zip_neither_repeat_nor_shift_each_others_draws() {
    let _watchdog = watchdog();
    let nested = |count| {
        let pair = |count| Zip::new(Draws(20, count), Draws(20, 3)).unwrap();
        loaded(Zip::new(pair(count), pair(3)).unwrap()).unwrap()
    };
    let words = nested(3).into_iter().flat_map(|((a, b), (c, d))| [a, b, c, d].concat());
    assert_eq!(BTreeSet::from_iter(words).len(), 20 * 4 * 3);
    let others = |count| Vec::from_iter(nested(count).into_iter().map(|((_, b), rest)| (b, rest)));
    assert_eq!(others(0), others(5));
}

#[test]
fn a_zip_checks_lengths_and_has_both_sides_names_and_fingerprints() {
    let error = Zip::new(vec![0; 3], vec![0; 4]).unwrap_err().to_string();
    assert!(error.contains("first has 3 samples and the second 4"), "{error}");
    let zip = |first, second| Zip::new(Draws(9, first), Draws(9, second)).unwrap();
    assert_eq!(zip(1, 2).name(4).unwrap(), "1-4.dat and 2-4.dat");
    let prints = [(1, 2), (2, 1), (1, 3), (3, 2)].map(|(a, b)| zip(a, b).fingerprint().unwrap());
    assert_eq!(BTreeSet::from(prints).len(), 4);
    assert_eq!(Zip::new(vec![0], vec![0]).unwrap().fingerprint(), None);
}

/// Saved states refer to these.
#[test]
fn a_zips_fingerprint_and_streams_never_change() {
    let zip = Zip::new(Draws(1, 1), Draws(1, 2)).unwrap();
    let (first, second) = iterated(&zip).remove(0);
    assert_eq!(
        [zip.fingerprint().unwrap(), first[0], second[0]],
        [571542372673154031, 11890007252687503675, 885952904592352977]
    );
}

#[test]
fn wrappers_pass_hints_on_row_by_row() {
    fn hints(dataset: &impl Dataset, indices: &[u64]) -> Vec<MemoryHint> {
        let mut hints = vec![MemoryHint::default()];
        dataset.memory_hints(indices, &mut hints);
        assert!(dataset.can_defer_drop());
        hints.split_off(1)
    }
    let list = SerializedList::from_records(vec![vec![1000u32; 4]; 6]).unwrap();
    let expected = hints(&list, &[4, 2]);
    assert!(expected.len() == 2 && expected[0] != expected[1]);
    assert_eq!(hints(&Arc::new(list.clone()), &[4, 2]), expected);
    assert_eq!(hints(&Subset::range(list.clone(), 2..6).unwrap(), &[2, 0]), expected);
    assert_eq!(hints(&Concat::new([list.clone(), list.clone()]), &[10, 2]), expected);
    assert_eq!(hints(&Zip::new(list.clone(), vec![0u8; 6]).unwrap(), &[4, 2]), expected);
    assert_eq!(hints(&Zip::new(vec![0u8; 6], list.clone()).unwrap(), &[4, 2]), expected);
    assert_eq!(hints(&Packed::new(list, [4; 6], 8, Overlong::Error).unwrap(), &[2, 1]), expected);
    assert!(!Zip::new(vec![0], vec![String::new()]).unwrap().can_defer_drop());
}

#[test]
fn iteration_gives_a_loaders_samples_and_goes_on_after_a_bad_one() {
    let _watchdog = watchdog();
    assert_eq!(iterated(&Draws(70, 2)), loaded(Draws(70, 2)).unwrap());
    let mut samples = Vec::from_iter(dataset::iter(&Draws(200, 1)));
    let error = samples.remove(70).unwrap_err();
    assert!(error.sample() == Some(70) && error.to_string().contains("1-70.dat"), "{error}");
    assert_eq!(samples.iter().flatten().count(), 199);
}

#[tokio::test]
async fn iteration_fetches_and_skips_inside_another_runtime() {
    let _watchdog = watchdog();
    let huge: &dyn Dataset<Item = u64> = &remote(1 << 60, 5);
    let mut samples = dataset::iter(huge);
    let seen = [1, 3, 1 << 40, 0].map(|skipped| samples.nth(skipped).unwrap().unwrap());
    assert_eq!(seen, [6, 10, 11 + (1 << 40), 12 + (1 << 40)]);
    assert!(samples.nth(usize::MAX).is_none());
}
