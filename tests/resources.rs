//! Tests that count the whole process's threads, descriptors and memory, so they run in turn.

#![cfg(target_os = "linux")]

mod common;

use batchline::Loader;
use batchline::batch::DType;
use batchline::text::{Inputs, TokenWindows};

fn entries(folder: &str) -> usize {
    std::fs::read_dir(folder).unwrap().count()
}

fn status(path: impl AsRef<std::path::Path>, field: &str) -> u64 {
    let status = std::fs::read_to_string(path).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.split_whitespace().next().unwrap().parse().unwrap()
}

fn start() -> Loader<batchline::Array<u8>> {
    let builder = Loader::builder(vec![0u8; 1000]).batch_size(4).workers(3);
    builder.collate_array(&[16 << 10], |_, _| Ok(())).build().unwrap()
}

fn a_thousand_loaders_leave_nothing_behind() {
    let cycle = || assert!(start().epoch().into_iter().next().unwrap().is_ok());
    let threads = entries("/proc/self/task");
    (0..100).for_each(|_| cycle());
    let (descriptors, kib) = (entries("/proc/self/fd"), status("/proc/self/status", "VmRSS:"));
    (0..1000).for_each(|_| cycle());
    // A joined thread leaves this list a moment later.
    while entries("/proc/self/task") > threads {
        std::thread::yield_now();
    }
    assert_eq!(entries("/proc/self/fd"), descriptors);
    assert!(status("/proc/self/status", "VmRSS:") < kib + (16 << 10));
}

fn every_actor_sleeps_while_the_trainer_is_stalled() {
    let loader = start();
    let sleepers = || {
        let stats = std::fs::read_dir("/proc/self/task").unwrap();
        let stats =
            stats.filter_map(|task| std::fs::read_to_string(task.ok()?.path().join("stat")).ok());
        stats.filter(|stat| stat.contains("(bl-") && stat.contains(") S ")).count()
    };
    while loader.stats().ready_batches() < 8 || sleepers() < 6 {
        std::thread::yield_now();
    }
    assert_eq!(loader.stats().ready_batches(), 8);
}

fn terabytes_in_many_shards_need_few_descriptors_and_page_tables() {
    let folder = tempfile::tempdir().unwrap();
    let shard = folder.path().join("sparse.bin");
    std::fs::File::create(&shard).unwrap().set_len(64 << 20).unwrap();
    let (descriptors, kib) = (entries("/proc/self/fd"), status("/proc/self/status", "VmPTE:"));
    // One file under 100,000 entries is 6.7 TB to the reader, which treats each as its own.
    let windows = TokenWindows::open(&vec![&shard; 100_000], DType::U16, 64).unwrap();
    let builder = Loader::builder(windows).batch_size(64).workers(2).collate(Inputs::<u32>::new());
    let mut loader = builder.build().unwrap();
    assert_eq!(loader.steps(), (100_000 * ((32u64 << 20) / 64 - 1)).div_ceil(64));
    for batch in loader.epoch().into_iter().take(100) {
        assert_eq!(batch.unwrap().shape(), [64, 64]);
        assert!(entries("/proc/self/fd") < descriptors + 64);
    }
    assert!(status("/proc/self/status", "VmPTE:") < kib + 2048);
}

#[test]
fn resources_stay_bounded() {
    let _watchdog = common::watchdog();
    a_thousand_loaders_leave_nothing_behind();
    every_actor_sleeps_while_the_trainer_is_stalled();
    terabytes_in_many_shards_need_few_descriptors_and_page_tables();
}
