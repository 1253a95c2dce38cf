//! The check before the first step.

use batchline::batch::Summary;
use batchline::sampler::Global;
use batchline::{ErrorKind, Loader, SerializedList, Topology};

use crate::job::{assert_error, on_cluster};
use crate::mock_store::MockStore;

/// The usual loader's summary, but for the one setting that is named.
fn summary(topology: Topology, odd: &str) -> Summary {
    let records = match odd {
        "length" => 0..200u32,
        "content" => 1..101,
        _ => 0..100,
    };
    let mut loader = Loader::builder(SerializedList::from_records(records).unwrap())
        .topology(topology)
        .workers(1)
        .sampler(Global::train().shuffle(odd != "sampler"))
        .seed(if odd == "seed" { 7 } else { 0 })
        .batch_size(if odd == "batch" { 5 } else { 6 })
        .drop_last(odd == "tail")
        .build()
        .unwrap();
    if odd == "position" {
        loader.epoch().into_iter().next().unwrap().unwrap();
    }
    loader.summary()
}

#[test]
fn every_rank_learns_the_field_and_the_ranks_that_differ() {
    let cases = [
        ("length", "dataset length is 200 on rank 2, but 100 on ranks 0, 1, 3"),
        ("content", "disagree: dataset fingerprint is"),
        ("sampler", "disagree: sampler is"),
        ("seed", "disagree: seed is 7 on rank 2, but 0 on ranks 0, 1, 3"),
        ("batch", "disagree: batch size is 5 on rank 2, but 6 on ranks 0, 1, 3"),
        ("tail", "step count is 4 on rank 2, but 5 on ranks 0, 1, 3"),
        ("position", "disagree: resume position is epoch 0, position 24 on rank 2, but"),
    ];
    on_cluster(&MockStore::start(), &[&[0, 2], &[1, 3]], |cluster, rank| {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        for (odd, words) in cases {
            let summary = summary(cluster.topology(), if rank == 2 { odd } else { "" });
            let error = cluster.blocking_check_agreement(&summary).unwrap_err();
            assert_error(&error, ErrorKind::Mismatch, words);
        }
        runtime.block_on(cluster.check_agreement(&summary(cluster.topology(), ""))).unwrap();
    });
}
