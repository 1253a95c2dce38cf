//! A lane's thread: from the origin, through the stages, into windows.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use futures::future::{BoxFuture, Either, select};
use tokio::sync::{mpsc, oneshot};

use super::block::{Block, Window};
use super::dealt::{Hand, Spares};
use super::origin::{Intake, Route};
use super::stages::Stages;
use super::windowing::{Shape, Windowing};
use crate::batch::{Budget, Hint, Mark};
use crate::dataset::Context;
use crate::loader::monitor::Activity;
use crate::loader::source::crew::{Chores, Crew};
use crate::sys::blocking::block_on;
use crate::{Error, Result};

/// Small enough that a batch does not wait long for a worker.
const CHORE_BYTES: u64 = 64 << 10;
const SPARES: usize = 16;

/// A lane's windows, and then `None` or an error.
pub(super) type Windows = mpsc::Receiver<Result<Option<Window>>>;

/// Tells the watchdog where a lane is, while the sampler actor waits for it.
#[derive(Default)]
pub(super) struct Whereabouts {
    pub index: AtomicU64,
    pub is_awaited: AtomicBool,
}

pub(super) struct Supply {
    pub stages: Arc<Stages>,
    pub route: Route,
    pub shape: Shape,
    pub from: Hint,
    /// The units to pass over, from the lane's start.
    pub taken: u64,
    pub most_chores: usize,
}

impl Supply {
    pub fn start(self, crew: &Crew) -> Result<(Windows, Arc<Whereabouts>)> {
        let ((to, windows), whereabouts) = (mpsc::channel(1), Arc::<Whereabouts>::default());
        let (chores, sampler, own) =
            (crew.chores.clone(), crew.activity.clone(), whereabouts.clone());
        crew.spawner.spawn_reader(&format!("lane-{}", self.route.lane), move || {
            let Self { stages, route, shape, from, taken, most_chores } = self;
            // Waiting for room after a window, and not before the next, holds one window less.
            let mut emit = |window| {
                let sent = to.try_send(Ok(Some(window))).is_ok() && block_on(to.reserve()).is_ok();
                if sent { Ok(()) } else { Err(Budget::unwanted()) }
            };
            let mut intake = OnWorkers {
                windowing: Windowing::new(shape, from, taken, &mut emit),
                pending: VecDeque::new(),
                stages: &stages,
                chores,
                most_chores,
                to: &to,
                watchers: (&own, &sampler),
            };
            let outcome = stages.origin.feed(&route, from.mark, &mut intake);
            // A shuffled window that an outage cut short is not the window that a resume will see.
            let is_whole = outcome.is_ok() || shape.key.is_none();
            let flushed = if is_whole { intake.flush() } else { intake.drain(0) };
            let _ = to.try_send(flushed.and(outcome).map(|()| None));
        })?;
        Ok((windows, whereabouts))
    }
}

struct OnWorkers<'a> {
    windowing: Windowing<'a>,
    pending: VecDeque<oneshot::Receiver<Block>>,
    stages: &'a Arc<Stages>,
    chores: Chores,
    most_chores: usize,
    to: &'a mpsc::Sender<Result<Option<Window>>>,
    watchers: (&'a Whereabouts, &'a Activity),
}

impl OnWorkers<'_> {
    fn wait<T>(&self, until: impl Future<Output = T>) -> Result<T> {
        match block_on(select(pin!(until), pin!(self.to.closed()))) {
            Either::Left((outcome, _)) => Ok(outcome),
            Either::Right(_) => Err(Budget::unwanted()),
        }
    }

    fn submit(&mut self, mut block: Block) -> Result<()> {
        let ((reply, staged), stages) = (oneshot::channel(), Arc::clone(self.stages));
        (self.chores)(Box::new(move |context, activity| {
            if !reply.is_closed() {
                stages.run(&mut block, context, activity);
                let _ = reply.send(block);
            }
        }));
        self.pending.push_back(staged);
        self.drain(self.most_chores)
    }

    fn drain(&mut self, left: usize) -> Result<()> {
        while self.pending.len() > left
            && let Some(staged) = self.pending.pop_front()
        {
            self.windowing.push(&self.wait(staged)?.map_err(|_| Budget::unwanted())?)?;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.drain(0).and_then(|()| self.windowing.cut(Mark::default()))
    }
}

