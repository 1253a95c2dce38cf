//! Making one batch: loading its samples for the collator, and replacing the bad ones.

use std::sync::Arc;

use super::messages::{Contents, Loaded, Payload, Reply, RunningFetch};
use super::monitor::{Activity, Stage};
use super::pipeline::Shared;
use super::recipe::BadSamples;
use super::source::Load;
use super::warmer::Warmer;
use crate::batch::{Bin, Lease, RowSource, Ticket, WriteRow};
use crate::dataset::{Context, Fetched};
use crate::error::catch;
use crate::rng::{Key, Purpose};
use crate::sampler::{IndexBatch, Pass};
use crate::{BoxError, Error, KeyedRng, Result};

const STAND_IN_TRIES: u64 = 16;
const INDICES_SHOWN: usize = 256;

/// A row whose own sample failed.
struct Replaced {
    row: usize,
    stand_in: u64,
    tries: u64,
    failure: Error,
    /// Padding repeats a sample that is charged where it counts.
    charged: bool,
}

/// What a loader actor keeps from one batch to the next.
pub(super) struct Desk {
    context: Context,
    warmer: Warmer,
    bin: Arc<Bin>,
}

impl Desk {
    pub(super) fn new() -> Self {
        Self { context: Context::new(), warmer: Warmer::default(), bin: Arc::default() }
    }
}

/// One batch in the making.
pub(super) struct Assembly<'a> {
    shared: &'a Shared,
    activity: &'a Activity,
    context: &'a mut Context,
    warmer: &'a mut Warmer,
    bin: &'a Arc<Bin>,
    pass: &'a Pass,
    batch: IndexBatch,
    /// Empty if the dataset fetched nothing.
    fetched: Vec<Fetched>,
    ticket: Ticket,
    reply: &'a mut Reply,
    sample_key: Key,
    row_key: Key,
    rng: KeyedRng,
    replaced: Vec<Replaced>,
    /// Kept here too, so that a collator cannot swallow it.
    failure: Option<Error>,
}

impl<'a> Assembly<'a> {
    #[expect(clippy::too_many_arguments, reason = "one caller, which hands over a job's parts")]
    pub(super) fn new(
        shared: &'a Shared,
        activity: &'a Activity,
        Desk { context, warmer, bin }: &'a mut Desk,
        pass: &'a Pass,
        batch: IndexBatch,
        fetched: Vec<Fetched>,
        ticket: Ticket,
        reply: &'a mut Reply,
    ) -> Self {
        (context.epoch, context.reference) = (pass.spec.epoch(), batch.reference());
        Self {
            sample_key: pass.spec.key(Purpose::Sample),
            row_key: pass.spec.key(Purpose::Row),
            rng: pass.spec.key(Purpose::Batch).with(batch.positions[0]).rng(),
            replaced: Vec::new(),
            failure: None,
            shared,
            activity,
            context,
            warmer,
            bin,
            pass,
            batch,
            fetched,
            ticket,
            reply,
        }
    }

    pub(super) fn collate(mut self) -> Result<Loaded> {
        let shared = self.shared;
        self.activity.start_sample(self.batch.indices[0]);
        self.activity.enter(Stage::Collate);
        let payload = catch(|| {
            self.warmer.start(&*shared.catalog, &self.batch.indices);
            (shared.collate)(&mut self)
        });
        self.context.fetched = None;
        if payload.is_err() {
            self.context.clear_scratch();
        }
        if let Some(failure) = self.failure {
            return Err(failure);
        }
        let IndexBatch { mut indices, valid, .. } = self.batch;
        let payload = payload.map_err(|cause| batch_failure(Stage::Collate, &indices, cause))?;
        self.replaced.iter().for_each(|replaced| indices[replaced.row] = replaced.stand_in);
        let skipped = self.replaced.into_iter().filter(|r| r.charged).map(|r| r.failure).collect();
        let (contents, _ready) = (Contents::OnHost(payload), shared.monitor.mark_ready());
        Ok(Loaded {
            contents,
            indices,
            valid,
            skipped,
            ticket: self.ticket,
            bin: Arc::downgrade(self.bin),
            _ready,
        })
    }

    #[inline(always)]
    fn start_row(&mut self, row: usize) {
        let replaced = self.replaced.iter().find(|replaced| replaced.row == row);
        self.context.index = replaced.map_or(self.batch.indices[row], |r| r.stand_in);
        self.context.position = self.batch.positions[row];
        self.context.fetched = self.fetched.get_mut(row).and_then(Option::take);
        self.activity.start_sample(self.context.index);
    }

