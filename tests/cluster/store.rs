//! The client of torchrun's store, against a mock.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use batchline::cluster::{TorchStore, Transport};
use batchline::{Cluster, Error, ErrorKind, Topology};

use crate::collectives::{exercise, exercise_large_values};
use crate::common;
use crate::faults::SHORT;
use crate::job::{Layout, TWO_BY_TWO, assert_error, on_cluster, on_nodes, through};
use crate::mock_store::MockStore;

const PAIR: Layout = &[&[0], &[1]];

/// Runs `action` on one rank while all ranks are between operations.
fn meanwhile(ranks: &Barrier, action: impl FnOnce()) {
    if ranks.wait().is_leader() {
        action();
    }
    ranks.wait();
}

#[test]
fn values_pass_the_stores_limit_and_no_key_is_left() {
    let (store, ranks) = (MockStore::start(), Barrier::new(4));
    let assert_empty = || assert_eq!(store.state().values.keys().next(), None);
    on_cluster(&store, TWO_BY_TWO, |cluster, _| {
        exercise_large_values(&cluster);
        meanwhile(&ranks, assert_empty);
    });
    assert_empty();
}

#[test]
fn a_restart_reads_nothing_that_dead_workers_left() {
    // The keys as they stand when a job is killed while joining, and in the middle of a round.
    let (first, gate) = (MockStore::start(), Barrier::new(2));
    let mut stale = Vec::new();
    thread::scope(|scope| {
        scope.spawn(|| {
            on_nodes(PAIR, |node| {
                let late = node.topology().rank() == 0;
                late.then(|| gate.wait());
                let cluster = through(&first, &node).blocking_join().unwrap();
                late.then(|| gate.wait());
                cluster.blocking_all_gather(&"stale".to_owned()).unwrap();
            })
        });
        for key in ["/answer/", "/2/full"] {
            first.wait_until(|state| state.waiting.values().any(|waited| waited.contains(key)));
            stale.extend(first.state().values.clone());
            gate.wait();
        }
    });
    assert!(stale.iter().any(|(_, value)| value.ends_with(b"stale")));

    let second = MockStore::start();
    second.state().values.extend(stale);
    on_cluster(&second, PAIR, |cluster, _| exercise(&cluster));
}

#[test]
fn two_clusters_of_one_job_keep_apart() {
    let store = MockStore::start();
    on_nodes(TWO_BY_TWO, |node| {
        let clusters = [(); 2].map(|()| through(&store, &node).blocking_join().unwrap());
        clusters.iter().chain(&clusters).for_each(|cluster| _ = exercise(cluster));
    });
}

#[test]
fn a_store_that_goes_away_is_an_error_on_every_rank() {
    let store = MockStore::start();
    let joined = Barrier::new(4);
    on_cluster(&store, TWO_BY_TWO, |cluster, rank| {
        joined.wait();
        if rank >= 2 {
            store.wait_until(|state| state.closed || !state.waiting.is_empty());
            store.close();
        }
        let words = format!("torchrun's store at {}: it has gone away", store.address);
        assert_error(&cluster.blocking_barrier().unwrap_err(), ErrorKind::Disconnected, &words);
    });
}

#[test]
fn a_store_that_stops_answering_is_a_timeout() {
    let (store, ranks) = (MockStore::start(), Barrier::new(2));
    on_nodes(PAIR, |node| {
        let cluster = through(&store, &node).timeout(SHORT).blocking_join().unwrap();
        meanwhile(&ranks, || store.state().frozen = true);
        let error = cluster.blocking_barrier().unwrap_err();
        assert_error(&error, ErrorKind::Timeout, "it does not answer");
    });
}

