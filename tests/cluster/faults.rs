//! Ranks that leave, lag or fall out of step.

use std::sync::Barrier;
use std::time::Duration;

use batchline::cluster::{TorchStore, Transport};
use batchline::{BoxError, Bytes, Cluster, ErrorKind, Topology};

use crate::job::{TWO_BY_TWO, assert_error, on_cluster, on_machines, on_nodes, through};
use crate::mock_store::MockStore;

/// Long enough for the ranks that are on time to meet on a busy machine.
pub const SHORT: Duration = Duration::from_secs(3);

#[test]
fn mismatched_calls_name_the_callers_and_are_final() {
    for layout in [TWO_BY_TWO, &[&[0, 1, 2, 3]]] {
        on_cluster(&MockStore::start(), layout, |cluster, rank| {
            let error = match rank {
                0 | 1 => cluster.blocking_barrier(),
                _ => cluster.blocking_broadcast(rank, Some(&())),
            };
            let words = "ranks 0, 1 called barrier; rank 2 called broadcast from rank 2; rank 3";
            assert_error(&error.unwrap_err(), ErrorKind::Mismatch, words);
            assert_error(&cluster.blocking_barrier().unwrap_err(), ErrorKind::Mismatch, words);
        });
    }
}

#[test]
fn bytes_and_values_are_different_calls() {
    on_cluster(&MockStore::start(), TWO_BY_TWO, |cluster, rank| {
        let error = match rank {
            0 => cluster.blocking_all_gather(&1).map(drop),
            1 => cluster.blocking_all_gather_bytes(&[1]).map(drop),
            2 => cluster.blocking_broadcast(0, Some(&1)).map(drop),
            _ => cluster.blocking_broadcast_bytes(0, None).map(drop),
        };
        let error = error.unwrap_err();
        for words in ["rank 1 called all_gather_bytes", "rank 3 called broadcast_bytes from rank 0"]
        {
            assert_error(&error, ErrorKind::Mismatch, words);
        }
    });
}

#[test]
fn the_timeout_of_operations_does_not_limit_joining() {
    let store = MockStore::start();
    on_nodes(TWO_BY_TWO, |node| {
        through(&store, &node).timeout(Duration::ZERO).blocking_join().unwrap();
    });
}

#[test]
fn a_rank_that_leaves_is_reported_on_every_machine_without_a_timeout() {
    for (leaver, abroad) in [(3, "rank 3"), (2, "the leader of machine 1 has left")] {
        let joined = Barrier::new(4);
        on_cluster(&MockStore::start(), TWO_BY_TWO, |cluster, rank| {
            joined.wait();
            if rank != leaver {
                let words = if rank < 2 { abroad.into() } else { format!("rank {leaver}") };
                let error = cluster.blocking_barrier().unwrap_err();
                assert_error(&error, ErrorKind::Disconnected, &words);
            }
        });
    }
}

#[test]
fn a_timeout_names_the_late_machine_and_there_the_late_rank() {
    let (store, finished) = (MockStore::start(), Barrier::new(6));
    let errors = on_nodes(&[&[0, 1], &[2], &[3, 4], &[5]], |node| {
        let cluster = through(&store, &node).timeout(SHORT).blocking_join().unwrap();
        let on_time = ![2, 4].contains(&node.topology().rank());
        let error = on_time.then(|| cluster.blocking_barrier().unwrap_err());
        finished.wait();
        error
    });
    for rank in [0, 1, 5] {
        // Machine 2 may have left word of its own timeout by then.
        let error = errors[rank].as_ref().unwrap();
        let words = ["machine 1 did not arrive within 3s", "machines 1, 2 did not arrive"];
        assert!(words.iter().any(|words| error.to_string().contains(words)), "{error}");
        assert_eq!(error.kind(), ErrorKind::Timeout);
    }
    assert_error(errors[3].as_ref().unwrap(), ErrorKind::Timeout, "rank 4");
}

#[test]
fn a_machine_that_never_joins_is_named() {
    for absent in [0, 2] {
        let store = MockStore::start();
        on_nodes(&[&[0], &[1], &[2]], |node| {
            if node.topology().rank() != absent {
                let error = through(&store, &node).join_timeout(SHORT).blocking_join().unwrap_err();
                let words = format!("machine {absent} did not arrive");
                assert_error(&error, ErrorKind::Timeout, &words);
            }
        });
    }
}

#[test]
fn ranks_that_contradict_each_other_cannot_join() {
    let place = |rank, world, machine| {
        let topology = Topology::new(rank, world).unwrap().with_local(0, 1).unwrap();
        vec![topology.with_node(machine, 3).unwrap()]
    };
    for (last, words) in [(place(1, 3, 2), "rank 1 claimed twice"), (place(2, 4, 2), "counts")] {
        let store = MockStore::start();
        on_machines(vec![place(0, 3, 0), place(1, 3, 1), last], |node| {
            let error = through(&store, &node).blocking_join().unwrap_err();
            assert_error(&error, ErrorKind::Mismatch, words);
        });
    }
}

#[test]
fn several_machines_without_an_engine_are_told_what_to_do() {
    on_nodes(TWO_BY_TWO, |node| {
        let error = Cluster::blocking_join(&node).unwrap_err();
        assert_error(&error, ErrorKind::Unsupported, "start it with `torchrun --no-python`");
        node.blocking_barrier().unwrap();
    });
}

struct Broken(fn(&[u8]) -> Result<Vec<Bytes>, BoxError>);

impl Transport for Broken {
    fn all_gather(&mut self, message: &[u8], _: Duration) -> Result<Vec<Bytes>, BoxError> {
        self.0(message)
    }
}

#[test]
fn a_broken_transport_is_an_error_on_every_rank() {
    let check = |behaviour, kind, words| {
        on_nodes(TWO_BY_TWO, |node| {
            let error = Cluster::builder(&node).transport(Broken(behaviour)).blocking_join();
            assert_error(&error.unwrap_err(), kind, words);
        })
    };
    check(|_| Err("cable cut".into()), ErrorKind::Disconnected, "the transport failed: cable cut");
    check(|_| panic!("bug"), ErrorKind::Panic, "bug");
    check(|ours| Ok(vec![ours.to_vec().into()]), ErrorKind::Mismatch, "claimed by nobody");
    check(|ours| Ok(vec![ours[..9].to_vec().into()]), ErrorKind::Data, "malformed");
}

/// Works until the ranks have joined, and then gives one machine's message in place of the other's.
struct Echo {
    store: TorchStore,
    joined: bool,
}

impl Transport for Echo {
    fn connect(&mut self, topology: Topology, timeout: Duration) -> Result<(), BoxError> {
        self.store.connect(topology, timeout)
    }

    fn all_gather(&mut self, message: &[u8], timeout: Duration) -> Result<Vec<Bytes>, BoxError> {
        let all = self.store.all_gather(message, timeout)?;
        Ok(if std::mem::replace(&mut self.joined, true) { vec![all[0].clone(); 2] } else { all })
    }
}

#[test]
fn a_repeated_message_is_not_taken_for_another_machines() {
    let store = MockStore::start();
    on_nodes(TWO_BY_TWO, |node| {
        let echo = Echo { store: TorchStore::new(store.address.to_string()), joined: false };
        let cluster = Cluster::builder(&node).transport(echo).blocking_join().unwrap();
        let error = cluster.blocking_all_gather(&node.topology().rank()).unwrap_err();
        assert_error(&error, ErrorKind::Mismatch, "one message from each machine");
    });
}
