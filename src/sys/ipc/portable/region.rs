//! Named shared memory, from the `shared_memory` crate.

use std::io;
use std::sync::atomic::AtomicU32;

use shared_memory::{Shmem, ShmemConf, ShmemError};

use super::registry::{self, Entry};

const LABEL: &str = "memory";

/// A mapping, used either as bytes that no rank changes or as words, never as both.
pub(super) struct Region {
    memory: Shmem,
    pub(super) token: u64,
    /// The mapping itself may be rounded up to whole pages.
    pub(super) len: usize,
}

// SAFETY: a mapping belongs to no thread, and is reached only as constant bytes or as atomics.
unsafe impl Send for Region {}
// SAFETY: as above.
unsafe impl Sync for Region {}

/// Keeps a region open to other processes. Dropping it unlinks the region, and mappings stay.
pub(super) struct Name {
    /// The crate unlinks only as it unmaps, so this is a second mapping. It must drop first.
    _owner: Region,
    _entry: Entry,
}

/// macOS allows 31 bytes.
fn os_name(token: u64) -> String {
    format!("/batchline-{token:016x}")
}

impl Region {
    /// `fill` gets `len` zeros.
    pub(super) fn create(
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> io::Result<()>,
    ) -> io::Result<(Self, Name)> {
        let entry = Entry::new(LABEL)?;
        let token = entry.token;
        let mut memory =
            ShmemConf::new().os_id(os_name(token)).size(len).create().map_err(plain)?;
        #[cfg(target_os = "linux")]
        reserve(token, len)?;
        // SAFETY: no other process has been told the name yet.
        fill(&mut unsafe { memory.as_slice_mut() }[..len])?;
        Ok((Self::open(token, len)?, Name { _owner: Self { memory, token, len }, _entry: entry }))
    }

    pub(super) fn open(token: u64, len: usize) -> io::Result<Self> {
        let memory = ShmemConf::new().os_id(os_name(token)).open().map_err(plain)?;
        if memory.len() < len {
            return Err(io::Error::other("the shared memory has the wrong size"));
        }
        Ok(Self { memory, token, len })
    }

    /// Removes the regions of processes that were killed while theirs had a name.
    pub(super) fn sweep() -> io::Result<()> {
        registry::sweep(LABEL, unlink).map(drop)
    }

    #[inline]
    pub(super) fn words(&self) -> &[AtomicU32] {
        let len = self.len / size_of::<AtomicU32>();
        // SAFETY: the mapping is page-aligned, writable, long enough, and lives as long as `self`.
        // Any bits are a valid word, and every process reaches them through these atomics alone.
        unsafe { std::slice::from_raw_parts(self.memory.as_ptr().cast(), len) }
    }
}

impl AsRef<[u8]> for Region {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: a region of bytes is written only before its name is given out.
        unsafe { &self.memory.as_slice()[..self.len] }
    }
}

/// The crate only sets the size, so a full `/dev/shm` would be a `SIGBUS` at the first write.
/// Other systems have no such limit, or take the space at once.
#[cfg(target_os = "linux")]
fn reserve(token: u64, len: usize) -> io::Result<()> {
    use rustix::fs::{FallocateFlags, Mode, fallocate};
    use rustix::{io::retry_on_intr, shm};
    let file = shm::open(os_name(token), shm::OFlags::RDWR, Mode::empty())?;
    retry_on_intr(|| fallocate(&file, FallocateFlags::empty(), 0, len as u64)).map_err(|cause| {
        let cause = io::Error::from(cause);
        io::Error::new(cause.kind(), format!("/dev/shm has no room for {len} bytes: {cause}"))
    })
}

/// Not through the crate, which cannot open a region whose maker died before giving it a size.
#[cfg(unix)]
fn unlink(token: u64) {
    let _ = rustix::shm::unlink(os_name(token));
}

#[cfg(windows)]
fn unlink(token: u64) {
    if let Ok(mut region) = Region::open(token, 0) {
        region.memory.set_owner(true);
    }
}

fn plain(error: ShmemError) -> io::Error {
    match error {
        ShmemError::MapCreateFailed(code)
        | ShmemError::MapOpenFailed(code)
        | ShmemError::UnknownOsError(code) => io::Error::from_raw_os_error(code.cast_signed()),
        other => io::Error::other(other),
    }
}
