//! Seek indexes kept in memory, for JPEGs that come without one.

use std::collections::HashMap;
use std::sync::Mutex;

use super::index::SeekIndex;
use crate::sys::lock::Lock;

/// A file's hash and length. Going by content, the cache serves any dataset and is never stale.
pub(super) type Key = (u64, usize);

/// What an entry costs besides its checkpoints, in a table that may be half empty.
const ENTRY_BYTES: usize = 2 * size_of::<(Key, SeekIndex)>() + 16;

/// Keeps the first indexes that fit. Every epoch reads every file once, so evicting gains nothing.
pub(crate) struct IndexCache {
    limit: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    indexes: HashMap<Key, SeekIndex>,
    bytes: usize,
}

impl IndexCache {
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, state: Mutex::default() }
    }

    pub(super) fn get(&self, key: Key, index: &mut SeekIndex) {
        if let Some(known) = self.state.locked().indexes.get(&key) {
            index.copy_from(known);
        }
    }

    /// Keeps `index` if it has more than the one known, and fits.
    pub(super) fn put(&self, key: Key, index: &SeekIndex) {
        let mut state = self.state.locked();
        let known = state.indexes.get(&key);
        let (old, was_checked) =
            known.map_or((0, false), |known| (ENTRY_BYTES + known.bytes(), known.is_checked));
        let growth = (ENTRY_BYTES + index.bytes()).saturating_sub(old);
        if !was_checked && (growth > 0 || index.is_checked) && growth <= self.limit - state.bytes {
            state.bytes += growth;
            state.indexes.insert(key, index.clone());
        }
    }

    #[cfg(test)]
    pub(in crate::picture) fn bytes(&self) -> usize {
        self.state.locked().bytes
    }
}
