//! The operations, when nothing goes wrong.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Barrier, Mutex};
use std::time::Duration;

use batchline::cluster::Transport;
use batchline::{BoxError, Bytes, Cluster, ErrorKind, Node, Topology};

use crate::job::{Layout, TWO_BY_TWO, assert_error, on_cluster, on_machines, on_nodes, through};
use crate::mock_store::MockStore;

const LAYOUTS: [Layout; 5] = [
    TWO_BY_TWO,
    &[&[0, 1, 2]],
    &[&[0], &[1], &[2]],
    &[&[0, 3, 5], &[1, 4], &[2]],
    &[&[3, 1], &[2, 0]],
];

/// Uses every blocking operation and checks what it gives. Returns the shared seed.
pub fn exercise(cluster: &Cluster) -> u64 {
    let (rank, world) = (cluster.topology().rank(), cluster.topology().world_size());
    let value = |rank: u32| (rank, "x".repeat(rank as usize));
    let everyone = || 0..world;
    let all = cluster.blocking_all_gather(&value(rank)).unwrap();
    assert_eq!(all, everyone().map(value).collect::<Vec<_>>());
    assert_eq!(cluster.blocking_all_gather(&7).unwrap(), vec![7; world as usize]);

    let bytes = |rank: u32| Bytes::from(vec![rank as u8; 3000 * rank as usize]);
    let all = cluster.blocking_all_gather_bytes(&bytes(rank)).unwrap();
    assert_eq!(all, everyone().map(bytes).collect::<Vec<_>>());
    for root in everyone() {
        assert_eq!(cluster.blocking_broadcast(root, Some(&value(rank))).unwrap(), value(root));
        let ours = (rank == root).then(|| bytes(rank));
        assert_eq!(cluster.blocking_broadcast_bytes(root, ours.as_deref()).unwrap(), bytes(root));
    }
    cluster.blocking_barrier().unwrap();
    cluster.blocking_shared_seed().unwrap()
}

/// Sends values on both sides of the 8 MiB that torch's store takes at once.
pub fn exercise_large_values(cluster: &Cluster) {
    let (rank, world) = (cluster.topology().rank(), cluster.topology().world_size());
    let value = |rank: u32| {
        let pattern: Vec<u8> = (0..251).map(|i| i ^ rank as u8).collect();
        pattern.repeat([35_000, 1, 70_000][rank as usize % 3])
    };
    let all = cluster.blocking_all_gather_bytes(&value(rank)).unwrap();
    assert!(all.iter().map(|bytes| &**bytes).eq((0..world).map(value)));
}

#[test]
fn every_layout_gives_values_in_rank_order_and_one_fresh_seed() {
    let store = MockStore::start();
    let mut seen = HashSet::new();
    for layout in LAYOUTS {
        let seeds = on_cluster(&store, layout, |cluster, _| exercise(&cluster));
        assert!(seeds.iter().all(|seed| *seed == seeds[0]) && seen.insert(seeds[0]));
    }
}

#[test]
fn one_machine_needs_no_engine() {
    let alone = Node::builder().topology(Topology::single()).blocking_join().unwrap();
    exercise(&Cluster::blocking_join(&alone).unwrap());
    on_nodes(&[&[0, 1, 2]], |node| exercise(&Cluster::blocking_join(&node).unwrap()));
}

#[test]
fn the_async_forms_meet_the_blocking_ones() {
    let store = MockStore::start();
    on_nodes(TWO_BY_TWO, |node| {
        let rank = node.topology().rank();
        if rank % 3 == 0 {
            let cluster = through(&store, &node).blocking_join().unwrap();
            cluster.blocking_all_gather(&rank).unwrap();
            cluster.blocking_all_gather_bytes(b"b").unwrap();
            cluster.blocking_broadcast(3, Some(&rank)).unwrap();
            cluster.blocking_broadcast_bytes(1, None).unwrap();
            let seed = cluster.blocking_shared_seed().unwrap();
            cluster.blocking_all_gather(&seed).unwrap();
            return cluster.blocking_barrier().unwrap();
        }
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let joined = through(&store, &node).join();
        let task = runtime.spawn(async move {
            let cluster = joined.await?;
            assert_eq!(cluster.all_gather(&rank).await?, [0, 1, 2, 3]);
            let all = cluster.all_gather_bytes(b"a").await?;
            assert_eq!(all.iter().map(|bytes| bytes[0]).collect::<Vec<_>>(), b"baab");
            assert_eq!(cluster.broadcast::<u32>(3, None).await?, 3);
            assert_eq!(&*cluster.broadcast_bytes(1, Some(&[rank as u8])).await?, [1]);
            let seed = cluster.shared_seed().await?;
            assert_eq!(cluster.all_gather(&seed).await?, [seed; 4]);
            cluster.barrier().await
        });
        runtime.block_on(task).unwrap().unwrap();
    });
}

