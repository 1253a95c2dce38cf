//! Mixes of datasets and streams.

use std::collections::BTreeMap;

use batchline::sampler::Global;
use batchline::text::{CorpusWriter, Tokens};
use batchline::{ErrorKind, KeyedRng, Mix, Storage};

use crate::*;

/// A sample is its source's name and its number there.
type Sample = (char, i64);

/// `s` and `t` are streams, and any other a dataset.
fn mix(folder: &Folder, weights: &[(char, f64)]) -> Mix<Sample> {
    weights.iter().fold(Mix::new(), |mix, &(name, weight)| match name {
        's' | 't' => {
            let ids = Loader::from_shards(folder.shards())
                .filter(move |it, _| name == 's' || it.id % 3 > 0);
            mix.source(name, ids.shuffle_window(9).map(move |it, _| (name, it.id)), weight)
        }
        _ => mix.source(name, Vec::from_iter((0..len_of(name)).map(|id| (name, id))), weight),
    })
}

fn len_of(name: char) -> i64 {
    [101, 7, 400][name as usize % 3]
}

/// Each row with its position and a draw, by rank and by batch.
type Rows = Vec<(u64, Sample, u64)>;

fn builder(mix: Mix<Sample>, rank: u32, world: u32) -> Builder<(u64, Sample, u64)> {
    let builder =
        Loader::builder(mix).topology(Topology::new(0, 24).unwrap()).data_parallel(rank, world);
    builder.try_map(|sample, context| Ok((context.position(), sample, context.rng().next_u64())))
}

/// The rows of all ranks' next batches, in the order of their positions, and the state after them.
fn run(
    loaders: impl IntoIterator<Item = Builder<(u64, Sample, u64)>>,
    batches: usize,
) -> (Rows, State) {
    let of_rank = |builder: Builder<_>| {
        Vec::from_iter(
            builder.build().unwrap().into_batches().into_iter().take(batches).map(Result::unwrap),
        )
    };
    let ranks = Vec::from_iter(loaders.into_iter().map(of_rank));
    for batch in ranks.iter().flatten() {
        assert!(
            batch
                .sources()
                .eq(batch.iter().map(|(_, (name, _), _): &(u64, Sample, u64)| name.to_string()))
        );
    }
    let state = State::merge(ranks.iter().map(|rank| rank[batches - 1].state())).unwrap();
    (sorted(valid(&ranks.concat())), through_json(&state))
}

/// What each source gave in each lane, in order.
fn by_lane(rows: &Rows, lanes: u64) -> BTreeMap<(char, u64), Vec<i64>> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    rows.iter()
        .for_each(|&(at, (name, id), _)| found.entry((name, at % lanes)).or_default().push(id));
    found
}

