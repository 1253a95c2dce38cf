use std::collections::BTreeSet;

use batchline::Topology;
use batchline::sampler::*;
use serde::Deserialize;

use crate::*;

#[derive(Deserialize)]
struct Case {
    sampler: String,
    len: u64,
    world: u32,
    #[serde(default)]
    extend: bool,
    #[serde(default)]
    group_size: usize,
    #[serde(default)]
    mode: String,
    ranks: Vec<Vec<u64>>,
    #[serde(default)]
    references: Vec<Vec<u64>>,
}

fn with_references(batch: &IndexBatch) -> Vec<(u64, u64)> {
    batch.indices().iter().map(|&index| (index, batch.reference().unwrap())).collect()
}

#[test]
fn the_reference_cases_match() {
    let Some(path) = common::shared("reference/sampler-cases.jsonl") else { return };
    for line in std::fs::read_to_string(path).unwrap().lines() {
        let case: Case = serde_json::from_str(line).unwrap();
        let spec = EpochSpec::new(case.len).with_batch_size(2);
        if case.sampler == "global" {
            let ranks = deal(&Global::eval().extend(case.extend), &spec, case.world);
            assert_eq!(ranks.iter().map(|rank| indices(rank)).collect::<Vec<_>>(), case.ranks);
            continue;
        }
        let groups_of = |(indices, references): (&Vec<u64>, &Vec<u64>)| -> Vec<Vec<_>> {
            let rows: Vec<_> = indices.iter().copied().zip(references.iter().copied()).collect();
            rows.chunks(case.group_size).map(<[_]>::to_vec).collect()
        };
        let expected: Vec<_> = case.ranks.iter().zip(&case.references).map(groups_of).collect();
        let make = if case.mode == "train" { Group::train } else { Group::eval };
        let actual: Vec<Vec<_>> = (deal(&make(case.group_size), &spec, case.world).iter())
            .map(|rank| rank.iter().map(with_references).collect())
            .collect();
        if case.mode == "train" {
            let sizes =
                |ranks: &[Vec<Vec<_>>]| ranks.concat().iter().map(Vec::len).collect::<Vec<_>>();
            assert_eq!(sizes(&actual), sizes(&expected), "{line}");
            assert_eq!(
                BTreeSet::from_iter(actual.concat()),
                BTreeSet::from_iter(expected.concat())
            );
        } else {
            assert_eq!(actual, expected, "{line}");
        }
    }
}

#[test]
fn evaluation_counts_each_sample_once_on_any_number_of_ranks() {
    for len in [1, 3, 21] {
        let buckets = LengthBuckets::new((0..len).map(|index| 1 + index % 9), 20).unwrap();
        for sampler in [&Global::eval() as &dyn Sampler, &Group::eval(2), &buckets.shuffle(false)] {
            for world in [2, 4, 8] {
                let ranks = deal(sampler, &EpochSpec::new(len as u64).with_batch_size(2), world);
                assert_eq!(sorted_valid(&ranks), Vec::from_iter(0..len as u64));
            }
        }
    }
}

#[test]
fn padding_wraps_as_often_as_needed() {
    let ranks = deal(&Global::eval(), &EpochSpec::new(3), 8);
    assert_eq!(indices(&ranks.concat()), [0, 1, 2, 0, 1, 2, 0, 1]);
}

fn placed(rank: u32, world: u32, local: u32) -> Topology {
    Topology::new(rank, world).unwrap().with_local(rank % local, local).unwrap()
}

#[test]
fn each_machine_has_an_order_and_generators_of_its_own() {
    let of_rank = |rank| {
        let topology = placed(rank, 4, 2).with_node(rank / 2, 2).unwrap();
        batches(&Local::train(), &EpochSpec::new(41).with_batch_size(8).with_topology(topology))
    };
    let ranks = [0, 1, 2, 3].map(of_rank);
    for machine in ranks.chunks(2) {
        assert_eq!(BTreeSet::from_iter(indices(&machine.concat())).len(), 40);
    }
    assert_ne!(indices(&ranks[0]), indices(&ranks[2]));
    let positions = ranks.iter().flatten().flat_map(IndexBatch::positions);
    assert_eq!(BTreeSet::from_iter(positions).len(), 80);
}

#[test]
fn the_local_sampler_refuses_unequal_or_unknown_machines() {
    let error = |topology| {
        Local::train().plan(&EpochSpec::new(40).with_topology(topology)).unwrap_err().to_string()
    };
    assert!(error(placed(0, 4, 2)).contains("node rank"));
    for local in [1, 3] {
        assert!(error(placed(0, 4, local).with_node(0, 2).unwrap()).contains("equal size"));
    }
}

#[test]
fn wrong_weights_lengths_and_sizes_are_errors() {
    for (weights, expected) in [
        (&[1.0, -1.0][..], "weight 1 is -1"),
        (&[f64::NAN], "weight 0 is NaN"),
        (&[f64::INFINITY], "weight 0 is inf"),
        (&[0.0, 0.0], "above zero"),
        (&[], "above zero"),
    ] {
        let weights = || weights.iter().copied();
        assert!(Weighted::new(weights()).unwrap_err().to_string().contains(expected));
        let mixed = Mixed::new(weights().map(|_| 5), weights());
        assert!(mixed.unwrap_err().to_string().contains(expected));
    }
    assert!(Mixed::new([0, 5], [1, 1]).is_err() && Mixed::new([5], [1, 1]).is_err());
    assert_eq!(LengthBuckets::new([3, 11], 10).unwrap_err().sample(), Some(1));
    let unfit: [&dyn Sampler; 6] = [
        &Weighted::new([1, 2]).unwrap(),
        &Mixed::new([1, 1], [1, 1]).unwrap(),
        &LengthBuckets::new([1], 9).unwrap(),
        &Group::train(0),
        &BlockShuffle::new(0),
        &BlockShuffle::new(1).window(0),
    ];
    assert!(unfit.iter().all(|sampler| sampler.plan(&EpochSpec::new(9)).is_err()));
}

#[test]
fn huge_lengths_answer_or_refuse_without_overflow() {
    let samplers: [&dyn Sampler; 6] = [
        &Global::train().extend(true),
        &Local::eval(),
        &Group::train(7),
        &Group::eval(7),
        &BlockShuffle::new(1000),
        &BlockShuffle::new(u64::MAX).window(u64::MAX),
    ];
    for sampler in samplers {
        for len in [1_000_000_000_000, 1 << 63, u64::MAX] {
            let spec = EpochSpec::new(len).with_batch_size(5);
            let last = sampler
                .plan(&spec.with_topology(Topology::new(10, 11).unwrap()))
                .and_then(|plan| plan.batch(plan.steps() - 1));
            assert_eq!(last.is_ok(), len < u64::MAX, "{sampler:?} of {len}");
        }
    }
}
