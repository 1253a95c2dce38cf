//! The disk cache. Nothing in it can fail: what cannot be read is missing, and what cannot be
//! written stays in memory for a while.

mod held;
mod ledger;
mod segment;

pub(crate) use segment::{CHUNK, SEGMENT};
pub(super) use segment::{Chunks, SegmentId, chunks_of, members};

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use held::{Held, SPARE_CHUNKS};
use ledger::Ledger;
use segment::Segment;

use crate::sys::lock::Lock;

const SPARE_BYTES: u64 = SPARE_CHUNKS as u64 * CHUNK;

pub(super) struct Cache {
    folder: PathBuf,
    /// It is lowered when the disk is full.
    limit: AtomicU64,
    /// How much can be held at once, on the disk or else in memory.
    pub(super) room: Arc<AtomicU64>,
    held: Mutex<Held>,
    has_warned: AtomicBool,
}

/// The right to write to a segment. Without a file, its chunks are only kept in memory.
pub(super) struct Claim {
    id: SegmentId,
    segment: Option<Segment>,
}

// Closing the file is not enough if a child of `fork` has it too.
impl Drop for Claim {
    fn drop(&mut self) {
        self.segment.iter().for_each(|segment| drop(segment.file.unlock()));
    }
}

impl Claim {
    pub(super) fn of_memory(id: SegmentId) -> Self {
        Self { id, segment: None }
    }
}

impl Cache {
    pub(super) fn new(folder: PathBuf, limit: u64) -> Self {
        let (room, held) = (Arc::new(limit.max(SPARE_BYTES).into()), Mutex::default());
        Self { folder, limit: limit.into(), room, held, has_warned: false.into() }
    }

    fn held(&self) -> MutexGuard<'_, Held> {
        self.held.locked()
    }

    /// The segment's file. Its table is read again if it lacks any of `wanted`.
    fn segment(&self, id: SegmentId, wanted: Chunks) -> Option<Arc<Segment>> {
        let open = self.held().open(id).filter(|segment| segment.present() & wanted == wanted);
        open.or_else(|| {
            let path = self.folder.join(id.file_name());
            let file = File::options().read(true).write(true).open(&path);
            let segment = Arc::new(Segment::new(id, file.or_else(|_| File::open(path)).ok()?));
            self.held().keep_open(id, &segment);
            Some(segment)
        })
    }

    /// Those of `wanted` that are not here.
    pub(super) fn missing(&self, id: SegmentId, wanted: Chunks) -> Chunks {
        let spare = self.held().spare_chunks(id);
        match wanted & !spare {
            0 => 0,
            wanted => wanted & !self.segment(id, wanted).map_or(0, |segment| segment.present()),
        }
    }

    /// Has the disk start on chunks that will soon be read.
    pub(super) fn warm(&self, id: SegmentId, chunks: Chunks) {
        self.segment(id, 0).inspect(|segment| segment.warm(chunks));
    }

    /// Where in `buffer`, at its end, the segment's bytes `range` now are. They lie in one chunk.
    pub(super) fn read(
        &self,
        id: SegmentId,
        range: Range<u64>,
        buffer: &mut Vec<u8>,
    ) -> Option<Range<usize>> {
        let spare = self.held().spare(id, (range.start / CHUNK) as usize);
        let Some(chunk) = spare else {
            return self.segment(id, chunks_of(&range))?.read(range, buffer);
        };
        let (first, start) = (buffer.len(), (range.start % CHUNK) as usize);
        buffer.extend_from_slice(&chunk[start..start + range.count()]);
        Some(first..buffer.len())
    }

    /// `None` while another thread or process writes to the segment.
    pub(super) fn claim(&self, id: SegmentId) -> Option<Claim> {
        let locked = || {
            let file = ledger::open(&self.folder, &id.file_name())?;
            Ok(ledger::try_lock(&file)?
                .then(|| Claim { id, segment: Some(Segment::new(id, file)) }))
        };
        match self.limit.load(Relaxed) {
            // It would only leave empty files behind.
            ..=CHUNK => Some(Claim::of_memory(id)),
            _ => locked().unwrap_or_else(|cause| {
                self.give_way(&cause, None);
                Some(Claim::of_memory(id))
            }),
        }
    }

    /// Those of `wanted` that are not here, or are damaged.
    pub(super) fn unsound(&self, Claim { id, segment }: &Claim, wanted: Chunks) -> Chunks {
        let wanted = wanted & !self.held().spare_chunks(*id);
        self.held().close(*id);
        let is_sound = |&chunk: &usize| {
            segment.as_ref().is_some_and(|it| it.read(id.chunk(chunk), &mut Vec::new()).is_some())
        };
        members(wanted).filter(is_sound).fold(wanted, |unsound, chunk| unsound & !(1 << chunk))
    }

    pub(super) fn store(&self, claim: &mut Claim, chunk: usize, bytes: Vec<u8>) {
        let is_stored = claim.segment.as_mut().is_some_and(|it| self.write(it, chunk, &bytes));
        let mut held = self.held();
        held.close(claim.id);
        if !is_stored || self.limit.load(Relaxed) < SPARE_BYTES {
            held.keep_spare(claim.id, chunk, bytes.into());
        }
    }

    fn write(&self, segment: &mut Segment, chunk: usize, bytes: &[u8]) -> bool {
        let mut used = None;
        let mut write = || {
            let size = segment.file.metadata()?.len();
            let (place, mut ledger) = (segment.place_for(chunk, size), Ledger::lock(&self.folder)?);
            let end = size.max(place + bytes.len() as u64);
            used = ledger.bytes;
            let fits = ledger.add(end - size, self.limit.load(Relaxed))?;
            self.held().close_all_after(ledger.evictions);
            if fits {
                // Under the lock, so that whoever looks through the folder counts it.
                segment.file.set_len(end)?;
                drop(ledger);
                segment
                    .write(chunk, place, bytes)
                    .inspect_err(|_| drop(segment.file.set_len(size)))?;
            }
            Ok(fits)
        };
        write().unwrap_or_else(|cause| {
            self.give_way(&cause, used);
            false
        })
    }

    /// Goes on within what fits, after a failed write to a cache of `used` bytes.
    fn give_way(&self, cause: &io::Error, used: Option<u64>) {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        let fitting = used.filter(|_| matches!(cause.kind(), StorageFull | QuotaExceeded));
        let fitting = fitting.map(|used| used - used / 8);
        fitting.inspect(|&bytes| _ = self.limit.fetch_min(bytes, Relaxed));
        self.room.fetch_min(fitting.unwrap_or(0).max(SPARE_BYTES), Relaxed);
        if !self.has_warned.swap(true, Relaxed) {
            let folder = self.folder.display();
            tracing::warn!("cannot write to the cache in {folder}, so more is downloaded: {cause}");
        }
    }
}
