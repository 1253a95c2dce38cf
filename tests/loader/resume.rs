use std::collections::BTreeSet;

use batchline::dataset::Subset;
use batchline::loader::Builder;
use batchline::sampler::*;
use batchline::text::{Overlong, Packed};
use batchline::{Batch, ErrorKind, Loader, State, Topology};

use crate::common::watchdog;
use crate::support::*;

pub const SAMPLERS: usize = 13;
/// The first so many have a state of version 1 among the fixtures.
const SAMPLERS_OF_VERSION_1: usize = 11;
const LOCAL: usize = 6;

/// Whether the sampler deals one order to the ranks.
pub fn is_elastic(which: usize) -> bool {
    !(LOCAL..=10).contains(&which)
}

pub fn sampler(which: usize, len: u64) -> Box<dyn Sampler> {
    let lengths = (0..len as usize).map(|index| 1 + index * 7 % 23);
    match which {
        0 => Box::new(Global::train()),
        1 => Box::new(Global::eval()),
        2 => Box::new(Global::train().extend(true)),
        3 => Box::new(
            Weighted::new((0..len).map(|i| (1 + i % 3) as f64)).unwrap().epoch_len(len + 5),
        ),
        4 => Box::new(Mixed::new([len / 3, len - len / 3], [3, 1]).unwrap().epoch_len(len + 2)),
        5 => Box::new(BlockShuffle::new(4).window(3)),
        6 => Box::new(Local::train()),
        7 => Box::new(Group::train(4)),
        8 => Box::new(Group::eval(4)),
        9 => Box::new(LengthBuckets::new(lengths, 60).unwrap()),
        10 => Box::new(LengthBuckets::new(lengths, 60).unwrap().shuffle(false)),
        11 => Box::new(batchline::sampler::Repeated::new(3)),
        _ => Box::new(batchline::sampler::Lanes::new(4, 5).shuffle_window(3)),
    }
}

pub fn through_json(state: &State) -> State {
    let json = serde_json::to_string(state).unwrap();
    assert!(json.len() < 1000);
    serde_json::from_str(&json).unwrap()
}

fn until<T: 'static>(loader: Loader<T>, epoch: u64) -> Vec<Batch<T>> {
    loader.into_batches().until_epoch(epoch).into_iter().map(Result::unwrap).collect()
}

#[test]
fn every_sampler_resumes_exactly_at_every_step() {
    let _watchdog = watchdog();
    for which in 0..SAMPLERS {
        let make = |rank, state: Option<&State>| {
            let builder = drawing(41, rank, 2).sampler(sampler(which, 41)).batch_size(3).seed(5);
            builder.prefetch(4).resume(state.map(through_json)).build().unwrap()
        };
        let mut loader = make(1, None);
        let mut states = vec![loader.state()];
        let mut pass = loader.epoch().into_iter();
        while let Some(batch) = pass.next() {
            wait_until(|| pass.get_ref().loader().stats().ready_batches() == 4);
            states.push(batch.unwrap().state());
            assert_eq!(states.last(), Some(&pass.get_ref().loader().state()));
        }
        assert!(states.last().is_some_and(|state| state.epoch() == 1 && state.is_epoch_start()));

        let (unbroken, other_rank) = (until(make(1, None), 3), until(make(0, None), 3));
        assert!(unbroken.iter().map(Batch::state).eq(other_rank.iter().map(Batch::state)));
        for (step, state) in states.iter().enumerate() {
            let resumed = until(make(1, Some(state)), 3);
            assert_eq!(resumed, unbroken[step..], "sampler {which}, step {step}");
            let twice = until(make(1, Some(&resumed[0].state())), 3);
            assert_eq!(twice, unbroken[step + 1..], "sampler {which}, step {step}");
        }
    }
}

