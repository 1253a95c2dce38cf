//! Streams under random settings and faults, resumed after every step on other ranks and workers,
//! against the model.

use std::io::BufRead;

use batchline::batch::{Collect, Rows};
use batchline::device::OnHost;
use batchline::import::{Import, ShardFormat};
use batchline::loader::Builder;
use batchline::{
    Array, Batch, BoxError, Bytes, Collator, KeyedRng, Loader, Node, Result, Shards, State,
};

use crate::common::for_each_seed;
use crate::copies::Copies;
use crate::model::{self, BREAKS_THE_SHARD, FAILS_IN_BATCH, FAILS_IN_FILTER, Row, Stream};
use crate::{Folder, on_ranks, through_json, without_hints};

struct Lines;

impl ShardFormat for Lines {
    type Item = Vec<u32>;

    fn split(
        &self,
        shard: &mut dyn BufRead,
        record: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<(), BoxError> {
        shard.split(b'\n').try_for_each(|line| match line? {
            line if line[0] == BREAKS_THE_SHARD => Err("broken".into()),
            line => Ok(record(&line)?),
        })
    }

    fn decode(&self, record: Bytes) -> Result<Vec<u32>, BoxError> {
        Ok(model::tokens(str::from_utf8(&record)?))
    }
}

/// Each row's tokens with what it drew, and the rows' lengths.
type Payload = (Vec<(Vec<u32>, u64)>, Array<u64>);

/// The last collator of a tuple, whose bad rows the first has already taken.
struct Lengths;

impl Collator<Vec<u32>> for Lengths {
    type Output = Array<u64>;

    fn collate(&self, rows: &mut Rows<'_, Vec<u32>>) -> Result<Array<u64>, BoxError> {
        let mut lens = rows.recycled(&[rows.len()])?;
        rows.fill(lens.iter_mut(), |len, tokens, _| {
            **len = tokens.len() as u64;
            if is_bad(&tokens) { Err("in a collator".into()) } else { Ok(()) }
        })?;
        Ok(lens)
    }
}

struct Job {
    stream: Stream,
    shards: Shards<Vec<u32>>,
    /// Optimizer steps in an epoch; `None` for single passes.
    steps: Option<u64>,
    accumulate: usize,
    drop_last: bool,
}

#[derive(Clone, Copy, Debug)]
struct Layout {
    batch_size: usize,
    workers: usize,
    prefetch: usize,
    /// Whether bad rows get as far as the collators.
    fails_late: bool,
    has_device: bool,
}

fn random_stream(seed: u64, rng: &mut KeyedRng) -> Stream {
    let faults = [0.0, 0.1][rng.below(2) as usize];
    let mut shards = Vec::from_iter((0..1 + rng.below(7)).map(|shard| {
        let len = [0, 1, 5, 25][rng.below(4) as usize];
        Vec::from_iter((0..rng.below(len + 1)).map(|record| {
            let kinds = [FAILS_IN_FILTER, FAILS_IN_FILTER, FAILS_IN_BATCH, BREAKS_THE_SHARD];
            let kind = if rng.chance(faults) { kinds[rng.below(4) as usize] } else { b'g' };
            format!("{}{shard}.{record}{}", kind as char, "x".repeat(rng.below(9) as usize))
        }))
    }));
    // Whatever the filters draw, something is left.
    shards[0].splice(..0, (0..24).map(|record| format!("g{record}")));
    Stream {
        seed,
        lanes: 1 + rng.below(shards.len() as u64),
        window: [0, 1, 2, 5, 100][rng.below(5) as usize],
        window_bytes: [30, 1 << 20][rng.below(2) as usize],
        filters: rng.chance(0.5),
        multiplies: rng.chance(0.4),
        row_len: rng.chance(0.4).then(|| 3 + rng.below(14) as usize),
        shards,
    }
}

/// Whether a row fails in its batch.
fn is_bad(tokens: &[u32]) -> bool {
    tokens[0] == u32::from(FAILS_IN_BATCH)
}

impl Job {
    fn stages(&self) -> Builder<Vec<u32>> {
        let mut builder = Loader::from_shards(self.shards.clone());
        if self.stream.filters {
            builder = builder.filter(|tokens, rng| {
                if tokens[0] == u32::from(FAILS_IN_FILTER) {
                    std::panic::resume_unwind(Box::new("in the filter"));
                }
                model::keeps(rng)
            });
        }
        if self.stream.multiplies {
            builder = builder.flat_map(|tokens, rng| model::multiply(&tokens, rng));
        }
        match self.stream.row_len {
            Some(row_len) => builder.pack_tokens(row_len).map(|row, _| row.tokens().to_vec()),
            None => builder,
        }
    }

