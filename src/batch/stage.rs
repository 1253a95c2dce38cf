//! Which step of the work a thread is in, for errors and for the watchdog.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use crate::{BoxError, Error};

const INDICES_SHOWN: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Idle,
    Sampler,
    /// The sampler actor, waiting for a stream.
    Read,
    Fetch,
    Get,
    Map,
    /// A step that changes the number of samples.
    Count,
    /// The collator, at work on one sample.
    Row,
    /// The collator, waiting for a pooled array.
    Allocate,
    Collate,
    Upload,
}

impl Stage {
    const ALL: [Self; 11] = {
        use Stage::*;
        [Idle, Sampler, Read, Fetch, Get, Map, Count, Row, Allocate, Collate, Upload]
    };

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Idle => "the loader",
            Self::Sampler => "the sampler",
            Self::Read => "reading",
            Self::Count => "`filter` or `flat_map`",
            Self::Fetch => "fetch",
            Self::Get => "get",
            Self::Map => "map",
            Self::Row | Self::Allocate | Self::Collate => "collate",
            Self::Upload => "upload",
        }
    }

    pub(crate) fn is_per_sample(self) -> bool {
        matches!(self, Self::Get | Self::Map | Self::Count | Self::Row)
    }

    /// Whether a worker is in the user's code, and not waiting for the loader.
    pub(crate) fn is_loading(self) -> bool {
        self.is_per_sample() || self == Self::Collate
    }

    /// This stage's failure on a whole batch.
    pub(crate) fn failed_on(self, indices: &[u64], cause: BoxError) -> Error {
        let shown = &indices[..indices.len().min(INDICES_SHOWN)];
        let more = if shown.len() < indices.len() { " and more" } else { "" };
        Error::wrap(format!("{} failed on samples {shown:?}{more}", self.name()), cause)
    }
}

/// Written by one thread, and read by any.
#[derive(Debug, Default)]
pub(crate) struct StageCell(AtomicU8);

impl StageCell {
    #[inline]
    pub(crate) fn enter(&self, stage: Stage) {
        self.0.store(stage as u8, Relaxed);
    }

    pub(crate) fn get(&self) -> Stage {
        Stage::ALL[usize::from(self.0.load(Relaxed))]
    }
}
