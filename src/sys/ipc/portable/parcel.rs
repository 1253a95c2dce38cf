//! What travels beside a message: the name of a region, or the path of a file.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::region::{Name, Region};
use crate::sys::memory::{Mapping, Stamp, read_exact_at};

/// A mapped region holds a descriptor, of which macOS allows 256. Smaller ones are copied out.
const WORTH_MAPPING: usize = 256 << 10;

pub(crate) struct Parcel {
    contents: Contents,
    /// Only on the rank that made the region.
    _name: Option<Name>,
}

enum Contents {
    /// With the absolute path at which it may still be.
    File(File, Option<String>),
    Region(Arc<Region>),
}

/// How another process finds a parcel.
#[derive(Serialize, Deserialize)]
pub(super) enum Address {
    File { path: String, size: u64, modified: u64, inode: u64 },
    Region { token: u64, len: usize },
}

impl Parcel {
    /// Whether a sender must keep its parcel until every rank has received it.
    pub(crate) const SENT_BY_NAME: bool = true;

    /// The bytes of `file`, which is in memory or was opened from `path`.
    pub(crate) fn new(file: File, path: Option<&Path>) -> Self {
        let path = path.and_then(|path| Some(std::path::absolute(path).ok()?.to_str()?.to_owned()));
        Self { contents: Contents::File(file, path), _name: None }
    }

    pub(super) fn in_region(
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> io::Result<()>,
    ) -> io::Result<Self> {
        let (region, name) = Region::create(len, fill)?;
        Ok(Self { contents: Contents::Region(Arc::new(region)), _name: Some(name) })
    }

    /// Makes it ready to be sent to other processes: a file that no path leads to is copied.
    pub(crate) fn export(self) -> io::Result<Self> {
        let Contents::File(file, _) = &self.contents else { return Ok(self) };
        if self.address().and_then(Self::at).is_ok() {
            return Ok(self);
        }
        let len = usize::try_from(file.metadata()?.len()).map_err(io::Error::other)?;
        Self::in_region(len, |bytes| read_exact_at(file, bytes, 0))
    }

    pub(super) fn address(&self) -> io::Result<Address> {
        match &self.contents {
            Contents::File(file, Some(path)) => {
                let Stamp { size, modified, inode } = Stamp::of(&file.metadata()?);
                Ok(Address::File { path: path.clone(), size, modified, inode })
            }
            Contents::File(_, None) => Err(io::Error::other("the file has no path")),
            Contents::Region(region) => {
                Ok(Address::Region { token: region.token, len: region.len })
            }
        }
    }

    pub(super) fn at(address: Address) -> io::Result<Self> {
        let contents = match address {
            Address::File { path, size, modified, inode } => {
                let file = File::open(&path)?;
                let same = Stamp { size, modified, inode }.check(&file);
                same.map_err(|error| io::Error::other(error.context(&path)))?;
                Contents::File(file, Some(path))
            }
            Address::Region { token, len } => Contents::Region(Arc::new(Region::open(token, len)?)),
        };
        Ok(Self { contents, _name: None })
    }

    pub(crate) fn try_clone(&self) -> io::Result<Self> {
        let contents = match &self.contents {
            Contents::File(file, path) => Contents::File(file.try_clone()?, path.clone()),
            Contents::Region(region) => Contents::Region(Arc::clone(region)),
        };
        Ok(Self { contents, _name: None })
    }

    pub(super) fn region(&self) -> Option<&Arc<Region>> {
        match &self.contents {
            Contents::Region(region) => Some(region),
            Contents::File(..) => None,
        }
    }

    /// The bytes, and the file that has them if there is one.
    pub(crate) fn open(self) -> io::Result<(Mapping, Option<File>)> {
        Ok(match self.contents {
            Contents::File(file, _) => (Mapping::new(&file)?, Some(file)),
            Contents::Region(region) if region.len < WORTH_MAPPING => {
                (Mapping::of(Arc::new((*region).as_ref().to_vec())), None)
            }
            Contents::Region(region) => (Mapping::of(region), None),
        })
    }
}
