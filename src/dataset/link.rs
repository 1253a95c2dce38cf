//! What the loader and a remote dataset's downloads know of each other.

use std::ops::{Add, Sub};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use tokio::sync::SetOnce;

#[derive(Debug, Default)]
pub(crate) struct Link {
    pub(crate) downloaded_bytes: AtomicU64,
    pub(crate) requests: AtomicU64,
    cache_hits: AtomicU64,
    cache_misses: AtomicU64,
    /// The bytes that the cache can hold.
    pub(crate) room: Arc<AtomicU64>,
    /// Set if the order is random but the cache holds all, so that every neighbour has its turn.
    pub(crate) takes_neighbours: AtomicBool,
    /// How many files are read from front to back at once, if several are.
    pub(crate) readers: AtomicU64,
    has_begun: AtomicBool,
    first_batch: SetOnce<()>,
}

// Types that hold one have promised this, and a panic can leave nothing here half done.
impl std::panic::RefUnwindSafe for Link {}

/// A link's counts.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Traffic {
    pub(crate) downloaded_bytes: u64,
    pub(crate) requests: u64,
    pub(crate) cache_hits: u64,
    pub(crate) cache_misses: u64,
}

struct FirstBatch<'a>(&'a SetOnce<()>);

impl Drop for FirstBatch<'_> {
    fn drop(&mut self) {
        let _ = self.0.set(());
    }
}

impl Link {
    pub(crate) fn new(room: Arc<AtomicU64>) -> Self {
        Self { room, ..Self::default() }
    }

    /// Runs the fetches of a batch's rows, each of which says whether its sample was in the cache.
    /// The first batch has the network to itself.
    pub(crate) async fn fetch_batch(
        &self,
        rows: impl Iterator<Item = impl Future<Output = crate::Result<bool>>>,
    ) -> crate::Result<()> {
        let first = (!self.has_begun.swap(true, Relaxed)).then(|| FirstBatch(&self.first_batch));
        if first.is_none() {
            self.first_batch.wait().await;
        }
        let were_cached = futures::future::try_join_all(rows).await?;
        let hits = were_cached.iter().filter(|&&was_cached| was_cached).count();
        self.cache_hits.fetch_add(hits as u64, Relaxed);
        self.cache_misses.fetch_add((were_cached.len() - hits) as u64, Relaxed);
        Ok(())
    }

    pub(crate) fn is_past_first_batch(&self) -> bool {
        self.first_batch.initialized()
    }

    pub(crate) async fn after_first_batch(&self) {
        if self.has_begun.load(Relaxed) {
            self.first_batch.wait().await;
        }
    }

    pub(crate) fn traffic(&self) -> Traffic {
        Traffic {
            downloaded_bytes: self.downloaded_bytes.load(Relaxed),
            requests: self.requests.load(Relaxed),
            cache_hits: self.cache_hits.load(Relaxed),
            cache_misses: self.cache_misses.load(Relaxed),
        }
    }
}

impl Traffic {
    /// `None` if there is no link.
    pub(crate) fn of(links: &[Arc<Link>]) -> Option<Self> {
        links.iter().map(|link| link.traffic()).reduce(Add::add)
    }

    fn by_field(self, other: Self, each: fn(u64, u64) -> u64) -> Self {
        Self {
            downloaded_bytes: each(self.downloaded_bytes, other.downloaded_bytes),
            requests: each(self.requests, other.requests),
            cache_hits: each(self.cache_hits, other.cache_hits),
            cache_misses: each(self.cache_misses, other.cache_misses),
        }
    }
}

impl Add for Traffic {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.by_field(other, u64::saturating_add)
    }
}

impl Sub for Traffic {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.by_field(other, u64::saturating_sub)
    }
}
