//! The tuner actor: it looks at the others now and then, and applies what [`Tuner`] chooses.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::thread::Thread;
use std::time::Duration;

use super::messages::Queue;
use crate::Result;
use crate::loader::cost::BatchCost;
use crate::loader::monitor::{Activity, Monitor};
use crate::loader::tuning::{Choice, Snapshot, Tuner};
use crate::loader::wakeup::Wakeup;

/// Naps start short after a restart, and grow long while nothing happens.
const FIRST_NAP: Duration = Duration::from_millis(2);
const NAP: Duration = Duration::from_millis(20);
const IDLE_NAP: Duration = Duration::from_millis(160);

/// The present choice, for the sampler actor and the statistics.
#[derive(Debug)]
pub(crate) struct Chosen {
    pub(crate) active: AtomicUsize,
    pub(crate) depth: AtomicUsize,
    pub(crate) fetch_ahead: AtomicUsize,
    on_device: usize,
}

impl Chosen {
    pub(crate) fn new(Choice { active, depth, fetch_ahead, .. }: Choice, on_device: usize) -> Self {
        let (active, depth, fetch_ahead) = (active.into(), depth.into(), fetch_ahead.into());
        Self { active, depth, fetch_ahead, on_device }
    }

    /// How many batches may be in flight, those on a device too, and how many more be fetched.
    pub(crate) fn ahead(&self) -> (usize, usize) {
        (self.depth.load(Relaxed) + self.on_device, self.fetch_ahead.load(Relaxed))
    }
}

pub(crate) struct TunerActor<SpawnWorker> {
    pub(crate) tuner: Tuner,
    pub(crate) monitor: Arc<Monitor>,
    pub(crate) cost: Arc<BatchCost>,
    pub(crate) chosen: Arc<Chosen>,
    pub(crate) queue: Arc<Queue>,
    pub(crate) wakeup: Arc<Wakeup>,
    pub(crate) sampler: Thread,
    pub(crate) spawn_worker: SpawnWorker,
}

impl<SpawnWorker: Fn(usize) -> Result<Arc<Activity>>> TunerActor<SpawnWorker> {
    /// Runs until `restarts` is closed.
    pub(crate) fn run(mut self, restarts: &Receiver<()>) {
        let (mut nap, mut choice) = (IDLE_NAP, self.tuner.first_choice());
        let (mut places, mut most_workers, mut seen_before) = (Vec::new(), usize::MAX, (0, 0));
        loop {
            match restarts.recv_timeout(nap) {
                Ok(()) => nap = FIRST_NAP,
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {
                    let places_before = std::mem::replace(&mut places, self.places());
                    let is_alone = |first| places.iter().flatten().any(|&(on, _)| on == first);
                    self.queue.release_first_if(is_alone);
                    let same = places
                        .iter()
                        .zip(places_before)
                        .filter(|(now, before)| now.is_some() && *now == before);
                    let stuck = if nap >= NAP { same.count() } else { 0 };
                    let (sharers, batch_bytes) = (self.cost.sharers(), self.cost.bytes());
                    let reading = self.monitor.read(self.queue.seats());
                    let mut next =
                        self.tuner.observe(reading, Snapshot { sharers, batch_bytes, stuck });
                    next.active = self.staff(next.active, &mut most_workers);
                    if std::mem::replace(&mut choice, next) != next {
                        self.apply(next);
                    }
                    let seen = (reading.workers.batches, reading.waited.as_nanos());
                    let is_idle = std::mem::replace(&mut seen_before, seen) == seen;
                    nap = (2 * nap).min(if is_idle { IDLE_NAP } else { NAP });
                }
            }
        }
    }

    /// The batch and sample that each worker is loading, if any.
    fn places(&self) -> Vec<Option<(u64, u64)>> {
        let place = |worker: &Arc<Activity>| {
            worker.stage.get().is_loading().then(|| (worker.serial(), worker.sample()))
        };
        self.monitor.workers().iter().map(place).collect()
    }

    /// Starts workers until there are `wanted`, and gives how many of those there are.
    fn staff(&self, wanted: usize, most: &mut usize) -> usize {
        let started = self.monitor.workers().len();
        for number in started..wanted.min(*most) {
            match (self.spawn_worker)(number) {
                Ok(activity) => self.monitor.workers().push(activity),
                Err(error) => {
                    tracing::warn!("going on with {number} workers: {error}");
                    *most = number;
                    break;
                }
            }
        }
        wanted.min(*most)
    }

    fn apply(&self, choice: Choice) {
        tracing::debug!(?choice, "tuned");
        self.chosen.active.store(choice.active, Relaxed);
        self.chosen.depth.store(choice.depth, Relaxed);
        self.chosen.fetch_ahead.store(choice.fetch_ahead, Relaxed);
        self.queue.set_limits(choice.active, self.chosen.ahead().0);
        self.wakeup.gather_up_to(choice.gather);
        self.sampler.unpark();
    }
}