#[test]
fn resume_loads_nothing_that_it_skips() {
    let _watchdog = watchdog();
    let make = |first_needed, state| {
        let dataset = FromFn(1 << 40, move |index| {
            assert!(index >= first_needed);
            Ok(index)
        });
        Loader::builder(dataset)
            .sampler(Global::eval())
            .batch_size(4)
            .resume(state)
            .build()
            .unwrap()
    };
    let state = make(0, None).epoch().into_iter().nth(9).unwrap().unwrap().state();
    let batch = make(40, Some(state)).epoch_at(0).into_iter().next().unwrap().unwrap();
    assert_eq!((batch.step(), batch.indices()), (10, &[40, 41, 42, 43][..]));
}

/// Runs up to `steps` steps of `accumulate` batches on every rank, and gives the global batches.
fn global_batches<T: Ord + Clone + Send + 'static>(
    make: &impl Fn(u32, u32) -> Builder<T>,
    (world, batch_size, accumulate): (u32, usize, usize),
    steps: usize,
    state: &mut Option<State>,
) -> Vec<BTreeSet<T>> {
    let (mut global, saved) = (Vec::new(), state.clone());
    for rank in 0..world {
        let builder = make(rank, world).batch_size(batch_size).resume(saved.clone());
        let mut loader = builder.build().unwrap();
        for (at, batch) in loader.epoch().into_iter().take(steps * accumulate).enumerate() {
            let batch = batch.unwrap();
            global.resize(global.len().max(at / accumulate + 1), BTreeSet::new());
            let counted = batch.iter().zip(batch.valid()).filter(|(_, valid)| **valid);
            global[at / accumulate].extend(counted.map(|(row, _)| row.clone()));
        }
        *state = Some(through_json(&loader.state()));
    }
    global
}

fn check_elastic<T: Ord + Clone + Send + std::fmt::Debug + 'static>(
    make: impl Fn(u32, u32) -> Builder<T>,
) {
    for layouts in [[(4, 3, 1), (2, 6, 1), (3, 4, 1)], [(4, 3, 2), (2, 3, 4), (4, 3, 2)]] {
        let expected = global_batches(&make, layouts[0], 6, &mut None);
        assert_eq!(expected[5].len(), 12 * layouts[0].2);
        let mut state = None;
        assert_eq!(layouts.map(|l| global_batches(&make, l, 2, &mut state)).concat(), expected);
    }
}

#[test]
fn full_global_batches_are_the_same_on_any_number_of_ranks() {
    let _watchdog = watchdog();
    for which in (0..SAMPLERS).filter(|&which| is_elastic(which)) {
        check_elastic(|rank, world| drawing(157, rank, world).sampler(sampler(which, 157)));
    }
    let documents: Vec<Vec<u32>> = (0..900).map(|id| vec![id; 1 + id as usize % 9]).collect();
    let lengths: Vec<_> = documents.iter().map(Vec::len).collect();
    let packed = Packed::new(documents, lengths, 16, Overlong::Error).unwrap();
    check_elastic(|rank, world| {
        let builder = Loader::builder(packed.clone()).topology(Topology::new(rank, world).unwrap());
        builder.map(|row, rng| (row.tokens().to_vec(), rng.next_u64()))
    });
}

#[test]
fn a_changed_global_batch_repeats_nothing_and_loses_only_the_cut() {
    let _watchdog = watchdog();
    let (make, mut state) = (|rank, world| drawing(101, rank, world), None);
    let legs = [((4, 3, 1), 2), ((3, 5, 1), 1), ((5, 2, 1), 99)];
    let batches = legs.map(|(layout, steps)| global_batches(&make, layout, steps, &mut state));
    let indices: Vec<_> = batches.concat().into_iter().flatten().map(|(index, _)| index).collect();
    assert_eq!((indices.len(), BTreeSet::from_iter(indices).len()), (99, 99));
    assert_eq!(state.unwrap().epoch(), 1);
}

