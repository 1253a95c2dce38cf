//! Brings a batch's records closer before they are read: from the disk, and from main memory.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::store::{Spans, Store};
use crate::dataset::Fetch;
use crate::sys::memory::{is_cached, prefetch, read_ahead};

/// How many batches are read ahead after one record was found missing from the page cache.
const BATCHES_PER_MISS: u32 = 64;
/// Reading across a gap this small is cheaper than asking twice.
const GAP: usize = 16 << 10;

/// The number of coming batches that are taken to be on disk.
#[derive(Debug, Default)]
pub(super) struct Coldness(AtomicU32);

/// Read-ahead for a batch, unless a probe finds the file in the page cache.
pub(super) fn fetch(store: &Arc<Store>, indices: &[u64]) -> Option<Fetch> {
    let Coldness(batches) = store.coldness.as_ref()?;
    if batches.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_err() {
        if is_record_cached(store, *indices.last()?)? {
            return None;
        }
        batches.store(BATCHES_PER_MISS, Relaxed);
    }
    let (store, mut indices) = (Arc::clone(store), indices.to_vec());
    Some(Fetch::read_ahead(move || {
        indices.sort_unstable();
        let all_spans = || std::iter::once(&store.records).chain(&store.sides);
        // The offsets are all asked for first, so that waiting for them is one wait.
        for spans in all_spans() {
            request(&store, indices.iter().filter_map(|&index| offsets_of(spans, index)));
        }
        for spans in all_spans() {
            request(&store, indices.iter().filter_map(|&i| spans.locate(&store.mapping, i)));
        }
    }))
}

fn is_record_cached(store: &Store, index: u64) -> Option<bool> {
    let cached = |range: Range<usize>| is_cached(&store.file, range.end as u64 - 1);
    // In this order, because reading offsets that are on disk would block.
    Some(
        cached(offsets_of(&store.records, index)?)
            && cached(store.records.locate(&store.mapping, index)?),
    )
}

#[inline]
fn offsets_of(spans: &Spans, index: u64) -> Option<Range<usize>> {
    let records = spans.offsets.len() / 8 - 1;
    let start = spans.offsets.start + usize::try_from(index).ok().filter(|&i| i < records)? * 8;
    Some(start..start + 16)
}

/// Asks for ascending ranges, joining those that are close.
fn request(store: &Store, ranges: impl Iterator<Item = Range<usize>>) {
    let mut ranges = ranges.peekable();
    while let Some(Range { start, mut end }) = ranges.next() {
        while let Some(next) = ranges.next_if(|next| (start..=end + GAP).contains(&next.start)) {
            end = end.max(next.end);
        }
        read_ahead(&store.file, start as u64..end as u64);
    }
}

/// Starts loading the records into the processor's cache. Their misses then overlap, where
/// decoding one record after another would wait for each in turn.
pub(super) fn warm(store: &Store, indices: &[u64]) {
    const LINE: usize = 64;
    // The hardware follows on by itself within a long record.
    const LINES_PER_RECORD: usize = 8;
    let (file, spans) = (&*store.mapping, &store.records);
    for range in indices.iter().filter_map(|&index| offsets_of(spans, index)) {
        prefetch(&file[range.start]);
    }
    for range in indices.iter().filter_map(|&index| spans.locate(file, index)) {
        let lines = file[range.start - range.start % LINE..range.end].iter().step_by(LINE);
        lines.take(LINES_PER_RECORD).for_each(prefetch);
    }
}
