//! The shards of a list, each opened when it is first read.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use futures::future::try_join_all;
use tokio::sync::OnceCell;

use super::manifest::{Entry, Metadata};
use super::probe::Probe;
use super::remote::RemoteList;
use crate::dataset::{Fetch, Link, MemoryHint, Run, hash_words, out_of_range, split_runs};
use crate::list::read_ahead;
use crate::list::store::Access;
use crate::list::{Codec, SerializedList};
use crate::storage::{Location, Opened, Reading};
use crate::sys::blocking::block_on;
use crate::sys::lock::Lock;
use crate::{Bytes, Error, ErrorKind, Result};

const MAPPED_SHARDS: usize = 256;

type Mapped = Arc<SerializedList<()>>;

pub(super) struct Shard {
    pub(super) location: Location,
    pub(super) entry: Entry,
    mapped: Mutex<Option<Mapped>>,
    remote: OnceCell<Box<RemoteList>>,
}

impl Shard {
    pub(super) fn new(location: Location, entry: Entry) -> Self {
        Self { location, entry, mapped: Mutex::default(), remote: OnceCell::new() }
    }

    pub(super) fn probed(probe: Probe) -> Self {
        let (entry, Probe { file: Opened { location, object, .. }, layout, .. }) =
            (probe.entry(), probe);
        let remote =
            OnceCell::new_with(object.map(|object| Box::new(RemoteList::new(object, layout))));
        Self { remote, ..Self::new(location, entry) }
    }

    fn check(&self, header_hash: u64) -> Result<()> {
        let replaced =
            "the shard has been replaced since the list was opened, or its manifest written";
        (header_hash == self.entry.header_hash)
            .then_some(())
            .ok_or_else(|| Error::new(ErrorKind::Mismatch, replaced).context(&self.location))
    }
}

/// How records are read.
#[derive(Clone, Copy)]
pub(super) struct Settings {
    pub(super) checksums: bool,
    /// `None` leaves it to each file's file system.
    pub(super) access: Option<Access>,
}

pub(super) struct Shards {
    pub(super) list: Vec<Shard>,
    /// The number of records up to the end of each shard.
    ends: Vec<u64>,
    pub(super) bytes: u64,
    pub(super) codec: Codec,
    pub(super) metadata: Metadata,
    pub(super) link: Arc<Link>,
    pub(super) is_remote: bool,
    /// The numbers of the shards that are mapped, the oldest first.
    mapped: Mutex<VecDeque<usize>>,
}

impl Shards {
    pub(super) fn new(list: Vec<Shard>, codec: Codec, metadata: Metadata, link: Arc<Link>) -> Self {
        let ends = list.iter().scan(0u64, |end, shard| {
            *end = end.saturating_add(shard.entry.records);
            Some(*end)
        });
        Self {
            ends: ends.collect(),
            bytes: list.iter().map(|shard| shard.entry.bytes).fold(0, u64::saturating_add),
            is_remote: list.iter().any(|shard| shard.location.address().is_some()),
            mapped: Mutex::default(),
            list,
            codec,
            metadata,
            link,
        }
    }