#[test]
fn a_remainder_too_small_for_the_new_ranks_ends_the_epoch() {
    let _watchdog = watchdog();
    let state = epoch(&mut drawing(10, 0, 1).batch_size(8).build().unwrap())[0].state();
    let mut loader = drawing(10, 0, 4).resume(state).build().unwrap();
    assert!(epoch(&mut loader).is_empty());
    assert_eq!(loader.state().epoch(), 1);
    assert_eq!(epoch(&mut loader).len(), 2);
}

#[test]
fn orders_of_whole_batches_refuse_a_new_layout_mid_epoch() {
    let _watchdog = watchdog();
    for which in (0..SAMPLERS).filter(|&which| !is_elastic(which)) {
        let make = |world| drawing(60, 0, world).sampler(sampler(which, 60)).batch_size(4);
        let batches = epoch(&mut make(2).build().unwrap());
        let error = make(3).resume(batches[0].state()).build().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Mismatch);
        assert_mentions(&error, &["depend on the layout", "was ranks=2", "now ranks=3"]);
        let resized = make(2).batch_size(9).resume(batches[0].state()).build();
        assert_eq!(resized.is_ok(), which != LOCAL, "only the local sampler uses the batch size");
        make(3).resume(batches.last().unwrap().state()).build().unwrap();
    }
}

#[test]
fn a_state_from_another_run_is_refused_by_name() {
    let part = |range| Loader::builder(Subset::range(numbers(50), range).unwrap());
    let state = part(0..20).build().unwrap().state();
    let cases = [
        (part(0..21), "length was 20 and is now 21"),
        (part(1..21), "fingerprint was"),
        (part(0..20).seed(1), "seed was 0 and is now 1"),
        (part(0..20).sampler(Global::eval()), "sampler was global(shuffle=true, extend=false)"),
    ];
    for (builder, expected) in cases {
        let error = builder.resume(state.clone()).build().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Mismatch);
        assert_mentions(&error, &[expected]);
    }
}

#[test]
fn new_weights_let_each_source_go_on_from_where_it_was() {
    let _watchdog = watchdog();
    let make = |weights: [u8; 2], on_purpose| {
        let mixed = Mixed::new([300, 50], weights).unwrap().reweight_on_resume(on_purpose);
        Loader::builder(numbers(350)).sampler(mixed).batch_size(10)
    };
    let of_source = |batches: &[Batch<Vec<u64>>], second| -> Vec<u64> {
        rows(batches).into_iter().filter(|&index| (index >= 300) == second).collect()
    };
    let unbroken = until(make([1, 1], false).build().unwrap(), 12);
    let saved = through_json(&unbroken[47].state());
    let error = make([1, 3], false).resume(saved.clone()).build().unwrap_err();
    assert_mentions(&error, &["weights differ"]);

    let rest = until(make([1, 3], true).resume(saved.clone()).build().unwrap(), 5);
    let share = of_source(&rest, true).len() as f64 / rows(&rest).len() as f64;
    assert!((share - 0.75).abs() < 0.02, "{share}");
    let whole = [&unbroken[..48], &rest].concat();
    for second in [false, true] {
        assert!(of_source(&unbroken, second).starts_with(&of_source(&whole, second)));
    }
    let again = make([1, 3], false).resume(through_json(&rest[30].state()));
    assert_eq!(until(again.build().unwrap(), 5), rest[31..]);

    let mut loader = make([1, 3], true).resume(saved).build().unwrap();
    let error = loader.epoch_at(0).into_iter().next().unwrap().unwrap_err();
    assert_mentions(&error, &["before the mix"]);
}

const VERSION_1: &str = include_str!("../fixtures/states-v1.jsonl");

/// Each line holds a state and the batch that followed it, for one sampler.
#[test]
fn version_1_states_resume_to_the_same_batches() {
    let _watchdog = watchdog();
    assert_eq!(VERSION_1.lines().count(), SAMPLERS_OF_VERSION_1);
    for (which, line) in VERSION_1.lines().enumerate() {
        let (state, expected): (State, Vec<Drawn>) = serde_json::from_str(line).unwrap();
        let mut loader = fixture_loader(which).resume(state).build().unwrap();
        assert_eq!(epoch(&mut loader)[0].data(), &expected, "sampler {which}");
    }
}

