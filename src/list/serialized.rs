//! A list in one mapping.

use std::any::{Any, TypeId, type_name};
use std::fmt;
use std::fs::File;
use std::io;
use std::marker::PhantomData;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::codec::Codec;
use super::fields::AbsentFields;
use super::store::{Access, Store};
use super::{format, read_ahead};
use crate::dataset::{Fetch, Locality, MemoryHint, Stored};
use crate::storage::{is_url, open_file, shown};
use crate::sys::memory::{Mapping, MemoryFile, is_on_network};
use crate::{BoxError, Bytes, Dataset, Error, Result};

/// Records of type `T`, stored as bytes and decoded when they are read.
///
/// Opening a list and finding a record take the same time whatever its size. Clones share the
/// bytes. With no map or collator, a loader keeps a few used batches for a while, so a record's
/// `Drop` may run later and on one of the loader's threads.
///
/// ```
/// use batchline::list::SerializedList;
/// use serde::{Deserialize, Serialize};
///
/// #[derive(Serialize, Deserialize)]
/// struct Photo {
///     path: String,
///     label: u32,
/// }
///
/// let photos = (0..100).map(|n| Photo { path: format!("{n}.jpg"), label: n % 10 });
/// let list = SerializedList::from_records(photos)?;
/// assert_eq!(list.get(42)?.label, 2);
///
/// // Another type can read the same record, here without copying its text.
/// #[derive(Deserialize)]
/// struct PathOnly<'a> {
///     path: &'a str,
/// }
/// assert_eq!(list.view::<PathOnly>(42)?.path, "42.jpg");
/// # Ok::<(), batchline::Error>(())
/// ```
pub struct SerializedList<T> {
    pub(super) store: Arc<Store>,
    /// The whole mapping, to cut shared slices from.
    bytes: Bytes,
    /// How the methods that borrow nothing read.
    pub(super) access: Access,
    checksums: bool,
    /// Whether the fields of `T` have been looked for.
    is_matched: AtomicBool,
    record: PhantomData<fn() -> T>,
}

