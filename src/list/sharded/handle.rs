//! A sharded list as its user holds it.

use std::any::{TypeId, type_name};
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde::de::DeserializeOwned;

use super::open::open;
use super::shards::{Settings, Shards};
use crate::dataset::{Fetch, Locality, MemoryHint, Stored};
use crate::list::serialized::{as_record, decode_metadata, unreadable};
use crate::list::store::Access;
use crate::list::{AbsentFields, Codec, SerializedList};
#[cfg(feature = "import")]
use crate::storage::Location;
use crate::storage::{Reading, Storage};
use crate::{BoxError, Bytes, Dataset, Result};

/// One or many list files as one list of `T`, on a disk or by URL.
///
/// It opens a list, the manifest that `pack --shard-size` or a [`ShardWriter`](super::ShardWriter)
/// wrote, a folder of shards, or many named with braces or a glob. Remote shards are read by
/// ranges, through the [cache](Storage::cache). With several shards, a loader's default order is
/// [`Lanes::fitted`](crate::sampler::Lanes::fitted).
///
/// ```
/// use batchline::list::{Codec, ShardWriter, ShardedList};
/// use batchline::Storage;
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("squares.bl");
/// let mut writer = ShardWriter::create(&Storage::new(), &path, Codec::Postcard, 4096)?;
/// (0..1000u64).try_for_each(|n| writer.push(&(n * n)))?;
/// writer.finish()?;
///
/// let list = ShardedList::<u64>::open(&path)?;
/// assert!(list.shard_count() > 1);
/// assert_eq!(list.get(900)?, 810_000);
/// # Ok::<(), batchline::BoxError>(())
/// ```
pub struct ShardedList<T> {
    content: Content<T>,
    /// Whether the fields of `T` have been looked for.
    is_matched: AtomicBool,
}

enum Content<T> {
    Mapped(SerializedList<T>),
    Shards(Arc<Shards>, Settings),
}

impl Storage {
    /// Opens a [`ShardedList`]; [`cast`](ShardedList::cast) gives it a record type.
    pub fn list(&self, pattern: impl AsRef<Path>) -> Result<ShardedList<()>> {
        self.lists(&[pattern])
    }

    /// [`list`](Self::list) for several patterns, one after another.
    pub fn lists(&self, patterns: &[impl AsRef<Path>]) -> Result<ShardedList<()>> {
        let patterns = Vec::from_iter(patterns.iter().map(AsRef::as_ref));
        if let [path] = patterns[..]
            && let Ok(list) = SerializedList::open(path)
        {
            return Ok(list.into());
        }
        open(self, &patterns).map(ShardedList::of_shards)
    }
}

impl<T> From<SerializedList<T>> for ShardedList<T> {
    fn from(list: SerializedList<T>) -> Self {
        Self::of(Content::Mapped(list))
    }
}

impl<T> ShardedList<T> {
    /// Opens what `pattern` names, with the settings of [`Storage::new`].
    pub fn open(pattern: impl AsRef<Path>) -> Result<Self> {
        Ok(Storage::new().list(pattern)?.cast())
    }

    #[cfg(feature = "import")]
    pub(crate) fn at(locations: &[Location]) -> Result<Self> {
        super::open::open_at(locations, false).map(Self::of_shards)
    }

    /// Each shard's place, number of records and fingerprint, for a list from [`at`](Self::at).
    #[cfg(feature = "import")]
    pub(crate) fn shards(&self) -> impl Iterator<Item = (&Location, u64, u64)> {
        let shards = self.either(|_| &[][..], |shards, _| &shards.list).iter();
        shards.map(|shard| (&shard.location, shard.entry.records, shard.entry.fingerprint))
    }

    fn of(content: Content<T>) -> Self {
        Self { content, is_matched: false.into() }
    }

    pub(super) fn of_shards(shards: Shards) -> Self {
        Self::of(Content::Shards(Arc::new(shards), Settings { checksums: true, access: None }))
    }