/// Each line holds a sampler, its accumulation, a state and the two batches that followed it. The
/// states are of `Repeated` and `Lanes`, and from the middle of an optimizer step.
#[test]
fn later_states_resume_to_the_same_batches() {
    let _watchdog = watchdog();
    for line in include_str!("../fixtures/states-later.jsonl").lines() {
        let (which, accumulation, state, expected): (_, Option<_>, State, [Vec<Drawn>; 2]) =
            serde_json::from_str(line).unwrap();
        let builder = accumulation.into_iter().fold(fixture_loader(which), Builder::accumulate);
        let batches = epoch(&mut builder.resume(state).build().unwrap());
        assert_eq!([batches[0].data(), batches[1].data()], expected.each_ref(), "sampler {which}");
        assert!(batches[0].ends_optimizer_step());
    }
}

fn fixture_loader(which: usize) -> Builder<Drawn> {
    Loader::builder(Subset::split(numbers(1000), 0.3, 9).unwrap().0)
        .topology(Topology::new(1, 2).unwrap())
        .sampler(sampler(which, 700))
        .batch_size(4)
        .seed(u64::MAX - 1)
        .map(|index, rng| (index, rng.next_u64()))
}

#[test]
fn a_state_survives_every_codec_and_damage_is_an_error() {
    let (state, _): (State, Vec<Drawn>) =
        serde_json::from_str(VERSION_1.lines().nth(4).unwrap()).unwrap();
    assert_eq!(
        postcard::from_bytes::<State>(&postcard::to_stdvec(&state).unwrap()).unwrap(),
        state
    );
    assert_eq!(rmp_serde::from_slice::<State>(&rmp_serde::to_vec(&state).unwrap()).unwrap(), state);

    let newer = serde_json::from_str::<State>(r#"{"version":2,"other":1}"#).unwrap_err();
    assert!(newer.to_string().contains("version 2"));
    let damage = [
        ("position", u64::MAX.into(), "past its epoch's end"),
        ("position", 9999.into(), "past its epoch's end"),
        ("epoch", u64::MAX.into(), "2^63"),
        ("carry", serde_json::json!([0, 9, 3, 0, 0]), "damaged"),
    ];
    for (field, value, expected) in damage {
        let mut json = serde_json::to_value(&state).unwrap();
        json[field] = value;
        let state: State = serde_json::from_value(json).unwrap();
        let error = fixture_loader(4).resume(state).build().unwrap_err();
        assert_mentions(&error, &[expected]);
    }
}

#[test]
fn a_state_that_gives_an_empty_source_a_share_is_damaged() {
    /// With a plan of its own, it finishes the saved epoch under the saved weights.
    struct Wrapped(Mixed);

    impl Sampler for Wrapped {
        fn describe(&self) -> String {
            self.0.describe()
        }

        fn plan(&self, spec: &EpochSpec) -> batchline::Result<Plan> {
            let inner = self.0.plan(spec)?;
            Ok(Plan::from_batches(spec, 2, move |at, batch| *batch = inner.batch(at).unwrap()))
        }
    }
    let (_watchdog, mixed) = (watchdog(), Mixed::new([0, 9], [0, 1]).unwrap());
    let builder = || drawing(9, 0, 1).sampler(Wrapped(mixed.clone().reweight_on_resume(true)));
    let mut json = serde_json::to_value(epoch(&mut builder().build().unwrap())[0].state()).unwrap();
    json["carry"][1] = json["carry"][2].clone();
    let error = builder().resume(serde_json::from_value::<State>(json).unwrap()).build().err();
    assert_mentions(&error.unwrap(), &["damaged"]);
}
