//! The samplers' orders, without a loader.

#[path = "../common/mod.rs"]
mod common;

mod cases;
#[cfg(feature = "cli")]
mod command;
mod generator;
mod lanes;
mod pinned;
mod properties;
mod registry;
mod statistics;

use batchline::Topology;
use batchline::sampler::{EpochSpec, IndexBatch, Sampler};

/// Every rank's batches, after checking that the ranks are in step.
fn deal(sampler: &dyn Sampler, spec: &EpochSpec, world: u32) -> Vec<Vec<IndexBatch>> {
    let of_rank =
        |rank| batches(sampler, &spec.clone().with_topology(Topology::new(rank, world).unwrap()));
    let ranks: Vec<_> = (0..world).map(of_rank).collect();
    assert!(ranks.iter().all(|batches| batches.len() == ranks[0].len()));
    ranks
}

fn batches(sampler: &dyn Sampler, spec: &EpochSpec) -> Vec<IndexBatch> {
    let plan = sampler.plan(spec).unwrap();
    (0..plan.steps()).map(|step| plan.batch(step).unwrap()).collect()
}

fn indices(batches: &[IndexBatch]) -> Vec<u64> {
    batches.iter().flat_map(IndexBatch::indices).copied().collect()
}

/// The whole order of one epoch.
fn order(sampler: &dyn Sampler, len: u64, seed: u64, epoch: u64) -> Vec<u64> {
    let spec = EpochSpec::new(len).with_batch_size(1000).with_seed(seed).with_epoch(epoch);
    indices(&batches(sampler, &spec))
}

fn sorted_valid(ranks: &[Vec<IndexBatch>]) -> Vec<u64> {
    let rows = ranks.iter().flatten().flat_map(|batch| batch.indices().iter().zip(batch.valid()));
    let mut valid: Vec<_> = rows.filter(|(_, valid)| **valid).map(|(&index, _)| index).collect();
    valid.sort();
    valid
}
