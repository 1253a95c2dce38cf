//! Builds a sharded list, a record at a time.

use std::collections::HashSet;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

use super::handle::ShardedList;
use super::manifest::{self, COUNT_KEY, Entry, MANIFEST_KEY, is_of_shard, shard_name};
use super::probe::Probe;
use super::shards::{Shard, Shards};
use crate::dataset::Link;
use crate::list::{Codec, ListWriter, SerializedList};
use crate::storage::{Location, Reading, Storage};
use crate::sys::blocking::block_on;
use crate::{Error, Result};

const IN_FOLDER: &str = "list.bl";

/// Streams records into shards of a bounded size, on a disk or in a bucket.
///
/// For `train.bl` the shards are `train-00000.bl` and so on, and `train.bl` itself is their
/// manifest, which [`finish`](Self::finish) writes last. Until then an older list of that name is
/// untouched, and dropping the writer removes its shards. See [`ShardedList`] for an example.
pub struct ShardWriter<T> {
    shard: ListWriter<T>,
    shard_size: u64,
    written: Written,
    old: OldShards,
    is_second_set: bool,
    link: Arc<Link>,
    encoded: Vec<u8>,
    failure: Option<Error>,
}

/// Shards that are removed when this is dropped.
struct Written {
    manifest: Location,
    entries: Vec<Entry>,
}

impl Drop for Written {
    fn drop(&mut self) {
        remove(&self.manifest, self.entries.iter().map(|entry| &entry.name));
    }
}

/// The shards of a list that is about to be replaced.
pub(crate) struct OldShards {
    manifest: Location,
    names: Vec<String>,
}

impl OldShards {
    /// There are none unless `location` is a manifest, and only those that are named after it count.
    pub(crate) fn of(location: &Location) -> Self {
        let link = Location::new_link(std::slice::from_ref(location));
        let manifest = block_on(async {
            Probe::new(location.clone(), &link, Reading::Direct)
                .await
                .ok()?
                .manifest()
                .await
                .ok()?
        });
        let names =
            manifest.into_iter().flat_map(|manifest| manifest.entries).map(|entry| entry.name);
        let own = names.filter(|name| manifest::manifest_name(name) == Some(location.name()));
        Self { manifest: location.clone(), names: own.collect() }
    }

    pub(crate) fn remove(self) {
        remove(&self.manifest, self.names.iter());
    }
}

/// It stops at a failure, so that a server which has gone away is not waited for once for each.
fn remove<'a>(manifest: &Location, mut names: impl Iterator<Item = &'a String>) {
    if let Err(error) = names.try_for_each(|name| manifest.sibling(name).remove()) {
        tracing::warn!("shards of {manifest} are left behind: {error}");
    }
}

impl<T> ShardWriter<T> {
    /// Starts a list whose manifest will be at `path`, which may be a URL. A path that does not end
    /// in `.bl` is a folder, in which the manifest is `list.bl`. Only a
    /// shard of one record can have more than `shard_size` bytes.
    pub fn create(
        storage: &Storage,
        path: impl AsRef<Path>,
        codec: Codec,
        shard_size: u64,
    ) -> Result<Self> {
        let manifest = manifest_at(storage, path.as_ref())?;
        let name = manifest.name();
        if manifest::manifest_name(&name).is_some() {
            let advice = "name a sharded list like `train.bl`; its shards get the numbers";
            return Err(Error::config(advice).context(manifest));
        } else if shard_size == 0 {
            return Err(Error::config("the shard size must be at least 1"));
        }
        let link = Location::new_link(std::slice::from_ref(&manifest));
        let old = OldShards::of(&manifest);
        let is_second_set = old.names.first() == Some(&shard_name(&name, false, 0));
        let mut shard =
            start(&manifest.sibling(&shard_name(&name, is_second_set, 0)), codec, &link)?;
        shard.set_encoded_metadata(MANIFEST_KEY, rmp_serde::to_vec(&name).unwrap_or_default());
        let written = Written { manifest, entries: Vec::new() };
        Ok(Self {
            shard,
            shard_size,
            written,
            old,
            is_second_set,
            link,
            encoded: Vec::new(),
            failure: None,
        })
    }

    fn name(&self, number: usize) -> String {
        shard_name(&self.written.manifest.name(), self.is_second_set, number)
    }

    /// Adds a record. One that cannot be encoded is left out, and the writer stays usable.
    pub fn push(&mut self, record: &T) -> Result<()>
    where
        T: Serialize,
    {
        let mut encoded = std::mem::take(&mut self.encoded);
        encoded.clear();
        let outcome = self
            .shard
            .codec()
            .encode(record, &mut encoded)
            .and_then(|()| self.push_encoded(&encoded));
        self.encoded = encoded;
        outcome
    }

