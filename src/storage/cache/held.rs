//! What one process holds of the cache: open files, and chunks that the disk had no room for.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::segment::{Chunks, Segment, SegmentId};
use crate::Bytes;

const OPEN_FILES: usize = 256;
pub(super) const SPARE_CHUNKS: usize = 256;
/// A file's time says when it was last used, to within this.
const TOUCH_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Held {
    /// Each with the time at which it was last touched.
    open: HashMap<SegmentId, (Arc<Segment>, Instant)>,
    /// The latest used comes last.
    spare: VecDeque<(SegmentId, usize, Bytes)>,
    evictions: u64,
}

impl Held {
    /// `None` also once it is due for a touch, which opening it again gives it.
    pub(super) fn open(&self, id: SegmentId) -> Option<Arc<Segment>> {
        let (segment, touched) = self.open.get(&id)?;
        (touched.elapsed() < TOUCH_INTERVAL).then(|| Arc::clone(segment))
    }

    pub(super) fn keep_open(&mut self, id: SegmentId, segment: &Arc<Segment>) {
        let _ = segment.file.set_modified(SystemTime::now());
        if self.open.len() >= OPEN_FILES {
            let oldest = self.open.iter().min_by_key(|(_, (_, touched))| *touched);
            oldest.map(|(id, _)| *id).inspect(|&oldest| self.close(oldest));
        }
        self.open.insert(id, (Arc::clone(segment), Instant::now()));
    }

    pub(super) fn close(&mut self, id: SegmentId) {
        self.open.remove(&id);
    }

    /// A deleted file takes up room until it is closed.
    pub(super) fn close_all_after(&mut self, evictions: u64) {
        if std::mem::replace(&mut self.evictions, evictions) != evictions {
            self.open.clear();
        }
    }

    pub(super) fn spare_chunks(&self, id: SegmentId) -> Chunks {
        self.spare.iter().filter(|spare| spare.0 == id).fold(0, |all, spare| all | 1 << spare.1)
    }

    pub(super) fn spare(&mut self, id: SegmentId, chunk: usize) -> Option<Bytes> {
        let at = self.spare.iter().rposition(|spare| (spare.0, spare.1) == (id, chunk))?;
        let (_, _, bytes) = self.spare.remove(at)?;
        self.keep_spare(id, chunk, bytes.clone());
        Some(bytes)
    }

    pub(super) fn keep_spare(&mut self, id: SegmentId, chunk: usize, bytes: Bytes) {
        if self.spare.len() == SPARE_CHUNKS {
            self.spare.pop_front();
        }
        self.spare.push_back((id, chunk, bytes));
    }
}
