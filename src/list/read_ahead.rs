//! Brings a batch's records closer before they are read: from the disk, and from main memory.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::coldness::{Coldness, RECENT_WINDOWS};
use super::store::{Access, Store};
use crate::dataset::{Fetch, MemoryHint, Run};
use crate::sys::memory::{available_memory, is_cached, read_ahead, warm};

/// How many batches are read ahead after one record was found missing from the page cache.
const BATCHES_PER_MISS: u32 = 64;
/// The size of a read that takes a record's neighbours along.
const WINDOW: usize = 1 << 20;

/// Read-ahead for a batch, unless a probe finds the file in the page cache.
pub(super) fn fetch(store: &Arc<Store>, indices: &[u64], access: Access) -> Option<Fetch> {
    let Coldness { batches, recent_windows, in_runs, .. } = store.coldness.as_ref()?;
    // Aligned windows would reach past the ends of the runs, and so read much for nothing.
    if in_runs.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(indices.len() as u64)).is_ok()
    {
        return None;
    }
    if batches.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_err() {
        if is_record_cached(store, *indices.last()?, access)? {
            return None;
        }
        batches.store(BATCHES_PER_MISS, Relaxed);
        recent_windows.iter().for_each(|window| window.store(0, Relaxed));
    }
    let (store, mut indices) = (Arc::clone(store), indices.to_vec());
    Some(Fetch::read_ahead(move || {
        indices.sort_unstable();
        let all_spans = || std::iter::once(&store.records).chain(&store.sides);
        // The tables are all asked for first, so that waiting for them is one wait.
        for spans in all_spans() {
            request(&store, indices.iter().filter_map(|&index| spans.entry(index)));
        }
        request(&store, indices.iter().filter_map(|&index| store.checksum_entry(index)));
        for spans in all_spans() {
            request(&store, indices.iter().filter_map(|&i| store.locate(spans, i, access).ok()?));
        }
    }))
}

/// Read-ahead for those runs of records that a probe does not find in the page cache. A list that
/// fits in memory needs none, since its batches take their neighbours along.
pub(super) fn fetch_runs(store: &Arc<Store>, mut runs: Vec<Run>, access: Access) -> Option<Fetch> {
    let in_runs = &store.coldness.as_ref().filter(|_| !fits_in_memory(store))?.in_runs;
    let count: u64 = runs.iter().map(|run| run.soon.end - run.soon.start).sum();
    runs.retain(|run| {
        is_record_cached(store, run.soon.start.midpoint(run.soon.end), access) == Some(false)
    });
    runs.first()?;
    // Enough to last until the next runs come.
    in_runs.fetch_max(4 * count, Relaxed);
    let store = Arc::clone(store);
    Some(Fetch::read_ahead(move || {
        let Some(file) = &store.file else { return };
        let request = |first: Option<Range<usize>>, last: Option<Range<usize>>| {
            if let Some((first, last)) = first.zip(last) {
                read_ahead(file, first.start as u64..last.end as u64);
            }
        };
        let all_spans = || std::iter::once(&store.records).chain(&store.sides);
        let ends = runs.iter().map(|run| (run.soon.start, run.soon.end - 1));
        for (first, last) in ends.clone() {
            all_spans().for_each(|spans| request(spans.entry(first), spans.entry(last)));
            request(store.checksum_entry(first), store.checksum_entry(last));
        }
        for (first, last) in ends {
            for spans in all_spans() {
                let locate = |index| store.locate(spans, index, access).ok().flatten();
                request(locate(first), locate(last));
            }
        }
    }))
}

fn is_record_cached(store: &Store, index: u64, access: Access) -> Option<bool> {
    let file = store.file.as_ref()?;
    let cached = |range: Range<usize>| is_cached(file, range.end as u64 - 1);
    // In this order, because reading offsets that are on disk would block.
    Some(
        cached(store.records.entry(index)?)
            && cached(store.locate(&store.records, index, access).ok()??),
    )
}

/// Asks the kernel for the ascending `ranges`.
fn request(store: &Store, ranges: impl Iterator<Item = Range<usize>>) {
    let (ranges, size) = (Vec::from_iter(ranges), store.mapping.len());
    let Some(Coldness { recent_windows, .. }) = &store.coldness else {
        return;
    };
    let Some(file) = &store.file else { return };
    // Large reads are far cheaper by the byte, but only pay if the neighbours stay in memory until
    // their turn: because everything does, or because the sampler works through blocks.
    if !fits_in_memory(store) && !are_close(&ranges) {
        return ranges.iter().for_each(|r| read_ahead(file, r.start as u64..r.end as u64));
    }
    for range in ranges {
        for window in range.start / WINDOW..range.end.div_ceil(WINDOW) {
            let (start, end) = (window * WINDOW, size.min((window + 1) * WINDOW));
            let recent = &recent_windows[window % RECENT_WINDOWS];
            if recent.load(Relaxed) != end && !is_cached(file, end.min(range.end) as u64 - 1) {
                recent.store(end, Relaxed);
                read_ahead(file, start as u64..end as u64);
            }
        }
    }
}

fn fits_in_memory(store: &Store) -> bool {
    store.coldness.as_ref().is_none_or(|Coldness { fits_in_memory, whole, .. }| {
        let bytes = whole.load(Relaxed).max(store.mapping.len() as u64);
        *fits_in_memory.get_or_init(|| available_memory().is_some_and(|memory| bytes <= memory / 2))
    })
}

/// Says that the list is a shard of `bytes` in all.
pub(super) fn count_as_part_of(store: &Store, bytes: u64) {
    store.coldness.iter().for_each(|coldness| coldness.whole.store(bytes, Relaxed));
}

/// Whether most of the ascending ranges have a neighbour nearby.
fn are_close(ranges: &[Range<usize>]) -> bool {
    let is_close = |pair: &&[Range<usize>]| pair[1].start.saturating_sub(pair[0].end) < WINDOW / 2;
    2 * ranges.windows(2).filter(is_close).count() > ranges.len()
}

/// Where the records are in the mapping.
pub(super) fn places(store: &Store, indices: &[u64], checked: bool, found: &mut Vec<MemoryHint>) {
    let (file, spans) = (&*store.mapping, &store.records);
    // In loops of their own, the misses on the tables overlap.
    for entry in indices.iter().filter_map(|&index| spans.entry(index)) {
        warm(&file[entry.start]);
    }
    if checked {
        // Real loads, since the processor drops some of so many hints.
        let entries = indices.iter().filter_map(|&index| store.checksum_entry(index));
        std::hint::black_box(entries.fold(0, |all, entry| all ^ file[entry.start]));
    }
    let locate = |index| store.locate(spans, index, Access::Mapped).ok().flatten();
    found.extend(indices.iter().map(|&index| MemoryHint {
        entry: file[spans.entry(index).unwrap_or_default()].as_ptr().addr(),
        ..MemoryHint::of(&file[locate(index).unwrap_or_default()])
    }));
}
