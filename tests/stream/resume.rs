//! Epochs, states and hints.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use batchline::{ErrorKind, Topology};

use crate::*;

#[test]
fn an_endless_stream_goes_on_from_epoch_to_epoch() {
    let folder = Folder::with(&[20; 6]);
    let builder = || folder.ids().lanes(2).shuffle_window(7).batch_size(4).steps_per_epoch(10);
    let mut loader = builder().build().unwrap();
    let epochs = [(); 6].map(|()| epoch(&mut loader));
    let rounds = epochs.chunks(3).map(|epochs| valid(&epochs.concat())).collect::<Vec<_>>();
    assert!(
        rounds[0] != rounds[1]
            && rounds.iter().all(|it| sorted(it.clone()) == Vec::from_iter(0..120))
    );
    assert_eq!(epochs[1][9].state(), through_json(&epochs[1][9].state()));
    assert!(epochs[1][9].state().is_epoch_start() && loader.steps() == 10);

    // An epoch is the same, whatever was read before it.
    for lazy in [false, true] {
        let mut loader = builder().lazy_epochs(lazy).build().unwrap();
        assert_eq!(loader.epoch().into_iter().nth(2).unwrap().unwrap(), epochs[0][2]);
        assert_eq!(epoch(&mut loader), epochs[1]);
        for number in [4, 2, 3] {
            assert_eq!(
                Vec::from_iter(loader.epoch_at(number).into_iter().flatten()),
                epochs[number as usize]
            );
        }
    }
}

#[test]
fn a_global_batch_is_the_same_on_any_ranks_and_workers() {
    let folder = Folder::with(&[31, 2, 0, 17, 40, 9]);
    let steps = |world: u32, accumulate: usize, workers| {
        let rank = |rank| {
            let ids =
                folder.ids().filter(|_, rng| rng.chance(0.8)).map(|id, rng| (id, rng.next_u64()));
            let builder = ids.data_parallel(rank, world).topology(Topology::new(0, 12).unwrap());
            let builder =
                builder.batch_size(2).accumulate(accumulate).workers(workers).shuffle_window(5);
            epoch(&mut builder.steps_per_epoch(20 * accumulate as u64).build().unwrap())
        };
        let ranks = Vec::from_iter((0..world).map(rank));
        let step = |step| {
            ranks.iter().flat_map(|rank| valid(&rank[step * accumulate..][..accumulate])).collect()
        };
        Vec::from_iter((0..20).map(step).map(sorted))
    };
    let wanted = steps(1, 6, 1);
    assert!([steps(2, 3, 32), steps(3, 2, 2), steps(6, 1, 3)].iter().all(|steps| *steps == wanted));
}

#[test]
fn the_middle_of_an_optimizer_step_resumes_on_its_own_layout() {
    let folder = Folder::with(&[20, 9]);
    let builder = || folder.ids().batch_size(2).accumulate(4);
    let whole = epoch(&mut builder().build().unwrap());
    assert_eq!((whole.len(), valid(&whole).len()), (16, 29));
    for step in [5, 14] {
        let resumed = || builder().resume(through_json(&whole[step].state()));
        assert_eq!(epoch(&mut resumed().build().unwrap()), whole[step + 1..]);
        assert_says(resumed().batch_size(4).build().unwrap_err(), &["middle of an optimizer step"]);
    }
}

