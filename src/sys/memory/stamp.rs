//! Telling whether a file that is opened again is the one that was first seen.

use std::fs::{File, Metadata};
use std::time::UNIX_EPOCH;

use super::file_system::renumbers_inodes;
use crate::{Error, Result};

/// What was seen of a file. It leaves out the device's number, which a new mount changes, and the
/// time of the last status change, which a hard link does.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Stamp {
    pub(crate) size: u64,
    /// In nanoseconds.
    pub(crate) modified: u64,
    pub(crate) inode: u64,
}

impl Stamp {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        let modified = metadata.modified().ok().and_then(|at| at.duration_since(UNIX_EPOCH).ok());
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(metadata);
        #[cfg(not(unix))]
        let inode = 0;
        Self {
            size: metadata.len(),
            modified: modified.map_or(0, |at| at.as_nanos() as u64),
            inode,
        }
    }

    /// Fails if `file` is another one, or has been written to.
    pub(crate) fn check(&self, file: &File) -> Result<()> {
        match self.check_not_replaced(file)? {
            now if now.size != self.size => Err(Self::changed("changed its size")),
            now if now.modified != self.modified => Err(Self::changed("been modified")),
            _ => Ok(()),
        }
    }

    /// Fails if `file` is another one, and else gives its present stamp.
    pub(crate) fn check_not_replaced(&self, file: &File) -> Result<Self> {
        let now = Self::of(&file.metadata().map_err(|cause| Error::io("cannot be read", cause))?);
        match now.inode == self.inode || renumbers_inodes(file) {
            true => Ok(now),
            false => Err(Self::changed("been replaced")),
        }
    }

    pub(crate) fn changed(how: &str) -> Error {
        Error::data(format!("the file has {how} since it was first seen"))
    }
}
