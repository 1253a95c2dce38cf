//! `region.rs` for the systems on which a node's ranks can only be threads.

use std::io;
use std::sync::atomic::AtomicU32;

pub(super) struct Region {
    pub(super) token: u64,
    pub(super) len: usize,
}

pub(super) enum Name {}

impl Region {
    pub(super) fn create(
        _: usize,
        _: impl FnOnce(&mut [u8]) -> io::Result<()>,
    ) -> io::Result<(Self, Name)> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn open(_: u64, _: usize) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn sweep() -> io::Result<()> {
        Ok(())
    }

    pub(super) fn words(&self) -> &[AtomicU32] {
        &[]
    }
}

impl AsRef<[u8]> for Region {
    fn as_ref(&self) -> &[u8] {
        &[]
    }
}
