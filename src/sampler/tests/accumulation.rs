use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::{Step, assert_mentions, batches, check_resumes_everywhere, run};
use crate::Result;
use crate::sampler::{
    BlockShuffle, EpochSpec, Global, Group, IndexBatch, LengthBuckets, Local, Mixed, Plan, Sampler,
    Weighted,
};

/// Ranks, and the batches that each accumulates.
const LAYOUTS: [(u32, usize); 4] = [(6, 1), (3, 2), (2, 3), (1, 6)];
/// So many of `samplers` resume on another layout.
const ELASTIC: usize = 5;

fn samplers(len: u64) -> [Arc<dyn Sampler>; 10] {
    [
        Arc::new(Global::train()),
        Arc::new(Global::eval()),
        Arc::new(BlockShuffle::new(4).window(2)),
        Arc::new(Weighted::new((1..=len).map(|weight| weight as f64)).unwrap()),
        Arc::new(Mixed::new([len / 2, len - len / 2], [u8::from(len > 1), 2]).unwrap()),
        Arc::new(Local::train()),
        Arc::new(Local::eval()),
        Arc::new(Group::train(3)),
        Arc::new(Group::eval(3)),
        Arc::new(LengthBuckets::new((0..len as usize).map(|index| 1 + index % 7), 16).unwrap()),
    ]
}

fn optimizer_steps(steps: &[Step]) -> Vec<Vec<IndexBatch>> {
    assert!(steps.iter().all(|step| step.ends_optimizer_step || !step.after.is_epoch_start()));
    steps.split_inclusive(|step| step.ends_optimizer_step).map(batches).collect()
}

/// Checks every layout against six ranks that do not accumulate, resuming at every `stride`th step.
fn check_layouts(which: usize, spec: &EpochSpec, stride: usize) {
    let sampler = &samplers(spec.dataset_len())[which];
    let run_on = |(ranks, k), saved| run(sampler, &spec.clone().with_accumulation(k), ranks, saved);
    let Ok(expected) = run(sampler, spec, 6, None) else {
        for layout in LAYOUTS {
            assert_mentions(run_on(layout, None).unwrap_err(), &["no batch", "accumulate"]);
        }
        return;
    };
    let runs = LAYOUTS.map(|layout| run_on(layout, None).unwrap());
    assert_eq!(runs[0], expected);
    let all = batches(&expected);
    for (then, steps) in LAYOUTS.into_iter().zip(&runs) {
        assert_eq!(optimizer_steps(steps), optimizer_steps(&expected), "{sampler:?} on {then:?}");
        for (at, Step { after, .. }) in steps.iter().enumerate().step_by(stride) {
            let delivered = (at + 1) * then.0 as usize;
            for now in LAYOUTS {
                let fits = which < ELASTIC && delivered.is_multiple_of(now.0 as usize);
                match run_on(now, Some(after)) {
                    Ok(rest) if now == then => assert_eq!(rest, steps[at + 1..]),
                    Ok(rest) if fits || after.is_epoch_start() => {
                        assert_eq!(batches(&rest), all[delivered..]);
                    }
                    other => {
                        assert!(!fits && now != then && !after.is_epoch_start(), "{other:?}");
                        assert_mentions(other.unwrap_err(), &["cannot resume", "keep the layout"]);
                    }
                }
            }
        }
    }
}

#[test]
fn ranks_and_accumulation_give_the_same_optimizer_steps_across_epochs_and_resumes() {
    for drop_last in [false, true] {
        let spec = EpochSpec::new(101).with_batch_size(3).with_drop_last(drop_last);
        (0..10).for_each(|which| check_layouts(which, &spec, if which < 2 { 1 } else { 7 }));
    }
}

#[test]
fn a_dataset_smaller_than_an_optimizer_step_is_padded_or_refused() {
    for len in [1, 5, 6, 7] {
        (0..10).for_each(|which| check_layouts(which, &EpochSpec::new(len).with_batch_size(2), 1));
    }
}

