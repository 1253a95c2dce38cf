//! What is downloaded, and what is said when that is too much.

use batchline::dataset::Subset;
use batchline::sampler::{Global, Lanes};

use crate::*;

/// Lanes of 20 MB.
const LANES: u64 = 4;

fn large(site: &Site) -> u64 {
    site.pack("a.bl", 1600, 50_000, 32 * MIB).size()
}

/// The bytes and requests of ranks that run at once, as processes would.
fn run_ranks(site: &Site, ranks: u32, per_machine: u32) -> (u64, u64) {
    let server = site.s3();
    let proxy = Proxy::new(&server.url(), Shape::default());
    let run = |rank: u32| {
        let cache = site.path(&format!("cache-{ranks}-{}", rank / per_machine));
        let list = site.storage(&proxy.url()).cache(cache, 1 << 30).list("s3://test/a.bl").unwrap();
        let topology =
            Topology::new(rank, ranks).unwrap().with_local(rank % per_machine, per_machine);
        let lanes = Lanes::new(LANES, 1600 / LANES).shuffle_window(40);
        epoch(builder(&list).topology(topology.unwrap()).sampler(lanes)).unwrap()
    };
    std::thread::scope(|scope| (0..ranks).for_each(|rank| drop(scope.spawn(move || run(rank)))));
    (proxy.bytes(), proxy.requests())
}

#[test]
fn ranks_and_machines_together_download_the_data_once() {
    let site = Site::new();
    let size = large(&site);
    // With room for hedges, of which a busy machine sends a few.
    let (bytes, _) = run_ranks(&site, 4, 4);
    assert!((size..size * 5 / 4).contains(&bytes), "{bytes} of {size}");
    let (bytes, _) = run_ranks(&site, 2, 1);
    assert!((size..size * 4 / 3).contains(&bytes), "{bytes} of {size}");
}

#[test]
fn jobs_that_want_the_same_chunks_download_each_once() {
    let site = Site::new();
    let (local, server) = (site.pack("a.bl", 800, 50_000, 32 * MIB), site.s3());
    // Slow enough that all four are waiting for the same chunks.
    let proxy = Proxy::new(&server.url(), Shape { link_rate: Some(40 * MIB), ..Shape::default() });
    let job = || batches(&site.storage(&proxy.url()).list("s3://test/a.bl").unwrap());
    let jobs =
        std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(job)).map(|it| it.join().unwrap()));
    assert!(jobs.iter().all(|job| *job == jobs[0]) && jobs[0] == batches(&local));
    assert!(proxy.bytes() < local.size() * 3 / 2, "{} of {}", proxy.bytes(), local.size());
}

#[test]
fn neighbouring_chunks_come_in_one_request() {
    let site = Site::new();
    let (size, server) = (large(&site), site.s3());
    let open = |cache| {
        site.storage(&server.url()).cache(site.path(cache), 1 << 30).list("s3://test/a.bl").unwrap()
    };
    let requests = |builder: Builder<u64>| epoch(builder.batch_size(4)).unwrap().1.requests();
    let lanes = Lanes::new(LANES, 400).shuffle_window(40);
    assert!(requests(builder(&open("lanes")).sampler(lanes)) < size / MIB * 3 / 4);
    assert!(requests(builder(&open("shuffled")).sampler(Global::train())) < size / MIB * 3 / 4);
    assert!(requests(builder(&open("in order")).sampler(Global::eval())) < size / MIB / 2);
}

#[test]
fn a_part_of_a_list_costs_only_its_own_bytes() {
    let site = Site::new();
    let (size, server) = (large(&site), site.s3());
    let list = site.storage(&server.url()).list("s3://test/a.bl").unwrap().cast::<Bytes>();
    let part = Loader::builder(Subset::range(list, 800..1000).unwrap())
        .map(|record, _| record.len() as u64);
    let downloaded = epoch(part.batch_size(8)).unwrap().1.downloaded_bytes();
    assert!((size / 10..size / 4).contains(&downloaded), "{downloaded} of {size}");
}

#[test]
fn a_second_epoch_and_a_second_run_come_from_the_cache() {
    let site = Site::new();
    let (local, server) = (site.pack("a.bl", 500, 10_000, 2 * MIB), site.s3());
    let open = || site.storage(&server.url()).list("s3://test/a.bl").unwrap();
    let mut loader = builder(&open()).lazy_epochs(true).build().unwrap();
    assert_eq!(loader.epoch().into_iter().flatten().count(), 16);
    let first = loader.stats();
    assert!(first.downloaded_bytes() >= local.size() && first.cache_misses() > 0);
    assert_says(&first, &["downloaded", "requests", "misses"]);

    loader.reset_stats();
    assert_eq!(loader.epoch().into_iter().flatten().count(), 16);
    let second = loader.stats();
    assert_eq!((second.requests(), second.cache_misses(), second.cache_hits()), (0, 0, 500));
    assert!(epoch(builder(&open())).unwrap().1.downloaded_bytes() < 4096, "only headers");
}

#[test]
fn a_slow_server_is_named_as_the_bottleneck() {
    let site = Site::new();
    let (_, server) = (site.pack("a.bl", 64, 100, 4000), site.s3());
    let latency = std::time::Duration::from_millis(150);
    let proxy = Proxy::new(&server.url(), Shape { latency, ..Shape::default() });
    let list = site.storage(&proxy.url()).list("s3://test/a.bl").unwrap();
    assert_says(epoch(builder(&list).workers(1)).unwrap().1.bottleneck(), &["The network is"]);
}

#[test]
fn costly_orders_get_a_warning() {
    let site = Site::new();
    let (_, server) = (site.pack("a.bl", 150, MIB, 64 * MIB), site.s3());
    let warnings = |cache_size, set: &dyn Fn(Builder<u64>) -> Builder<u64>| {
        let storage = site.storage(&server.url()).cache(site.path("cache"), cache_size);
        let builder = set(builder(&storage.list("s3://test/a.bl").unwrap())).lazy_epochs(true);
        let log = recorder::traced(|| builder.build().unwrap()).1;
        String::from_iter(log.lines().filter(|line| line.starts_with("WARN")))
    };
    let (small, shuffled) = (MIB, |builder: Builder<u64>| builder.sampler(Global::train()));
    assert_says(warnings(small, &shuffled), &["full shuffle", "will download about", "`lanes`"]);
    assert_eq!(warnings(1 << 30, &shuffled), "");
    assert_says(warnings(small, &|builder| builder), &["downloaded many times"]);

    let machines = |count| Topology::new(0, count).unwrap().with_local(0, 1).unwrap();
    assert_eq!(warnings(1 << 30, &|builder| builder.topology(machines(4))), "");
    assert_says(
        warnings(1 << 30, &|builder| builder.topology(machines(6))),
        &["3 times", "multiple of 6"],
    );
}
