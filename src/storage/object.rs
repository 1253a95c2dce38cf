//! One version of a remote file, read by ranges.

use std::ops::Range;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::future::try_join_all;

use super::cache::{CHUNK, Chunks, SEGMENT, SegmentId, chunks_of};
use super::downloads::{Downloads, Pinned};
use crate::{Bytes, Error, ErrorKind, Result};

/// How far a reader that goes from front to back is run ahead of, at most.
const MOST_AHEAD: u64 = 128 << 20;

/// Its futures run on any executor, and its errors name it.
#[derive(Clone)]
pub(crate) struct Object {
    pub(super) downloads: Arc<Downloads>,
    pub(super) pinned: Arc<Pinned>,
    /// Without secrets.
    pub(super) url: Arc<str>,
    /// Its name in the cache.
    pub(super) id: u128,
}

// Types that hold one have promised these, and no lock here guards more than one step.
impl UnwindSafe for Object {}
impl RefUnwindSafe for Object {}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reading {
    Cached,
    /// Cached, and what follows is fetched too.
    InOrder,
    /// Just these bytes, past the cache.
    Direct,
}

impl Object {
    pub(crate) fn size(&self) -> u64 {
        self.pinned.version.size
    }

    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    #[cfg(feature = "import")]
    pub(crate) fn link(&self) -> Arc<crate::dataset::Link> {
        Arc::clone(&self.pinned.link)
    }

    /// `range` in pieces that cross no multiple of `step`, each within its segment.
    fn pieces(
        &self,
        range: Range<u64>,
        step: u64,
    ) -> impl Iterator<Item = (SegmentId, Range<u64>)> {
        let end = range.end.min(self.size());
        let steps = if range.start < end { range.start / step..end.div_ceil(step) } else { 0..0 };
        steps.map(move |number| {
            let start = number * step / SEGMENT * SEGMENT;
            let id = SegmentId { object: self.id, start, len: SEGMENT.min(self.size() - start) };
            (id, range.start.max(number * step) - start..end.min((number + 1) * step) - start)
        })
    }

    fn chunks(&self, range: Range<u64>) -> impl Iterator<Item = (SegmentId, Chunks)> {
        self.pieces(range, SEGMENT).map(|(id, piece)| (id, chunks_of(&piece)))
    }

    async fn download(
        &self,
        chunks: impl IntoIterator<Item = (SegmentId, Chunks)>,
        is_urgent: bool,
    ) -> Result<()> {
        let get = |(id, chunks)| self.downloads.get(&self.pinned, id, chunks, is_urgent);
        let done = try_join_all(chunks.into_iter().map(get)).await;
        done.map(drop).map_err(|error| error.context(&self.url))
    }

    fn missing(&self, range: Range<u64>) -> Vec<(SegmentId, Chunks)> {
        let chunks =
            self.chunks(range).map(|(id, all)| (id, self.downloads.cache.missing(id, all)));
        chunks.filter(|&(_, missing)| missing != 0).collect()
    }

    /// Brings `range` into the cache for a batch, and says whether it was there already.
    pub(crate) async fn fetch(&self, range: Range<u64>) -> Result<bool> {
        self.downloads.runtime.check()?;
        let (link, mut missing) = (&self.pinned.link, self.missing(range.clone()));
        if missing.is_empty() {
            return Ok(true);
        } else if link.takes_neighbours.load(Relaxed) && link.is_past_first_batch() {
            missing =
                self.missing(range.start / SEGMENT * SEGMENT..range.end.next_multiple_of(SEGMENT));
        }
        Box::pin(self.download(missing, true)).await.map(|()| false)
    }

    /// Brings `soon` into the cache, and so much of what follows up to `end` as fills a request.
    pub(crate) async fn read_ahead(&self, soon: Range<u64>, end: u64) -> Result<()> {
        self.downloads.runtime.check()?;
        self.chunks(soon.clone()).for_each(|(id, chunks)| self.downloads.cache.warm(id, chunks));
        let end = soon.end.next_multiple_of(SEGMENT).min(end).max(soon.end);
        self.download(self.missing(soon.start..end), false).await
    }

