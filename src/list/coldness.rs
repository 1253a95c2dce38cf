//! What is known about a file and the page cache.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

pub(super) const RECENT_WINDOWS: usize = 1024;

#[derive(Debug)]
pub(super) struct Coldness {
    /// The number of coming batches that are taken to be on disk.
    pub batches: AtomicU32,
    /// The number of coming records that are taken to be in runs which have been read ahead.
    pub in_runs: AtomicU64,
    pub fits_in_memory: OnceLock<bool>,
    /// The size of all shards, if the file is one of them.
    pub whole: AtomicU64,
    /// The ends of windows that were asked for since the last miss, and may be on their way.
    pub recent_windows: Vec<AtomicUsize>,
}

impl Default for Coldness {
    fn default() -> Self {
        let recent_windows = (0..RECENT_WINDOWS).map(|_| AtomicUsize::new(0)).collect();
        Self {
            batches: AtomicU32::new(0),
            fits_in_memory: OnceLock::new(),
            whole: AtomicU64::new(0),
            in_runs: AtomicU64::new(0),
            recent_windows,
        }
    }
}
