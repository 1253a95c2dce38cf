//! A service made dependable: requests are repeated when they fail, and hedged when they are slow.

use std::ops::Range;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use futures::StreamExt;
use futures::future::{Either, select};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::service::{Body, Fault, Retry, Service, Version, replaced};
use crate::dataset::Link;
use crate::rng::jittered;
use crate::sys::lock::Lock;
use crate::{Bytes, Error, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// How long we knock at a server that has never answered, whose address is likely wrong.
const PATIENCE_WITH_STRANGERS: Duration = Duration::from_secs(2);
const REPORTED_OUTAGE: Duration = Duration::from_secs(5);
/// The hub's quotas last five minutes.
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(310);
const MOST_ASKED_PAUSES: u32 = 10;
/// A connection that is silent for this long counts as broken.
const SILENCE: Duration = Duration::from_secs(20);

/// A piece is asked for a second time once it has taken this many times as long as is usual.
const HEDGE_FACTOR: u32 = 4;
const EARLIEST_HEDGE: Duration = Duration::from_millis(200);
/// Few, so that hedges cannot swamp a link that is slow for all.
const HEDGES_AT_ONCE: usize = 4;

pub(super) struct Origin {
    pub(super) service: Box<dyn Service>,
    /// Without secrets.
    url: String,
    pub(super) has_warned: AtomicBool,
    patience: Duration,
    has_answered: AtomicBool,
    hedges: Semaphore,
    pace: Mutex<Pace>,
}

struct Pace {
    /// The end of a pause that the server has asked for.
    not_before: Instant,
    /// How long a small piece and a large one take.
    usual: [Duration; 2],
    outage: Option<Outage>,
}

/// A time in which every request has failed. All that are made in it share one patience, or each
/// that had waited for its turn would start afresh.
struct Outage {
    start: Instant,
    last_failure: Instant,
    is_reported: bool,
}

/// A range of one object, read in pieces, through as many requests as that takes.
pub(super) struct Transfer<'a> {
    pub(super) origin: &'a Origin,
    pub(super) link: &'a Link,
    pub(super) key: &'a str,
    /// Set by the first answer, if it is not known before.
    pub(super) version: Option<Version>,
    pub(super) rest: Range<u64>,
    pub(super) answer: Option<Answer>,
}

/// A body that is being read.
pub(super) struct Answer {
    body: Body,
    unread: u64,
    /// What the last piece left of a frame.
    left_over: Option<Bytes>,
}

impl Origin {
    pub(super) fn new(service: Box<dyn Service>, url: String, patience: Duration) -> Self {
        let pace = Mutex::new(Pace {
            not_before: Instant::now(),
            usual: [EARLIEST_HEDGE; 2],
            outage: None,
        });
        let hedges = Semaphore::new(HEDGES_AT_ONCE);
        Self {
            service,
            url,
            has_warned: false.into(),
            patience,
            has_answered: false.into(),
            hedges,
            pace,
        }
    }

