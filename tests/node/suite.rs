//! What every rank of every kind of node must see.

use std::collections::BTreeMap;

use batchline::node::Node;
use batchline::{Error, ErrorKind};
use serde::{Deserialize, Serialize};

/// Around the largest message that fits a slot, and far beyond it.
const SIZES: [usize; 7] = [0, 1, 5, 4091, 4092, 4093, 300_001];

pub fn block_on<F: Future + Send>(future: F) -> F::Output {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}

pub fn pattern(len: usize, salt: u32) -> Vec<u8> {
    let period: Vec<u8> = (0..251).map(|byte| byte ^ salt as u8).collect();
    let mut bytes = period.repeat(len.div_ceil(period.len()));
    bytes.truncate(len);
    bytes
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Record {
    id: u32,
    #[serde(flatten)]
    rest: BTreeMap<String, String>,
}

fn record(id: u32, len: usize) -> Record {
    Record { id, rest: [("text".to_owned(), "x".repeat(len))].into() }
}

/// Calls a collective in its async form on even ranks, and in its blocking form on odd ones.
macro_rules! call {
    ($node:ident, $future:ident / $blocking:ident($($argument:expr),*)) => {
        match $node.topology().local_rank() % 2 {
            0 => block_on($node.$future($($argument),*)),
            _ => $node.$blocking($($argument),*),
        }
    };
}

pub fn run(node: &Node) {
    values_arrive(node);
    lists_arrive(node);
    a_failure_to_give_reaches_every_rank(node);
    call!(node, barrier / blocking_barrier()).unwrap();
}

fn values_arrive(node: &Node) {
    let (rank, size) = (node.topology().local_rank(), node.topology().local_size());
    for (root, len) in (0..size).flat_map(|root| SIZES.map(|len| (root, len))) {
        let bytes = pattern(len, root);
        let mine = (rank == root).then_some(&bytes[..]);
        assert!(
            *call!(node, broadcast_bytes / blocking_broadcast_bytes(root, mine)).unwrap() == *bytes
        );

        let own = record(rank, len);
        let sent = call!(node, broadcast / blocking_broadcast(root, Some(&own))).unwrap();
        assert_eq!(sent, record(root, len));

        let parts: Vec<_> = (0..size).map(|to| record(to + root, len)).collect();
        let parts = (rank == root).then_some(&parts[..]);
        let part = call!(node, scatter / blocking_scatter(root, parts)).unwrap();
        assert_eq!(part, record(rank + root, len));
    }
    for shift in 0..SIZES.len() {
        let len = |rank: u32| SIZES[(rank as usize + shift) % SIZES.len()];
        let all = call!(node, all_gather / blocking_all_gather(&record(rank, len(rank)))).unwrap();
        assert_eq!(all, (0..size).map(|rank| record(rank, len(rank))).collect::<Vec<_>>());

        let own = pattern(len(rank), rank);
        let all = call!(node, all_gather_bytes / blocking_all_gather_bytes(&own)).unwrap();
        assert_eq!(all, (0..size).map(|rank| pattern(len(rank), rank).into()).collect::<Vec<_>>());
    }
    if size != node.topology().world_size() {
        let error = call!(node, shared_seed / blocking_shared_seed()).unwrap_err();
        assert!(error.to_string().contains("use Cluster::shared_seed"), "{error}");
        return;
    }
    let seeds = [(); 2].map(|()| call!(node, shared_seed / blocking_shared_seed()).unwrap());
    assert_ne!(seeds[0], seeds[1]);
    assert_eq!(node.blocking_all_gather(&seeds).unwrap(), vec![seeds; size as usize]);
}

fn lists_arrive(node: &Node) {
    let leader = node.is_leader();
    let lists = [0, 1, 1000].map(|len| {
        let build = move || {
            assert!(leader, "only the leader builds");
            Ok::<_, Error>((0..len).map(|id| record(id, 10)))
        };
        (len, call!(node, share / blocking_share(build)).unwrap())
    });
    for (len, list) in lists {
        let records: Vec<_> = list.iter().map(Result::unwrap).collect();
        assert_eq!(records, (0..len).map(|id| record(id, 10)).collect::<Vec<_>>());
    }
}

fn a_failure_to_give_reaches_every_rank(node: &Node) {
    let size = node.topology().local_size();
    let expect = |error: Error, kind, text: &str| {
        assert!(error.kind() == kind && error.to_string().contains(text), "{error:?}");
    };
    let missing = || Err::<Vec<u8>, _>(std::io::Error::other("no annotations"));
    expect(
        call!(node, share / blocking_share(missing)).unwrap_err(),
        ErrorKind::Io,
        "no annotations",
    );
    let long = || Err::<Vec<u8>, _>(format!("{} the cause", "é".repeat(5000)));
    expect(node.blocking_share(long).unwrap_err(), ErrorKind::Data, "the cause");
    let panics = || Ok::<_, Error>((0..9).inspect(|&id| assert!(id < 5, "bad record")));
    expect(node.blocking_share(panics).unwrap_err(), ErrorKind::Panic, "bad record");

    let none = node.blocking_broadcast::<u8>(size - 1, None);
    expect(none.unwrap_err(), ErrorKind::Config, "None");
    expect(node.blocking_broadcast(size, Some(&1)).unwrap_err(), ErrorKind::Config, "out of range");
    expect(node.blocking_scatter::<u8>(0, Some(&[])).unwrap_err(), ErrorKind::Config, "0 values");

    let borrowed = std::cell::RefCell::new(1);
    let _hold = (node.topology().local_rank() == size - 1).then(|| borrowed.borrow_mut());
    expect(node.blocking_all_gather(&borrowed).unwrap_err(), ErrorKind::Data, "cannot be encoded");
}
