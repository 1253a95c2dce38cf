//! Reading from many token files with few descriptors and small page tables.

use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::digest;
use super::header::{self, HEAD_BYTES};
use crate::batch::DType;
use crate::dataset::{Link, hash_words};
use crate::storage::{Location, Object, Opened, Reading, open_file};
use crate::sys::blocking::block_on;
use crate::sys::lock::Lock;
use crate::sys::memory::{Mapping, Stamp, is_on_network, read_exact_at};
use crate::{Error, Result};

/// Page tables cost a 512th of what is mapped, in every process.
const MAX_MAPPED_BYTES: u64 = 16 << 30;
const MAX_MAPPED_SHARDS: usize = 1024;
const OPEN_FILES: usize = 16;

pub(super) struct Shard {
    pub(super) path: PathBuf,
    /// Where the tokens are in the file.
    pub(super) bytes: Range<u64>,
    pub(super) dtype: DType,
    /// A hash of the size and of the first bytes.
    pub(super) fingerprint: u64,
    /// A hash of blocks from all over the file. By URL that would take thousands of requests.
    pub(super) digest: Option<u64>,
    /// `None` for a local file.
    pub(super) object: Option<Object>,
    pub(super) is_on_network: bool,
    stamp: Stamp,
}

impl Shard {
    /// Looks at one of `count` shards.
    pub(super) async fn inspect(
        location: Location,
        link: &Arc<Link>,
        dtype: DType,
        count: usize,
    ) -> Result<Self> {
        let opened = Opened::new(location, link, HEAD_BYTES).await?;
        let declared = header::read(&opened, link, dtype).await;
        let (start, dtype) = declared.map_err(|error| error.context(&opened.location))?;
        Self::new(opened, start, dtype, Some(count))
    }

    /// Its tokens are from `start` on. It gets a digest if it is one of `count` files.
    pub(super) fn new(
        opened: Opened,
        start: u64,
        dtype: DType,
        count: Option<usize>,
    ) -> Result<Self> {
        let Opened { location, object, size, head } = opened;
        let mut shard = Self {
            path: location.path(),
            bytes: start..size,
            dtype,
            fingerprint: xxh3_64_with_seed(&head, size),
            digest: None,
            is_on_network: true,
            stamp: Stamp::default(),
            object,
        };
        if let Location::Local(path) = &location {
            let failed = |cause| Error::io(format!("reading {location}"), cause);
            let file = open_file(path)?;
            shard.path = std::path::absolute(path).map_err(failed)?;
            shard.stamp = Stamp::of(&file.metadata().map_err(failed)?);
            shard.digest = count
                .map(|count| digest::sample(&file, size, count))
                .transpose()
                .map_err(failed)?;
            shard.is_on_network = is_on_network(&file);
        }
        Ok(shard)
    }

    fn failed(&self, cause: std::io::Error) -> Error {
        Error::io(format!("reading {}", self.path.display()), cause)
    }

    fn open(&self) -> Result<File> {
        let file = File::open(&self.path).map_err(|cause| self.failed(cause))?;
        self.stamp.check(&file).map_err(|error| error.context(self.path.display()))?;
        Ok(file)
    }
}

pub(super) struct Shards {
    pub(super) list: Arc<[Shard]>,
    /// One per shard, or none at all.
    mappings: Vec<Mapping>,
    open: [Mutex<Option<OpenFile>>; OPEN_FILES],
}

/// A shard's number and its file.
type OpenFile = (usize, Arc<File>);

impl Shards {
    pub(super) fn unmapped(list: Arc<[Shard]>) -> Self {
        Self { list, mappings: Vec::new(), open: Default::default() }
    }

    /// Maps the shards if they are few and small enough, and their file system allows it.
    pub(super) fn new(list: Arc<[Shard]>) -> Self {
        let bytes = list.iter().map(|shard| shard.bytes.end).fold(0, u64::saturating_add);
        let is_remote = list.iter().any(|shard| shard.object.is_some());
        if is_remote || list.len() > MAX_MAPPED_SHARDS || bytes > MAX_MAPPED_BYTES {
            return Self::unmapped(list);
        }
        let mappings = list.iter().map(|shard| Mapping::new(&shard.open().ok()?).ok());
        Self {
            mappings: mappings.collect::<Option<_>>().unwrap_or_default(),
            ..Self::unmapped(list)
        }
    }

    /// [`new`](Self::new), unless they are on a network file system.
    pub(super) fn fitting(list: Arc<[Shard]>) -> Self {
        if list.iter().any(|shard| shard.is_on_network) {
            Self::unmapped(list)
        } else {
            Self::new(list)
        }
    }

    pub(super) fn digest(&self) -> Option<u64> {
        self.list.iter().map(|shard| shard.digest).collect::<Option<Vec<_>>>().map(hash_words)
    }

    pub(super) fn file(&self, shard: usize) -> Result<Arc<File>> {
        let slot = || self.open[shard % OPEN_FILES].locked();
        if let Some((_, file)) = slot().as_ref().filter(|(open, _)| *open == shard) {
            return Ok(Arc::clone(file));
        }
        let file = Arc::new(self.list[shard].open()?);
        *slot() = Some((shard, Arc::clone(&file)));
        Ok(file)
    }

    pub(super) fn are_mapped(&self) -> bool {
        !self.mappings.is_empty()
    }

    #[inline]
    pub(super) fn mapped(&self, shard: usize, bytes: &Range<u64>) -> Option<&[u8]> {
        self.mappings.get(shard)?.get(bytes.start as usize..bytes.end as usize)
    }

    /// A range of a shard: from its mapping, or else read into `buffer`.
    #[inline]
    pub(super) fn read<'a>(
        &'a self,
        shard: usize,
        bytes: &Range<u64>,
        buffer: &'a mut Vec<u8>,
    ) -> Result<&'a [u8]> {
        if let Some(mapped) = self.mapped(shard, bytes) {
            return Ok(mapped);
        }
        if let Some(object) = &self.list[shard].object {
            buffer.clear();
            buffer.extend_from_slice(&block_on(object.read(bytes.clone(), Reading::Cached))?);
            return Ok(buffer);
        }
        buffer.resize((bytes.end - bytes.start) as usize, 0);
        read_exact_at(&*self.file(shard)?, buffer, bytes.start)
            .map_err(|cause| self.list[shard].failed(cause))?;
        Ok(buffer)
    }
}