    /// Chooses the next stand-in for a row that failed, or gives up on the batch.
    #[cold]
    fn replace(&mut self, row: usize, cause: BoxError) -> Result<()> {
        // Whatever failed may have left the scratch space half written.
        self.context.clear_scratch();
        let at = match self.replaced.iter().position(|replaced| replaced.row == row) {
            Some(at) => at,
            None => {
                let index = self.batch.indices[row];
                let (stage, sample) = (self.activity.stage(), self.shared.catalog.describe(index));
                let failure = Error::wrap(format!("{} failed on {sample}", stage.name()), cause);
                let failure = failure.with_sample(index);
                if matches!(self.shared.limits.bad_samples, BadSamples::Refuse) {
                    return Err(failure);
                }
                let charged = std::mem::replace(&mut self.batch.valid[row], false);
                self.replaced.push(Replaced { row, stand_in: index, tries: 0, failure, charged });
                self.replaced.len() - 1
            }
        };
        let replaced = &mut self.replaced[at];
        if replaced.tries == STAND_IN_TRIES {
            let note = format!("{STAND_IN_TRIES} stand-ins in a row were bad too");
            return Err(replaced.failure.clone().context(note));
        }
        let key = self.pass.spec.key(Purpose::StandIn).with(self.batch.positions[row]);
        let rng = &mut key.with(replaced.tries).rng();
        replaced.stand_in = self.pass.plan.stand_in(&self.batch, replaced.tries, rng);
        replaced.tries += 1;
        let stand_in = replaced.stand_in;
        self.fetch_stand_in(row, stand_in)
            .map_err(|cause| batch_failure(Stage::Fetch, &[stand_in], cause))
    }

    fn fetch_stand_in(&mut self, row: usize, index: u64) -> Result<(), BoxError> {
        let Shared { catalog, runtime, .. } = self.shared;
        self.activity.start_sample(index);
        self.activity.enter(Stage::Fetch);
        let entered = runtime.enter();
        let fetch = catch(|| Ok(catalog.fetch(&[index])))?;
        drop(entered);
        if let Some(fetch) = fetch {
            let mut fetched = RunningFetch::spawn(runtime, fetch, 1).wait(self.reply)?;
            self.fetched.resize_with(self.batch.indices.len(), || None);
            self.fetched[row] = fetched.pop().flatten();
        }
        Ok(())
    }
}

/// The failure of a stage that works on a whole batch.
pub(super) fn batch_failure(stage: Stage, indices: &[u64], cause: BoxError) -> Error {
    let shown = &indices[..indices.len().min(INDICES_SHOWN)];
    let more = if shown.len() < indices.len() { " and more" } else { "" };
    Error::wrap(format!("{} failed on samples {shown:?}{more}", stage.name()), cause)
}

/// An assembly together with the type of its samples.
pub(super) struct Typed<'a, 'b, Item> {
    pub(super) assembly: &'a mut Assembly<'b>,
    pub(super) load: &'a Load<Item>,
}

impl<Item> Typed<'_, '_, Item> {
    #[inline]
    fn write_or_replace(
        &mut self,
        row: usize,
        loaded: &mut Option<Item>,
        write: &mut WriteRow<'_, Item>,
    ) -> Result<()> {
        let assembly = &mut *self.assembly;
        if loaded.is_none() {
            assembly.warmer.reach(row);
        }
        loop {
            assembly.ticket.check_wanted()?;
            assembly.start_row(row);
            let Assembly { context, activity, sample_key, row_key, .. } = assembly;
            let before_write = |context: &mut Context| {
                // A stream of its own, so that it is the same whether or not the collator
                // collected the samples first.
                context.rekey(*row_key);
                activity.enter(Stage::Row);
            };
            let written = catch(|| match loaded.take() {
                Some(item) => {
                    before_write(context);
                    write(item, context)
                }
                None => {
                    context.rekey(*sample_key);
                    (self.load)(context, activity, &before_write, write)
                }
            });
            match written {
                Ok(()) => return Ok(()),
                Err(cause) => assembly.replace(row, cause)?,
            }
        }
    }
}

impl<Item> RowSource<Item> for Typed<'_, '_, Item> {
    fn indices(&self) -> &[u64] {
        &self.assembly.batch.indices
    }

    fn valid(&self) -> &[bool] {
        &self.assembly.batch.valid
    }

    fn reference(&self) -> Option<u64> {
        self.assembly.batch.reference()
    }

    fn rng(&mut self) -> &mut KeyedRng {
        &mut self.assembly.rng
    }

    fn lease(&mut self, bytes: usize) -> Result<Lease> {
        self.assembly.shared.pool.lease(bytes, &mut self.assembly.ticket)
    }

    fn used_payload(&mut self) -> Option<Payload> {
        self.assembly.bin.take()
    }

    fn write(
        &mut self,
        row: usize,
        mut loaded: Option<Item>,
        write: &mut WriteRow<'_, Item>,
    ) -> Result<()> {
        let written = self.write_or_replace(row, &mut loaded, write);
        self.assembly.activity.enter(Stage::Collate);
        written.inspect_err(|error| {
            self.assembly.failure.get_or_insert_with(|| error.clone());
        })
    }
}
