//! Whole jobs under random settings and faults, against a single-threaded model.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use batchline::batch::{Rows, Stack, bf16};
use batchline::dataset::{Context, Fetch, Zip};
use batchline::sampler::{EpochSpec, IndexBatch};
use batchline::{Array, Batch, BoxError, Collator, Dataset, KeyedRng, Loader, State, Topology};
use futures_util::{FutureExt, StreamExt};

use crate::common::for_each_seed;
use crate::copies::Copies;
use crate::resume::{SAMPLERS, is_elastic, sampler, through_json};
use crate::support::{jitter, numbers};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Get,
    Map,
    /// In the first collator of a tuple, or in its last.
    Row,
    LastRow,
}

#[derive(Debug)]
struct Job {
    seed: u64,
    len: u64,
    sampler: usize,
    drop_last: bool,
    fetches: bool,
    /// Whether rows cost enough for workers to share a batch.
    is_costly: bool,
    accumulates: bool,
    /// Each bad sample, where it fails, and whether by a panic.
    faults: Vec<(u64, Stage, bool)>,
    budget: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
struct Layout {
    world: u32,
    batch_size: usize,
    /// The batches in an optimizer step.
    accumulate: u32,
}

type Payload = (Array<u64>, Array<bf16>, Array<u64>);

/// A row as planned: index, position and validity.
type Row = (u64, u64, bool);

impl Job {
    fn random(seed: u64, rng: &mut KeyedRng) -> Self {
        let longest = if rng.chance(0.1) { 400 } else { 60 };
        let len = 24 + rng.below(longest);
        let stages = [Stage::Get, Stage::Map, Stage::Row, Stage::LastRow];
        Self {
            seed,
            len,
            sampler: rng.below(SAMPLERS as u64) as usize,
            drop_last: rng.chance(0.3),
            fetches: rng.chance(0.4),
            is_costly: rng.chance(0.05),
            accumulates: rng.chance(0.3),
            faults: (0..rng.below(4))
                .map(|_| (rng.below(len), stages[rng.below(4) as usize], rng.chance(0.3)))
                .collect(),
            budget: rng.chance(0.6).then(|| rng.below(5)),
        }
    }

    fn pass_through(&self, stage: Stage, index: u64) -> Result<(), BoxError> {
        jitter();
        if self.is_costly && stage == Stage::Row {
            std::thread::sleep(Duration::from_micros(700));
        }
        match self.faults.iter().find(|fault| (fault.0, fault.1) == (index, stage)) {
            // Unlike `panic!`, this prints nothing.
            Some((.., true)) => std::panic::resume_unwind(Box::new("staged")),
            Some(_) => Err("staged".into()),
            None => Ok(()),
        }
    }

    fn is_bad(&self, index: u64) -> bool {
        self.faults.iter().any(|fault| fault.0 == index)
    }

    /// The model: a rank that accumulates takes the batches of several plain ranks in turn.
    fn model(&self, layout: Layout, rank: u32, epoch: u64, position: usize) -> Vec<Vec<Row>> {
        let plain = Layout { world: layout.world * layout.accumulate, accumulate: 1, ..layout };
        let of_turn = |turn| self.plain_model(plain, turn * layout.world + rank, epoch, position);
        let turns = Vec::from_iter((0..layout.accumulate).map(of_turn));
        (0..turns[0].len()).flat_map(|step| turns.iter().map(move |of| of[step].clone())).collect()
    }

    /// A rank's batches from `position` on. It deals elastic orders by itself.
    fn plain_model(&self, layout: Layout, rank: u32, epoch: u64, position: usize) -> Vec<Vec<Row>> {
        let plan_of = |spec: EpochSpec| -> Vec<Vec<Row>> {
            let spec = spec.with_seed(self.seed).with_epoch(epoch);
            let plan = sampler(self.sampler, self.len).plan(&spec).unwrap();
            let rows = |b: IndexBatch| {
                (0..b.valid().len())
                    .map(|r| (b.indices()[r], b.positions()[r], b.valid()[r]))
                    .collect()
            };
            (0..plan.steps()).map(|step| rows(plan.batch(step).unwrap())).collect()
        };
        if !is_elastic(self.sampler) {
            let spec = EpochSpec::new(self.len)
                .with_topology(Topology::new(rank, layout.world).unwrap())
                .with_batch_size(layout.batch_size)
                .with_drop_last(self.drop_last);
            return plan_of(spec).split_off(position);
        }
        let order = plan_of(EpochSpec::new(self.len).with_batch_size(1000)).concat();
        let (mut left, world) = (order[position..].to_vec(), layout.world as usize);
        let pads = matches!(self.sampler, 1 | 2);
        let padding = order.iter().map(|&(index, at, _)| (index, at + order.len() as u64, false));
        left.extend(padding.take(if pads { (world - left.len() % world) % world } else { 0 }));
        let mine: Vec<Row> = left.chunks_exact(world).map(|deal| deal[rank as usize]).collect();
        let kept = |batch: &&[Row]| !self.drop_last || batch.len() == layout.batch_size;
        mine.chunks(layout.batch_size).filter(kept).map(<[Row]>::to_vec).collect()
    }
}

/// With the batches whose fetch has just failed.
struct Samples(Arc<Job>, Option<Mutex<HashSet<Vec<u64>>>>);

impl Dataset for Samples {
    type Item = u64;