impl Intake for OnWorkers<'_> {
    fn push(&mut self, mut block: Block) -> Result<()> {
        let (whereabouts, sampler) = self.watchers;
        let next = block.samples.last().map_or(block.first, |last| last.index.wrapping_add(1));
        whereabouts.index.store(next, Relaxed);
        if whereabouts.is_awaited.load(Relaxed) {
            sampler.start_sample(next);
        }
        if self.to.is_closed() {
            return Err(Budget::unwanted());
        } else if self.stages.list.is_empty() {
            return self.windowing.push(&block);
        }
        let (samples, mut bytes) = (std::mem::take(&mut block.samples), 0);
        for sample in samples {
            if bytes >= CHORE_BYTES {
                let later = block.failures.partition_point(|failure| failure.0 < sample.index);
                let (holder, failures) =
                    (Arc::clone(&block.holder), block.failures.split_off(later));
                let rest = Block { holder, failures, samples: Vec::new(), ..block };
                self.submit(std::mem::replace(&mut block, rest))?;
                bytes = 0;
            }
            bytes += u64::from(sample.bytes) + 64;
            block.samples.push(sample);
        }
        self.submit(block)
    }

    fn pause(&mut self, more: BoxFuture<'_, ()>) -> Result<()> {
        self.flush().and_then(|()| self.wait(more))
    }
}

/// The first samples of the first shards, so that they do not depend on where a run began.
pub(crate) struct FirstSamples {
    pub stages: Arc<Stages>,
    /// `None` for a live source, whose first batch is kept, since its windows depend on timing.
    pub route: Option<Route>,
    pub row_len: u32,
    pub tag: u64,
    pub found: OnceLock<Hand>,
}

impl FirstSamples {
    pub fn offer(&self, hand: &Hand) {
        if !hand.ends.is_empty() {
            self.found.get_or_init(|| hand.clone());
        }
    }

    fn read(&self, route: &Route) -> Result<()> {
        let mut emit = |window| {
            self.offer(&Hand::of(Arc::new(window), self.row_len));
            self.found.get().map_or(Ok(()), |_| Err(Budget::unwanted()))
        };
        let shape = Shape {
            samples: SPARES,
            bytes: u64::MAX,
            key: None,
            most_barren: u64::MAX,
            tag: self.tag,
        };
        let mut intake = Here(Windowing::new(shape, Hint::default(), 0, &mut emit), &self.stages);
        self.stages.origin.feed(route, Mark::default(), &mut intake)?;
        intake.0.cut(Mark::default())
    }
}

impl Spares for FirstSamples {
    fn get(&self) -> Result<&Hand> {
        let route = self.route.as_ref().filter(|_| self.found.get().is_none());
        let outcome = route.map_or(Ok(()), |route| self.read(route));
        let none = || {
            Error::data(
                "there is no sample to fill up this rank's batch with: the stream is empty, or a filter keeps nothing",
            )
        };
        self.found.get().ok_or_else(|| outcome.err().unwrap_or_else(none))
    }

    fn are_live(&self) -> bool {
        self.route.is_none()
    }
}

/// Runs the stages itself, since its thread may be the only worker.
struct Here<'a>(Windowing<'a>, &'a Stages);

impl Intake for Here<'_> {
    fn push(&mut self, mut block: Block) -> Result<()> {
        self.1.run(&mut block, &mut Context::new(), &Activity::default());
        self.0.push(&block)
    }

    fn pause(&mut self, _: BoxFuture<'_, ()>) -> Result<()> {
        Ok(())
    }
}
