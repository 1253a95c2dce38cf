//! What a manifest says of its shards, and how they are named.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::list::Codec;
use crate::list::format::damaged;
use crate::storage::Location;

/// A shard's metadata has the name of its manifest under this key.
pub(super) const MANIFEST_KEY: &str = "batchline.manifest";
/// The last shard has their number under this key, which shows that they were all written.
pub(super) const COUNT_KEY: &str = "batchline.shards";

/// Whether metadata describes one shard, and not the list.
pub(crate) fn is_of_shard(key: &str) -> bool {
    [MANIFEST_KEY, COUNT_KEY].contains(&key)
}

/// Each key with its value in MessagePack.
pub(super) type Metadata = BTreeMap<String, Vec<u8>>;

pub(super) struct Manifest {
    pub(super) codec: Codec,
    pub(super) entries: Vec<Entry>,
    pub(super) metadata: Metadata,
}

/// Stored as an array, in this order.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    /// Of a file in the manifest's folder.
    pub(super) name: String,
    pub(super) records: u64,
    pub(super) bytes: u64,
    pub(super) fingerprint: u64,
    pub(super) header_hash: u64,
}

pub(super) fn encode(entries: &[Entry]) -> Result<Vec<u8>> {
    rmp_serde::to_vec(entries).map_err(damaged)
}

pub(super) fn decode(section: &[u8]) -> Result<Vec<Entry>> {
    let entries: Vec<Entry> = Codec::MessagePack.decode(section).map_err(damaged)?;
    let is_beside = |name: &str| !name.contains(['/', '\\']) && !["", ".", ".."].contains(&name);
    match entries.iter().find(|entry| !is_beside(&entry.name)) {
        Some(entry) => Err(damaged(format!("its shard {:?} is outside its folder", entry.name))),
        None => Ok(entries),
    }
}

/// While one set of shards is in use, the next is written under the other set's names.
pub(super) fn shard_name(manifest: &str, is_second_set: bool, number: usize) -> String {
    let stem = manifest.strip_suffix(".bl").unwrap_or(manifest);
    format!("{stem}-{}{number:05}.bl", if is_second_set { "b" } else { "" })
}

/// The manifest that a file of this name would be a shard of.
pub(super) fn manifest_name(shard: &str) -> Option<String> {
    let (stem, number) = shard.strip_suffix(".bl")?.rsplit_once('-')?;
    let digits = number.strip_prefix('b').unwrap_or(number);
    let is_number = digits.len() >= 5 && digits.bytes().all(|byte| byte.is_ascii_digit());
    is_number.then(|| format!("{stem}.bl"))
}

/// Where the manifest would be that `file` is named like a shard of.
pub(crate) fn manifest_of(file: &Location) -> Option<Location> {
    Some(file.sibling(&manifest_name(&file.name())?))
}
