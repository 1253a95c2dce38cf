//! Starting, connecting and stopping a loader's actors.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use tokio::sync::oneshot;

use super::actors::{
    Chosen, Entry, Inbox, MOST_QUEUED, Queue, Restart, SamplerActor, Transfer, TunerActor,
    UploadActor, Watchdog, Worker, start_runtime,
};
use super::assemble::{Collate, Failures};
use super::cost::BatchCost;
use super::fetcher::{Fetcher, Retries};
use super::monitor::{Monitor, Reading};
use super::source::{Crew, Source};
use super::stats::Gauges;
use super::threads::{Spawner, Threads};
use super::tuning::{Limits, Tuner};
use super::wakeup::Wakeup;
use crate::Result;
use crate::batch::{Budget, Cursor, Pool, Ticket};
use crate::sys::usage::private_memory;

/// More than can ever be in flight, so a restart's serials are above all that came before.
const SERIAL_GAP: u64 = 1 << 24;

/// How to run, whatever the source is.
#[derive(Clone, Copy, Debug)]
pub(super) struct Options {
    pub(super) limits: Limits,
    pub(super) timeout: Option<Duration>,
    pub(super) retries: Retries,
    pub(super) may_skip: bool,
    /// Whether a pass is started only when the trainer asks for it.
    pub(super) is_lazy: bool,
}

/// The trainer's hold on the actors. Dropping it stops them.
pub(super) struct Pipeline {
    pub(super) watchdog: Watchdog,
    pub(super) monitor: Arc<Monitor>,
    pub(super) wakeup: Arc<Wakeup>,
    flow: Flow,
    pool: Arc<Pool>,
    cost: Arc<BatchCost>,
    chosen: Arc<Chosen>,
    capacity: usize,
    // Dropping each of these stops its actor.
    sampler: async_channel::Sender<Restart>,
    tuner: mpsc::SyncSender<()>,
    _runtime: oneshot::Sender<()>,
    _watchdog: mpsc::Sender<()>,
    // Last, since it waits for them.
    _threads: Threads,
}

/// The three places where work waits, which must agree on what is still wanted.
struct Flow {
    budget: Arc<Budget>,
    queue: Arc<Queue>,
    fetcher: Arc<Fetcher>,
}

impl Drop for Flow {
    fn drop(&mut self) {
        self.budget.advance(u64::MAX);
        self.fetcher.cancel_before(u64::MAX);
        self.queue.close();
    }
}

