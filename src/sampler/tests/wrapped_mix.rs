use std::sync::Arc;

use super::{Step, assert_mentions, batches, check_resumes_everywhere, run};
use crate::Result;
use crate::sampler::{EpochSpec, Global, Mixed, Plan, Sampler};

const LENS: [u64; 2] = [400, 300];

type Wrap = fn(&Mixed, &EpochSpec) -> Result<Plan>;

struct Wrapped(Mixed, Wrap);

impl Sampler for Wrapped {
    fn describe(&self) -> String {
        self.0.describe()
    }

    fn plan(&self, spec: &EpochSpec) -> Result<Plan> {
        self.1(&self.0, spec)
    }
}

fn mix(weights: [u8; 2], reweight: bool) -> Mixed {
    Mixed::new(LENS, weights).unwrap().epoch_len(60).reweight_on_resume(reweight)
}

fn wrapped(weights: [u8; 2], reweight: bool, wrap: Wrap) -> Arc<dyn Sampler> {
    Arc::new(Wrapped(mix(weights, reweight), wrap))
}

fn spec() -> EpochSpec {
    EpochSpec::new(700).with_batch_size(5).with_seed(4)
}

const FORWARD: Wrap = |mix, spec| mix.plan(spec);
const RESEED: Wrap = |mix, spec| mix.plan(&spec.clone().with_seed(9).with_epoch(spec.epoch() + 1));
const BACKWARDS: Wrap = |mix, spec| {
    let inner = mix.plan(spec)?;
    let steps = inner.steps();
    Ok(Plan::from_batches(spec, steps, move |at, batch| {
        *batch = inner.batch(steps - 1 - at).unwrap()
    }))
};
const SORTED: Wrap = |mix, spec| {
    let whole = spec.clone().with_topology(crate::Topology::single()).with_batch_size(60);
    let mut order = mix.plan(&whole)?.batch(0)?.indices;
    order.sort();
    Ok(Plan::from_order(spec, 60, move |all| {
        all.iter_mut().for_each(|at| *at = order[*at as usize])
    }))
};

#[test]
fn a_forwarding_wrapper_changes_no_batch_and_no_state() {
    let bare = |weights| Arc::new(mix(weights, true)) as Arc<dyn Sampler>;
    let steps = run(&bare([1, 1]), &spec(), 2, None).unwrap();
    assert_eq!(run(&wrapped([1, 1], true, FORWARD), &spec(), 2, None).unwrap(), steps);
    for Step { after, .. } in &steps {
        let rest = |sampler| run(&sampler, &spec(), 2, Some(after)).unwrap();
        assert_eq!(rest(wrapped([1, 4], true, FORWARD)), rest(bare([1, 4])));
    }
}

#[test]
fn under_any_wrapper_new_weights_repeat_nothing_and_resume_exactly() {
    let indices =
        |steps: &[Step]| Vec::from_iter(batches(steps).into_iter().flat_map(|b| b.indices));
    for wrap in [FORWARD, RESEED, BACKWARDS, SORTED] {
        let (old, new) = (wrapped([1, 1], false, wrap), wrapped([0, 1], true, wrap));
        let steps = run(&old, &spec(), 2, None).unwrap();
        check_resumes_everywhere(&old, &spec(), 2, &steps);
        for stop in [1, 6, 9] {
            let saved = Some(&steps[stop - 1].after);
            let refused = run(&wrapped([0, 1], false, wrap), &spec(), 2, saved).unwrap_err();
            assert_mentions(refused, &["weights differ"]);

            let rest = run(&new, &spec(), 2, saved).unwrap();
            check_resumes_everywhere(&new, &spec(), 2, &rest);
            assert!(indices(&rest[rest.len() - 6..]).iter().all(|&index| index >= LENS[0]));
            let mut drawn = [indices(&steps[..stop]), indices(&rest)].concat();
            drawn.sort();
            drawn.dedup();
            assert_eq!(drawn.len(), 180);
        }
    }
}

#[test]
fn a_wrapper_may_use_other_mixes_in_other_epochs_or_several_in_one() {
    let by_epoch: Wrap = |_, spec| mix([1, 1 + spec.epoch() as u8], false).plan(spec);
    let with_a_pause: Wrap = |mix, spec| match spec.epoch() {
        1 => Global::train().plan(&spec.clone().with_dataset_len(20)),
        _ => mix.plan(spec),
    };
    let two: Wrap = |first, spec| {
        let plans = [first.plan(spec)?, mix([5, 1], false).plan(spec)?, first.plan(spec)?];
        Ok(Plan::from_batches(spec, 6, move |at, b| *b = plans[at as usize % 3].batch(at).unwrap()))
    };
    for wrap in [by_epoch, with_a_pause, two] {
        let steps = run(&wrapped([1, 1], false, wrap), &spec(), 2, None).unwrap();
        for (at, Step { after, .. }) in steps.iter().enumerate() {
            let rest = run(&wrapped([1, 1], false, wrap), &spec(), 2, Some(after)).unwrap();
            assert!(batches(&rest) == batches(&steps[at + 1..]), "at {at}");
        }
        let new = wrapped([1, 4], true, wrap);
        let rest = run(&new, &spec(), 2, Some(&steps[2].after)).unwrap();
        check_resumes_everywhere(&new, &spec(), 2, &rest);
    }
}

#[test]
fn weights_change_only_between_optimizer_steps() {
    let (spec, new) = (spec().with_accumulation(2), wrapped([1, 4], true, FORWARD));
    let steps = run(&wrapped([1, 1], false, FORWARD), &spec, 2, None).unwrap();
    let error = run(&new, &spec, 2, Some(&steps[2].after)).unwrap_err();
    assert_mentions(error, &["weights", "middle of an optimizer step"]);
    check_resumes_everywhere(&new, &spec, 2, &run(&new, &spec, 2, Some(&steps[1].after)).unwrap());
}
