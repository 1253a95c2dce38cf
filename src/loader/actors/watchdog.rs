//! Noticing that the trainer has waited too long, and saying for what.
//!
//! The watchdog has a thread of its own, since user code can block any of the others.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use crate::batch::{Budget, Stage};
use crate::loader::monitor::Monitor;
use crate::loader::source::Source;
use crate::sys::clock::Timer;
use crate::sys::detach::spawn_detached;
use crate::{Error, ErrorKind};

const FIRST_WARNING: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(crate) struct Watchdog {
    pub(crate) timeout: Option<Duration>,
    pub(crate) monitor: Arc<Monitor>,
    pub(crate) budget: Arc<Budget>,
    pub(crate) source: Arc<dyn Source>,
}

impl Watchdog {
    pub(crate) fn run(&self, stop: &Receiver<()>) {
        let timeout = self.timeout.unwrap_or(Duration::MAX);
        let watch = |wait| (wait, Timer::start(timeout), FIRST_WARNING);
        let (mut watched, mut timer, mut next_warning) = watch(None);
        while stop.recv_timeout(timer.tick()) == Err(RecvTimeoutError::Timeout) {
            let wait = self.monitor.trainer.current();
            let Some(since) = wait.filter(|_| wait == watched) else {
                (watched, timer, next_warning) = watch(wait);
                continue;
            };
            let waited = timer.elapsed();
            if waited >= timeout {
                self.monitor.trainer.expire(since);
            }
            if waited >= next_warning {
                next_warning *= 2;
                tracing::warn!("no batch for {waited:.0?}: {}", self.culprit().0);
            }
        }
    }

    /// For the trainer, when its wait has expired.
    pub(crate) fn timed_out(&self) -> Error {
        let (timeout, (culprit, sample)) = (self.timeout.unwrap_or_default(), self.culprit());
        let error = Error::new(ErrorKind::Timeout, format!("no batch in {timeout:?}: {culprit}"));
        sample.into_iter().fold(error, Error::with_sample)
    }

    /// What holds up the oldest batch, and the sample if it is one.
    fn culprit(&self) -> (String, Option<u64>) {
        let oldest = self.budget.oldest();
        // With no one on the oldest batch, its worker is still stuck in a pass that was dropped.
        let actors = self.monitor.actors();
        let at_work = actors.iter().filter(|actor| actor.stage.get() != Stage::Idle);
        let Some(actor) = at_work.min_by_key(|actor| (actor.serial() != oldest, actor.serial()))
        else {
            return ("no actor is in user code, so the process may lack CPU time".to_owned(), None);
        };
        let (stage, index) = (actor.stage.get(), actor.sample());
        let place = match stage {
            Stage::Sampler => return ("the sampler is still planning".to_owned(), None),
            _ if stage.is_per_sample() || stage == Stage::Read => "",
            _ => "the batch with ",
        };
        let sample = self.name_without_hanging(index).unwrap_or_else(|| format!("sample {index}"));
        let text = format!("{} is still at work on {place}{sample}", stage.name());
        (text, stage.is_per_sample().then_some(index))
    }

    /// The dataset may need the very lock that its stuck `get` holds, so another thread asks it.
    fn name_without_hanging(&self, index: u64) -> Option<String> {
        let (source, (reply, name)) = (Arc::clone(&self.source), mpsc::sync_channel(1));
        let ask = move || drop(reply.send(source.describe(index)));
        spawn_detached(std::thread::Builder::new().name("bl-name".into()), ask).ok()?;
        name.recv_timeout(Duration::from_millis(200)).ok()
    }
}
