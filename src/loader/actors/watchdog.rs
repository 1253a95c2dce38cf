//! Noticing that the trainer has waited too long, and saying for what.
//!
//! The watchdog has a thread of its own, since user code can block any of the others.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use crate::batch::{Budget, Stage};
use crate::loader::monitor::Monitor;
use crate::loader::source::Source;
use crate::{Error, ErrorKind, Result};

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
        // No wait that starts during a nap can be due before the nap ends.
        let longest_nap = timeout.min(FIRST_WARNING).max(Duration::from_millis(1));
        let (mut nap, mut warned) = (longest_nap, None);
        while stop.recv_timeout(nap) == Err(RecvTimeoutError::Timeout) {
            nap = longest_nap;
            let Some((since, waker)) = self.monitor.trainer.current() else { continue };
            let waited = since.elapsed();
            match timeout.checked_sub(waited) {
                Some(left) => nap = nap.min(left),
                None => waker.wake(),
            }
            let of_this_wait = warned.filter(|&(start, _)| start == since);
            match of_this_wait.map_or(FIRST_WARNING, |(_, after)| 2 * after).checked_sub(waited) {
                Some(left) => nap = nap.min(left),
                None => {
                    warned = Some((since, waited));
                    tracing::warn!("no batch for {waited:.0?}: {}", self.culprit().0);
                }
            }
        }
    }

    /// For the trainer, when it has `waited` so long for one batch.
    pub(crate) fn check(&self, waited: Duration) -> Result<()> {
        let Some(timeout) = self.timeout.filter(|&timeout| waited >= timeout) else {
            return Ok(());
        };
        let (culprit, sample) = self.culprit();
        let error = Error::new(ErrorKind::Timeout, format!("no batch in {timeout:?}: {culprit}"));
        Err(sample.into_iter().fold(error, Error::with_sample))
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
            _ if stage.is_per_sample() => "",
            _ => "the batch with ",
        };
        let sample = self.name_without_hanging(index).unwrap_or_else(|| format!("sample {index}"));
        let text = format!("{} is still at work on {place}{sample}", stage.name());
        (text, stage.is_per_sample().then_some(index))
    }

    /// The dataset may need the very lock that its stuck `get` holds, so another thread asks it.
    fn name_without_hanging(&self, index: u64) -> Option<String> {
        let (source, (reply, name)) = (Arc::clone(&self.source), mpsc::sync_channel(1));
        let ask = move || reply.send(source.describe(index));
        std::thread::Builder::new().name("bl-name".into()).spawn(ask).ok()?;
        name.recv_timeout(Duration::from_millis(200)).ok()
    }
}