proptest! {
    #![proptest_config(Config {
        cases: 40,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn any_length_and_batch_size_give_the_same_optimizer_steps(
        which in 0..10usize, len in 1..90u64, size in 1..9usize, drop_last: bool, seed: u64
    ) {
        let spec = EpochSpec::new(len).with_batch_size(size).with_drop_last(drop_last);
        check_layouts(which, &spec.with_seed(seed), 5);
    }

    #[test]
    fn every_batch_resumes_after_a_change_of_the_global_batch(
        which in 0..ELASTIC, len in 30..70u64, size in 1..5usize, ranks in 1..4u32, k in 1..4usize,
        stop in 0..4usize
    ) {
        let sampler = &samplers(len)[which];
        let before = run(sampler, &EpochSpec::new(len).with_batch_size(7), 1, None).unwrap();
        let spec = EpochSpec::new(len).with_batch_size(size).with_accumulation(k);
        let rest = run(sampler, &spec, ranks, Some(&before[stop].after)).unwrap();
        let wide = EpochSpec::new(len).with_batch_size(size);
        let expected = run(sampler, &wide, ranks * k as u32, Some(&before[stop].after)).unwrap();
        prop_assert_eq!(optimizer_steps(&rest), optimizer_steps(&expected));
        check_resumes_everywhere(sampler, &spec, ranks, &rest);
    }
}

#[test]
fn a_state_within_an_optimizer_step_has_a_fixed_form_and_refuses_what_does_not_fit() {
    let (sampler, spec) = (&samplers(101)[0], EpochSpec::new(101).with_batch_size(3));
    let accumulating = spec.clone().with_accumulation(3);
    let saved = &run(sampler, &accumulating, 2, None).unwrap()[4].after;
    let json = serde_json::to_value(saved).unwrap();
    assert!(json["position"] == 30 && json["layout"] == "4 of 6 batches of 3 rows", "{json}");
    for other in [spec, accumulating.clone().with_batch_size(2)] {
        let error = run(sampler, &other, 2, Some(saved)).unwrap_err();
        assert_mentions(error, &["middle of an optimizer step", "4 of 6 batches of 3 rows"]);
    }
    for (field, value) in [
        ("position", serde_json::json!(0)),
        ("position", 113.into()),
        ("position", u64::MAX.into()),
        ("layout", "6 of 6 batches of 3 rows".into()),
        ("layout", format!("4 of 6 batches of {} rows", u64::MAX).into()),
    ] {
        let mut damaged = json.clone();
        damaged[field] = value;
        let damaged = serde_json::from_value(damaged).unwrap();
        assert!(run(sampler, &accumulating, 2, Some(&damaged)).is_err(), "{damaged:?}");
    }
}

/// Seven batches, planned from the given spec or from a new one.
struct Seven(bool);

impl Sampler for Seven {
    fn describe(&self) -> String {
        "seven".into()
    }

    fn plan(&self, spec: &EpochSpec) -> Result<Plan> {
        let spec = if self.0 { spec } else { &EpochSpec::new(7) };
        Ok(Plan::from_batches(spec, 7, |step, batch| batch.push(step, step, true)))
    }
}

#[test]
fn a_plan_that_is_not_whole_optimizer_steps_is_refused() {
    let spec = |k| EpochSpec::new(7).with_accumulation(k);
    let [given, new] = [true, false].map(|given| Arc::new(Seven(given)) as Arc<dyn Sampler>);
    assert_mentions(
        run(&given, &spec(2), 1, None).unwrap_err(),
        &["seven", "7 b", "accumulate`, 2"],
    );
    assert_mentions(run(&new, &spec(7), 1, None).unwrap_err(), &["seven", "`accumulate` is 7"]);
    check_resumes_everywhere(&given, &spec(7), 1, &run(&given, &spec(7), 1, None).unwrap());
    for sampler in samplers(7) {
        assert_mentions(run(&sampler, &spec(usize::MAX), 3, None).unwrap_err(), &["limit"]);
    }
}
