//! A file or an object that appears whole, or not at all.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use super::location::{Address, Location};
use crate::sys::memory::PendingFile;
use crate::{Error, Result};

/// Dropping it leaves nothing behind.
pub(crate) enum Pending {
    Disk(PendingFile, PathBuf),
    Bucket(File, Address),
}

impl Pending {
    pub(crate) fn create(location: &Location) -> Result<Self> {
        match location {
            Location::Local(path) => match PendingFile::create(path) {
                Ok(file) => Ok(Self::Disk(file, path.clone())),
                Err(cause) => Err(unwritable(location.path(), cause)),
            },
            Location::Remote(address) => {
                address.check_writable()?;
                let folder = std::env::temp_dir();
                let failed = |cause| {
                    Error::io(format!("cannot write to the temporary folder {folder:?}"), cause)
                };
                Ok(Self::Bucket(tempfile::tempfile_in(&folder).map_err(failed)?, address.clone()))
            }
        }
    }

    pub(crate) fn file(&self) -> &File {
        match self {
            Self::Disk(file, _) => file.file(),
            Self::Bucket(file, _) => file,
        }
    }

    /// Where the writer's other temporary files should go.
    pub(crate) fn folder(&self) -> PathBuf {
        match self {
            Self::Disk(file, _) => file.folder().to_owned(),
            Self::Bucket(..) => std::env::temp_dir(),
        }
    }

    pub(crate) fn commit(self) -> Result<File> {
        match self {
            Self::Disk(file, path) => file.commit().map_err(|cause| unwritable(path, cause)),
            Self::Bucket(file, address) => {
                let copy = file
                    .try_clone()
                    .map_err(|cause| unwritable(address.to_string().into(), cause))?;
                address.replace(Some(copy)).map(|()| file)
            }
        }
    }
}

pub(crate) fn unwritable(path: PathBuf, cause: io::Error) -> Error {
    Error::io(format!("cannot write {}", path.display()), cause)
}