    fn len(&self) -> u64 {
        self.0.len
    }

    fn get(&self, index: u64) -> Result<u64, BoxError> {
        self.0.pass_through(Stage::Get, index).map(|()| index)
    }

    fn get_with(&self, index: u64, context: &mut Context) -> Result<u64, BoxError> {
        assert_eq!(context.take_fetched(), self.0.fetches.then_some(index));
        self.get(index)
    }

    fn fetch(&self, indices: &[u64]) -> Option<Fetch> {
        let indices = self.0.fetches.then(|| indices.to_vec())?;
        let fails =
            self.1.as_ref().is_some_and(|failed| failed.lock().unwrap().insert(indices.clone()));
        Some(Fetch::samples(async move {
            jitter();
            tokio::task::yield_now().await;
            if fails { Err("503".into()) } else { Ok(indices) }
        }))
    }
}

/// Writes each sample's values into a row, and fails at its stage.
struct Writer(Arc<Job>, Stage);

impl Collator<[u64; 4]> for Writer {
    type Output = Array<u64>;

    fn collate(&self, rows: &mut Rows<'_, [u64; 4]>) -> Result<Array<u64>, BoxError> {
        let mut array = rows.recycled(&[rows.len(), 4])?;
        rows.fill(array.rows_mut(), |row, values, _| {
            row.copy_from_slice(&values);
            self.0.pass_through(self.1, values[0])
        })?;
        Ok(array)
    }
}

fn start(
    job: &Arc<Job>,
    layout: Layout,
    rank: u32,
    state: Option<State>,
    rng: &mut KeyedRng,
) -> Loader<Payload> {
    let is_flaky = rng.chance(0.2);
    let samples = Samples(Arc::clone(job), is_flaky.then(Mutex::default));
    let mut builder = Loader::builder(Zip::new(samples, numbers(job.len)).unwrap())
        .sampler(sampler(job.sampler, job.len))
        .batch_size(layout.batch_size)
        .drop_last(job.drop_last)
        .seed(job.seed)
        .memory_limit(rng.below(1000) as usize)
        .lazy_epochs(rng.chance(0.2))
        .retry_fetches(is_flaky.into(), Duration::ZERO)
        .resume(state);
    builder = match rng.chance(0.2) {
        true => (builder.data_parallel(rank, layout.world))
            .topology(Topology::new(2 * rank + 1, 2 * layout.world).unwrap()),
        false => builder.topology(Topology::new(rank, layout.world).unwrap()),
    };
    // What is not set is tuned.
    if rng.chance(0.8) {
        let most = if rng.chance(0.1) { 32 } else { 4 };
        builder = builder.workers(1 + rng.below(most) as usize);
    }
    if rng.chance(0.8) {
        builder = builder.prefetch(1 + rng.below(6) as usize);
    }
    if rng.chance(0.8) {
        builder = builder.fetch_ahead(rng.below(4) as usize);
    }
    if job.accumulates {
        builder = builder.accumulate(layout.accumulate as usize);
    }
    if let Some(budget) = job.budget {
        builder = builder.skip_bad_samples(budget);
    }
    let in_map = Arc::clone(job);
    let builder = builder.try_map(move |(index, zipped), context| {
        in_map.pass_through(Stage::Map, index)?;
        let values = [index, context.position(), context.epoch(), context.rng().next_u64()];
        Ok((values, bf16::from_bits(zipped as u16), values))
    });
    let writer = |stage| Writer(Arc::clone(job), stage);
    let builder = builder.collate((writer(Stage::Row), Stack::new(), writer(Stage::LastRow)));
    let builder = builder.try_map_batch(|payload, rows| {
        assert_eq!(payload.0[2], rows.epoch());
        Ok(payload)
    });
    if rng.chance(0.3) { builder.prefetch_to(Copies).build() } else { builder.build() }.unwrap()
}

/// The value that each epoch and position drew, wherever and whenever that was.
type Draws = std::collections::HashMap<(u64, u64), u64>;

fn check_batch(job: &Job, batch: &Batch<Payload>, planned: &[Row], epoch: u64, draws: &mut Draws) {
    assert_eq!((batch.epoch(), batch.0.shape()), (epoch, &[planned.len(), 4][..]));
    assert_eq!(batch.0, batch.2);
    for (row, &(index, position, valid)) in planned.iter().enumerate() {
        let (held, values) = (batch.indices()[row], batch.0.row(row));
        assert_eq!(u64::from(batch.1[row].to_bits()), held);
        assert!(!job.is_bad(held) && (held == index || job.is_bad(index)));
        assert_eq!(batch.valid()[row], valid && !job.is_bad(index));
        assert_eq!(values[..3], [held, position, epoch]);
        assert_eq!(*draws.entry((epoch, position)).or_insert(values[3]), values[3]);
    }
}

/// Reads up to `wanted` batches of the next pass, and gives the states after optimizer steps.
fn read_pass(
    job: &Job,
    loader: &mut Loader<Payload>,
    (epoch, planned): (u64, &[Vec<Row>]),
    wanted: usize,
    draws: &mut Draws,
    rng: &mut KeyedRng,
) -> Vec<State> {
    let mut pass = loader.epoch().into_iter();
    assert_eq!(
        (pass.get_ref().number(), pass.get_ref().remaining()),
        (epoch, planned.len() as u64)
    );
    let (mut states, mut left) = (Vec::new(), job.budget.unwrap_or(0) as usize);
    for rows in planned.iter().take(wanted) {
        let before = pass.get_ref().loader().state();
        let polled = rng.chance(0.5).then(|| pass.get_mut().next().now_or_never()).flatten();
        let result = polled.unwrap_or_else(|| pass.next()).expect("the epoch ended early");
        let charged = |row: &&Row| job.is_bad(row.0) && (row.2 || job.budget.is_none());
        let bad: Vec<_> = rows.iter().filter(charged).collect();
        if let Some(fatal) = bad.get(left) {
            // Without a budget, the first collator to meet a bad sample ends the batch.
            let is_early =
                |row: &&&Row| job.faults.iter().any(|f| f.0 == row.0 && f.1 != Stage::LastRow);
            let early = bad.iter().find(is_early).filter(|_| job.budget.is_none());
            assert_eq!(result.unwrap_err().sample(), Some(early.unwrap_or(fatal).0));
            assert!(pass.next().is_none());
            assert_eq!(pass.get_ref().loader().state(), before);
            return states;
        }
        left -= bad.len();
        let batch = result.unwrap();
        check_batch(job, &batch, rows, epoch, draws);
        states.extend(batch.ends_optimizer_step().then(|| batch.state()));
    }
    assert!(wanted < planned.len() || pass.next().is_none());
    states
}

/// A job that is stopped and resumed from a saved state three times.
fn simulate(seed: u64) {
    let rng = &mut KeyedRng::new(seed);
    let job = Arc::new(Job::random(seed, rng));
    let random_layout = |rng: &mut KeyedRng| {
        let world = 1 + rng.below(4) as u32;
        let accumulate = if job.accumulates { 1 + rng.below((4 / world).into()) as u32 } else { 1 };
        Layout { world, accumulate, batch_size: 1 + rng.below(6) as usize }
    };
    let (mut layout, mut draws) = (random_layout(rng), Draws::new());
    let (mut state, mut epoch, mut position) = (None::<State>, 0, 0);
    for _ in 0..3 {
        if is_elastic(job.sampler) || position == 0 {
            layout = random_layout(rng);
        }
        let wanted = [rng.below(12), rng.below(12)].map(|n| if n > 8 { 999 } else { n as usize });
        let mut reached: Vec<Vec<State>> = Vec::new();
        for rank in 0..layout.world {
            let mut loader = start(&job, layout, rank, state.as_ref().map(through_json), rng);
            let planned = job.model(layout, rank, epoch, position);
            reached.push(read_pass(
                &job,
                &mut loader,
                (epoch, &planned),
                wanted[0],
                &mut draws,
                rng,
            ));
            let planned = job.model(layout, rank, epoch + 1, 0);
            read_pass(&job, &mut loader, (epoch + 1, &planned), wanted[1], &mut draws, rng);
        }
        // The checkpoint is the last step of the first pass that all ranks finished.
        let steps = reached.iter().map(Vec::len).min().unwrap();
        assert!(reached.iter().all(|states| states[..steps] == reached[0][..steps]));
        if steps == 0 {
            continue;
        }
        state = Some(reached[0][steps - 1].clone());
        let batches = steps * layout.accumulate as usize;
        if batches == job.model(layout, 0, epoch, position).len() {
            (epoch, position) = (epoch + 1, 0);
        } else if is_elastic(job.sampler) {
            position += batches * layout.batch_size * layout.world as usize;
        } else {
            position += steps;
        }
    }
}

#[test]
fn random_jobs_with_faults_match_the_model() {
    for_each_seed("0..300", simulate);
}