    pub(crate) async fn read(&self, range: Range<u64>, reading: Reading) -> Result<Bytes> {
        self.downloads.runtime.check()?;
        if range.start > range.end || range.end > self.size() {
            return Err(Error::data("the file is truncated").context(&self.url));
        }
        if reading == Reading::InOrder && range.start / CHUNK != range.end / CHUNK {
            self.run_ahead_of(range.end);
        }
        if reading != Reading::Direct {
            if let Some(bytes) = self.read_cached(range.clone())? {
                return Ok(bytes);
            }
            // Even those that seem to be there, since one may be damaged.
            Box::pin(self.download(self.chunks(range.clone()), true)).await?;
            if let Some(bytes) = self.read_cached(range.clone())? {
                return Ok(bytes);
            }
        }
        Box::pin(self.read_direct(range)).await
    }

    /// Writes all of it to `file`, given its first bytes.
    #[cfg(feature = "import")]
    pub(crate) async fn save(&self, head: &[u8], mut file: &std::fs::File) -> Result<()> {
        let failed =
            |cause| Error::io(format!("cannot make a temporary copy of {}", self.url), cause);
        let mut write = |bytes: &[u8]| std::io::Write::write_all(&mut file, bytes).map_err(failed);
        write(head)?;
        for start in (head.len() as u64..self.size()).step_by(CHUNK as usize) {
            write(&self.read(start..self.size().min(start + CHUNK), Reading::InOrder).await?)?;
        }
        Ok(())
    }

    /// A reader that stops after a header wastes little, since the lead grows with its place.
    fn run_ahead_of(&self, at: u64) {
        let link = &self.pinned.link;
        let for_all = (4 * MOST_AHEAD).min(link.room.load(Relaxed) / 4);
        let lead = (8 * at).min(MOST_AHEAD).min(for_all / link.readers.load(Relaxed).max(1));
        let missing = self.missing(at..(at + lead).next_multiple_of(SEGMENT));
        if !missing.is_empty() {
            let this = self.clone();
            self.downloads.runtime.spawn(async move { drop(this.download(missing, false).await) });
        }
    }

    fn buffer(&self, len: u64) -> Result<Vec<u8>> {
        let mut buffer = Vec::new();
        buffer.try_reserve_exact(usize::try_from(len).unwrap_or(usize::MAX)).map_err(|_| {
            Error::new(ErrorKind::Limit, format!("no memory for {len} bytes")).context(&self.url)
        })?;
        Ok(buffer)
    }

    fn read_cached(&self, range: Range<u64>) -> Result<Option<Bytes>> {
        const ROOM_FOR_WHOLE_PAGES: u64 = 8192;
        let mut buffer = self.buffer(range.end - range.start + ROOM_FOR_WHOLE_PAGES)?;
        let mut start = None;
        for (id, piece) in self.pieces(range, CHUNK) {
            let Some(read) = self.downloads.cache.read(id, piece, &mut buffer) else {
                return Ok(None);
            };
            start.get_or_insert(read.start);
        }
        let read = start.unwrap_or(0)..buffer.len();
        Ok(Bytes::from(buffer).slice(read))
    }

    async fn read_direct(&self, range: Range<u64>) -> Result<Bytes> {
        let (mut bytes, pinned) = (self.buffer(range.end - range.start)?, Arc::clone(&self.pinned));
        let read = self.downloads.runtime.run(async move {
            let mut transfer = pinned.transfer(range);
            while !transfer.rest.is_empty() {
                bytes.extend(transfer.next(CHUNK).await?);
            }
            Ok(bytes.into())
        });
        read.await.map_err(|error| error.context(&self.url))
    }
}

impl std::fmt::Debug for Object {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.url)
    }
}