    /// See [`SerializedList::check_records`].
    #[must_use]
    pub fn check_records(self, check: bool) -> Self {
        Self::of(match self.content {
            Content::Mapped(list) => Content::Mapped(list.check_records(check)),
            Content::Shards(shards, settings) => {
                Content::Shards(shards, Settings { checksums: check, ..settings })
            }
        })
    }

    /// See [`SerializedList::positioned_reads`]. Remote shards are never mapped.
    #[must_use]
    pub fn positioned_reads(self, always: bool) -> Self {
        let access = Some(if always { Access::Positioned } else { Access::Mapped });
        Self::of(match self.content {
            Content::Mapped(list) => Content::Mapped(list.positioned_reads(always)),
            Content::Shards(shards, settings) => {
                Content::Shards(shards, Settings { access, ..settings })
            }
        })
    }

    /// The same list, read as records of another type. Nothing is copied or checked.
    pub fn cast<U>(&self) -> ShardedList<U> {
        ShardedList::of(match &self.content {
            Content::Mapped(list) => Content::Mapped(list.cast()),
            Content::Shards(shards, settings) => Content::Shards(Arc::clone(shards), *settings),
        })
    }

    #[inline]
    fn either<'a, R>(
        &'a self,
        of_mapped: impl FnOnce(&'a SerializedList<T>) -> R,
        of_shards: impl FnOnce(&'a Arc<Shards>, Settings) -> R,
    ) -> R {
        match &self.content {
            Content::Mapped(list) => of_mapped(list),
            Content::Shards(shards, settings) => of_shards(shards, *settings),
        }
    }

    /// The number of records.
    pub fn len(&self) -> u64 {
        self.either(SerializedList::len, |shards, _| shards.len())
    }

    /// Whether there are no records.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The size of all shards, in bytes.
    pub fn size(&self) -> u64 {
        self.either(SerializedList::size, |shards, _| shards.bytes)
    }

    /// The number of files that hold the records.
    pub fn shard_count(&self) -> usize {
        self.either(|_| 1, |shards, _| shards.list.len())
    }

    /// How the records are stored.
    pub fn codec(&self) -> Codec {
        self.either(SerializedList::codec, |shards, _| shards.codec)
    }

    /// A record's bytes as they are stored.
    #[inline]
    pub fn encoded(&self, index: u64) -> Result<Bytes> {
        self.read(index, Reading::Cached)
    }

    /// Every record's bytes, in order. Remote shards are read ahead.
    pub fn iter_encoded(&self) -> impl Iterator<Item = Result<Bytes>> {
        (0..self.len()).map(|index| self.read(index, Reading::InOrder))
    }

    #[inline]
    pub(crate) fn read(&self, index: u64, reading: Reading) -> Result<Bytes> {
        self.either(
            |list| list.record_bytes(index),
            |shards, how| shards.record(index, how, reading),
        )
    }

    /// A record's side data; `None` if it has none, or if it cannot be read.
    #[cfg(feature = "image")]
    #[inline]
    pub(crate) fn side(&self, index: u64) -> Option<Bytes> {
        self.either(|list| list.side(index), |shards, settings| shards.side(index, settings))
    }

    /// The file that holds a record, if there are several or it is remote.
    pub(crate) fn place(&self, index: u64) -> Option<String> {
        let Content::Shards(shards, _) = &self.content else { return None };
        let (shard, own) = shards.locate(index).ok()?;
        Some(format!("{}: record {own}", shards.list[shard].location))
    }

    /// Whether a record can be read without waiting for a server.
    #[cfg(feature = "image")]
    pub(crate) fn is_at_hand(&self, index: u64) -> bool {
        self.either(|_| true, |shards, _| shards.is_at_hand(index))
    }

    /// The value stored under `key`: the manifest's, or else that of the first shard with one.
    pub fn metadata<V: DeserializeOwned>(&self, key: &str) -> Result<Option<V>> {
        self.either(
            |list| list.metadata(key),
            |_, _| decode_metadata(self.encoded_metadata()?, key),
        )
    }

    /// The keys that have metadata, in sorted order.
    pub fn metadata_keys(&self) -> Result<Vec<&str>> {
        Ok(self.encoded_metadata()?.into_iter().map(|(key, _)| key).collect())
    }

    /// Each key with its value in MessagePack.
    pub(crate) fn encoded_metadata(&self) -> Result<Vec<(&str, &[u8])>> {
        self.either(SerializedList::encoded_metadata, |shards, _| {
            Ok(shards.metadata.iter().map(|(key, value)| (key.as_str(), &value[..])).collect())
        })
    }

    /// Reads all shards and checks that every byte is as it was written.
    pub fn verify(&self) -> Result<()> {
        self.either(SerializedList::verify, |shards, _| shards.verify())
    }
}

impl<T: DeserializeOwned + 'static> ShardedList<T> {
    /// Decodes a record. Outside a loader this waits for what is not in the cache.
    #[inline]
    pub fn get(&self, index: u64) -> Result<T> {
        self.either(|list| list.get(index), |_, _| self.decode(index, self.encoded(index)?))
    }

