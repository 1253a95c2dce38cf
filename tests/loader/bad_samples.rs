use batchline::dataset::Remote;
use batchline::sampler::{Global, Group};
use batchline::{Array, BoxError, Loader, State, Topology};

use crate::common::watchdog;
use crate::support::*;

/// Ten samples, all of which fall to rank 0 of 2 when unshuffled.
fn is_bad(index: u64) -> bool {
    index.is_multiple_of(20)
}

fn checked(index: u64) -> Result<u64, BoxError> {
    if is_bad(index) { Err("torn".into()) } else { Ok(index) }
}

/// The rows fail after they have been scribbled on.
fn scribbling(rank: u32, workers: usize, state: Option<State>) -> Loader<Array<u64>> {
    Loader::builder(numbers(200))
        .sampler(Global::eval())
        .topology(Topology::new(rank, 2).unwrap())
        .batch_size(8)
        .workers(workers)
        .skip_bad_samples(10)
        .resume(state)
        .map(|index, rng| [index, rng.next_u64()])
        .collate_array(&[3], |item, row| {
            row[2] = is_bad(item[0]).into();
            row[..2].copy_from_slice(&item);
            checked(item[0]).map(drop)
        })
        .build()
        .unwrap()
}

#[test]
fn bad_samples_on_one_rank_keep_the_ranks_in_step_and_resume_exact() {
    let _watchdog = watchdog();
    let mut loader = scribbling(0, 2, None);
    let batches = epoch(&mut loader);
    assert_eq!(batches.len(), epoch(&mut scribbling(1, 2, None)).len());
    assert!(batches == epoch(&mut scribbling(0, 5, None)));
    let mut planned = (0..200).step_by(2);
    for batch in &batches {
        for (row, (&index, &valid)) in batch.indices().iter().zip(batch.valid()).enumerate() {
            let planned = planned.next().unwrap();
            assert_eq!((valid, index == planned), (!is_bad(planned), !is_bad(planned)));
            assert_eq!((batch.row(row)[0], batch.row(row)[2]), (index, 0));
        }
    }
    for (step, batch) in batches[..batches.len() - 1].iter().enumerate() {
        assert!(epoch(&mut scribbling(0, 3, Some(batch.state()))) == batches[step + 1..]);
    }
    let stats = loader.stats();
    let failed: Vec<_> = stats.failures().map(|failure| failure.sample().unwrap()).collect();
    assert_eq!((stats.skipped(), failed), (10, (0..200).step_by(20).collect()));
    assert_eq!(epoch(&mut loader).len(), batches.len(), "each epoch has a fresh budget");
}

#[test]
fn the_sample_past_the_budget_is_an_error() {
    let _watchdog = watchdog();
    let builder = || Loader::builder(FromFn(200, checked)).sampler(Global::eval()).batch_size(50);
    for builder in [builder().skip_bad_samples(4), builder().skip_bad_share(0.024)] {
        let mut loader = builder.build().unwrap();
        let (batches, error) = until_error(&mut loader);
        assert_eq!((batches.len(), error.sample()), (1, Some(80)));
        assert_mentions(&error, &["more than the 4 bad samples", "file-80.dat", "torn"]);
        assert_eq!(loader.state(), batches[0].state());
    }
    assert_eq!(epoch(&mut builder().skip_bad_share(0.05).build().unwrap()).len(), 4);
}

#[test]
fn a_dataset_with_no_good_sample_is_an_error() {
    let _watchdog = watchdog();
    let builder = Loader::builder(FromFn(9, |_| checked(0))).skip_bad_share(1.0);
    assert_mentions(&until_error(&mut builder.build().unwrap()).1, &["stand-ins", "torn"]);
}

#[test]
fn a_stand_in_gets_a_fetch_of_its_own() {
    let _watchdog = watchdog();
    let builder = Loader::builder(Remote::new(100, |indices| async { Ok(indices) }));
    let builder = builder.try_map(|index, _| checked(index)).batch_size(10).skip_bad_samples(5);
    let mut loader = builder.build().unwrap();
    assert!(epoch(&mut loader).iter().all(|batch| batch.indices() == batch.data()));
    assert_eq!(loader.stats().skipped(), 5);
}

#[test]
fn a_stand_in_comes_from_its_group_even_after_the_samples_were_collected() {
    let _watchdog = watchdog();
    let builder = Loader::builder(numbers(200)).sampler(Group::train(10)).skip_bad_samples(10);
    let builder = builder.collate_with(|rows| {
        let mut written = Vec::new();
        for (row, index) in rows.collect()?.into_iter().enumerate() {
            rows.write(row, index, |index, context| {
                assert_eq!(context.reference(), Some(index / 10 * 10 + 4));
                written.push(checked(index)?);
                Ok(())
            })?;
        }
        Ok(written)
    });
    for batch in epoch(&mut builder.build().unwrap()) {
        assert_eq!(batch.indices(), batch.data());
        assert!(batch.iter().all(|index| index / 10 == batch[9] / 10));
    }
}

#[test]
fn a_sample_of_weight_zero_never_stands_in() {
    let _watchdog = watchdog();
    let weighted = batchline::sampler::Weighted::new((0..200).map(|at| u8::from(at < 5))).unwrap();
    let builder = Loader::builder(FromFn(200, checked)).sampler(weighted).skip_bad_share(1.0);
    let mut loader = builder.batch_size(20).build().unwrap();
    assert!(rows(&epoch(&mut loader)).iter().all(|index| (1..5).contains(index)));
    assert!(loader.stats().skipped() > 20);
}

#[test]
fn the_choice_of_stand_ins_never_changes() {
    let _watchdog = watchdog();
    let builder = Loader::builder(FromFn(61, checked)).sampler(Global::eval()).skip_bad_samples(4);
    let indices = rows(&epoch(&mut builder.build().unwrap()));
    assert_eq!([0, 20, 40, 60].map(|row| indices[row]), [32, 42, 38, 6]);
}
