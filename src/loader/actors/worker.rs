//! A worker: jobs in, payloads out, help with another worker's rows, or a stream's chores.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::messages::{Contents, Loaded, Queue, Request};
use crate::Result;
use crate::batch::{Budget, Pool, Stage};
use crate::loader::assemble::{Assembled, Assembly, Collate, Failures, Helpers, Lead, WorkerState};
use crate::loader::cost::BatchCost;
use crate::loader::monitor::{Activity, Spent};
use crate::loader::queue::Task;
use crate::loader::threads::Spawner;
use crate::loader::wakeup::Wakeup;
use crate::sys::lend::Loan;
use crate::sys::usage::ThreadUsage;

/// Asking the system how a task's time divides takes a microsecond, so it is done this rarely.
const PROBE_INTERVAL: Duration = Duration::from_millis(1);

#[derive(Clone)]
pub(crate) struct Worker {
    pub(crate) queue: Arc<Queue>,
    pub(crate) collate: Arc<Collate>,
    pub(crate) failures: Failures,
    pub(crate) budget: Arc<Budget>,
    pub(crate) pool: Arc<Pool>,
    pub(crate) cost: Arc<BatchCost>,
    pub(crate) wakeup: Arc<Wakeup>,
    /// Whether there can be others to share rows with.
    pub(crate) has_peers: bool,
}

impl Helpers for Queue {
    fn offer(&self, serial: u64, rows: Loan<WorkerState>) {
        Queue::offer(self, serial, rows);
    }

    fn withdraw(&self, serial: u64) {
        Queue::withdraw(self, serial);
    }
}

/// Counts its worker out of the queue, however the thread ends.
struct Membership(Arc<Queue>);

impl Drop for Membership {
    fn drop(&mut self) {
        self.0.leave();
    }
}

impl Worker {
    /// Starts one more worker like this one.
    pub(crate) fn spawn(&self, spawner: &Spawner, number: usize) -> Result<Arc<Activity>> {
        let (worker, activity) = (self.clone(), Arc::<Activity>::default());
        self.queue.join();
        let (membership, own) = (Membership(Arc::clone(&self.queue)), Arc::clone(&activity));
        spawner.spawn(&format!("load-{number}"), move || {
            let _membership = membership;
            worker.run(&mut WorkerState::new(own));
        })?;
        Ok(activity)
    }

    fn run(&self, state: &mut WorkerState) {
        let (mut made, mut next_probe) = (None, Instant::now());
        while let Some(task) = self.queue.next(made.take()) {
            match task {
                Task::Make(request) => {
                    made = Some(request.work.serial);
                    self.make(request, state, &mut next_probe);
                }
                Task::Help(rows) => timed(state, &mut next_probe, |state| rows.call(state)),
                Task::Do(chore) => {
                    // If it is stuck, it is what holds up the oldest batch.
                    state.activity.start_batch(self.budget.oldest());
                    timed(state, &mut next_probe, |state| state.do_chore(chore));
                }
            }
        }
    }

    fn make(&self, request: Request, state: &mut WorkerState, next_probe: &mut Instant) {
        let Request { work, fetching, reply } = request;
        let (serial, rows, place) = (work.serial, work.rows.indices.len(), work.place);
        if self.budget.check_wanted(serial).is_err() {
            return;
        }
        let _span = tracing::debug_span!("batch", epoch = place.epoch, step = place.step).entered();
        let fetched = fetching.map_or(Ok(Vec::new()), |fetching| {
            let (activity, since) = (&state.activity, Instant::now());
            activity.start_batch(serial);
            activity.start_sample(work.rows.indices[0]);
            activity.stage.enter(Stage::Fetch);
            let fetched = fetching.wait(&work.rows.indices);
            activity.book(Spent { fetch: since.elapsed(), ..Spent::default() });
            fetched
        });
        let loaded = fetched.and_then(|fetched| {
            let (timer, mut ticket) = (Timer::start(next_probe), self.budget.ticket(serial));
            let helpers = self.has_peers.then_some(&*self.queue as &dyn Helpers);
            let (cost, is_typical) = (&*self.cost, self.cost.is_typical(rows));
            let lead =
                Lead { collate: &*self.collate, pool: &self.pool, cost, is_typical, helpers };
            let assembly = Assembly::new(work, fetched, &self.budget, &self.failures);
            let (assembled, sharing) = lead.assemble(assembly, state, &mut ticket);
            let memory = ticket.take_starved();
            let spent = timer.stop(memory + sharing.lead_waited);
            let Assembled { payload, indices, valid, skipped, counts } = assembled?;
            state.activity.book(Spent { memory, batches: 1, rows: rows as u64, ..spent });
            if is_typical {
                cost.note_work(spent.busy + sharing.helpers_worked, rows);
                cost.note_shape(if sharing.was_offered { rows } else { 1 }, ticket.bytes());
            }
            let (contents, _ready) = (Contents::OnHost(payload), self.wakeup.mark_ready());
            Ok(Loaded { contents, indices, valid, skipped, counts, ticket, _ready })
        });
        state.activity.stage.enter(Stage::Idle);
        let _ = reply.send(loaded);
        self.wakeup.batch_finished();
    }
}

fn timed(state: &mut WorkerState, next_probe: &mut Instant, work: impl FnOnce(&mut WorkerState)) {
    let timer = Timer::start(next_probe);
    work(state);
    state.activity.stage.enter(Stage::Idle);
    state.activity.book(timer.stop(Duration::ZERO));
}

/// Times one task.
struct Timer(Instant, Option<ThreadUsage>);

impl Timer {
    fn start(next_probe: &mut Instant) -> Self {
        let now = Instant::now();
        if now < *next_probe {
            return Self(now, None);
        }
        *next_probe = now + PROBE_INTERVAL;
        let usage = ThreadUsage::now();
        Self(Instant::now(), usage)
    }

    /// `waited` is the part that was spent waiting for the loader itself.
    fn stop(self, waited: Duration) -> Spent {
        let busy = self.0.elapsed().saturating_sub(waited);
        let (running, asleep) =
            self.1.and_then(|usage| usage.running_and_asleep(busy)).unwrap_or_default();
        Spent { busy, running, asleep, ..Spent::default() }
    }
}