    /// Decodes every record, in order. Remote shards are read ahead.
    pub fn iter(&self) -> impl Iterator<Item = Result<T>> {
        (0..).zip(self.iter_encoded()).map(|(index, record)| self.decode(index, record?))
    }

    fn decode(&self, index: u64, record: Bytes) -> Result<T> {
        /// Neighbours, since others may be far away.
        const SEARCHED: u64 = 1000;
        let codec = self.codec();
        if !self.is_matched.load(Relaxed)
            && !self.is_matched.swap(true, Relaxed)
            && codec == Codec::MessagePack
        {
            let count = SEARCHED.min((16 << 20) / (record.len() as u64 + 1));
            let indices = (index..self.len()).chain((0..index).rev()).take(count as usize);
            AbsentFields::search::<T>(indices.map_while(|index| self.encoded(index).ok()));
        }
        if TypeId::of::<T>() == TypeId::of::<Bytes>()
            && codec == Codec::Raw
            && let Some(record) = as_record(record.clone())
        {
            return Ok(record);
        }
        codec.decode(&record).map_err(|cause| {
            let place = self.place(index).unwrap_or_else(|| format!("record {index}"));
            unreadable(type_name::<T>(), cause).context(place).with_sample(index)
        })
    }
}

impl<T: DeserializeOwned + 'static> Dataset for ShardedList<T> {
    type Item = T;

    fn len(&self) -> u64 {
        Self::len(self)
    }

    #[inline]
    fn get(&self, index: u64) -> Result<T, BoxError> {
        Ok(Self::get(self, index)?)
    }

    fn fetch(&self, indices: &[u64]) -> Option<Fetch> {
        self.either(|list| list.fetch(indices), |shards, _| shards.fetch(indices))
    }

    fn memory_hints(&self, indices: &[u64], hints: &mut Vec<MemoryHint>) {
        match &self.content {
            Content::Mapped(list) => list.memory_hints(indices, hints),
            Content::Shards(shards, settings) => shards.memory_hints(indices, *settings, hints),
        }
    }

    fn locality(&self) -> Locality {
        self.either(SerializedList::locality, |shards, _| {
            let own = Arc::clone(shards);
            Locality::from(Stored {
                len: shards.len(),
                bytes: shards.bytes,
                is_sharded: shards.list.len() > 1,
                link: shards.is_remote.then(|| Arc::clone(&shards.link)),
                read_ahead: Box::new(move |runs| own.read_ahead(runs)),
            })
        })
    }

    fn can_defer_drop(&self) -> bool {
        true
    }

    fn fingerprint(&self) -> Option<u64> {
        self.either(SerializedList::fingerprint, |shards, _| Some(shards.fingerprint()))
    }
}

impl<T> Clone for ShardedList<T> {
    fn clone(&self) -> Self {
        self.cast()
    }
}

impl<T> fmt::Debug for ShardedList<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("ShardedList").field("shards", &self.shard_count()))
            .field("codec", &self.codec())
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}