#[test]
fn with_hints_a_resume_reads_little_and_without_them_it_decodes_nothing() {
    let folder = Folder::with(&[100; 80]);
    let [filtered, mapped] = [(); 2].map(|()| Arc::new(AtomicU64::new(0)));
    let builder = |rank| {
        let (filtered, mapped) = (Arc::clone(&filtered), Arc::clone(&mapped));
        let ids = folder.ids().filter(move |_, _| filtered.fetch_add(1, Relaxed) < u64::MAX);
        let ids = ids
            .map(move |id, _| (mapped.fetch_add(1, Relaxed), id).1)
            .topology(Topology::new(rank, 2).unwrap());
        ids.lanes(2)
            .shuffle_window(50)
            .batch_size(10)
            .workers(1)
            .steps_per_epoch(300)
            .lazy_epochs(true)
    };
    let ranks = [0, 1].map(|rank| epoch(&mut builder(rank).build().unwrap()));
    let states = ranks.each_ref().map(|batches| batches[298].state());
    let counts = |state: State| {
        [&filtered, &mapped].iter().for_each(|count| count.store(0, Relaxed));
        assert_eq!(
            epoch(&mut builder(1).resume(through_json(&state)).build().unwrap()),
            ranks[1][299..]
        );
        (filtered.load(Relaxed), mapped.load(Relaxed))
    };
    assert!(matches!(counts(State::merge(states.clone()).unwrap()), (..600, 10)));
    assert!(matches!(counts(states[0].clone()), (3000.., 10)));
    assert_eq!(
        State::merge([states[0].clone(), ranks[1][5].state()]).unwrap_err().kind(),
        ErrorKind::Mismatch
    );
}

#[test]
fn a_state_of_1024_lanes_is_under_64_kb() {
    let folder = Folder::with(&[3; 1024]);
    let mut loader = folder.ids().lanes(1024).shuffle_window(2).batch_size(3072).build().unwrap();
    let mut json = serde_json::to_value(epoch(&mut loader)[0].state()).unwrap();
    // As after 10^13 tokens, in shards of 4 GB with a million records.
    let widest = |(name, digits): (&str, &[usize])| {
        let numbers = json["extras"][name].as_str().unwrap().split(',').count();
        assert_eq!(numbers, 1024 * digits.len());
        Vec::from_iter(digits.iter().cycle().take(numbers).map(|&len| "f".repeat(len))).join(",")
    };
    let [hints, lanes] = [("hints", &[3, 9, 3, 5, 5, 8, 5][..]), ("lanes", &[9])].map(widest);
    (json["extras"]["hints"], json["extras"]["lanes"]) = (hints.into(), lanes.into());
    let state: State = serde_json::from_value(json).unwrap();
    assert!(serde_json::to_string(&state).unwrap().len() < 64_000);
}

#[test]
fn a_changed_shard_list_is_refused_by_name() {
    let folder = Folder::with(&[4; 5]);
    let state = epoch(&mut folder.ids().build().unwrap())[2].state();
    let refusal = |builder: Builder<i64>| builder.resume(through_json(&state)).build().unwrap_err();
    assert!(Folder::with(&[4; 5]).ids().resume(state.clone()).build().is_ok());
    assert_says(
        refusal(Folder::with(&[4; 6]).ids()),
        &["shard list has changed", "had 5 shards and has 6", "at /", "0005.jsonl"],
    );
    assert_says(refusal(Folder::with(&[4; 4]).ids()), &["after /", "0003.jsonl"]);
    assert_says(
        refusal(folder.ids().shuffle_window(5)),
        &["shuffle_window=1000", "shuffle_window=5"],
    );
    assert_says(refusal(folder.ids().filter(|_, _| true)), &["filter"]);
    assert_says(refusal(folder.ids().seed(1)), &["seed"]);
    assert_eq!(
        refusal(Loader::builder(vec![1; 5]).topology(Topology::single())).kind(),
        ErrorKind::Mismatch
    );
    let same_size = std::fs::read_to_string(folder.path("0002.jsonl")).unwrap().replace("10", "77");
    folder.write("0002.jsonl", same_size);
    assert_says(refusal(folder.ids()), &["0002.jsonl"]);
}

