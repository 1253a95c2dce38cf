//! The worker that runs a batch's collator, and may call others to help with the rows.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::assembly::{Assembly, Filler};
use super::worker_state::WorkerState;
use crate::batch::{
    Assembler, Attempt, CollatorKeys, Counted, Counts, Lease, Place, Pool, ReturnQueue, Returnable,
    RowRunner, Stage, Ticket,
};
use crate::error::catch;
use crate::loader::cost::BatchCost;
use crate::sys::lend::{Loan, lend};
use crate::sys::lock::Lock;
use crate::{BoxError, Error, Result};

/// A [`Returnable`] of a collator's output. Hiding its type keeps the actors out of every user's compile times.
pub(crate) type Payload = Box<dyn Any + Send>;

pub(crate) fn unpack<T: 'static>(payload: Payload) -> Result<Returnable<T>> {
    Ok(*payload.downcast().map_err(|_| Error::config("wrong payload type"))?)
}

/// A dataset's `get`, its maps and its collator, with their types hidden.
pub(crate) type Collate = dyn Fn(&mut dyn Assembler) -> Result<Payload, BoxError> + Send + Sync;

/// The other workers.
pub(crate) trait Helpers: Sync {
    fn offer(&self, serial: u64, rows: Loan<WorkerState>);
    fn withdraw(&self, serial: u64);
}

/// What a worker needs to lead a batch.
pub(crate) struct Lead<'a> {
    pub(crate) collate: &'a Collate,
    pub(crate) pool: &'a Arc<Pool>,
    pub(crate) cost: &'a BatchCost,
    /// Whether `cost` should learn from this batch.
    pub(crate) is_typical: bool,
    pub(crate) helpers: Option<&'a dyn Helpers>,
}

/// A batch whose rows are all written.
pub(crate) struct Assembled {
    pub(crate) payload: Payload,
    pub(crate) indices: Vec<u64>,
    pub(crate) valid: Vec<bool>,
    /// The failures of the samples that were replaced.
    pub(crate) skipped: Vec<Error>,
    pub(crate) counts: Counts,
}

/// How a batch's rows were shared.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sharing {
    pub(crate) was_offered: bool,
    pub(crate) helpers_worked: Duration,
    pub(crate) lead_waited: Duration,
}

impl Lead<'_> {
    pub(crate) fn assemble(
        &self,
        assembly: Assembly<'_>,
        worker: &mut WorkerState,
        ticket: &mut Ticket,
    ) -> (Result<Assembled>, Sharing) {
        let rows = &assembly.work.rows;
        worker.activity.start_sample(rows.indices[0]);
        worker.activity.stage.enter(Stage::Collate);
        let (filler, sharing) = (assembly.enlist(worker), Sharing::default());
        let mut leading = Leading {
            lead: self,
            filler,
            ticket,
            valid: None,
            seen: 0,
            sharing,
            is_pilot: self.is_typical && self.cost.sharers().is_none(),
            counts: Counts::from_iter(rows.flaw.map(|flaw| (Counted::Flaw(flaw), 1))),
        };
        let payload = catch(|| {
            leading.filler.worker.warmer.start(&*assembly.work.samples, &rows.indices);
            (self.collate)(&mut leading)
        });
        let Leading { valid, sharing, counts, .. } = leading;
        (worker.context.fetched, worker.context.in_hand) = (None, None);
        if payload.is_err() {
            worker.context.clear_scratch();
        }
        (finish(assembly, payload, valid, counts), sharing)
    }
}

fn finish(
    assembly: Assembly<'_>,
    payload: Result<Payload, BoxError>,
    valid: Option<Vec<bool>>,
    counts: Counts,
) -> Result<Assembled> {
    assembly.check()?;
    let (mut indices, planned) = (assembly.work.rows.indices, assembly.work.rows.valid);
    let payload = payload.map_err(|cause| Stage::Collate.failed_on(&indices, cause))?;
    // Padding repeats a sample that is charged where it counts.
    let charged = assembly.stand_ins.apply(&mut indices).filter(|&(row, _)| planned[row]);
    let skipped = charged.map(|(_, failure)| failure).collect();
    Ok(Assembled { payload, indices, valid: valid.unwrap_or(planned), skipped, counts })
}

struct Withdraw<'a>(Option<&'a dyn Helpers>, u64);

impl Drop for Withdraw<'_> {
    fn drop(&mut self) {
        self.0.inspect(|helpers| helpers.withdraw(self.1));
    }
}

