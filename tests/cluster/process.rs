//! A rank that forks or is suspended. It is a process, and the other rank and the store are here.

use std::process::{Child, Command};
use std::time::Duration;

use batchline::cluster::{ClusterBuilder, TorchStore};
use batchline::{Cluster, Node, Topology};
use rustix::process::{Pid, Signal, kill_process};

use crate::common::watchdog;
use crate::fork::{assert_forked, in_a_child};
use crate::mock_store::MockStore;

const TIMEOUT: Duration = Duration::from_secs(2);

/// One of two ranks, each on a machine of its own.
fn builder(rank: u32, store: String) -> ClusterBuilder {
    let topology = Topology::new(rank, 2).and_then(|t| t.with_local(0, 1)?.with_node(rank, 2));
    let node = Node::builder().topology(topology.unwrap()).blocking_join().unwrap();
    Cluster::builder(&node).transport(TorchStore::new(store))
}

#[test]
#[ignore = "the other tests run this as a child process"]
fn rank() {
    let Ok(task) = std::env::var("RANK_TASK") else { return };
    let _watchdog = watchdog();
    let [task, rank, store] = task.split(' ').collect::<Vec<_>>()[..] else { panic!("{task}") };
    let builder = builder(rank.parse().unwrap(), store.to_owned());
    let builder =
        if task == "wait" { builder.join_timeout(TIMEOUT).timeout(TIMEOUT) } else { builder };
    let mut cluster = Some(builder.blocking_join().unwrap());
    match task {
        "call" => in_a_child(|| {
            let cluster = cluster.as_ref().unwrap();
            assert_forked(cluster.blocking_barrier());
            assert_forked(futures::executor::block_on(cluster.shared_seed()));
        }),
        "drop" => in_a_child(|| cluster = None),
        _ => {}
    }
    cluster.unwrap().blocking_barrier().unwrap();
}

fn start(task: &str, rank: u32, store: &MockStore) -> Child {
    Command::new(std::env::current_exe().unwrap())
        .args(["process::rank", "--exact", "--ignored", "--nocapture", "--quiet"])
        .env("RANK_TASK", format!("{task} {rank} {}", store.address))
        .spawn()
        .unwrap()
}

#[test]
fn a_forked_child_cannot_call_its_parents_cluster_and_may_drop_it() {
    let _watchdog = watchdog();
    for task in ["call", "drop"] {
        let store = MockStore::start();
        let mut other = start(task, 1, &store);
        let cluster = builder(0, store.address.to_string()).blocking_join().unwrap();
        cluster.blocking_barrier().unwrap();
        assert!(other.wait().unwrap().success());
    }
}

/// Stops the rank for longer than its timeout, and gives it a moment to look at its clock.
fn suspend(rank: &Child) {
    for (signal, pause) in [(Signal::STOP, TIMEOUT + TIMEOUT / 10), (Signal::CONT, TIMEOUT / 10)] {
        kill_process(Pid::from_child(rank), signal).unwrap();
        std::thread::sleep(pause);
    }
}

#[test]
fn a_suspension_counts_toward_no_timeout() {
    let _watchdog = watchdog();
    for rank in [0, 1] {
        let store = MockStore::start();
        let mut other = start("wait", rank, &store);
        store.wait_until(|state| state.values.keys().any(|key| key.ends_with("/hello")));
        suspend(&other);
        let joining = builder(1 - rank, store.address.to_string()).join_timeout(5 * TIMEOUT);
        let cluster = joining.blocking_join().unwrap();
        store.wait_until(|state| !state.waiting.is_empty());
        suspend(&other);
        cluster.blocking_barrier().unwrap();
        assert!(other.wait().unwrap().success());
    }
}