/// The model is each source alone: whatever becomes of the others, it gives the same in each lane.
fn simulate(seed: u64) {
    let (rng, folder) = (&mut KeyedRng::new(seed), Folder::with(&[30, 4, 0, 25, 11, 40]));
    let (lanes, mut state, mut all) = ([1, 1, 2, 3, 6][rng.below(5) as usize], None, Rows::new());
    for _ in 0..5 {
        let mut weights = Vec::from_iter("abcst".chars().map(|name| (name, rng.below(4) as f64)));
        rng.shuffle(&mut weights);
        weights.truncate(1 + rng.below(5) as usize);
        weights[0].1 += 0.5;
        let (world, batch_size) = (1 + rng.below(4) as u32, 1 + rng.below(5) as usize);
        let (accumulate, steps, change) =
            (1 + rng.below(2) as usize, 1 + rng.below(6), rng.below(400));
        let workers = if rng.chance(0.05) { 32 } else { 2 };
        let loader = |rank| {
            let mix = mix(&folder, &weights).weights_from(change, [(weights[0].0, 9.0)]);
            let builder = builder(mix, rank, world).seed(seed).lanes(lanes).batch_size(batch_size);
            builder
                .accumulate(accumulate)
                .steps_per_epoch(steps * accumulate as u64)
                .workers(workers)
                .resume(state.clone())
        };
        let (rows, after) = run((0..world).map(loader), accumulate * (1 + rng.below(8) as usize));
        assert!(
            rows.iter()
                .all(|row| weights.iter().any(|&(name, weight)| name == row.1.0 && weight > 0.0))
        );
        all.extend(rows);
        state = Some(if rng.chance(0.3) { without_hints(&after) } else { after });
    }
    assert!(all.iter().map(|row| row.0).eq(0..all.len() as u64));
    let found = by_lane(&all, lanes);
    for name in "abcst".chars() {
        let most =
            (0..lanes).filter_map(|lane| found.get(&(name, lane))).map(Vec::len).max().unwrap_or(1);
        let alone =
            builder(mix(&folder, &[(name, 1.0)]), 0, 1).seed(seed).lanes(lanes).steps_per_epoch(1);
        let wanted = by_lane(&run([alone.batch_size(most * lanes as usize)], 1).0, lanes);
        assert!(
            wanted
                .iter()
                .all(|(key, wanted)| found.get(key).is_none_or(|it| wanted.starts_with(it))),
            "{name}"
        );
    }
}

#[test]
fn simulation_of_changing_mixes_repeats_and_skips_nothing() {
    common::for_each_seed("0..60", simulate);
}

#[test]
fn every_optimizer_step_is_the_same_on_any_layout_and_after_a_resume() {
    let folder = Folder::with(&[30, 4, 25, 11]);
    let weights = [('a', 0.5), ('s', 0.2), ('c', 0.3)];
    let job = |world: u32, weights: &[(char, f64)], state: Option<State>, steps: usize| {
        let accumulate = 4 / world as usize;
        let loader = |rank| {
            let builder =
                builder(mix(&folder, weights), rank, world).batch_size(3).accumulate(accumulate);
            // The epochs' length changes too.
            builder.steps_per_epoch(28).resume(state.clone())
        };
        run((0..world).map(loader), steps * accumulate)
    };
    let (whole, last) = job(1, &weights, None, 120);
    let (first, state) = job(4, &weights, None, 33);
    let reordered = [('c', 3.0), ('b', 0.0), ('a', 5.0), ('s', 2.0)];
    assert!([first, job(2, &reordered, Some(state), 87).0].concat() == whole);
    assert_eq!(last.epoch(), 17);
}

#[test]
fn sources_get_their_shares_and_their_own_epochs() {
    let folder = Folder::new();
    let mix =
        mix(&folder, &[('a', 0.75), ('b', 0.25), ('c', 0.0)]).weights_from(1024, [("c", 1.0)]);
    let mut loader = builder(mix, 0, 1).batch_size(64).build().unwrap();
    // 508 samples, filled up to whole batches.
    let rows = Vec::from_iter((0..4).flat_map(|_| valid(&epoch(&mut loader))));
    assert_eq!((loader.steps(), rows.len()), (8, 2048));
    let counts = |rows: &[_]| Vec::from_iter(by_lane(&rows.to_vec(), 1).values().map(Vec::len));
    assert_eq!(
        (counts(&rows[..1024]), counts(&rows[1024..])),
        (vec![768, 256], vec![384, 128, 512])
    );
    for ((name, _), ids) in by_lane(&rows, 1) {
        let epochs = Vec::from_iter(ids.chunks_exact(len_of(name) as usize));
        assert!(
            epochs.windows(2).all(|pair| pair[0] != pair[1])
                && epochs.iter().all(|it| sorted(it.to_vec()).into_iter().eq(0..len_of(name)))
        );
    }
    let drawn =
        Vec::from_iter(loader.drawn().into_iter().map(|it| (it.name, it.samples, it.tokens)));
    assert_eq!(
        drawn,
        [("a", 1152), ("b", 384), ("c", 512)].map(|(name, n)| (name.to_owned(), n, None))
    );
    assert_eq!(loader.drawn()[1].epochs, 384.0 / 400.0);
}