    pub(super) fn len(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    /// That of one shard is the list's own, so that a run resumes on a copy opened either way.
    pub(super) fn fingerprint(&self) -> u64 {
        match &self.list[..] {
            [only] => only.entry.fingerprint,
            all => hash_words(
                all.iter().flat_map(|shard| [shard.entry.records, shard.entry.fingerprint]),
            ),
        }
    }

    /// The shard of a record, and its index there.
    pub(super) fn locate(&self, index: u64) -> Result<(usize, u64)> {
        let shard = self.ends.partition_point(|&end| end <= index);
        let end = self.ends.get(shard).ok_or_else(|| out_of_range(index, self.len()))?;
        Ok((shard, index - (end - self.list[shard].entry.records)))
    }

    /// `None` for a remote shard.
    fn mapped(&self, number: usize) -> Result<Option<Mapped>> {
        let shard = &self.list[number];
        let Location::Local(path) = &shard.location else { return Ok(None) };
        let mut slot = shard.mapped.locked();
        if slot.is_some() {
            return Ok(slot.clone());
        }
        let list = Arc::new(SerializedList::open(path)?);
        shard.check(list.store.header_hash)?;
        read_ahead::count_as_part_of(&list.store, self.bytes);
        *slot = Some(Arc::clone(&list));
        drop(slot);
        let mut mapped = self.mapped.locked();
        mapped.push_back(number);
        let is_full = mapped.len() > MAPPED_SHARDS;
        let oldest = mapped.pop_front_if(|_| is_full);
        drop(mapped);
        oldest.map(|oldest| self.list[oldest].mapped.locked().take());
        Ok(Some(list))
    }

    async fn remote(&self, number: usize) -> Result<&RemoteList> {
        let shard = &self.list[number];
        let open = async {
            let probe =
                Box::pin(Probe::new(shard.location.clone(), &self.link, Reading::Cached)).await?;
            shard.check(probe.header.hash)?;
            let object =
                probe.file.object.ok_or_else(|| Error::config("a local shard has no URL"))?;
            Ok::<_, Error>(Box::new(RemoteList::new(object, probe.layout)))
        };
        Ok(shard.remote.get_or_try_init(|| open).await?)
    }

    pub(super) fn record(&self, index: u64, settings: Settings, reading: Reading) -> Result<Bytes> {
        let ((shard, own), Settings { checksums, access }) = (self.locate(index)?, settings);
        let record = self.mapped(shard).and_then(|mapped| match mapped {
            Some(list) => list.record_bytes_by(own, access.unwrap_or(list.access), checksums),
            None => {
                block_on(async { self.remote(shard).await?.record(own, checksums, reading).await })
            }
        });
        record.map_err(|error| error.with_sample(index))
    }

    #[cfg(feature = "image")]
    pub(super) fn side(&self, index: u64, settings: Settings) -> Option<Bytes> {
        let (shard, own) = self.locate(index).ok()?;
        match self.mapped(shard).ok()? {
            Some(list) => list.side_by(own, settings.access.unwrap_or(list.access)),
            None => block_on(async { self.remote(shard).await.ok()?.side(own).await }),
        }
    }

    #[cfg(feature = "image")]
    pub(super) fn is_at_hand(&self, index: u64) -> bool {
        self.locate(index).is_ok_and(|(shard, own)| match &self.list[shard] {
            Shard { location: Location::Local(_), .. } => true,
            Shard { remote, .. } => remote.get().is_some_and(|list| {
                futures::FutureExt::now_or_never(list.fetch(own)).is_some_and(|done| done.is_ok())
            }),
        })
    }

    pub(super) fn verify(&self) -> Result<()> {
        (0..self.list.len()).try_for_each(|shard| {
            let outcome = match self.mapped(shard)? {
                Some(list) => list.verify(),
                None => block_on(async { self.remote(shard).await?.verify().await }),
            };
            let first = self.ends[shard] - self.list[shard].entry.records;
            outcome.map_err(|error| match error.sample() {
                Some(own) => error.with_sample(first + own),
                None => error,
            })
        })
    }

    pub(super) fn fetch(self: &Arc<Self>, indices: &[u64]) -> Option<Fetch> {
        let rows = indices.iter().filter_map(|&index| self.locate(index).ok());
        if !self.is_remote {
            // One record speaks for the batch.
            let (shard, own) = self.locate(*indices.last()?).ok()?;
            self.mapped(shard).ok()??.read_ahead(&[own])?;
            let mut by_shard = BTreeMap::<_, Vec<_>>::new();
            rows.for_each(|(shard, own)| by_shard.entry(shard).or_default().push(own));
            let of_shard = |(shard, own): (_, Vec<_>)| self.mapped(shard).ok()??.read_ahead(&own);
            return Fetch::all(by_shard.into_iter().filter_map(of_shard).collect());
        }
        let rows = Vec::from_iter(
            rows.filter(|&(shard, _)| self.list[shard].location.address().is_some()),
        );
        let this = Arc::clone(self);
        Some(Fetch::warming(async move {
            let this = &*this;
            let fetch = |(shard, own): (usize, _)| async move {
                let was_open = this.list[shard].remote.initialized();
                Ok(this.remote(shard).await?.fetch(own).await? && was_open)
            };
            this.link.fetch_batch(rows.into_iter().map(fetch)).await
        }))
    }

    pub(super) fn read_ahead(self: &Arc<Self>, runs: Vec<Run>) -> Option<Fetch> {
        let of_shard = |(shard, runs): (usize, Vec<Run>)| match self.mapped(shard).ok()? {
            Some(list) => read_ahead::fetch_runs(&list.store, runs, list.access),
            None => {
                let this = Arc::clone(self);
                Some(Fetch::warming(async move {
                    this.link.after_first_batch().await;
                    let list = this.remote(shard).await?;
                    try_join_all(runs.into_iter().map(|run| list.read_ahead(run))).await.map(drop)
                }))
            }
        };
        Fetch::all(split_runs(runs, &self.ends).into_iter().filter_map(of_shard).collect())
    }

    pub(super) fn memory_hints(
        &self,
        indices: &[u64],
        settings: Settings,
        hints: &mut Vec<MemoryHint>,
    ) {
        for &index in indices.iter().filter(|_| !self.is_remote) {
            let list =
                self.locate(index).and_then(|(shard, own)| Ok(self.mapped(shard)?.zip(Some(own))));
            match list
                .ok()
                .flatten()
                .filter(|(list, _)| settings.access.unwrap_or(list.access) == Access::Mapped)
            {
                Some((list, own)) => read_ahead::places(&list.store, &[own], false, hints),
                None => hints.push(MemoryHint::default()),
            }
        }
    }
}