    fn loader(&self, node: &Node, layout: Layout, state: Option<State>) -> Loader<Payload> {
        let Stream { seed, lanes, window, window_bytes, .. } = self.stream;
        let builder = self.stages().try_map(move |tokens, context| {
            if is_bad(&tokens) && !layout.fails_late {
                return Err("in a map".into());
            }
            Ok(((tokens.clone(), context.rng().next_u64()), tokens))
        });
        let builder = (builder.seed(seed).lanes(lanes).shuffle_window(window))
            .shuffle_bytes(window_bytes)
            .topology(node.topology())
            .batch_size(layout.batch_size)
            .accumulate(self.accumulate)
            .drop_last(self.drop_last)
            .workers(layout.workers)
            .prefetch(layout.prefetch)
            .skip_bad_samples(u64::MAX)
            .resume(state);
        let builder = match self.steps {
            Some(steps) => builder.steps_per_epoch(steps * self.accumulate as u64),
            None => builder.single_pass(node),
        };
        let builder = builder.collate((Collect::new(), Lengths));
        match layout.has_device {
            true => builder
                .map_batch(|(rows, lens), _| (OnHost(rows), lens))
                .prefetch_to(Copies)
                .build(),
            false => builder.build(),
        }
        .unwrap()
    }

    fn lanes(&self, epoch: u64) -> (Vec<Vec<Row>>, u64) {
        let (epoch, turns) = (self.steps.is_none().then_some(epoch), 150);
        let lanes = (0..self.stream.lanes).map(|lane| self.stream.lane(lane, epoch, turns));
        let (lanes, failures): (_, Vec<_>) = lanes.unzip();
        (lanes, failures.iter().sum())
    }