#[test]
fn with_lanes_a_rank_keeps_to_its_own_blocks() {
    let _watchdog = common::watchdog();
    let rank = |rank| {
        let mix = Mix::new().source("a", vec![(); 16_000], 1.0).source("b", vec![(); 3200], 3.0);
        let builder =
            Loader::builder(mix).topology(Topology::new(rank, 4).unwrap()).lanes(16).batch_size(50);
        let batches = epoch(&mut builder.steps_per_epoch(16).build().unwrap());
        let rows = batches.iter().flat_map(|batch| batch.sources().zip(batch.indices()));
        std::collections::BTreeSet::from_iter(
            rows.filter(|row| row.0 == "a").map(|row| row.1 / 1000),
        )
    };
    assert!((0..4).map(rank).all(|blocks| blocks.len() == 4));
}

#[test]
fn tokens_are_counted_for_corpora_and_packed_streams() {
    let folder = Folder::with(&[50; 4]);
    let mut writer = CorpusWriter::create(&Storage::new(), folder.path(".web"), 10).unwrap();
    writer.push(&[5; 1000]).unwrap();
    let corpus = writer.finish().unwrap();
    let rows = Loader::builder(corpus.windows(8)).try_map(|window, _| Ok(window.to_row()?));
    let chat = Loader::from_shards(folder.shards())
        .map(|_, _| vec![7; 3])
        .pack_tokens(8)
        .shuffle_window(5);
    let mix = Mix::new().source("web", rows, 1.0).source("chat", chat, 3.0);
    let builder = Loader::builder(mix)
        .topology(Topology::single())
        .lanes(1)
        .steps_per_epoch(4)
        .batch_size(64);
    let mut loader = builder.collate(batchline::text::Packing::<u32>::new(0)).build().unwrap();
    for batch in epoch(&mut loader) {
        assert!(
            batch
                .sources()
                .zip(batch.tokens.chunks(8))
                .all(|(name, row)| row == [if name == "web" { 5 } else { 7 }; 8])
        );
    }
    let drawn = loader.drawn();
    assert_eq!((drawn[0].tokens, drawn[1].tokens, drawn[1].epochs), (Some(512), Some(1536), 2.5));

    let mix = Mix::new().source("web", corpus.windows(8), 0.7);
    let builder = Loader::builder(mix).topology(Topology::single()).batch_size(4).accumulate(8);
    let batches = epoch(&mut builder.collate(Tokens::<i64>::new()).build().unwrap());
    assert!(batches.len() == 32 && batches.iter().all(|batch| batch.inputs.shape() == [4, 8]));
}

#[test]
fn bad_samples_are_named_with_their_source_and_stood_in_for() {
    let folder = Folder::with(&[9, 9]);
    for name in ['a', 's'] {
        let failing = || {
            let builder =
                builder(mix(&folder, &[('a', 1.0), ('s', 1.0)]), 0, 1).steps_per_epoch(90);
            builder.try_map(
                move |row, _| if row.1 == (name, 5) { Err("bad".into()) } else { Ok(row.1) },
            )
        };
        assert_says(
            until_error(&mut failing().build().unwrap()).1,
            &[" 5", &format!("in the source \"{name}\"")],
        );
        for size in [1, 4] {
            let mut loader = failing().batch_size(size).skip_bad_share(0.5).build().unwrap();
            let (rows, skipped) =
                (valid(&epoch(&mut loader)).len(), loader.stats().skipped() as usize);
            assert!(skipped > 0 && rows + skipped == 90 * size);
        }
    }
}