#[test]
fn a_damaged_state_is_an_error() {
    let folder = Folder::with(&[40; 2]);
    let builder = || folder.ids().shuffle_window(3).batch_size(9);
    let json = serde_json::to_value(epoch(&mut builder().build().unwrap())[2].state()).unwrap();
    for (name, text) in
        [("stream", "0"), ("stream", "0,7"), ("lanes", "1"), ("lanes", "x,1"), ("hints", "1,2")]
    {
        let mut json = json.clone();
        json["extras"][name] = text.into();
        let built = serde_json::from_value::<State>(json)
            .ok()
            .and_then(|it| builder().resume(it).build().ok());
        assert!(built.is_none(), "{name}: {text}");
    }
}

#[test]
fn a_damaged_hint_makes_no_reader_panic() {
    let examples = Vec::from_iter((0..20).map(|id| example(id, 8)));
    for kind in files::KINDS {
        let folder = Folder::new();
        folder.write(&format!("0.{kind}"), files::of_kind(kind, &examples));
        let builder = || folder.ids().shuffle_window(3).batch_size(5).workers(1);
        let whole = epoch(&mut builder().build().unwrap());
        for (case, state) in with_vast_numbers(&whole[1].state(), "hints").into_iter().enumerate() {
            let rest: Result<Vec<_>, _> =
                builder().resume(state).build().unwrap().epoch().into_iter().collect();
            let error = rest.as_ref().err();
            assert!(error.is_none_or(|it| it.kind() != ErrorKind::Panic), "{kind}: {error:?}");
            // The last number only counts lines, for messages.
            if kind.contains("jsonl") && case / 3 == 6 {
                assert_eq!(valid(&rest.unwrap()), valid(&whole[2..]), "{kind}");
            }
        }
    }
}

/// The shards and the states in `fixtures` are never to be written again.
#[test]
fn stored_states_resume_to_the_same_batches() {
    let _watchdog = common::watchdog();
    let fixtures = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stream/fixtures");
    let builder = |is_endless: bool| {
        let shards = Shards::<Example>::open(fixtures.join("shard-*")).unwrap();
        let ids = Loader::from_shards(shards).topology(Topology::single()).seed(3).batch_size(4);
        // The bytes end the windows, so this also holds the importers to their records' sizes.
        let ids = ids.shuffle_bytes(200).map(|it, _| it.id);
        if is_endless { ids.filter(|_, rng| rng.chance(0.9)).steps_per_epoch(50) } else { ids }
    };
    let cases = std::fs::read(fixtures.join("states.json")).unwrap();
    for (is_endless, state, ids) in
        serde_json::from_slice::<[(bool, State, Vec<i64>); 2]>(&cases).unwrap()
    {
        for state in [without_hints(&state), state] {
            assert_eq!(valid(&epoch(&mut builder(is_endless).resume(state).build().unwrap())), ids);
        }
    }
}

/// Nor is this file. Its state has every stage, a half-packed row and half an optimizer step.
#[test]
fn a_stored_state_of_packed_tokens_resumes_to_the_same_rows() {
    let _watchdog = common::watchdog();
    let fixtures = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stream/fixtures");
    let builder = || {
        let shards = Shards::<Example>::open(fixtures.join("shard-*")).unwrap();
        let documents = Loader::from_shards(shards)
            .filter(|_, rng| rng.chance(0.9))
            .flat_map(|it, rng| [0; 2].map(|_| vec![it.id as u32; 1 + rng.below(5) as usize]));
        let rows = documents.pack_tokens(7).map(|row, rng| (row.tokens().to_vec(), rng.below(99)));
        let rows = rows.topology(Topology::new(1, 2).unwrap()).seed(3).shuffle_window(6);
        rows.batch_size(2).accumulate(3).steps_per_epoch(30)
    };
    let (state, rows): (State, Vec<(Vec<u32>, u64)>) =
        serde_json::from_slice(&std::fs::read(fixtures.join("packed.json")).unwrap()).unwrap();
    for state in [without_hints(&state), state] {
        assert_eq!(valid(&epoch(&mut builder().resume(state).build().unwrap())), rows);
    }
}