    /// See [`ListWriter::push_encoded`].
    pub fn push_encoded(&mut self, record: &[u8]) -> Result<()> {
        self.push_with_side(record, &[])
    }

    pub(crate) fn push_with_side(&mut self, record: &[u8], side: &[u8]) -> Result<()> {
        let is_full = self.shard.size_with(record.len() + side.len()) > self.shard_size;
        if is_full && !self.shard.is_empty() && self.failure.is_none() {
            let next = self.written.manifest.sibling(&self.name(self.written.entries.len() + 1));
            let next = start(&next, self.shard.codec(), &self.link);
            self.failure = next.and_then(|next| self.end_shard(next)).err();
        }
        self.failure.clone().map_or_else(|| self.shard.push_with_side(record, side), Err)
    }

    /// Finishes the shard, and goes on in `next` with the same metadata.
    fn end_shard(&mut self, mut next: ListWriter<T>) -> Result<()> {
        next.metadata = self.shard.metadata.clone();
        let list: SerializedList<T> = std::mem::replace(&mut self.shard, next).finish()?;
        let (name, store) = (self.name(self.written.entries.len()), &list.store);
        let (fingerprint, header_hash) = (store.layout.fingerprint, store.header_hash);
        let entry =
            Entry { name, records: list.len(), bytes: list.size(), fingerprint, header_hash };
        self.written.entries.push(entry);
        Ok(())
    }

    /// See [`ListWriter::set_metadata`]. The manifest gets it, and so do the shards still to come.
    pub fn set_metadata<V: Serialize + ?Sized>(&mut self, key: &str, value: &V) -> Result<()> {
        self.shard.set_metadata(key, value)
    }

    #[cfg(feature = "import")]
    pub(crate) fn set_encoded_metadata(&mut self, key: &str, message_pack: Vec<u8>) {
        self.shard.set_encoded_metadata(key, message_pack);
    }

    /// Writes the manifest, removes the shards of the list that it replaces, and opens the list.
    pub fn finish(mut self) -> Result<ShardedList<T>> {
        self.failure.take().map_or(Ok(()), Err)?;
        let (codec, count) = (self.shard.codec(), self.written.entries.len() + 1);
        self.shard.set_encoded_metadata(COUNT_KEY, rmp_serde::to_vec(&count).unwrap_or_default());
        self.end_shard(ListWriter::create_at(&self.written.manifest, codec)?)?;
        let Self { shard: mut manifest, mut written, mut old, link, .. } = self;
        manifest.metadata.retain(|key, _| !is_of_shard(key));
        let metadata = manifest.metadata.clone();
        manifest.finish_with(Some(&manifest::encode(&written.entries)?))?;
        let entries = std::mem::take(&mut written.entries);
        let names = HashSet::<_>::from_iter(entries.iter().map(|entry| &entry.name));
        old.names.retain(|old| !names.contains(old));
        old.remove();
        let shards = entries
            .into_iter()
            .map(|entry| Shard::new(written.manifest.sibling(&entry.name), entry));
        Ok(ShardedList::of_shards(Shards::new(shards.collect(), codec, metadata, link)))
    }
}

/// Where the manifest for `path` goes. A local folder for it is made.
pub(crate) fn manifest_at(storage: &Storage, path: &Path) -> Result<Location> {
    Ok(match storage.locate(path)? {
        file if file.name().ends_with(".bl") && !file.is_folder() => file,
        Location::Remote(folder) => Location::Remote(folder.child(IN_FOLDER)),
        Location::Local(folder) => {
            let made = std::fs::create_dir_all(&folder);
            made.map_err(|cause| Error::io(format!("cannot make the folder {folder:?}"), cause))?;
            Location::Local(folder.join(IN_FOLDER))
        }
    })
}

/// It takes the place of a shard that is left over, but not of a list that was made otherwise.
fn start<T>(location: &Location, codec: Codec, link: &Arc<Link>) -> Result<ListWriter<T>> {
    let writer = ListWriter::create_at(location, codec)?;
    let metadata = block_on(async {
        Probe::new(location.clone(), link, Reading::Direct).await?.metadata().await
    });
    match metadata.is_ok_and(|metadata| !metadata.contains_key(MANIFEST_KEY)) {
        true => {
            Err(Error::config(format!("{location} is another list, and will not be overwritten")))
        }
        false => Ok(writer),
    }
}

impl<T> fmt::Debug for ShardWriter<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("ShardWriter").field("path", &self.written.manifest.to_string()))
            .field("shards", &self.written.entries.len())
            .finish_non_exhaustive()
    }
}
