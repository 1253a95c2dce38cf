//! A first look at a list file, wherever it is: its header and its section table.

use std::ops::Range;
use std::sync::Arc;

use futures::future::try_join;
use xxhash_rust::xxh3::xxh3_64;

use super::manifest::{self, Entry, Manifest, Metadata};
use crate::dataset::Link;
use crate::list::format::{self, HEADER_LEN, Header, Kind, Layout};
use crate::storage::{CHUNK, Location, Opened, Reading};
use crate::{Bytes, Error, Result};

/// One of up to this size is read in a single request.
const SMALL_MANIFEST: u64 = 16 << 10;

pub(super) struct Probe {
    pub(super) file: Opened,
    pub(super) header: Header,
    pub(super) layout: Layout,
}

impl Probe {
    /// `reading` says whether the end of the file, where the table is, will be needed anyway.
    pub(super) async fn new(
        location: Location,
        link: &Arc<Link>,
        reading: Reading,
    ) -> Result<Self> {
        let is_shard = manifest::manifest_name(&location.name()).is_some();
        let file =
            Opened::new(location, link, if is_shard { HEADER_LEN as u64 } else { SMALL_MANIFEST })
                .await?;
        let named = |error: Error| error.context(&file.location);
        let header = Header::parse(&file.head, file.size).map_err(named)?;
        let table = file.read(header.table_start as u64..file.size, reading).await?;
        Ok(Self { layout: header.layout(&table).map_err(named)?, file, header })
    }

    fn named(&self, error: Error) -> Error {
        error.context(&self.file.location)
    }

    pub(super) fn entry(&self) -> Entry {
        let Header { len: records, fingerprint, hash: header_hash, .. } = self.header;
        Entry {
            name: self.file.location.name(),
            records,
            bytes: self.file.size,
            fingerprint,
            header_hash,
        }
    }

    /// A section, checked; empty if there is none.
    async fn section(&self, kind: Kind) -> Result<Bytes> {
        let Some(section) = self.layout.section(kind) else { return Ok(Vec::new().into()) };
        let Range { start, end } = section.range;
        let reading = if (end - start) as u64 > CHUNK { Reading::Cached } else { Reading::Direct };
        let bytes = self.file.read(start as u64..end as u64, reading).await?;
        section.check(xxh3_64(&bytes)).map(|()| bytes).map_err(|error| self.named(error))
    }

    pub(super) async fn metadata(&self) -> Result<Metadata> {
        let section = self.section(Kind::Metadata).await?;
        let entries = format::metadata_entries(&section).map_err(|error| self.named(error))?;
        Ok(entries.into_iter().map(|(key, value)| (key.to_owned(), value.to_vec())).collect())
    }

    /// `None` for a list of records.
    pub(super) async fn manifest(&self) -> Result<Option<Manifest>> {
        if self.layout.section(Kind::Shards).is_none() {
            return Ok(None);
        }
        let (shards, metadata) = try_join(self.section(Kind::Shards), self.metadata()).await?;
        let entries = manifest::decode(&shards).map_err(|error| self.named(error))?;
        Ok(Some(Manifest { codec: self.header.codec, entries, metadata }))
    }
}

#[cfg(feature = "import")]
pub(crate) fn is_manifest(location: Location) -> bool {
    let link = Location::new_link(std::slice::from_ref(&location));
    let probe = crate::sys::blocking::block_on(Probe::new(location, &link, Reading::Direct));
    probe.is_ok_and(|probe| probe.layout.section(Kind::Shards).is_some())
}
