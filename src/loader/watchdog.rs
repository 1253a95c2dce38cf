//! Noticing that the trainer has waited too long, and saying for what.
//!
//! The watchdog has a thread of its own, since user code can block any of the others.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::time::{Duration, Instant};

use super::monitor::Stage;
use super::pipeline::Shared;

const FIRST_WARNING: Duration = Duration::from_secs(30);

struct Wait {
    since: Instant,
    waker: Waker,
    next_warning: Duration,
}

/// The trainer's wait for a batch, if it is waiting.
pub(super) struct Watchdog(Mutex<Option<Wait>>);

impl Watchdog {
    pub(super) fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// Starts or goes on with a wait, and gives its length so far.
    pub(super) fn keep_waiting(&self, waker: &Waker) -> Duration {
        let (now, mut wait) = (Instant::now(), self.lock());
        let start = || Wait { since: now, waker: waker.clone(), next_warning: FIRST_WARNING };
        let wait = wait.get_or_insert_with(start);
        wait.waker.clone_from(waker);
        now - wait.since
    }

    /// Ends the wait, if there was one, and gives its length.
    pub(super) fn stop_waiting(&self) -> Duration {
        self.lock().take().map_or(Duration::ZERO, |wait| wait.since.elapsed())
    }

    fn lock(&self) -> MutexGuard<'_, Option<Wait>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) fn run(shared: &Shared, stop: &Receiver<()>) {
    let timeout = shared.limits.timeout.unwrap_or(Duration::MAX);
    // No wait that starts during a nap can be due before the nap ends.
    let longest_nap = timeout.min(FIRST_WARNING).max(Duration::from_millis(1));
    let mut nap = longest_nap;
    while stop.recv_timeout(nap) == Err(RecvTimeoutError::Timeout) {
        nap = longest_nap;
        let mut guard = shared.watchdog.lock();
        let Some(wait) = guard.as_mut() else { continue };
        let (waited, waker) = (wait.since.elapsed(), wait.waker.clone());
        let warn = waited >= wait.next_warning;
        if warn {
            wait.next_warning = waited * 2;
        }
        nap = nap.min(wait.next_warning - waited);
        drop(guard);
        match timeout.checked_sub(waited) {
            Some(left) => nap = nap.min(left),
            None => waker.wake(),
        }
        if warn {
            let (culprit, _) = culprit(shared);
            tracing::warn!("no batch for {waited:.0?}: {culprit}");
        }
    }
}

/// What holds up the oldest batch, and the sample if it is one.
pub(super) fn culprit(shared: &Shared) -> (String, Option<u64>) {
    let oldest = shared.budget.oldest();
    // With no one on the oldest batch, either its actor is still stuck in a pass that was dropped,
    // or the sampler actor is stuck further on with the batch's slot in hand.
    let at_work = shared.monitor.actors().filter(|actor| actor.stage() != Stage::Idle);
    let Some(actor) = at_work.min_by_key(|actor| (actor.serial() != oldest, actor.serial())) else {
        return ("no actor is in user code, so the process may lack CPU time".to_owned(), None);
    };
    let (stage, index) = (actor.stage(), actor.sample());
    let place = match stage {
        Stage::Sampler => return ("the sampler is still planning".to_owned(), None),
        _ if stage.is_per_sample() => "",
        _ => "the batch with ",
    };
    let sample = name_without_hanging(shared, index).unwrap_or_else(|| format!("sample {index}"));
    let text = format!("{} is still at work on {place}{sample}", stage.name());
    (text, stage.is_per_sample().then_some(index))
}

/// The dataset may need the very lock that its stuck `get` holds, so another thread asks it.
fn name_without_hanging(shared: &Shared, index: u64) -> Option<String> {
    let (catalog, (reply, name)) = (shared.catalog.clone(), std::sync::mpsc::sync_channel(1));
    let ask = move || reply.send(catalog.describe(index));
    std::thread::Builder::new().name("bl-name".into()).spawn(ask).ok()?;
    name.recv_timeout(Duration::from_millis(200)).ok()
}
