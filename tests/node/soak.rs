//! Four ranks train and validate for `BATCHLINE_SOAK_SECONDS` (2 by default), and nothing grows.

use std::time::{Duration, Instant};

use batchline::sampler::Global;
use batchline::{Array, BoxError, Error, Loader, Node};

use crate::job::{Job, Rank, all};

const RECORDS: u64 = 1001;
const WARM_UP_ROUNDS: usize = 10;
/// What the allocator may still settle by after the warm-up.
const RESIDENT_SLACK_KIB: u64 = 1024;
/// A pool holds as many 2 KiB batches as were ever in flight at once, which depends on timing.
const HEAP_SLACK: u64 = 48 << 10;

/// A rank's trainer, which lives in the puppet between rounds.
pub struct Trainer {
    training: Loader<Array<u64>>,
    validation: Loader<Vec<(u64, String)>>,
    rounds: u64,
}

impl Trainer {
    pub fn new(node: &Node) -> Result<Self, BoxError> {
        let records = (0..RECORDS).map(|id| (id, "x".repeat(id as usize % 300)));
        let list = node.blocking_share(|| Ok::<_, Error>(records))?;
        let training = Loader::builder(list.clone())
            .batch_size(32)
            .workers(2)
            // Left unset, it may rise at any time, and the heap with it.
            .prefetch(6)
            .collate_array(&[8], |(id, _), row| {
                row.fill(id);
                Ok(())
            })
            .build()?;
        let validation = Loader::builder(list).sampler(Global::eval()).batch_size(50).workers(1);
        Ok(Self { training, validation: validation.prefetch(4).build()?, rounds: 0 })
    }

    /// An epoch, which every third time is dropped early; a validation pass; and the collectives.
    pub fn round(&mut self, node: &Node) -> Result<(), BoxError> {
        self.rounds += 1;
        let steps = if self.rounds.is_multiple_of(3) { 2 } else { usize::MAX };
        for batch in self.training.epoch().into_iter().take(steps) {
            let batch = batch?;
            assert!(batch.chunks(8).map(|row| &row[7]).eq(batch.indices()));
            drop(node.barrier());
        }
        let mut sum = 0;
        for batch in self.validation.epoch() {
            let batch = batch?;
            let rows = batch.iter().zip(batch.valid());
            sum += rows.map(|((id, _), &valid)| id * u64::from(valid)).sum::<u64>();
        }
        assert_eq!(
            node.blocking_all_gather(&sum)?.iter().sum::<u64>(),
            RECORDS * (RECORDS - 1) / 2
        );
        let root = (self.rounds % 4) as u32;
        assert_eq!(*node.blocking_broadcast_bytes(root, Some(&[1; 20_000]))?, [1; 20_000]);
        assert_eq!(node.blocking_share(|| Ok::<_, Error>(0..100))?.get(99)?, 99);
        Ok(())
    }
}

#[derive(Debug)]
struct Usage {
    heap_bytes: u64,
    private_kib: u64,
    threads: u64,
    descriptors: usize,
    memory_files: usize,
}

fn usage(rank: &mut Rank) -> Usage {
    rank.until_every_thread_is('S');
    let heap_bytes = rank.run("heap").parse().unwrap();
    rank.until_every_thread_is('S');
    let read = |file| std::fs::read_to_string(rank.proc(file)).unwrap();
    let status = read("status");
    let field = |key: &str| {
        let line = status.lines().find(|line| line.starts_with(key)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    };
    Usage {
        heap_bytes,
        private_kib: field("RssAnon:"),
        threads: field("Threads:"),
        descriptors: std::fs::read_dir(rank.proc("fd")).unwrap().count(),
        memory_files: read("maps").matches("memfd:").count(),
    }
}

#[test]
fn memory_threads_and_descriptors_stay_flat() {
    let seconds = std::env::var("BATCHLINE_SOAK_SECONDS").map_or(2, |text| text.parse().unwrap());
    let mut watchdog = crate::common::watchdog();
    let mut ranks = Job::new().joined(4);
    for _ in 0..WARM_UP_ROUNDS {
        all(&mut ranks, "train");
    }
    let before: Vec<_> = ranks.iter_mut().map(usage).collect();

    let (start, mut rounds) = (Instant::now(), 0);
    while start.elapsed() < Duration::from_secs(seconds) {
        drop(std::mem::replace(&mut watchdog, crate::common::watchdog()));
        all(&mut ranks, "train");
        rounds += 1;
        // A light load, so that a long soak can share a machine.
        std::thread::sleep(Duration::from_millis(100));
    }
    for (before, after) in before.into_iter().zip(ranks.iter_mut().map(usage)) {
        println!("{rounds} rounds: {before:?} -> {after:?}");
        assert!(after.heap_bytes <= before.heap_bytes + HEAP_SLACK);
        assert!(after.private_kib <= before.private_kib + RESIDENT_SLACK_KIB);
        assert_eq!(
            (after.threads, after.descriptors, after.memory_files),
            (before.threads, before.descriptors, before.memory_files)
        );
    }
}
