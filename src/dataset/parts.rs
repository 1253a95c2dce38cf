//! Asking each of several datasets about its own rows of one batch.

use std::collections::BTreeMap;

use futures::stream::FuturesUnordered;
use futures::{TryFutureExt, TryStreamExt};

use super::fetch::{Fetch, Fetched};
use super::hint::MemoryHint;

/// For each part that has any: the rows of `indices` that are its own, and its indices.
fn by_part(
    indices: &[u64],
    locate: impl Fn(u64) -> Option<(usize, u64)>,
) -> BTreeMap<usize, (Vec<usize>, Vec<u64>)> {
    let mut parts = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
    for (row, &index) in indices.iter().enumerate() {
        if let Some((part, index)) = locate(index) {
            parts.entry(part).or_default().extend([(row, index)]);
        }
    }
    parts
}

pub(crate) fn fetch_by_part(
    indices: &[u64],
    locate: impl Fn(u64) -> Option<(usize, u64)>,
    fetch: impl Fn(usize, &[u64]) -> Option<Fetch>,
) -> Option<Fetch> {
    let mut pending: FuturesUnordered<_> = (by_part(indices, locate).into_iter())
        .filter_map(|(part, (rows, indices))| {
            let values = fetch(part, &indices)?.run(rows.len());
            Some(values.map_ok(|values| rows.into_iter().zip(values)))
        })
        .collect();
    if pending.is_empty() {
        return None;
    }
    let mut fetched: Vec<Fetched> = indices.iter().map(|_| None).collect();
    Some(Fetch::from_parts(async move {
        while let Some(values) = pending.try_next().await? {
            values.for_each(|(row, value)| fetched[row] = value);
        }
        Ok(fetched)
    }))
}

pub(crate) fn hints_by_part(
    indices: &[u64],
    locate: impl Fn(u64) -> Option<(usize, u64)>,
    hints: &mut Vec<MemoryHint>,
    ask: impl Fn(usize, &[u64], &mut Vec<MemoryHint>),
) {
    let (first, mut of_part) = (hints.len(), Vec::new());
    hints.resize(first + indices.len(), MemoryHint::default());
    for (part, (rows, indices)) in by_part(indices, locate) {
        ask(part, &indices, &mut of_part);
        rows.iter().zip(of_part.drain(..)).for_each(|(row, hint)| hints[first + row] = hint);
    }
}
