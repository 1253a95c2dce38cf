//! Groups of ranks, and optimizer steps of several batches.

use std::time::Duration;

use batchline::sampler::{Global, Local};
use batchline::{ErrorKind, Loader, State, Topology};

use crate::common::watchdog;
use crate::resume::through_json;
use crate::support::*;

#[test]
fn the_ranks_of_a_group_get_the_same_batches() {
    let _watchdog = watchdog();
    for rank in 0..6 {
        let mut alone = drawing(40, rank / 2, 3).batch_size(4).build().unwrap();
        let builder = drawing(40, rank, 6).data_parallel(rank / 2, 3);
        let mut grouped = builder.batch_size(4).build().unwrap();
        assert_eq!(grouped.summary(), alone.summary());
        assert_eq!(epoch(&mut grouped), epoch(&mut alone));
    }
}

#[test]
fn cpus_follow_the_real_topology() {
    let workers = |topology, size| {
        let builder = Loader::builder(numbers(9999)).topology(topology).data_parallel(0, size);
        builder.lazy_epochs(true).build().unwrap().stats().active_workers()
    };
    let one_to_a_machine = Topology::new(0, 1024).unwrap().with_local(0, 1).unwrap();
    assert_eq!(workers(one_to_a_machine, 1024), workers(Topology::single(), 1));
    assert_eq!(workers(Topology::new(0, 1024).unwrap(), 1), 1);
}

/// The samples and draws of each optimizer step up to epoch 3, and the state after it.
fn optimizer_steps(world: u32, batches: usize, from: Option<&State>) -> Vec<(Vec<Drawn>, State)> {
    let mut steps: Vec<(Vec<Drawn>, State)> = Vec::new();
    for rank in 0..world {
        let builder = drawing(101, rank, world).batch_size(3).accumulate(batches);
        let loader = builder.resume(from.map(through_json)).build().unwrap();
        let all =
            Vec::from_iter(loader.into_batches().until_epoch(3).into_iter().map(Result::unwrap));
        for (number, step) in all.split_inclusive(|batch| batch.ends_optimizer_step()).enumerate() {
            assert!(step.len() == batches && step[0].epoch() == step[batches - 1].epoch());
            if rank == 0 {
                steps.push((Vec::new(), step[batches - 1].state()));
            }
            steps[number].0.extend(rows(step));
        }
    }
    steps.iter_mut().for_each(|(samples, _)| samples.sort());
    steps
}

#[test]
fn ranks_and_accumulation_can_be_traded_across_epochs_and_resumes() {
    let _watchdog = watchdog();
    let expected = optimizer_steps(6, 1, None);
    assert_eq!(expected.len(), 3 * 6);
    for (world, batches) in [(2, 3), (1, 6)] {
        assert_eq!(optimizer_steps(world, batches, None), expected);
        for (done, (_, state)) in expected.iter().enumerate().take(8) {
            assert_eq!(optimizer_steps(world, batches, Some(state)), expected[done + 1..]);
        }
    }
}

#[test]
fn settings_that_contradict_each_other_are_both_named() {
    let builder = || Loader::builder(numbers(64)).sampler(Global::train());
    let on_two_machines = Topology::new(0, 4).unwrap().with_local(0, 2).unwrap().with_node(0, 2);
    let local = builder().topology(on_two_machines.unwrap()).sampler(Local::train());
    let (second, minute) = (Duration::from_secs(1), Duration::from_secs(60));
    let cases = [
        (builder().topology(Topology::new(0, 4).unwrap()).data_parallel(0, 3), "topology"),
        (builder().topology(Topology::single()).data_parallel(1, 2), "topology"),
        (builder().data_parallel(2, 2), "out of range"),
        (local.data_parallel(0, 2), "local sampler"),
    ];
    let cases =
        cases.map(|(builder, other)| (builder, ["data_parallel", other])).into_iter().chain([
            (builder().timeout(second).retry_fetches(3, minute), ["retry_fetches", "timeout"]),
            (builder().accumulate(65), ["accumulate", "64 samples"]),
            (builder().accumulate(0), ["accumulate", "is 0"]),
        ]);
    for (builder, expected) in cases {
        let error = builder.build().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert_mentions(&error, &expected);
    }
}