struct Leading<'a> {
    lead: &'a Lead<'a>,
    filler: Filler<'a>,
    ticket: &'a mut Ticket,
    /// The mask, once it differs from the plan's, and the stand-ins that it reflects.
    valid: Option<Vec<bool>>,
    seen: u64,
    sharing: Sharing,
    /// The tuner waits for this batch's first row to learn whether rows are shared.
    is_pilot: bool,
    counts: Counts,
}

impl Leading<'_> {
    #[inline]
    fn update_valid(&mut self) {
        let Assembly { work, stand_ins, .. } = self.filler.assembly;
        if self.seen != stand_ins.tries() {
            self.seen = stand_ins.tries();
            stand_ins.invalidate(self.valid.get_or_insert_with(|| work.rows.valid.clone()));
        }
    }
}

impl RowRunner for Leading<'_> {
    fn run(&mut self, row: usize, attempt: &mut Attempt<'_>) -> Result<()> {
        if self.is_pilot {
            self.is_pilot = false;
            self.lead.cost.note_first_row();
        }
        self.filler.worker.warmer.reach(row);
        let written = self.filler.run(row, attempt);
        self.update_valid();
        written
    }
}

impl Assembler for Leading<'_> {
    fn indices(&self) -> &[u64] {
        &self.filler.assembly.work.rows.indices
    }

    fn valid(&self) -> &[bool] {
        self.valid.as_ref().unwrap_or(&self.filler.assembly.work.rows.valid)
    }

    fn reference(&self) -> Option<u64> {
        self.filler.assembly.work.rows.reference()
    }

    fn place(&self) -> Place {
        self.filler.assembly.work.place
    }

    fn keys(&self) -> CollatorKeys {
        let work = &self.filler.assembly.work;
        CollatorKeys { row: work.keys.row, batch: work.keys.batch.with(work.rows.positions[0]) }
    }

    fn lease(&mut self, bytes: usize) -> Result<Lease> {
        let stage = &self.filler.worker.activity.stage;
        stage.enter(Stage::Allocate);
        let lease = self.lead.pool.lease(bytes, self.ticket);
        stage.enter(Stage::Collate);
        lease
    }

    fn ticket(&mut self) -> &mut Ticket {
        self.ticket
    }

    fn returns(&self) -> &Arc<ReturnQueue> {
        &self.filler.worker.returns
    }

    fn counts(&mut self) -> &mut Counts {
        &mut self.counts
    }

    fn is_worth_sharing(&self) -> bool {
        self.lead.helpers.is_some() && self.indices().len() > 1 && self.lead.cost.is_costly()
    }

    fn share(&mut self, work: &(dyn Fn(&mut dyn RowRunner) + Sync)) -> Result<()> {
        let (assembly, helpers_worked) = (self.filler.assembly, Mutex::new(Duration::ZERO));
        let (serial, helpers) = (assembly.work.serial, self.lead.helpers);
        // Whoever runs out of rows first ends the offer, and so does a lead that panics.
        let offer_lasts = || Withdraw(helpers, serial);
        let help = |worker: &mut WorkerState| {
            let _offer = offer_lasts();
            let since = Instant::now();
            // The row that a helper leaves unwritten must not be delivered.
            let helped = catch_unwind(AssertUnwindSafe(|| work(&mut assembly.enlist(worker))));
            if let Err(panic) = helped {
                let cause = Error::from_panic(&*panic).into();
                assembly
                    .fail(usize::MAX, Stage::Collate.failed_on(&assembly.work.rows.indices, cause));
            }
            (worker.context.fetched, worker.context.in_hand) = (None, None);
            *helpers_worked.locked() += since.elapsed();
        };
        if self.lead.is_typical {
            self.lead.cost.note_shape(self.indices().len(), self.ticket.bytes());
        }
        let finished = lend(&help, |loan| {
            let _offer = offer_lasts();
            helpers.inspect(|helpers| helpers.offer(serial, loan));
            work(self);
            // If a helper is stuck, the watchdog should name its sample.
            self.filler.worker.activity.stage.enter(Stage::Idle);
            Instant::now()
        });
        self.filler.worker.activity.stage.enter(Stage::Collate);
        self.sharing.was_offered = true;
        self.sharing.lead_waited += finished.elapsed();
        self.sharing.helpers_worked += helpers_worked.into_inner().unwrap_or_default();
        self.update_valid();
        assembly.check()
    }

    fn stand_ins(&self) -> u64 {
        self.filler.assembly.stand_ins.tries()
    }

    fn rewind(&mut self) -> Result<()> {
        self.filler.assembly.check()?;
        let fetched = self.filler.assembly.refetch(self.filler.worker);
        self.filler.worker.activity.stage.enter(Stage::Collate);
        fetched
    }
}
