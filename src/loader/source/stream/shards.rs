//! Shards as a stream's origin: which of them a lane reads, and what becomes of their damage.

use std::sync::Arc;

use super::block::{Block, Sample};
use super::origin::{Intake, Origin, Route};
use crate::batch::Mark;
use crate::dataset::Link;
use crate::import::{Records, SeekPoint, ShardSet, Start};
use crate::rng::{Key, Permutation, Purpose};
use crate::{ErrorKind, Result};

impl Origin for ShardSet {
    fn hashes(&self) -> Vec<u64> {
        Self::hashes(self).collect()
    }

    fn shard_name(&self, shard: usize) -> String {
        self.name(shard)
    }

    fn links(&self) -> &[Arc<Link>] {
        &self.links
    }

    fn describe(&self, index: u64) -> String {
        let (shard, record) = self.locate(index);
        format!("record {record} of {shard}")
    }

    /// Round after round of shuffled shards is dealt to the lanes in turn, so that over time each
    /// gets as many.
    fn feed(&self, route: &Route, mut mark: Mark, to: &mut dyn Intake) -> Result<()> {
        let count = self.len() as u64;
        loop {
            let dealt = mark.turn.saturating_mul(route.lanes).saturating_add(route.lane);
            if route.epoch.is_some() && dealt >= count {
                return Ok(());
            }
            let (round, at) = (route.epoch.unwrap_or(dealt / count), dealt % count);
            let order =
                |seed| Permutation::keyed(count, Key::new(Purpose::Shards, seed).with(round));
            let shard = route.seed.map_or(at, |seed| order(seed).get(at));
            feed_shard(self, shard as usize, mark, round, to)?;
            mark = Mark { turn: mark.turn.wrapping_add(1), ..Mark::default() };
        }
    }
}

fn feed_shard(
    set: &ShardSet,
    shard: usize,
    from: Mark,
    round: u64,
    to: &mut dyn Intake,
) -> Result<()> {
    let block_at = |mark: Mark| Block::empty(ShardSet::index(shard, mark.record), mark, round);
    let ([record, offset, number], mut next) = (from.seek, from);
    to.push(block_at(from))?;
    let (mut read, mut pushed) = (record, Ok(()));
    let start = Start { record, point: SeekPoint { offset, number } };
    let outcome = set.read(shard, start, &mut |records| {
        let Start { record, point: SeekPoint { offset, number } } = records.start;
        let passed = next.record.saturating_sub(records.first);
        read = records.first.saturating_add(records.entries.len() as u64);
        if read <= next.record {
            return Ok(());
        }
        next.seek = [record, offset, number];
        let block = fill(block_at(next), records, passed as usize, || set.name(shard));
        next.record = read;
        pushed = to.push(block);
        pushed.clone()
    });
    pushed?;
    match outcome.map_err(|error| error.context(set.name(shard))) {
        // What is no damage, such as an outage, could go otherwise on another rank or after a resume.
        Err(error)
            if matches!(error.kind(), ErrorKind::Data | ErrorKind::Limit | ErrorKind::Panic) =>
        {
            let mut block = block_at(next);
            // The damage has the number of the next record, and a resume may be past it.
            block.failures.extend((read == next.record).then_some((block.first, error)));
            to.push(block)
        }
        outcome => outcome,
    }
}

fn fill(mut block: Block, records: Records, passed: usize, name: impl Fn() -> String) -> Block {
    block.samples.reserve(records.entries.len() - passed);
    for ((at, entry), index) in records.entries.iter().enumerate().skip(passed).zip(block.first..) {
        match entry {
            Ok(range) => {
                let (at, bytes) = (at as u32, range.len() as u32);
                block.samples.push(Sample { index, holder: 0, at, units: 1, bytes });
            }
            Err(error) => {
                block.failures.push((index, error.clone().context(name()).with_sample(index)))
            }
        }
    }
    Block { holder: Arc::new(records), ..block }
}