impl<T> SerializedList<T> {
    /// Maps the list file at `path`.
    ///
    /// The file may be replaced or deleted while it is open, but not changed in place: if another
    /// program truncates it, reading the lost part from the mapping ends this process with
    /// `SIGBUS`. See [`positioned_reads`](Self::positioned_reads).
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if is_url(path) {
            let message = "a URL cannot be mapped; open it as a `ShardedList`";
            return Err(Error::config(message).context(shown(path)));
        }
        Self::from_file(open_file(path)?, Some(path))
    }

    /// Maps the list behind a [`descriptor`](Self::descriptor), which another process may have sent.
    pub fn from_descriptor(descriptor: File) -> Result<Self> {
        Self::from_file(descriptor, None)
    }

    /// Maps a list from a descriptor, of sealed memory or of a file. `path` is only for messages.
    pub(crate) fn from_file(file: File, path: Option<&Path>) -> Result<Self> {
        Self::from_mapping(Mapping::new(&file).map(|mapping| (mapping, Some(file))), path)
    }

    pub(crate) fn from_mapping(
        mapped: io::Result<(Mapping, Option<File>)>,
        path: Option<&Path>,
    ) -> Result<Self> {
        let store = Arc::new(Store::new(mapped, path)?);
        let bytes = Bytes::from_owner(Mapped(Arc::clone(&store)));
        let (is_remote, is_sealed) =
            (store.file.as_ref().is_some_and(is_on_network), store.coldness.is_none());
        let (access, checksums) = (Access::Mapped, !is_sealed);
        Ok(Self { store, bytes, access, checksums, is_matched: false.into(), record: PhantomData }
            .positioned_reads(is_remote))
    }

    /// Whether each read compares the record with its stored checksum, and fails if they differ.
    /// It does by default, unless the list is in sealed memory, which nothing can change.
    #[must_use]
    pub fn check_records(self, check: bool) -> Self {
        Self { checksums: check, ..self }
    }

    /// With `true`, records are copied from the file instead of taken from the mapping. A file
    /// that shrinks, or whose server fails, then gives an error where the mapping would give
    /// `SIGBUS`. That is the default on a network file system.
    ///
    /// [`view`](Self::view), [`encoded`](Self::encoded) and [`metadata_keys`](Self::metadata_keys)
    /// borrow from the mapping either way.
    #[must_use]
    pub fn positioned_reads(self, always: bool) -> Self {
        Self { access: if always { Access::Positioned } else { Access::Mapped }, ..self }
    }

    /// The two settings above, for another process that maps this list.
    pub(crate) fn settings(&self) -> [u8; 2] {
        [self.checksums, self.access == Access::Positioned].map(u8::from)
    }

    pub(crate) fn with_settings(self, [checksums, positioned]: [u8; 2]) -> Self {
        self.check_records(checksums != 0).positioned_reads(positioned != 0)
    }

    /// A descriptor from which a process that is no rank, such as a child, can map the same memory.
    pub fn descriptor(&self) -> Result<File> {
        let file = match &self.store.file {
            Some(file) => file.try_clone(),
            None => MemoryFile::copy_of("batchline-list", &self.store.mapping),
        };
        file.map_err(|cause| Error::io("cannot make a descriptor of the list", cause))
    }

    /// The path that the list was opened from or written to; `None` for a list in memory.
    pub fn path(&self) -> Option<&Path> {
        self.store.path.as_deref()
    }

    /// The number of records.
    pub fn len(&self) -> u64 {
        self.store.layout.len
    }

    /// Whether there are no records.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The size of the whole list, in bytes.
    pub fn size(&self) -> u64 {
        self.store.mapping.len() as u64
    }

    /// How the records are stored.
    pub fn codec(&self) -> Codec {
        self.store.layout.codec
    }

    /// The same list, read as records of another type. Nothing is copied or checked.
    pub fn cast<U>(&self) -> SerializedList<U> {
        let (store, bytes) = (Arc::clone(&self.store), self.bytes.clone());
        let Self { access, checksums, .. } = *self;
        SerializedList {
            store,
            bytes,
            access,
            checksums,
            is_matched: false.into(),
            record: PhantomData,
        }
    }

    /// Decodes a record as any type, which may borrow `&str` and `&[u8]` from the list.
    #[inline]
    pub fn view<'a, U: Deserialize<'a>>(&'a self, index: u64) -> Result<U> {
        self.decode(index, self.encoded(index)?)
    }

    #[inline(always)]
    fn decode<'a, U: Deserialize<'a>>(&self, index: u64, record: &'a [u8]) -> Result<U> {
        (self.codec().decode(record))
            .map_err(|cause| self.store.record_error(index, unreadable(type_name::<U>(), cause)))
    }

    /// A record's bytes as they are stored.
    #[inline]
    pub fn encoded(&self, index: u64) -> Result<&[u8]> {
        self.store.mapped_record(index, self.checksums)
    }

    /// All of the list, of which each [`encoded`](Self::encoded) record is a part.
    #[inline]
    pub(crate) fn mapping(&self) -> &[u8] {
        &self.store.mapping
    }

    /// A record's bytes, from the mapping or the file as the list is set.
    #[inline]
    pub(crate) fn record_bytes(&self, index: u64) -> Result<Bytes> {
        self.record_bytes_by(index, self.access, self.checksums)
    }

    #[inline]
    pub(super) fn record_bytes_by(
        &self,
        index: u64,
        access: Access,
        checked: bool,
    ) -> Result<Bytes> {
        Ok(match access {
            Access::Mapped => self.slice_ref(self.store.mapped_record(index, checked)?),
            Access::Positioned => self.store.copied_record(index, checked)?.into(),
        })
    }

    /// Turns bytes borrowed from this list, by [`encoded`](Self::encoded) or
    /// [`view`](Self::view), into [`Bytes`] without copying them. Bytes from elsewhere are copied.
    #[inline]
    pub fn slice_ref(&self, borrowed: &[u8]) -> Bytes {
        self.bytes.slice_ref(borrowed)
    }

    /// A record's side data; `None` if it has none, or if it cannot be read.
    #[cfg(any(feature = "image", test))]
    #[inline]
    pub(crate) fn side(&self, index: u64) -> Option<Bytes> {
        self.side_by(index, self.access)
    }

    #[cfg(any(feature = "image", test))]
    #[inline]
    pub(super) fn side_by(&self, index: u64, access: Access) -> Option<Bytes> {
        let range = self.store.locate(self.store.sides.as_ref()?, index, access).ok()??;
        match self.store.bytes(range, access).ok().filter(|side| !side.is_empty())? {
            std::borrow::Cow::Borrowed(side) => Some(self.slice_ref(side)),
            std::borrow::Cow::Owned(side) => Some(side.into()),
        }
    }

    /// The value stored by [`ListWriter::set_metadata`](super::ListWriter::set_metadata)
    /// under `key`, if there is one.
    pub fn metadata<V: DeserializeOwned>(&self, key: &str) -> Result<Option<V>> {
        let metadata = self.store.metadata(self.access)?;
        decode_metadata(self.store.entries(&metadata)?, key)
            .map_err(|error| self.store.error(error))
    }

    /// The keys that have metadata, in sorted order.
    pub fn metadata_keys(&self) -> Result<Vec<&str>> {
        Ok(self.encoded_metadata()?.into_iter().map(|(key, _)| key).collect())
    }

    /// Each key with its value in MessagePack.
    pub(crate) fn encoded_metadata(&self) -> Result<Vec<(&str, &[u8])>> {
        self.store.metadata(Access::Mapped)?;
        self.store.entries(&self.store.mapping[self.store.layout.range(format::Kind::Metadata)])
    }

    /// Reads the whole list and checks that every byte is as it was written.
    pub fn verify(&self) -> Result<()> {
        self.store.verify(self.access)
    }

    /// Checks that one record is as it was written.
    pub fn verify_record(&self, index: u64) -> Result<()> {
        self.store.verify_record(index, self.access)
    }

    /// [`Dataset::fetch`], for datasets that are built on a list of any type.
    pub(crate) fn read_ahead(&self, indices: &[u64]) -> Option<Fetch> {
        read_ahead::fetch(&self.store, indices, self.access)
    }
}

