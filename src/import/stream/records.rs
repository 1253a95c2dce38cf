//! Some consecutive records of one shard, still encoded.

use std::ops::Range;
use std::sync::Arc;

use crate::import::feed::SeekPoint;
use crate::list::Codec;
use crate::{Bytes, Error, Result};

/// Where the reading of a shard can start.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Start {
    /// The records before it, bad ones included.
    pub record: u64,
    pub point: SeekPoint,
}

#[derive(Clone)]
pub(crate) struct Records {
    /// The number of the first in its shard.
    pub first: u64,
    /// The latest that is not after the first.
    pub start: Start,
    pub codec: Codec,
    /// What the shard says of where its pictures and labels are.
    pub image_field: Option<String>,
    pub label_field: Option<String>,
    bytes: Arc<Vec<u8>>,
    pub entries: Vec<Result<Range<usize>>>,
}

/// Takes a shard's records in order. An error ends the reading.
pub(super) type Take<'a> = dyn FnMut(Records) -> Result<()> + 'a;

impl Records {
    /// None yet, at `start`.
    pub(super) fn at(start: Start, codec: Codec) -> Self {
        let (bytes, entries) = (Vec::new().into(), Vec::new());
        Self {
            first: start.record,
            start,
            codec,
            image_field: None,
            label_field: None,
            bytes,
            entries,
        }
    }

    /// The next ones, after which `self` moves on.
    pub(super) fn next(&mut self, mut bytes: Vec<u8>, entries: Vec<Result<Range<usize>>>) -> Self {
        bytes.shrink_to_fit();
        let next = Self { bytes: bytes.into(), entries, ..self.clone() };
        self.first = self.first.saturating_add(next.entries.len() as u64);
        next
    }

    #[inline]
    pub fn get(&self, at: usize) -> Result<&[u8]> {
        Ok(&self.bytes[self.entries[at].as_ref().map_err(Error::clone)?.clone()])
    }

    /// [`get`](Self::get) for a sample that keeps its bytes.
    pub fn shared(&self, at: usize) -> Result<Bytes> {
        Ok(Bytes::shared(Arc::clone(&self.bytes)).slice_ref(self.get(at)?))
    }
}
