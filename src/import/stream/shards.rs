//! Shards as their user holds them.

use std::any::type_name;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde::de::DeserializeOwned;

use super::own_format::ShardFormat;
use super::records::Records;
use super::set::ShardSet;
use crate::import::Import;
use crate::list::{AbsentFields, Codec, unreadable};
use crate::{BoxError, Result};

type Decode<T> = dyn Fn(&Records, usize) -> Result<T, BoxError> + Send + Sync;

/// Files that are read as they are, from front to back, as samples of type `T`; see
/// [`Loader::from_shards`](crate::Loader::from_shards).
///
/// They may be WebDataset tars, JSON Lines, JSON, Parquet, Arrow, CSV, text or lists, and be
/// compressed with gzip or zstd. A record has the fields that an [`Import`] would give it.
pub struct Shards<T> {
    pub(crate) set: Arc<ShardSet>,
    pub(crate) decode: Arc<Decode<T>>,
    /// As for a dataset: whether samples are plain data.
    pub(crate) can_defer_drop: bool,
}

impl<T: DeserializeOwned + 'static> Shards<T> {
    /// Finds the shards that a path or URL names: a file, a folder, braces or a glob.
    pub fn open(pattern: impl AsRef<Path>) -> Result<Self> {
        Self::new(Import::new(pattern.as_ref()))
    }

    /// The inputs of `import` as shards, with its settings: several patterns, a storage, a format, a
    /// delimiter, limits. Its observer hears notes only.
    pub fn new(import: Import) -> Result<Self> {
        let is_matched = AtomicBool::new(false);
        let decode = move |records: &Records, at| {
            if !is_matched.load(Relaxed)
                && !is_matched.swap(true, Relaxed)
                && records.codec == Codec::MessagePack
            {
                let all = (0..records.entries.len()).filter_map(|at| records.shared(at).ok());
                AbsentFields::search::<T>(all);
            }
            let sample = records.codec.decode(records.get(at)?);
            Ok(sample.map_err(|cause| unreadable(type_name::<T>(), cause))?)
        };
        Ok(Self {
            set: Arc::new(ShardSet::open(import, None)?),
            decode: Arc::new(decode),
            can_defer_drop: true,
        })
    }
}

impl<T> Shards<T> {
    /// The inputs of `import` as shards of a format of your own.
    pub fn with_format(import: Import, format: impl ShardFormat<Item = T>) -> Result<Self> {
        let format = Arc::new(format);
        let splitter = Arc::clone(&format);
        let set =
            ShardSet::open(import, Some(Box::new(move |shard, to| splitter.split(shard, to))))?;
        let decode = move |records: &Records, at| format.decode(records.shared(at)?);
        Ok(Self { set: Arc::new(set), decode: Arc::new(decode), can_defer_drop: false })
    }

    /// The same files, with their records made into something else.
    #[cfg(feature = "image")]
    pub(crate) fn decoded_by<U>(
        self,
        decode: impl Fn(&Records, usize) -> Result<U, BoxError> + Send + Sync + 'static,
    ) -> Shards<U> {
        Shards { set: self.set, decode: Arc::new(decode), can_defer_drop: false }
    }

    /// The number of shards, at least 1.
    pub fn shard_count(&self) -> usize {
        self.set.len()
    }

    /// The shard and the record's number in it, from 0, for one of a batch's
    /// [`indices`](crate::Batch::indices).
    pub fn locate(&self, index: u64) -> (String, u64) {
        self.set.locate(index)
    }
}

impl<T> Clone for Shards<T> {
    fn clone(&self) -> Self {
        Self { set: Arc::clone(&self.set), decode: Arc::clone(&self.decode), ..*self }
    }
}

impl<T> fmt::Debug for Shards<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Shards").field("count", &self.set.len()))
            .field("first", &self.set.name(0))
            .finish_non_exhaustive()
    }
}
