//! Saving and resuming schedules, on any number of ranks and without a loader.

mod accumulation;
mod runs;
mod wrapped_mix;

use std::sync::Arc;

use super::{EpochSpec, Global, IndexBatch, Sampler, Schedule};
use crate::batch::{Cursor, Hashes};
use crate::{Error, Result, State, Topology};

/// One step of all ranks.
#[derive(Clone, Debug, PartialEq)]
struct Step {
    batches: Vec<IndexBatch>,
    ends_optimizer_step: bool,
    after: State,
}

/// What `ranks` ranks deliver from `saved` on, up to the end of epoch 2.
fn run(
    sampler: &Arc<dyn Sampler>,
    spec: &EpochSpec,
    ranks: u32,
    saved: Option<&State>,
) -> Result<Vec<Step>> {
    let saved: Option<State> =
        saved.map(|state| serde_json::from_value(serde_json::to_value(state).unwrap()).unwrap());
    let of_rank = |rank| {
        let spec = spec.clone().with_topology(Topology::new(rank, ranks)?);
        Schedule::new(Arc::clone(sampler), spec, Hashes::default(), saved.as_ref())
    };
    let schedules: Vec<_> = (0..ranks).map(of_rank).collect::<Result<_>>()?;
    let (mut from, mut steps) = (saved.map_or_else(Cursor::default, |s| s.cursor), Vec::new());
    while from.epoch < 3 {
        let passes: Vec<_> = schedules.iter().map(|s| s.pass(from)).collect::<Result<_>>()?;
        let (first, mut before, mut rows) = (&passes[0], passes[0].start.clone(), 0);
        for step in first.plan.remaining() {
            let after = first.state_after(step);
            assert!(passes.iter().all(|pass| pass.state_after(step) == after));
            assert_eq!(first.position_before(step), before.cursor.position);
            let batches: Vec<_> =
                passes.iter().map(|p| p.plan.batch(step)).collect::<Result<_>>()?;
            (before, rows) = (after.clone(), rows + batches[0].indices.len() as u64);
            let ends_optimizer_step = first.plan.ends_optimizer_step(step);
            steps.push(Step { batches, ends_optimizer_step, after });
        }
        assert_eq!(first.plan.remaining_rows()?, rows);
        from = from.next_epoch();
    }
    Ok(steps)
}

fn batches(steps: &[Step]) -> Vec<IndexBatch> {
    steps.iter().flat_map(|step| step.batches.clone()).collect()
}

fn check_resumes_everywhere(sampler: &Arc<dyn Sampler>, spec: &EpochSpec, ranks: u32, of: &[Step]) {
    for (at, step) in of.iter().enumerate() {
        assert!(run(sampler, spec, ranks, Some(&step.after)).unwrap() == of[at + 1..], "at {at}");
    }
}

#[track_caller]
fn assert_mentions(error: Error, parts: &[&str]) {
    let text = error.to_string();
    assert!(parts.iter().all(|part| text.contains(part)), "{parts:?} not all in: {text}");
}

#[test]
fn a_schedule_follows_its_dataset_to_a_new_length() {
    let hashes = |fingerprint| Hashes { fingerprint, digest: None };
    let new = |len, fingerprint| {
        let spec = EpochSpec::new(len).with_seed(3).with_batch_size(4);
        Schedule::new(Arc::new(Global::train()), spec, hashes(fingerprint), None).unwrap()
    };
    let [grown, fresh] = [new(10, Some(1)).for_dataset(30, hashes(Some(2))), new(30, Some(2))]
        .map(|schedule| schedule.pass(Cursor::start_of(1)).unwrap());
    assert_eq!((grown.plan.steps(), grown.state_after(2)), (8, fresh.state_after(2)));
    assert_eq!(grown.plan.batch(7).unwrap(), fresh.plan.batch(7).unwrap());
}

#[test]
fn kept_rows_narrow_each_other_and_outlast_a_skip() {
    let spec = EpochSpec::new(40).with_batch_size(9).with_topology(Topology::new(1, 2).unwrap());
    let mut plan = Global::eval().plan(&spec).unwrap();
    plan.keep_rows(&(2..9)).unwrap();
    plan.keep_rows(&(1..4)).unwrap();
    assert_eq!(plan.batch(0).unwrap().indices, [7, 9, 11]);
    plan.skip_to(4, None).unwrap();
    assert_eq!(plan.batch(0).unwrap().indices, [11, 13, 15]);
    let mut accumulating = Global::eval().plan(&spec.with_accumulation(2)).unwrap();
    assert_mentions(accumulating.keep_rows(&(0..4)).unwrap_err(), &["`accumulate`"]);
}