impl<T: DeserializeOwned + 'static> SerializedList<T> {
    /// Decodes a record. A raw record read as [`Bytes`] is not copied from the mapping.
    ///
    /// The first call warns of a field of `T` that no record has, such as a misspelt `Option`.
    #[inline]
    pub fn get(&self, index: u64) -> Result<T> {
        if !self.is_matched.load(Relaxed) {
            self.warn_of_absent_fields();
        }
        if TypeId::of::<T>() == TypeId::of::<Bytes>()
            && self.codec() == Codec::Raw
            && let Some(record) = as_record(self.record_bytes(index)?)
        {
            return Ok(record);
        }
        match self.access {
            Access::Mapped => self.view(index),
            Access::Positioned => self.decode_copy(index),
        }
    }

    #[cold]
    fn warn_of_absent_fields(&self) {
        /// A larger list is only sampled.
        const SEARCHED_SIZE: u64 = 64 << 20;
        const SAMPLES: u64 = 1000;
        self.is_matched.store(true, Relaxed);
        // In a child of `fork`, a lock may be held for good.
        match self.store.matched_types.try_lock() {
            Ok(mut types) if !types.contains(&TypeId::of::<T>()) => types.push(TypeId::of::<T>()),
            _ => return,
        }
        let list = self.clone().check_records(false);
        let step = if self.size() <= SEARCHED_SIZE { 1 } else { self.len().div_ceil(SAMPLES) };
        let indices = (0..self.len()).step_by(step.max(1) as usize);
        if self.codec() == Codec::MessagePack {
            AbsentFields::search::<T>(indices.map_while(|index| list.record_bytes(index).ok()));
        }
    }

    #[inline(never)]
    fn decode_copy(&self, index: u64) -> Result<T> {
        self.decode(index, &self.store.copied_record(index, self.checksums)?)
    }

    /// Decodes every record, in order.
    pub fn iter(&self) -> impl Iterator<Item = Result<T>> {
        (0..self.len()).map(|index| self.get(index))
    }
}

impl<T: DeserializeOwned + 'static> Dataset for SerializedList<T> {
    type Item = T;

    fn len(&self) -> u64 {
        Self::len(self)
    }

    #[inline]
    fn get(&self, index: u64) -> Result<T, BoxError> {
        Ok(Self::get(self, index)?)
    }

    fn fetch(&self, indices: &[u64]) -> Option<Fetch> {
        self.read_ahead(indices)
    }

    fn memory_hints(&self, indices: &[u64], hints: &mut Vec<MemoryHint>) {
        if self.access == Access::Mapped {
            read_ahead::places(&self.store, indices, self.checksums, hints);
        }
    }

    fn locality(&self) -> Locality {
        if self.store.coldness.is_none() {
            return Locality::default();
        }
        let (store, access) = (Arc::clone(&self.store), self.access);
        let read_ahead = Box::new(move |runs| read_ahead::fetch_runs(&store, runs, access));
        Stored { len: self.len(), bytes: self.size(), is_sharded: false, link: None, read_ahead }
            .into()
    }

    fn can_defer_drop(&self) -> bool {
        true
    }

    fn fingerprint(&self) -> Option<u64> {
        Some(self.store.layout.fingerprint)
    }
}

impl<T> Clone for SerializedList<T> {
    fn clone(&self) -> Self {
        self.cast()
    }
}

impl<T> fmt::Debug for SerializedList<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("SerializedList").field("path", &self.path()))
            .field("codec", &self.codec())
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}

struct Mapped(Arc<Store>);

impl AsRef<[u8]> for Mapped {
    fn as_ref(&self) -> &[u8] {
        &self.0.mapping
    }
}

/// `bytes` itself, if that is what a `T` is.
#[inline]
pub(super) fn as_record<T: 'static>(bytes: Bytes) -> Option<T> {
    (&mut Some(bytes) as &mut dyn Any).downcast_mut().and_then(Option::take)
}

pub(super) fn decode_metadata<V: DeserializeOwned>(
    entries: Vec<(&str, &[u8])>,
    key: &str,
) -> Result<Option<V>> {
    let entry = entries.into_iter().find(|entry| entry.0 == key);
    let value = entry.map(|(_, value)| Codec::MessagePack.decode(value)).transpose();
    value.map_err(|cause| {
        unreadable(type_name::<V>(), cause).context(format_args!("metadata `{key}`"))
    })
}

#[cold]
pub(crate) fn unreadable(type_name: &str, cause: BoxError) -> Error {
    Error::data(format!("cannot be read as {type_name}")).with_source(cause)
}
