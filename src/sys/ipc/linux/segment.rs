//! A small piece of shared memory, seen as futex words.

use std::fs::File;
use std::io::{self, Write};
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use memmap2::MmapRaw;
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, fcntl_get_seals, memfd_create};
use rustix::thread::futex;

use super::parcel::Parcel;

/// A mapped segment. It holds no descriptor.
pub(crate) struct Segment(MmapRaw);

impl Segment {
    /// Makes a zeroed segment of `words` words, for each of `_ranks` ranks to map once.
    pub(crate) fn create(words: usize, _ranks: u32) -> io::Result<Parcel> {
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        let mut file = File::from(memfd_create("batchline-control", flags)?);
        // Writing takes the pages now, so that a lack of them is not a SIGBUS at the first touch.
        file.write_all(&vec![0; words * size_of::<AtomicU32>()])?;
        fcntl_add_seals(&file, SealFlags::GROW | SealFlags::SHRINK | SealFlags::SEAL)?;
        Ok(Parcel(file))
    }

    pub(crate) fn map(Parcel(file): &Parcel, words: usize) -> io::Result<Self> {
        if !fcntl_get_seals(file)?.contains(SealFlags::SHRINK) {
            return Err(io::Error::other("the segment's size is not sealed"));
        }
        let mapping = MmapRaw::map_raw(file)?;
        if mapping.len() != words * size_of::<AtomicU32>() {
            return Err(io::Error::other("the segment has the wrong size"));
        }
        Ok(Self(mapping))
    }

    #[inline]
    pub(crate) fn words(&self) -> &[AtomicU32] {
        let len = self.0.len() / size_of::<AtomicU32>();
        // SAFETY: the mapping is page-aligned, writable, at least `len` words long, and lives as
        // long as `self`. Any bits are a valid word, and every process reaches them through these
        // atomics alone. `map` has seen that the file cannot shrink.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), len) }
    }

    pub(crate) fn wait(&self, index: usize, expected: u32, timeout: Duration) {
        let timeout = futex::Timespec::try_from(timeout).ok();
        // A changed word, a signal and the timeout all mean "look again".
        let _ =
            futex::wait(&self.words()[index], futex::Flags::empty(), expected, timeout.as_ref());
    }

    pub(crate) fn wake_all(&self, index: usize) {
        // The kernel takes the count as signed: `u32::MAX` would wake one sleeper.
        let _ = futex::wake(&self.words()[index], futex::Flags::empty(), i32::MAX.cast_unsigned());
    }
}
