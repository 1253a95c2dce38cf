//! From paths, URLs and patterns to the shards that they stand for.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::manifest::{
    COUNT_KEY, MANIFEST_KEY, Manifest, Metadata, is_of_shard, manifest_name, manifest_of,
};
use super::probe::Probe;
use super::shards::{Shard, Shards};
use crate::dataset::Link;
use crate::list::Codec;
use crate::list::format::Kind;
use crate::storage::{Location, Reading, Storage, WILDCARDS, concurrently, is_missing, shown};
use crate::sys::blocking::block_on;
use crate::{Error, ErrorKind, Result};

/// Shards that differ in these would give one label several meanings.
const SHARED_KEYS: [&str; 3] = ["classes", "batchline.image_field", "batchline.label_field"];

pub(super) fn open(storage: &Storage, patterns: &[&Path]) -> Result<Shards> {
    let (mut locations, mut were_listed) = (Vec::new(), false);
    for pattern in patterns {
        for location in storage.expand(pattern)? {
            let is_glob =
                || shown(pattern).contains(WILDCARDS) && !location.name().contains(WILDCARDS);
            were_listed = were_listed || location.is_folder() || is_glob();
            match location.is_folder() {
                true => locations.extend(lists_in(&location)?),
                false => locations.push(location),
            }
        }
    }
    open_at(&locations, were_listed)
}

/// `were_listed` says that these are whatever files were found, and nobody has counted them.
pub(super) fn open_at(locations: &[Location], were_listed: bool) -> Result<Shards> {
    let link = Location::new_link(locations);
    match (block_on(gather(locations, &link, were_listed)), locations) {
        // A folder's URL need not end in a slash.
        (Err(error), [only @ Location::Remote(address)])
            if is_missing(&error) && address.can_be_folder() =>
        {
            match only.files().is_ok_and(|files| !files.is_empty()) {
                true => block_on(gather(&lists_in(only)?, &link, true)),
                false => Err(error),
            }
        }
        (outcome, _) => outcome,
    }
}

/// A folder stands for its lists only if they are evidently one: `train` and `test` are not.
fn lists_in(folder: &Location) -> Result<Vec<Location>> {
    let mut lists = folder.files()?;
    lists.retain(|file| file.name().ends_with(".bl") && !file.name().starts_with('.'));
    let family = |file: &Location| {
        manifest_name(&file.name()).unwrap_or(file.name()).replace(|c: char| c.is_ascii_digit(), "")
    };
    let Some(first) = lists.first() else {
        return Err(Error::config(format!(
            "{folder} is a folder with no .bl files; `batchline pack` makes them"
        )));
    };
    match lists.iter().find(|other| family(other) != family(first)) {
        Some(other) => Err(Error::config(format!(
            "{first} and {other} may be different lists; name the one that you want, or use a glob"
        ))),
        None => Ok(lists),
    }
}

async fn gather(locations: &[Location], link: &Arc<Link>, were_listed: bool) -> Result<Shards> {
    let probe = |location: &Location| Probe::new(location.clone(), link, Reading::Direct);

    // Files that are named as `pack` names them may have a manifest, which spares a look at each.
    let guesses = locations.iter().filter_map(manifest_of).map(|it| (it.identity(), it));
    let guesses = BTreeMap::from_iter(guesses).into_iter().map(|(name, location)| async move {
        let Ok(probe) = probe(&location).await else { return Ok(None) };
        Ok(probe.manifest().await?.map(|manifest| (name, manifest)))
    });
    let manifests = HashMap::<_, _>::from_iter(concurrently(guesses).await?.into_iter().flatten());
    let entries = HashMap::<_, _>::from_iter(manifests.iter().flat_map(|(name, manifest)| {
        manifest.entries.iter().map(move |entry| ((name.as_path(), entry.name.as_str()), entry))
    }));
    let manifest_for = |file: &Location| manifests.get_key_value(&manifest_of(file)?.identity());
    let unknown = locations.iter().filter(|file| manifest_for(file).is_none());
    let mut probes = concurrently(unknown.map(probe)).await?.into_iter();

    let named = HashSet::<_>::from_iter(locations.iter().map(Location::identity));
    let mut found = Gathered::default();
    for location in locations {
        if let Some((name, manifest)) = manifest_for(location) {
            let stray = || {
                format!(
                    "{location} is not in the manifest {name:?}; if it exists, it is left over from another `pack`"
                )
            };
            let entry = entries.get(&(name, &location.name())).copied();
            let entry = entry.ok_or_else(|| Error::new(ErrorKind::Mismatch, stray()))?.clone();
            // A glob may match a manifest and its shards.
            if !named.contains(name) {
                found.describe(location, manifest.codec, &manifest.metadata)?;
                found.shards.push(Shard::new(location.clone(), entry));
            }
        } else if let Some(probe) = probes.next() {
            found.add(probe).await?;
        }
    }
    for (manifest, (shard, has_last)) in &found.orphans {
        let fault = if named.contains(manifest) {
            format!(
                "{shard} is left over from a list that {manifest:?} has replaced; remove it and its like"
            )
        } else if were_listed && !has_last {
            format!(
                "{shard} has neither its manifest nor its last shard beside it, so its `pack` may not \
                 have finished; to read such shards anyway, name them with braces"
            )
        } else {
            continue;
        };
        return Err(Error::new(ErrorKind::Mismatch, fault));
    }
    found.finish(link)
}

