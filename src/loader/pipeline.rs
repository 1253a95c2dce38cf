//! Starting and stopping a loader's threads.

use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::runtime::{self, Handle};
use tokio::sync::oneshot;

use super::doze::Doze;
use super::messages::{Inbox, Payload, Restart, Run};
use super::monitor::Monitor;
use super::prefetch_actor::{self, Transfer};
use super::recipe::BadSamples;
use super::rows::Assembly;
use super::sampler_actor::{MAX_RUN, SamplerActor};
use super::source::Catalog;
use super::watchdog::Watchdog;
use super::{loader_actor, watchdog};
use crate::batch::{Budget, Cursor, Pool};
use crate::sampler::Schedule;
use crate::{BoxError, Error, Result};

/// User code gets as much stack as it would on the main thread.
const STACK_BYTES: usize = 8 << 20;
const BLOCKING_THREADS: usize = 32;
/// How long dropping a loader waits for user code to return.
const GRACE: Duration = Duration::from_secs(1);
/// More than can ever be in flight, so a restart's serials are above all that came before.
const SERIAL_GAP: u64 = 1 << 24;

pub(super) type Collate = dyn Fn(&mut Assembly<'_>) -> Result<Payload, BoxError> + Send + Sync;

#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub(super) workers: usize,
    pub(super) prefetch: usize,
    pub(super) fetch_ahead: usize,
    pub(super) memory: usize,
    pub(super) timeout: Option<Duration>,
    pub(super) bad_samples: BadSamples,
    /// Whether prefetch stops at the end of the first pass.
    pub(super) single_pass: bool,
}

/// What all of a loader's threads can see.
pub(super) struct Shared {
    pub(super) catalog: Arc<dyn Catalog>,
    pub(super) collate: Arc<Collate>,
    pub(super) schedule: Arc<Schedule>,
    pub(super) limits: Limits,
    pub(super) budget: Arc<Budget>,
    pub(super) pool: Arc<Pool>,
    pub(super) monitor: Monitor,
    pub(super) doze: Doze,
    pub(super) watchdog: Watchdog,
    pub(super) runtime: Handle,
}

pub(super) struct Pipeline {
    pub(super) shared: Arc<Shared>,
    restarts: async_channel::Sender<Restart>,
    // Fields drop in order: the stop signals first, then the wait for the threads.
    _stop_runtime: oneshot::Sender<()>,
    _stop_watchdog: mpsc::Sender<()>,
    threads: Threads,
}

impl Pipeline {
    pub(super) fn start(
        catalog: Arc<dyn Catalog>,
        collate: Arc<Collate>,
        schedule: Arc<Schedule>,
        mut limits: Limits,
        transfer: Option<Transfer>,
    ) -> Result<Self> {
        limits.prefetch += transfer.as_ref().map_or(0, |transfer| transfer.depth);
        let mut threads = Threads::new();
        let (runtime, _stop_runtime) = start_runtime(&mut threads)?;
        let budget = Budget::new(limits.memory);
        let memory = transfer.as_ref().and_then(|transfer| transfer.host_memory.clone());
        // A batch on its way to a device is finished, but not yet the trainer's.
        let spare =
            if transfer.is_some() { 0 } else { limits.prefetch.saturating_sub(limits.workers) };
        let shared = Arc::new(Shared {
            catalog,
            collate,
            schedule,
            limits,
            pool: Pool::new(memory, Arc::clone(&budget)),
            budget,
            monitor: Monitor::new(limits.workers, transfer.is_some()),
            doze: Doze::new(spare),
            watchdog: Watchdog::new(),
            runtime,
        });
        let (restarts, restart_queue) = async_channel::bounded(1);
        let (_stop_watchdog, stopped) = mpsc::channel();
        let mut pipeline = Self { shared, restarts, _stop_runtime, _stop_watchdog, threads };

        // The queue of slots is the back-pressure; these two have room for all that it lets by.
        let capacity = (pipeline.slot_runs() + 2) * MAX_RUN;
        let (jobs, job_queue) = async_channel::bounded(capacity);
        for number in 0..limits.workers {
            let inbox = Inbox(job_queue.clone());
            pipeline.spawn(&format!("load-{number}"), move |shared| {
                loader_actor::run(shared, number, &inbox);
            })?;
        }
        let mut uploads = None;
        if let Some(transfer) = transfer {
            let (sender, queue) = async_channel::bounded(capacity);
            uploads = Some(sender);
            let inbox = Inbox(queue);
            pipeline
                .spawn("prefetch", move |shared| prefetch_actor::run(shared, transfer, &inbox))?;
        }
        let inbox = Inbox(restart_queue);
        pipeline
            .spawn("sampler", move |shared| SamplerActor { shared, jobs, uploads }.run(&inbox))?;
        pipeline.spawn("watchdog", move |shared| watchdog::run(shared, &stopped))?;
        Ok(pipeline)
    }

