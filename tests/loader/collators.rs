//! Collators that are made of others.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use batchline::batch::{Collect, Rows, Stack};
use batchline::dataset::Remote;
use batchline::sampler::Global;
use batchline::text::Padding;
use batchline::{BoxError, Collator, ErrorKind, Loader, Topology};

use crate::common::watchdog;
use crate::support::*;

/// Gives each sample with a random value, and one for the batch. Multiples of its number are bad.
struct Picky(u64);

impl Collator<u64> for Picky {
    type Output = (Vec<Drawn>, u64);

    fn collate(&self, rows: &mut Rows<'_, u64>) -> Result<Self::Output, BoxError> {
        let drawn = rows.map(|index, context| match index % self.0 {
            0 => Err("torn".into()),
            _ => Ok((index, context.rng().next_u64())),
        })?;
        Ok((drawn, rows.rng().next_u64()))
    }
}

#[test]
fn every_part_takes_the_same_stand_in_whichever_fails() {
    let _watchdog = watchdog();
    for workers in [1, 4] {
        // What was fetched is used up by the first loading, so a second must fetch again.
        let mut loader = Loader::builder(Remote::new(200, |indices| async { Ok(indices) }))
            .batch_size(16)
            .workers(workers)
            .skip_bad_share(0.5)
            .map(|index, _| (vec![index as u32], (index, index), index, index as i64))
            .collate((Padding::<u32>::new(0), (Picky(7), Picky(11)), Picky(13), Stack::new()))
            .build()
            .unwrap();
        for batch in epoch(&mut loader) {
            let (padded, (first, second), third, labels) = batch.data();
            for (row, (&index, &valid)) in batch.indices().iter().zip(batch.valid()).enumerate() {
                let parts = [first.0[row].0, second.0[row].0, third.0[row].0, labels[row] as u64];
                assert_eq!((parts, u64::from(padded.tokens[row])), ([index; 4], index));
                assert_eq!(padded.loss_mask[row], u8::from(valid));
            }
        }
        let bad = (0..200).filter(|index| [7, 11, 13].iter().any(|of| index % of == 0)).count();
        assert_eq!(loader.stats().skipped(), bad as u64);
    }
}

#[test]
fn a_good_sample_is_loaded_once_for_all_parts() {
    let _watchdog = watchdog();
    let loads = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&loads);
    let builder =
        Loader::builder(numbers(30)).batch_size(8).lazy_epochs(true).map(move |index, _| {
            counter.fetch_add(1, SeqCst);
            (index, index.to_string(), [index as f32; 2])
        });
    let joined = |names: Vec<String>| names.join(" ");
    let builder = builder.collate((Collect::new(), joined, Stack::new()));
    let batches = epoch(&mut builder.sampler(Global::eval()).build().unwrap());
    let (indices, names, pairs) = batches[3].data();
    assert_eq!((indices.len(), &names[..5], pairs.shape()), (6, "24 25", &[6, 2][..]));
    assert_eq!(loads.load(SeqCst), 30);
}

#[test]
fn the_first_part_draws_what_it_would_alone_and_each_other_its_own() {
    let _watchdog = watchdog();
    let builder = || Loader::builder(vec![1u64, 2]).sampler(Global::eval()).batch_size(2);
    let then_draw = |rng: &mut batchline::KeyedRng| rng.next_u64();
    let alone = builder().collate(Picky(9)).map_batch(move |own, rng| (own, then_draw(rng)));
    let alone = epoch(&mut alone.build().unwrap()).remove(0).into_data();
    let nested = (builder().map(|index, _| ((index, index), (index, index))))
        .collate(((Picky(9), Picky(9)), (Picky(9), Picky(9))))
        .map_batch(move |((a, b), (c, d)), rng| ([a, b, c, d], then_draw(rng)));
    let (parts, after) = epoch(&mut nested.build().unwrap()).remove(0).into_data();
    assert_eq!((&parts[0], after), (&alone.0, alone.1));
    let drawn = parts.map(|(rows, of_batch)| [rows[0].1 % 1000, of_batch % 1000]);
    assert_eq!(
        drawn,
        [[50, 154], [139, 840], [752, 318], [793, 137]],
        "these streams may never change"
    );
}

#[test]
fn a_batch_map_runs_on_a_worker_and_knows_its_place() {
    let _watchdog = watchdog();
    for rank in 0..2 {
        let mut loader = Loader::builder(numbers(20))
            .topology(Topology::new(rank, 2).unwrap())
            .batch_size(4)
            .map_batch(|samples, _| samples.len())
            .try_map_batch(|len, rows| {
                assert!(std::thread::current().name().unwrap().starts_with("bl-load"));
                match (rows.epoch(), rows.position()) {
                    (2, 8) => Err("too late".into()),
                    (epoch, position) => Ok((len, epoch, position)),
                }
            })
            .build()
            .unwrap();
        for number in 0..2 {
            let seen = Vec::from_iter(epoch(&mut loader).iter().map(|batch| *batch.data()));
            assert_eq!(seen, [(4, number, 0), (4, number, 8), (2, number, 16)]);
        }
        assert_mentions(&until_error(&mut loader).1, &["collate failed on samples", "too late"]);
    }
}

#[test]
fn a_wrapped_collator_keeps_its_check() {
    let _watchdog = watchdog();
    let wrong = || Padding::<u32>::new(0).multiple_of(0);
    let documents = || Loader::builder(vec![vec![1u32]]);
    let paired = documents().map(|document, _| (0u8, document)).collate((Stack::new(), wrong()));
    let hidden = documents().collate_with(move |rows| wrong().collate(rows));
    for error in [
        paired.build().unwrap_err(),
        documents().collate(wrong()).map_batch(|batch, _| batch).build().unwrap_err(),
        until_error(&mut hidden.build().unwrap()).1,
    ] {
        assert_eq!(error.kind(), ErrorKind::Config);
        assert_mentions(&error, &["multiple of 0"]);
    }
}

#[test]
#[cfg(feature = "image")]
fn captions_stay_with_their_pictures() {
    use batchline::vision::{ImageSample, Images, Picture};

    let _watchdog = watchdog();
    let mut loader = Loader::builder(numbers(40))
        .batch_size(8)
        .skip_bad_samples(10)
        .map(|index, _| {
            let picture: ImageSample = match index % 5 {
                0 => b"no picture".to_vec().into(),
                _ => Picture::new(4, 4, vec![index as u8; 48]).unwrap().into(),
            };
            (format!("number {index}"), picture)
        })
        .collate((Collect::new(), Images::train(2)))
        .build()
        .unwrap();
    for batch in epoch(&mut loader) {
        let (captions, images) = batch.data();
        for (row, caption) in captions.iter().enumerate() {
            assert_eq!(*caption, format!("number {}", images.pixels.row(row)[0]));
        }
    }
    assert_eq!(loader.stats().skipped(), 8);
}
