//! Jobs whose ranks are threads, on machines that exist only as separate nodes.

use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;

use batchline::cluster::{ClusterBuilder, TorchStore};
use batchline::{Cluster, Error, ErrorKind, Node, Topology};

use crate::common;
use crate::mock_store::MockStore;

/// The global ranks of each machine, by local rank.
pub type Layout<'a> = &'a [&'a [u32]];

pub const TWO_BY_TWO: Layout = &[&[0, 1], &[2, 3]];

/// Runs `rank` on a thread for each rank, and returns the results in rank order.
pub fn on_nodes<T: Send>(layout: Layout, rank: impl Fn(Node) -> T + Sync) -> Vec<T> {
    let world = layout.iter().map(|ranks| ranks.len() as u32).sum();
    let places = (0..).zip(layout).map(|(machine, ranks)| {
        let place = |(local, &rank)| {
            let topology = Topology::new(rank, world)?.with_local(local, ranks.len() as u32)?;
            topology.with_node(machine, layout.len() as u32)
        };
        (0..).zip(*ranks).map(place).collect::<Result<_, Error>>().unwrap()
    });
    on_machines(places.collect(), rank)
}

pub fn on_machines<T: Send>(
    machines: Vec<Vec<Topology>>,
    rank: impl Fn(Node) -> T + Sync,
) -> Vec<T> {
    static MACHINES: AtomicU32 = AtomicU32::new(0);
    let _watchdog = common::watchdog();
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for topologies in machines {
            let machine = MACHINES.fetch_add(1, Ordering::Relaxed);
            for topology in topologies {
                let job = format!("cluster test {} {machine}", std::process::id());
                let (node, rank) = (Node::builder().topology(topology).job(job), &rank);
                let thread = scope.spawn(move || rank(node.blocking_join().unwrap()));
                threads.push((topology.rank(), thread));
            }
        }
        threads.sort_by_key(|(rank, _)| *rank);
        threads.into_iter().map(|(_, thread)| thread.join().unwrap()).collect()
    })
}

pub fn through(store: &MockStore, node: &Node) -> ClusterBuilder {
    Cluster::builder(node).transport(TorchStore::new(store.address.to_string()))
}

/// [`on_nodes`], with every rank joined through `store`.
pub fn on_cluster<T: Send>(
    store: &MockStore,
    layout: Layout,
    rank: impl Fn(Cluster, u32) -> T + Sync,
) -> Vec<T> {
    on_nodes(layout, |node| {
        let (cluster, number) = (through(store, &node).blocking_join(), node.topology().rank());
        drop(node);
        rank(cluster.unwrap(), number)
    })
}

#[track_caller]
pub fn assert_error(error: &Error, kind: ErrorKind, words: &str) {
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}
