//! What travels beside a message: a descriptor.

use std::fs::File;
use std::io;
use std::path::Path;

use crate::sys::memory::Mapping;

pub(crate) struct Parcel(pub(super) File);

impl Parcel {
    /// Whether a sender must keep its parcel until every rank has received it.
    pub(crate) const SENT_BY_NAME: bool = false;

    /// The bytes of `file`, which is in memory or was opened from `path`.
    pub(crate) fn new(file: File, _path: Option<&Path>) -> Self {
        Self(file)
    }

    /// Makes it ready to be sent to other processes.
    pub(crate) fn export(self) -> io::Result<Self> {
        Ok(self)
    }

    pub(crate) fn try_clone(&self) -> io::Result<Self> {
        self.0.try_clone().map(Self)
    }

    /// The bytes, and the file that has them if there is one.
    pub(crate) fn open(self) -> io::Result<(Mapping, Option<File>)> {
        Ok((Mapping::new(&self.0)?, Some(self.0)))
    }
}
