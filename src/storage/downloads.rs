//! Bringing chunks into the cache: each once, neighbours in one request, and the urgent first.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use futures::future::{Either, select};
use tokio::sync::{Semaphore, watch};
use tokio::task::spawn_blocking;

use super::cache::{CHUNK, Cache, Chunks, Claim, SegmentId, members};
use super::origin::{Origin, Transfer};
use super::runtime::{Runtime, died};
use super::service::Version;
use crate::Result;
use crate::dataset::Link;
use crate::sys::lock::Lock;

const CONNECTIONS: usize = 32;
/// The others are kept free for what a batch is waiting for.
const CONNECTIONS_AHEAD: usize = 20;
const CLAIM_POLL: Duration = Duration::from_millis(10);
/// Another process that brings no chunk for this long may be suspended, and is not waited for.
const CLAIM_PATIENCE: Duration = Duration::from_secs(10);

/// One version of an object.
pub(super) struct Pinned {
    pub(super) origin: Arc<Origin>,
    pub(super) link: Arc<Link>,
    pub(super) key: String,
    pub(super) version: Version,
}

impl Pinned {
    pub(super) fn transfer(&self, rest: std::ops::Range<u64>) -> Transfer<'_> {
        let Self { origin, link, key, version } = self;
        Transfer { origin, link, key, version: Some(version.clone()), rest, answer: None }
    }
}

pub(super) struct Downloads {
    pub(super) cache: Cache,
    pub(super) runtime: Runtime,
    pending: Mutex<HashMap<SegmentId, watch::Sender<Download>>>,
    connections: Semaphore,
    connections_ahead: Semaphore,
}

/// The download of one segment. It ends when nobody waits for it any more.
#[derive(Default)]
struct Download {
    /// It grows until the download starts.
    wanted: Chunks,
    is_urgent: bool,
    has_started: bool,
    done: Chunks,
    outcome: Option<Result<()>>,
}

impl Downloads {
    pub(super) fn new(cache: Cache) -> Result<Self> {
        Ok(Self {
            cache,
            runtime: Runtime::start()?,
            pending: Mutex::default(),
            connections: Semaphore::new(CONNECTIONS),
            connections_ahead: Semaphore::new(CONNECTIONS_AHEAD),
        })
    }

    fn pending(&self) -> MutexGuard<'_, HashMap<SegmentId, watch::Sender<Download>>> {
        self.pending.locked()
    }

    /// Waits until the `needed` chunks have been found sound or been downloaded.
    pub(super) async fn get(
        self: &Arc<Self>,
        object: &Arc<Pinned>,
        id: SegmentId,
        mut needed: Chunks,
        is_urgent: bool,
    ) -> Result<()> {
        while needed != 0 {
            let mut download = self.join(object, id, needed, is_urgent);
            let is_over = |it: &Download| it.outcome.is_some() || it.done & needed == needed;
            let download = download.wait_for(is_over).await.map_err(died)?;
            needed &= !download.done;
            if needed & download.wanted != 0 {
                download.outcome.clone().transpose()?;
            }
        }
        Ok(())
    }

    fn join(
        self: &Arc<Self>,
        object: &Arc<Pinned>,
        id: SegmentId,
        wanted: Chunks,
        is_urgent: bool,
    ) -> watch::Receiver<Download> {
        let mut pending = self.pending();
        let is_new = !pending.contains_key(&id);
        let download = pending.entry(id).or_default().clone();
        let waiter = download.subscribe();
        download.send_if_modified(|download| {
            download.wanted |= if download.has_started { 0 } else { wanted };
            is_urgent && !std::mem::replace(&mut download.is_urgent, true)
        });
        if is_new {
            self.runtime.spawn(Arc::clone(self).run(Arc::clone(object), id, download));
        }
        waiter
    }

    async fn run(self: Arc<Self>, object: Arc<Pinned>, id: SegmentId, to: watch::Sender<Download>) {
        let work = async {
            let _ahead = self.turn(&to).await;
            let _connection = self.connections.acquire().await;
            to.send_modify(|download| download.has_started = true);
            self.fill(&object, id, &to).await
        };
        let outcome = work.await;
        self.pending().remove(&id);
        to.send_modify(|download| download.outcome = Some(outcome));
    }

    /// Waits for a turn among the downloads ahead, unless it becomes urgent first.
    async fn turn(&self, download: &watch::Sender<Download>) -> Option<impl Sized> {
        let mut watcher = download.subscribe();
        let urgent = pin!(async { watcher.wait_for(|download| download.is_urgent).await.is_ok() });
        match select(urgent, pin!(self.connections_ahead.acquire())).await {
            Either::Left(_) => None,
            Either::Right((permit, _)) => permit.ok(),
        }
    }

    async fn fill(
        self: &Arc<Self>,
        object: &Pinned,
        id: SegmentId,
        download: &watch::Sender<Download>,
    ) -> Result<()> {
        if download.is_closed() {
            return Ok(());
        }
        let wanted = download.borrow().wanted;
        let (mut claim, this) = (self.claim(id, wanted).await, Arc::clone(self));
        let mut left;
        let check = move || (this.cache.unsound(&claim, wanted), claim);
        (left, claim) = spawn_blocking(check).await.map_err(died)?;
        download.send_modify(|download| download.done = wanted & !left);
        while left != 0 {
            let first = left.trailing_zeros() as usize;
            let run = first..first + (left >> first).trailing_ones() as usize;
            let bytes = id.start + id.chunk(first).start..id.start + id.chunk(run.end - 1).end;
            let mut transfer = object.transfer(bytes);
            for chunk in run {
                let bytes = match select(pin!(download.closed()), pin!(transfer.next(CHUNK))).await
                {
                    Either::Left(_) => return Ok(()),
                    Either::Right((bytes, _)) => bytes?,
                };
                let this = Arc::clone(self);
                let store = move || {
                    this.cache.store(&mut claim, chunk, bytes);
                    claim
                };
                claim = spawn_blocking(store).await.map_err(died)?;
                left &= !(1 << chunk);
                download.send_modify(|download| download.done |= 1 << chunk);
            }
        }
        Ok(())
    }

    /// Waits for whoever writes to the segment, which is likely bringing what we want.
    async fn claim(&self, id: SegmentId, wanted: Chunks) -> Claim {
        let (mut since, mut missing) = (Instant::now(), members(wanted).count());
        while since.elapsed() < CLAIM_PATIENCE {
            if let Some(claim) = self.cache.claim(id) {
                return claim;
            }
            tokio::time::sleep(CLAIM_POLL).await;
            let now = members(self.cache.missing(id, wanted)).count();
            if std::mem::replace(&mut missing, now) > now {
                since = Instant::now();
            }
        }
        Claim::of_memory(id)
    }
}