    /// `wanted` has this rank's rows, or for an endless stream those of all ranks.
    fn check(&self, batch: &Batch<Payload>, wanted: &mut Vec<(u64, Row)>, epoch_start: u64) {
        assert!(batch.0.iter().map(|row| row.0.len() as u64).eq(batch.1.iter().copied()));
        for ((&index, &valid), (tokens, draw)) in
            batch.indices().iter().zip(batch.valid()).zip(&batch.0)
        {
            assert!(!is_bad(tokens));
            if valid {
                let is_it = |(position, row): &(u64, Row)| {
                    (row.index, &row.tokens) == (index, tokens)
                        && self.stream.draw(batch.epoch(), position - epoch_start) == *draw
                };
                let at = wanted.iter().position(is_it).expect("a row that the model lacks");
                assert!(self.steps.is_some() || wanted[..at].iter().all(|it| is_bad(&it.1.tokens)));
                wanted.remove(at);
            }
        }
    }
}

fn simulate(seed: u64) {
    let (rng, folder) = (&mut KeyedRng::new(seed), Folder::new());
    let stream = random_stream(seed, rng);
    for (number, shard) in stream.shards.iter().enumerate() {
        folder.write(
            &format!("{number}"),
            String::from_iter(shard.iter().map(|it| format!("{it}\n"))),
        );
    }
    let job = Job {
        shards: Shards::with_format(Import::new(folder.path("")), Lines).unwrap(),
        steps: rng.chance(0.5).then(|| 1 + rng.below(5)),
        accumulate: 1 + usize::from(rng.chance(0.25)),
        drop_last: rng.chance(0.2),
        stream,
    };
    let (mut lanes, mut failures) = job.lanes(0);
    // An endless lane without samples is an error, and so is a pass without a step.
    if job.steps.is_some() && lanes.iter().any(|lane| lane.len() < 150) {
        return;
    }
    let (mut state, mut epoch, mut taken) = (None::<State>, 0, vec![0; lanes.len()]);
    let (mut position, mut epoch_start, mut skipped) = (0, 0, Some(0));
    while epoch < 2 && taken.iter().all(|&rows| rows < 100) {
        let (world, batch_size) = (1 + rng.below(4) as usize, 1 + rng.below(3) as usize);
        let (workers, prefetch) = (
            if rng.chance(0.05) { 32 } else { 1 + rng.below(3) as usize },
            1 + rng.below(4) as usize,
        );
        let (fails_late, has_device) = (rng.chance(0.5), rng.chance(0.3));
        let layout = Layout { batch_size, workers, prefetch, fails_late, has_device };
        let step_len = world * batch_size;

        // What the model gives for up to `count` optimizer steps of this epoch.
        let (count, mut wanted, mut has_ended) =
            ([1, 1, 1, 4][rng.below(4) as usize], Vec::new(), false);
        let first = position / (step_len * job.accumulate) as u64;
        for step in first..first + count {
            let mut after = taken.clone();
            let batches = Vec::from_iter(
                (0..job.accumulate).map(|_| model::deal(&lanes, &mut after, world, batch_size)),
            );
            let mut sizes = batches.iter().flatten().map(Vec::len);
            has_ended = match job.steps {
                Some(steps) => step >= steps,
                None if job.drop_last => sizes.any(|size| size < batch_size),
                None => sizes.all(|size| size == 0),
            };
            if has_ended {
                break;
            }
            (taken, position) = (after, position + (step_len * job.accumulate) as u64);
            wanted.extend(batches);
        }
        if has_ended && position == 0 {
            return;
        }

        let ranks = on_ranks(world as u32, |node| {
            let mut loader = job.loader(node, layout, state.clone());
            assert_eq!(loader.state().epoch(), epoch);
            let asked = wanted.len() + usize::from(has_ended);
            let batches =
                Vec::from_iter(loader.epoch().into_iter().take(asked).map(Result::unwrap));
            (batches, loader.state(), loader.stats().skipped())
        });
        for (step, mut wanted) in wanted.iter().cloned().enumerate() {
            if job.steps.is_some() {
                wanted = vec![wanted.concat()];
            }
            for (rank, (batches, ..)) in ranks.iter().enumerate() {
                let (batch, own) = (&batches[step], rank % wanted.len());
                assert_eq!(batch.state(), ranks[0].0[step].state());
                assert_eq!(batch.step(), first * job.accumulate as u64 + step as u64);
                assert_eq!(batch.ends_optimizer_step(), (step + 1) % job.accumulate == 0);
                assert!(batch.0.len() == batch_size || world == 1);
                job.check(batch, &mut wanted[own], epoch_start);
            }
            assert!(
                wanted.iter().flatten().all(|it| is_bad(&it.1.tokens)),
                "{wanted:?} are missing"
            );
            failures += wanted.concat().len() as u64;
        }
        assert!(ranks.iter().all(|rank| rank.0.len() == wanted.len()));

        let merged = State::merge(ranks.iter().map(|rank| through_json(&rank.1))).unwrap();
        let choices = [without_hints(&merged), ranks[world - 1].1.clone(), merged];
        state = Some(through_json(&choices[rng.below(3) as usize]));
        // Ranks that share a lane each count its failures.
        let is_counted_once = job.stream.lanes.is_multiple_of(world as u64);
        let counted = ranks.iter().map(|rank| rank.2).sum::<u64>();
        skipped = skipped.filter(|_| is_counted_once).map(|before| before + counted);

        if has_ended || job.steps.is_some_and(|steps| first + count >= steps) {
            if job.steps.is_some() {
                epoch_start += position;
            } else {
                assert!(job.drop_last || skipped.is_none_or(|skipped| skipped == failures));
                (lanes, failures) = job.lanes(epoch + 1);
                taken.fill(0);
            }
            (epoch, position, skipped) = (epoch + 1, 0, Some(0));
        }
    }
}

#[test]
fn random_streams_with_faults_match_the_model() {
    for_each_seed("0..300", simulate);
}