#[derive(Default)]
struct Gathered {
    shards: Vec<Shard>,
    codec: Option<Codec>,
    metadata: Metadata,
    /// By the checksum of metadata that has been read: whether it is a shard's, and the last one's.
    seen: HashMap<u64, [bool; 2]>,
    /// By a manifest that is not there: one of its shards, and whether the last is among them.
    orphans: BTreeMap<PathBuf, (Location, bool)>,
}

impl Gathered {
    async fn add(&mut self, probe: Probe) -> Result<()> {
        let location = &probe.file.location;
        if let Some(Manifest { codec, entries, metadata }) = probe.manifest().await? {
            self.describe(location, codec, &metadata)?;
            self.shards
                .extend(entries.into_iter().map(|it| Shard::new(location.sibling(&it.name), it)));
            return Ok(());
        }
        let checksum = probe.layout.section(Kind::Metadata).map_or(0, |section| section.checksum);
        let metadata = if self.seen.contains_key(&checksum) {
            Metadata::new()
        } else {
            probe.metadata().await?
        };
        let marks = [MANIFEST_KEY, COUNT_KEY].map(|key| metadata.contains_key(key));
        if let ([true, is_last], Some(manifest)) =
            (*self.seen.entry(checksum).or_insert(marks), manifest_of(location))
        {
            self.orphans.entry(manifest.identity()).or_insert((location.clone(), false)).1 |=
                is_last;
        }
        self.describe(location, probe.header.codec, &metadata)?;
        self.shards.push(Shard::probed(probe));
        Ok(())
    }

    fn describe(&mut self, location: &Location, codec: Codec, metadata: &Metadata) -> Result<()> {
        let differs = |what: &str| {
            let first =
                self.shards.first().map(|shard| shard.location.to_string()).unwrap_or_default();
            Error::new(
                ErrorKind::Mismatch,
                format!("{location} and {first} differ in their {what}"),
            )
        };
        if *self.codec.get_or_insert(codec) != codec {
            return Err(differs("codec"));
        }
        for (key, value) in metadata.iter().filter(|(key, _)| !is_of_shard(key)) {
            match self.metadata.get(key) {
                None => drop(self.metadata.insert(key.clone(), value.clone())),
                Some(first) if first != value && SHARED_KEYS.contains(&key.as_str()) => {
                    return Err(differs(&format!("`{key}`")));
                }
                Some(_) => {}
            }
        }
        Ok(())
    }

    fn finish(self, link: &Arc<Link>) -> Result<Shards> {
        let codec = self.codec.ok_or_else(|| Error::config("there is no list to open"))?;
        // Cheap, and better known now than in mid-epoch.
        for Shard { location, entry, .. } in &self.shards {
            let Location::Local(path) = location else { continue };
            let found = path
                .metadata()
                .map_err(|cause| Error::io(format!("cannot open {location}"), cause))?;
            if found.len() != entry.bytes {
                let (size, listed) = (found.len(), entry.bytes);
                return Err(Error::data(format!(
                    "{location} has {size} bytes, and its manifest says {listed}"
                )));
            }
        }
        Ok(Shards::new(self.shards, codec, self.metadata, Arc::clone(link)))
    }
}