#[test]
fn a_barrier_lets_nobody_through_early() {
    let arrivals = AtomicU32::new(0);
    on_cluster(&MockStore::start(), &[&[0, 2], &[1], &[3]], |cluster, _| {
        for round in 1..=200 {
            arrivals.fetch_add(1, Ordering::SeqCst);
            cluster.blocking_barrier().unwrap();
            assert!(arrivals.load(Ordering::SeqCst) >= 4 * round);
        }
    });
}

#[test]
fn a_dropped_future_leaves_the_cluster_and_its_node_in_step() {
    let store = MockStore::start();
    on_nodes(TWO_BY_TWO, |node| {
        let (cluster, rank) =
            (through(&store, &node).blocking_join().unwrap(), node.topology().rank());
        match rank {
            0 | 3 => drop(cluster.all_gather(&rank)),
            _ => assert_eq!(cluster.blocking_all_gather(&rank).unwrap(), [0, 1, 2, 3]),
        }
        node.blocking_barrier().unwrap();
        assert_eq!(cluster.blocking_all_gather(&(10 * rank)).unwrap(), [0, 10, 20, 30]);
    });
}

#[test]
fn one_ranks_bad_argument_is_everyones_error_and_the_cluster_goes_on() {
    on_cluster(&MockStore::start(), TWO_BY_TWO, |cluster, rank| {
        let error = cluster.blocking_broadcast::<u8>(3, None).unwrap_err();
        assert_error(&error, ErrorKind::Config, "rank 3: the root of a broadcast gave no value");
        let error = cluster.blocking_broadcast(4, Some(&1)).unwrap_err();
        assert_error(&error, ErrorKind::Config, "root 4 is out of range");

        // A `RefCell` that is being written to cannot be encoded.
        let value = std::cell::RefCell::new(rank);
        let writer = (rank == 2).then(|| value.borrow_mut());
        let error = cluster.blocking_all_gather(&value).unwrap_err();
        assert!(error.to_string().starts_with("rank 2: "), "{error}");
        drop(writer);
        assert_eq!(cluster.blocking_all_gather(&rank).unwrap(), [0, 1, 2, 3]);
    });
}

/// A user's engine, which returns the messages in whatever order they came.
#[derive(Clone)]
struct Table(Arc<(Mutex<Vec<Bytes>>, Barrier)>);

impl Transport for Table {
    fn all_gather(&mut self, message: &[u8], _: Duration) -> Result<Vec<Bytes>, BoxError> {
        let (messages, barrier) = &*self.0;
        messages.lock().unwrap().insert(0, message.to_vec().into());
        barrier.wait();
        let all = messages.lock().unwrap().clone();
        if barrier.wait().is_leader() {
            messages.lock().unwrap().clear();
        }
        barrier.wait();
        Ok(all)
    }
}

#[test]
fn a_users_transport_is_used_by_leaders_alone_and_supplies_the_node_rank() {
    let table = Table(Arc::new((Mutex::default(), Barrier::new(2))));
    let place = |rank| Topology::new(rank, 4).unwrap().with_local(rank / 2, 2).unwrap();
    let machines = vec![vec![place(1), place(3)], vec![place(0), place(2)]];
    let places = on_machines(machines, |node| {
        assert_eq!(node.topology().node_rank(), None);
        let cluster = Cluster::builder(&node).transport(table.clone()).blocking_join().unwrap();
        exercise(&cluster);
        (cluster.topology().node_rank().unwrap(), cluster.topology().node_count().unwrap())
    });
    assert_eq!(places, [(0, 2), (1, 2), (0, 2), (1, 2)]);
}