#[test]
fn what_is_read_is_limited_and_checked() {
    let reply = |claimed: u64, log: &[u8]| [&claimed.to_ne_bytes()[..], log].concat();
    let cases = [
        (reply(u64::MAX, b""), ErrorKind::Limit, "past the limit"),
        (reply(3, b"abc"), ErrorKind::Data, "cut short"),
        (reply(9, &[7, 0, 0, 0, 0, 0, 0, 0, 0]), ErrorKind::Mismatch, "machine 7"),
        (reply(9, &[0, 0, 0, 0, 0, 0, 0, 0, 9]), ErrorKind::Data, "unknown kind"),
    ];
    for (forged, kind, words) in cases {
        let (store, ranks) = (MockStore::start(), Barrier::new(2));
        on_cluster(&store, PAIR, |cluster, _| {
            meanwhile(&ranks, || store.state().forged_log = Some(forged.clone()));
            assert_error(&cluster.blocking_barrier().unwrap_err(), kind, words);
        });
    }
}

#[test]
fn the_limit_is_adjustable_and_fails_every_rank() {
    for (sizes, words) in
        [([0, 2000], "machine 1 is past the limit"), ([600, 600], "limit of 1000")]
    {
        let store = MockStore::start();
        on_nodes(PAIR, |node| {
            let transport = TorchStore::new(store.address.to_string()).limit(1000);
            let cluster = Cluster::builder(&node).transport(transport).blocking_join().unwrap();
            let value = vec![0; sizes[node.topology().rank() as usize]];
            let error = cluster.blocking_all_gather_bytes(&value).unwrap_err();
            assert_error(&error, ErrorKind::Limit, words);
        });
    }
}

fn connect(address: &str, timeout: Duration) -> Error {
    let error = TorchStore::new(address).connect(Topology::single(), timeout).unwrap_err();
    *error.downcast().unwrap()
}

#[test]
fn another_protocol_is_refused_with_the_version_that_is_tested() {
    let _watchdog = common::watchdog();
    let echo_then_nonsense = [&b"btch"[..], &[1; 64]].concat();
    for answer in [&b"HTTP/1.1 400 Bad Request\r\n"[..], b"", &echo_then_nonsense] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        thread::scope(|scope| {
            scope.spawn(|| {
                let (mut stream, _) = listener.accept().unwrap();
                stream.write_all(answer).unwrap();
                drop(stream.read_to_end(&mut Vec::new()));
            });
            let address = listener.local_addr().unwrap().to_string();
            let error = connect(&address, Duration::from_millis(300));
            assert_error(&error, ErrorKind::Unsupported, "tested with torch 2.13");
        });
    }
}

#[test]
fn an_address_that_leads_nowhere_is_named() {
    let _watchdog = common::watchdog();
    assert_error(&connect("no port", SHORT), ErrorKind::Config, "no port: the address is not");
    // A port that is ours, and on which nothing listens.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    let error = connect(&address, Duration::from_millis(300));
    assert_error(&error, ErrorKind::Io, &format!("{address}: cannot connect"));
}

/// The manual works out the traffic of a large job from these counts.
#[test]
fn traffic_is_as_the_manual_says() {
    for (machines, each) in [(2, 1), (3, 2), (8, 3)] {
        let ranks: Vec<u32> = (0..machines * each).collect();
        let layout: Vec<_> = ranks.chunks(each as usize).collect();
        let (store, everyone) = (MockStore::start(), Barrier::new(ranks.len()));
        let (machines, each) = (u64::from(machines), u64::from(each));
        let expect = |bytes_per_machine: Option<u64>| {
            meanwhile(&everyone, || {
                let state = &mut *store.state();
                let counts = [&mut state.requests, &mut state.value_bytes_sent].map(std::mem::take);
                if let Some(bytes) = bytes_per_machine {
                    assert_eq!(counts, [5 * machines + 4, machines * machines * bytes]);
                }
            });
        };
        on_cluster(&store, &layout, |cluster, rank| {
            expect(None);
            cluster.blocking_barrier().unwrap();
            expect(Some(28));
            cluster.blocking_all_gather_bytes(&[rank as u8; 100]).unwrap();
            expect(Some(14 + each * (14 + 100)));
        });
    }
}