impl Pipeline {
    pub(super) fn start(
        source: Arc<dyn Source>,
        collate: Arc<Collate>,
        options: Options,
        transfer: Option<Transfer>,
    ) -> Result<Self> {
        let Options { limits, timeout, retries, may_skip, is_lazy } = options;
        let limits = Limits { on_device: transfer.as_ref().map_or(0, |to| to.depth), ..limits };
        // An early return drops these two last: the actors stop, and then they are waited for.
        let (_threads, spawner) = Threads::new();
        let (runtime, _runtime) = start_runtime(&spawner)?;

        let tuner = Tuner::new(limits, private_memory);
        let chosen = Arc::new(Chosen::new(tuner.first_choice(), limits.on_device));
        let flow = Flow {
            budget: Budget::new(limits.memory),
            queue: Arc::new(Queue::new(limits.first_workers(), chosen.ahead().0)),
            fetcher: Arc::new(Fetcher::new(runtime.clone(), retries)),
        };
        let Flow { budget, queue, fetcher } = &flow;
        let monitor = Arc::new(Monitor::new(transfer.is_some()));
        let host_memory = transfer.as_ref().and_then(|transfer| transfer.host_memory.clone());
        let pool = Pool::new(host_memory, budget.clone());
        let (cost, wakeup) = (Arc::<BatchCost>::default(), Arc::<Wakeup>::default());
        // The sampler actor limits what is in flight, so the channels need only have room for it.
        let capacity = limits.most_ahead() + MOST_QUEUED;

        let worker = Worker {
            queue: queue.clone(),
            collate,
            failures: Failures { may_skip, source: source.clone(), fetcher: fetcher.clone() },
            budget: budget.clone(),
            pool: pool.clone(),
            cost: cost.clone(),
            wakeup: wakeup.clone(),
            has_peers: limits.workers != Some(1),
        };
        for number in 0..limits.first_workers() {
            let activity = worker.spawn(&spawner, number)?;
            monitor.workers().push(activity);
        }

        let uploads = transfer.zip(monitor.upload.clone()).map(|(transfer, activity)| {
            let actor = UploadActor { transfer, activity };
            spawn_with_inbox(&spawner, "upload", capacity, |inbox| actor.run(inbox))
        });
        let for_chores = queue.clone();
        let crew = Crew {
            spawner: spawner.clone(),
            runtime,
            chores: Arc::new(move |chore| for_chores.push_chore(chore)),
            workers: limits.first_workers(),
            activity: monitor.sampler.clone(),
            first_wanted: fetcher.first_wanted(),
            first_serial: 0,
            waited: Default::default(),
        };
        let actor = SamplerActor {
            source: source.clone(),
            is_lazy,
            fetcher: fetcher.clone(),
            budget: budget.clone(),
            chosen: chosen.clone(),
            queue: queue.clone(),
            uploads: uploads.transpose()?.map(|(uploads, _)| uploads),
            crew,
        };
        let (sampler, thread) = spawn_with_inbox(&spawner, "sampler", 1, |inbox| actor.run(inbox))?;

        let watchdog =
            Watchdog { timeout, monitor: monitor.clone(), budget: budget.clone(), source };
        let (actor, (_watchdog, stop)) = (watchdog.clone(), mpsc::channel());
        spawner.spawn("watchdog", move || actor.run(&stop))?;

        let for_workers = spawner.clone();
        let actor = TunerActor {
            tuner,
            monitor: monitor.clone(),
            cost: cost.clone(),
            chosen: chosen.clone(),
            queue: queue.clone(),
            wakeup: wakeup.clone(),
            sampler: thread,
            spawn_worker: move |number| worker.spawn(&for_workers, number),
        };
        let (tuner, restarts) = mpsc::sync_channel(1);
        spawner.spawn("tuner", move || actor.run(&restarts))?;

        Ok(Self {
            watchdog,
            monitor,
            wakeup,
            flow,
            pool,
            cost,
            chosen,
            capacity,
            sampler,
            tuner,
            _runtime,
            _watchdog,
            _threads,
        })
    }

    /// Cancels all work in flight, and gives the first serial of what may follow.
    pub(super) fn cancel(&self) -> u64 {
        let Flow { budget, queue, fetcher } = &self.flow;
        let first_serial = budget.oldest() + SERIAL_GAP;
        budget.advance(first_serial);
        fetcher.cancel_before(first_serial);
        // Nothing is ready after this, so all workers help with the first batch if they can.
        queue.restart(first_serial, self.cost.sharers() != Some(1));
        first_serial
    }

    /// Cancels all work in flight, and gives the entries for the passes from `from` on.
    pub(super) fn restart(&self, from: Cursor) -> Inbox<Entry> {
        let (first_serial, (entries, inbox)) =
            (self.cancel(), async_channel::bounded(self.capacity));
        // If the sampler actor is dead, the message is dropped, and the channel says so.
        let _ = self.sampler.force_send(Restart { from, first_serial, entries });
        let _ = self.tuner.try_send(());
        Inbox(Box::pin(inbox))
    }

    /// Lets one more batch start, now that the trainer has this one.
    pub(super) fn deliver(&self, ticket: Ticket) {
        ticket.deliver();
        self.flow.queue.advance(self.flow.budget.oldest());
    }

    pub(super) fn read(&self) -> Reading {
        self.monitor.read(self.flow.queue.seats())
    }

    pub(super) fn gauges(&self) -> Gauges {
        Gauges {
            workers: self.monitor.workers().len(),
            uploads: self.monitor.upload.is_some(),
            active_workers: self.chosen.active.load(Relaxed),
            prefetch: self.chosen.depth.load(Relaxed),
            fetch_ahead: self.chosen.fetch_ahead.load(Relaxed),
            ready_batches: self.wakeup.ready_batches(),
            peak_bytes: self.flow.budget.usage().1,
            allocations: self.pool.allocations(),
            traffic: self.watchdog.source.traffic(),
        }
    }
}

fn spawn_with_inbox<T: Send + 'static>(
    spawner: &Spawner,
    role: &str,
    capacity: usize,
    run: impl FnOnce(&Inbox<T>) + Send + 'static,
) -> Result<(async_channel::Sender<T>, std::thread::Thread)> {
    let (sender, receiver) = async_channel::bounded(capacity);
    let inbox = Inbox(Box::pin(receiver));
    Ok((sender, spawner.spawn(role, move || run(&inbox))?))
}