#[test]
fn what_cannot_go_on_or_cannot_work_is_refused() {
    let folder = Folder::with(&[9, 9]);
    let of = |mix: Mix<i64>| Loader::builder(mix).topology(Topology::single());
    let one = |len| Mix::new().source("a", vec![1; len], 1.0);
    let state = epoch(&mut of(one(5)).build().unwrap())[1].state();
    let in_order = Mix::new().source("a", Loader::builder(vec![1; 5]).sampler(Global::eval()), 1.0);
    for (builder, part) in [
        (of(one(6)), "\"a\" has other data"),
        (of(in_order), "shuffle=false"),
        (of(one(5)).lanes(2), "1 lanes"),
        (of(one(5)).seed(1), "seed"),
        (folder.ids(), "a mix's"),
        (Loader::builder(vec![1; 5]).topology(Topology::single()), "was mix"),
    ] {
        let error = builder.resume(state.clone()).build().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Mismatch);
        assert_says(error, &[part]);
    }
    let stream = || Loader::from_shards(folder.shards()).map(|it, _| it.id);
    for (builder, part) in [
        (of(Mix::new()), "0 sources"),
        (of(one(0)), "\"a\": it has 0 samples"),
        (of(one(5).source("a", vec![2], 1.0)), "two sources"),
        (of(one(5).source("b", vec![2], -1.0)), "weight"),
        (of(one(5).weights_from(9, [("a", 0.0)])), "from sample 9"),
        (of(one(5).weights_from(9, [("b", 1.0)])), "\"b\", which is no source"),
        (of(one(5).source("s", stream(), 1.0)), "`steps_per_epoch`"),
        (of(one(5).source("s", stream(), 1.0)).lanes(4), "\"s\": `lanes` is 4"),
        (of(one(5).source("s", stream().seed(3), 1.0)), "`seed` is for the whole loader"),
        (of(one(5).source("s", stream().lanes(2), 1.0)), "`lanes` is for the whole loader"),
        (of(one(5).source("l", Loader::from_iterator(0..5), 1.0)), "live"),
        (of(one(5).source("m", one(5), 1.0)), "another"),
        (of(one(5)).filter(|_, _| true), "`filter` is for one stream"),
    ] {
        assert_says(builder.build().unwrap_err(), &[part]);
    }
}

#[test]
fn a_place_past_the_end_of_a_mix_is_an_error_and_has_counts() {
    let folder = Folder::new();
    let of_mix = || builder(mix(&folder, &[('a', 9.0), ('b', 1.0)]), 0, 1).lanes(2);
    let check = |mut loader: Loader<_>| {
        assert_eq!(until_error(&mut loader).1.kind(), ErrorKind::Limit);
        assert_eq!(loader.drawn().iter().map(|it| it.samples).sum::<u64>(), 1 << 63);
    };
    let states = with_vast_numbers(&run([of_mix()], 3).1, "stream");
    // The first number is where the epoch starts.
    states[..3]
        .iter()
        .rev()
        .for_each(|state| check(of_mix().resume(state.clone()).build().unwrap()));
    let mut loader = of_mix().build().unwrap();
    drop(loader.epoch_at(u64::MAX - 9));
    check(loader);
}

/// The file is never to be written again.
#[test]
fn a_stored_state_resumes_to_the_same_samples() {
    let folder = Folder::with(&[30, 4, 25, 11]);
    let job = |weights: &[_], state| {
        run(
            [builder(mix(&folder, weights), 0, 1).batch_size(10).steps_per_epoch(7).resume(state)],
            4,
        )
    };
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stream/fixtures/mix.json");
    let weights = [('s', 2.0), ('b', 1.0), ('c', 1.0)];
    let (state, rows): (State, Rows) =
        serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert_eq!(job(&weights, Some(state)).0, rows);
}

#[test]
fn code_that_is_generic_over_datasets_still_starts_a_builder() {
    fn builder<D: batchline::dataset::IntoDataset>(dataset: D) -> Builder<D::Item> {
        Loader::builder::<D>(dataset).topology(Topology::single())
    }
    assert_eq!(valid(&epoch(&mut builder(vec![7]).build().unwrap())), [7]);
}