    fn spawn(&mut self, role: &str, run: impl FnOnce(&Shared) + Send + 'static) -> Result<()> {
        let shared = Arc::clone(&self.shared);
        self.threads.spawn(role, move || run(&shared))
    }

    /// The sampler actor holds one more run while it waits for room.
    fn slot_runs(&self) -> usize {
        (self.shared.limits.prefetch + self.shared.limits.fetch_ahead).max(2) - 1
    }

    /// Cancels all work in flight, and gives the queue of slots for the batches from `from` on.
    pub(super) fn restart(&self, from: Cursor) -> async_channel::Receiver<Run> {
        let first_serial = self.shared.budget.oldest() + SERIAL_GAP;
        self.shared.budget.advance(first_serial);
        let (slots, queue) = async_channel::bounded(self.slot_runs());
        // If the sampler actor is dead, the message is dropped, and the queue says so.
        let _ = self.restarts.force_send(Restart { from, first_serial, slots });
        queue
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        self.shared.budget.advance(u64::MAX);
        self.restarts.close();
    }
}

/// The runtime is made and dropped on its own thread, because dropping it within the trainer's
/// runtime would panic.
fn start_runtime(threads: &mut Threads) -> Result<(Handle, oneshot::Sender<()>)> {
    let (stop, stopped) = oneshot::channel();
    let (started, handle) = mpsc::sync_channel(1);
    threads.spawn("io", move || {
        let built = runtime::Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(BLOCKING_THREADS)
            .thread_name("bl-blocking")
            .build();
        match built {
            Ok(runtime) => {
                let _ = started.send(Ok(runtime.handle().clone()));
                let _ = runtime.block_on(stopped);
            }
            Err(cause) => drop(started.send(Err(cause))),
        }
    })?;
    let handle = handle.recv().map_err(|_| super::messages::actor_died("I/O"))?;
    Ok((handle.map_err(|cause| Error::io("starting the loader's runtime", cause))?, stop))
}

/// Threads that are joined on drop, unless one is stuck.
struct Threads {
    handles: Vec<JoinHandle<()>>,
    alive: Option<mpsc::Sender<()>>,
    /// In a mutex only so that a loader is `Sync`.
    all_ended: Mutex<mpsc::Receiver<()>>,
}

impl Threads {
    fn new() -> Self {
        let (alive, all_ended) = mpsc::channel();
        Self { handles: Vec::new(), alive: Some(alive), all_ended: Mutex::new(all_ended) }
    }

    fn spawn(&mut self, role: &str, run: impl FnOnce() + Send + 'static) -> Result<()> {
        let alive = self.alive.clone();
        let subscriber = tracing::dispatcher::get_default(Clone::clone);
        let span = tracing::info_span!("actor", role);
        let builder = thread::Builder::new().name(format!("bl-{role}")).stack_size(STACK_BYTES);
        let spawned = builder.spawn(move || {
            let _alive = alive;
            // Follow a subscriber that is scoped to the building thread; without one, leave room
            // for a global subscriber that is set later.
            let scoped = !subscriber.is::<tracing::subscriber::NoSubscriber>();
            let _subscriber = scoped.then(|| tracing::dispatcher::set_default(&subscriber));
            span.in_scope(run);
        });
        let failed = |cause| Error::io(format!("starting the loader's {role} thread"), cause);
        self.handles.push(spawned.map_err(failed)?);
        Ok(())
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.alive = None;
        let Ok(all_ended) = self.all_ended.get_mut() else { return };
        if all_ended.recv_timeout(GRACE) == Err(mpsc::RecvTimeoutError::Timeout) {
            tracing::warn!("the loader was dropped; its threads end when their user code returns");
            return;
        }
        self.handles.drain(..).for_each(|thread| drop(thread.join()));
    }
}
