//! The sampler actor: a source's jobs, pass after pass, each with its fetch started.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_channel::Sender;
use tokio::sync::oneshot;

use super::messages::{Entry, Inbox, Queue, Request, Restart, Upload};
use super::tuner::Chosen;
use crate::Result;
use crate::batch::{Budget, Stage};
use crate::loader::assemble::Work;
use crate::loader::fetcher::Fetcher;
use crate::loader::monitor::Spent;
use crate::loader::source::{Crew, Job, Source, Turn};

/// Waking for every job would cost more than a small batch does, so jobs without a fetch are made
/// in bursts: of this many, or of this many rows.
const BURST: usize = 128;
const BURST_ROWS: usize = 16_384;
/// How many jobs can be queued beyond the prefetch depth.
pub(crate) const MOST_QUEUED: usize = 2 * BURST;

pub(crate) struct SamplerActor {
    pub(crate) source: Arc<dyn Source>,
    /// Whether a pass is started only when the trainer asks for it.
    pub(crate) is_lazy: bool,
    pub(crate) fetcher: Arc<Fetcher>,
    pub(crate) budget: Arc<Budget>,
    pub(crate) chosen: Arc<Chosen>,
    pub(crate) queue: Arc<Queue>,
    pub(crate) uploads: Option<Sender<Upload>>,
    pub(crate) crew: Crew,
}

/// How far the actor has come since a restart.
struct Progress {
    serial: u64,
    /// `None` after a job with a fetch, and before any.
    burst: Option<usize>,
    /// While data is read ahead, a burst would take that too far.
    bursts_from: u64,
    /// No more than a pass, since the actor wakes for each pass anyway.
    longest_burst: usize,
    /// The first serial of each pass that the trainer has yet to begin.
    coming_passes: VecDeque<u64>,
    clock: Instant,
}

impl SamplerActor {
    pub(crate) fn run(mut self, inbox: &Inbox<Restart>) {
        while let Ok(restart) = inbox.0.recv_blocking() {
            self.crew.first_serial = restart.first_serial;
            let produced = self.produce(&restart);
            self.crew.activity.stage.enter(Stage::Idle);
            if let Err(error) = produced {
                let _ = restart.entries.send_blocking(Entry::Failed(error));
            }
        }
    }

    /// Goes on until the trainer wants something else.
    fn produce(&self, restart: &Restart) -> Result<()> {
        let send = |entry| restart.entries.send_blocking(entry).map_err(|_| Budget::unwanted());
        let (mut from, serial) = (restart.from, restart.first_serial);
        let mut progress = Progress {
            serial,
            burst: None,
            bursts_from: 0,
            longest_burst: 1,
            coming_passes: VecDeque::new(),
            clock: Instant::now(),
        };
        loop {
            self.crew.activity.start_batch(progress.serial);
            self.crew.activity.stage.enter(Stage::Sampler);
            let outline = Box::new(self.source.outline(from)?);
            progress.longest_burst = outline.steps.end.clamp(1, BURST as u64) as usize;
            send(Entry::Pass(outline))?;
            progress.coming_passes.extend((!self.is_lazy).then_some(progress.serial));
            let mut is_last = false;
            for turn in self.source.jobs(from, &self.crew)? {
                progress.clock += self.crew.waited.take();
                match turn? {
                    Turn::Job(job) => {
                        send(self.dispatch(job, &mut progress)?)?;
                        self.wait_for_room(&mut progress)?;
                    }
                    Turn::End(end) => {
                        is_last = end.is_last;
                        send(Entry::End(Box::new(end)))?;
                    }
                }
            }
            if self.is_lazy || is_last {
                self.crew.activity.book(Spent { busy: progress.lap(), ..Spent::default() });
                return Ok(());
            }
            from = from.next_epoch();
        }
    }

    /// A message that cannot be sent drops its reply, which is how the trainer learns of a dead
    /// actor.
    fn dispatch(&self, job: Job, progress: &mut Progress) -> Result<Entry> {
        let (Job { rows, samples, keys, label, ahead }, serial) = (job, progress.serial);
        self.crew.activity.start_sample(rows.indices[0]);
        self.crew.activity.stage.enter(Stage::Fetch);
        let fetching = self.fetcher.start(&samples, &rows.indices, serial)?;
        if let Some(ahead) = ahead {
            self.fetcher.start_ahead(ahead, serial);
            progress.bursts_from = serial + MOST_QUEUED as u64;
        }
        let longest = if serial < progress.bursts_from { 1 } else { progress.longest_burst };
        let in_hand = Arc::clone(&samples).in_hand();
        progress.burst = match in_hand {
            // Such a job holds its samples, as one does that has been fetched.
            Some(_) => Some((self.chosen.ahead().1 / 2).min(BURST)),
            None => fetching.is_none().then(|| (BURST_ROWS / rows.indices.len()).clamp(1, longest)),
        };
        progress.serial += 1;
        let (work, (reply, mut slot)) =
            (Work { serial, rows, samples, in_hand, keys, place: label.place }, oneshot::channel());
        self.queue.push(serial, Request { work, fetching, reply });
        if let Some(uploads) = &self.uploads {
            let (reply, uploaded) = oneshot::channel();
            let host = std::mem::replace(&mut slot, uploaded);
            let _ = uploads.send_blocking(Upload { serial, host, reply });
        }
        Ok(Entry::Batch(label, slot))
    }

    /// Blocks until the next job may be made. This is the back-pressure.
    fn wait_for_room(&self, progress: &mut Progress) -> Result<()> {
        let mut has_slept = false;
        self.crew.activity.start_batch(progress.serial);
        loop {
            self.crew.activity.stage.enter(Stage::Sampler);
            self.budget.check_wanted(progress.serial)?;
            let oldest = self.budget.oldest();
            // Asked from here, since a dataset's `len` may need a lock that the trainer holds.
            while progress.coming_passes.pop_front_if(|first| *first < oldest).is_some() {
                self.source.warn_if_changed();
            }
            let (depth, fetch_ahead) = self.chosen.ahead();
            let (wake_at, most) = match progress.burst {
                Some(burst) => (depth + burst, depth + 2 * burst),
                None => (depth + fetch_ahead, depth + fetch_ahead),
            };
            let queued = progress.serial.saturating_sub(oldest);
            if queued < if has_slept { wake_at } else { most } as u64 {
                // A sampler that is the bottleneck never sleeps.
                if progress.serial.is_multiple_of(16) {
                    self.crew.activity.book(Spent { busy: progress.lap(), ..Spent::default() });
                }
                return Ok(());
            }
            self.crew.activity.stage.enter(Stage::Idle);
            let room = progress.serial + 1 - wake_at as u64;
            let busy = progress.lap();
            let next_pass = progress.coming_passes.front().map_or(u64::MAX, |first| first + 1);
            self.budget.park_until_oldest(room.min(next_pass));
            self.crew.activity.book(Spent { busy, ahead: progress.lap(), ..Spent::default() });
            has_slept = true;
        }
    }
}

impl Progress {
    fn lap(&mut self) -> Duration {
        let since = std::mem::replace(&mut self.clock, Instant::now());
        self.clock.saturating_duration_since(since)
    }
}