    fn pace(&self) -> MutexGuard<'_, Pace> {
        self.pace.locked()
    }

    async fn obey_pause(&self) {
        let pause = || Some(self.pace().not_before).filter(|&end| end > Instant::now());
        while let Some(end) = pause() {
            sleep_until(end).await;
        }
    }

    /// Makes attempts until one succeeds, one fails for good, or the patience is used up.
    pub(super) async fn retrying<T, F: Future<Output = Result<T, Fault>>>(
        &self,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T> {
        let (mut since, mut pause, mut asked_pauses) = (None, FIRST_PAUSE, 0);
        loop {
            self.obey_pause().await;
            let since = since.get_or_insert_with(Instant::now);
            let Fault { error, retry } = match attempt().await {
                Ok(value) => {
                    self.has_answered.store(true, Relaxed);
                    self.pace().outage = None;
                    return Ok(value);
                }
                Err(fault) => fault,
            };
            let patience = match retry {
                Retry::Never => return Err(error),
                Retry::After(asked) if asked_pauses < MOST_ASKED_PAUSES => {
                    let asked = asked.clamp(FIRST_PAUSE, LONGEST_ASKED_PAUSE);
                    let (now, mut pace) = (Instant::now(), self.pace());
                    if pace.not_before <= now {
                        tracing::warn!("{}: waiting {asked:.0?}, as asked: {error}", self.url);
                    }
                    (pace.not_before, pace.outage) = (pace.not_before.max(now + asked), None);
                    (*since, asked_pauses) = (now + asked, asked_pauses + 1);
                    continue;
                }
                Retry::After(_) => return Err(error.context("the rate limit does not lift")),
                Retry::IfKnown if !self.has_answered.load(Relaxed) => {
                    self.patience.min(PATIENCE_WITH_STRANGERS)
                }
                _ => self.patience,
            };
            let failing = since.elapsed().max(self.note_failure(&error));
            let Some(left) = patience.checked_sub(failing) else {
                return Err(error.context(format_args!("gave up after {failing:.1?}")));
            };
            tracing::debug!("trying a request again: {error}");
            sleep(jittered(pause).min(left)).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    /// For how long all requests have been failing.
    fn note_failure(&self, error: &Error) -> Duration {
        let (now, mut pace) = (Instant::now(), self.pace());
        // After a time without requests, nothing is known.
        let memory = (LONGEST_PAUSE + SILENCE).min(self.patience);
        pace.outage.take_if(|outage| now - outage.last_failure > memory);
        let outage =
            pace.outage.get_or_insert(Outage { start: now, last_failure: now, is_reported: false });
        outage.last_failure = now;
        if now - outage.start > REPORTED_OUTAGE && !std::mem::replace(&mut outage.is_reported, true)
        {
            tracing::warn!("{}: trying again, for up to {:.0?}: {error}", self.url, self.patience);
        }
        now - outage.start
    }

    /// Whichever comes first: `first`, or a `rival` that is started if that takes too long.
    async fn hedged<T, F: Future<Output = Result<T, Fault>>>(
        &self,
        is_large: bool,
        first: F,
        rival: impl Fn() -> F,
    ) -> Result<T, Fault> {
        let (start, kind) = (Instant::now(), usize::from(is_large));
        let mut wait = (HEDGE_FACTOR * self.pace().usual[kind]).max(EARLIEST_HEDGE);
        let hedge = async {
            let mut next = start + wait;
            loop {
                sleep_until(next).await;
                let _permit = self.hedges.acquire().await;
                self.obey_pause().await;
                let start = Instant::now();
                wait = wait.saturating_mul(2).min(SILENCE);
                if let Ok(Ok(value)) = timeout(wait, rival()).await {
                    return (value, start);
                }
                next = start + wait;
            }
        };
        let (value, start) = match select(pin!(first), pin!(hedge)).await {
            Either::Left((outcome, _)) => (outcome?, start),
            Either::Right((won, _)) => won,
        };
        let usual = &mut self.pace().usual[kind];
        *usual = (7 * *usual + start.elapsed()) / 8;
        Ok(value)
    }
}

impl Transfer<'_> {
    /// The next `len` bytes, or fewer at the end of the range or of the object.
    pub(super) async fn next(&mut self, len: u64) -> Result<Vec<u8>> {
        let piece = self.rest.start..self.rest.end.min(self.rest.start + len);
        let (mut open, this) = (self.answer.take().map(Some), Request::of(self));
        let len = piece.end - piece.start;
        let attempt = || {
            let first = this.read(open.take().flatten(), self.rest.clone(), len);
            self.origin.hedged(len > 64 << 10, first, || this.read(None, piece.clone(), len))
        };
        let (bytes, answer) = self.origin.retrying(attempt).await?;
        self.rest.start = piece.end;
        self.version.get_or_insert_with(|| answer.body.version.clone());
        self.answer = Some(answer).filter(|answer| answer.unread > 0);
        Ok(bytes)
    }
}

/// What all requests of a transfer have in common.
#[derive(Clone, Copy)]
struct Request<'a> {
    origin: &'a Origin,
    link: &'a Link,
    key: &'a str,
    version: Option<&'a Version>,
}

impl<'a> Request<'a> {
    fn of(transfer: &'a Transfer<'_>) -> Self {
        let Transfer { origin, link, key, .. } = *transfer;
        Self { origin, link, key, version: transfer.version.as_ref() }
    }

    async fn send(self, range: Range<u64>) -> Result<Answer, Fault> {
        self.link.requests.fetch_add(1, Relaxed);
        let tag = self.version.and_then(|version| version.tag.as_deref());
        let body = self.heard(self.origin.service.get(self.key, range.clone(), tag)).await??;
        // Not every server heeds the condition.
        if self.version.is_some_and(|version| *version != body.version) {
            return Err(replaced().into());
        }
        let unread = range.end.min(body.version.size).saturating_sub(range.start);
        Ok(Answer { body, unread, left_over: None })
    }

    /// Up to `len` bytes from `open`, or else from a new request for `range`.
    async fn read(
        self,
        open: Option<Answer>,
        range: Range<u64>,
        len: u64,
    ) -> Result<(Vec<u8>, Answer), Fault> {
        let mut answer = match open {
            Some(answer) => answer,
            None => self.send(range).await?,
        };
        let len = len.min(answer.unread) as usize;
        let mut bytes = Vec::with_capacity(len);
        while bytes.len() < len {
            let frame = match answer.left_over.take() {
                Some(frame) => frame,
                None => {
                    let frame = self.heard(answer.body.frames.next()).await?;
                    let frame = frame.ok_or_else(|| Fault::broken("the answer ends early"))??;
                    self.link.downloaded_bytes.fetch_add(frame.len() as u64, Relaxed);
                    frame
                }
            };
            let taken = frame.len().min(len - bytes.len());
            bytes.extend_from_slice(&frame[..taken]);
            answer.left_over = frame.slice(taken..frame.len()).filter(|rest| !rest.is_empty());
        }
        answer.unread -= len as u64;
        Ok((bytes, answer))
    }

    async fn heard<T>(self, news: impl Future<Output = T>) -> Result<T, Fault> {
        let limit = SILENCE.min(self.origin.patience.max(Duration::from_secs(1)));
        let silent = |_| Fault::broken(format!("the server was silent for {limit:.0?}"));
        timeout(limit, news).await.map_err(silent)
    }
}
