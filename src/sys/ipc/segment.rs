//! A small piece of POSIX shared memory, seen as futex words.

use std::fs::File;
use std::io;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use memmap2::MmapRaw;
use rustix::fs::{FallocateFlags, Mode, fallocate};
use rustix::io::{Errno, retry_on_intr};
use rustix::shm;
use rustix::thread::futex;
use shared_memory::{ShmemConf, ShmemError};

/// A mapped segment. It holds no descriptor.
pub(crate) struct Segment(MmapRaw);

/// Makes a zeroed segment of `words` words, to be passed on by its descriptor.
///
/// Its name, `prefix` and a random number, is gone again when this returns. Only a kill in
/// between leaves an empty file, which [`sweep`] removes.
pub(crate) fn create(prefix: &str, words: usize) -> io::Result<File> {
    let size = words * size_of::<AtomicU32>();
    let file = loop {
        let name = format!("/{prefix}-{:016x}", getrandom::u64().map_err(io::Error::other)?);
        let _unlinks_on_drop =
            ShmemConf::new().os_id(&name).size(size).create().map_err(os_error)?;
        match shm::open(&name, shm::OFlags::RDWR, Mode::empty()) {
            // The survivor of an earlier run has swept it away.
            Err(Errno::NOENT) => {}
            opened => break File::from(opened?),
        }
    };
    // Without the reservation, a full /dev/shm is a SIGBUS at the first touch.
    match retry_on_intr(|| fallocate(&file, FallocateFlags::empty(), 0, size as u64)) {
        Err(Errno::OPNOTSUPP) => io::Write::write_all(&mut &file, &vec![0; size])?,
        reserved => reserved?,
    }
    Ok(file)
}

fn os_error(error: ShmemError) -> io::Error {
    match error {
        ShmemError::MapCreateFailed(code) | ShmemError::UnknownOsError(code) => {
            io::Error::from_raw_os_error(code.cast_signed())
        }
        other => io::Error::other(other.to_string()),
    }
}

/// Removes whatever a killed [`create`] left under `prefix`.
pub(crate) fn sweep(prefix: &str) {
    for entry in std::fs::read_dir("/dev/shm").into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()) {
            let _ = std::fs::remove_file(entry.path());
        }
    }
}

impl Segment {
    pub(crate) fn map(file: &File, words: usize) -> io::Result<Self> {
        let mapping = MmapRaw::map_raw(file)?;
        if mapping.len() != words * size_of::<AtomicU32>() {
            return Err(io::Error::other("the segment has the wrong size"));
        }
        Ok(Self(mapping))
    }

    #[inline]
    pub(super) fn words(&self) -> &[AtomicU32] {
        let len = self.0.len() / size_of::<AtomicU32>();
        // SAFETY: the mapping is page-aligned, writable, at least `len` words long, and lives as
        // long as `self`. Any bits are a valid word, and every process reaches them through these
        // atomics alone. The file has no name, so nothing else can shrink it.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), len) }
    }

    pub(super) fn wait(&self, index: usize, expected: u32, timeout: Duration) {
        let timeout = futex::Timespec::try_from(timeout).ok();
        // A changed word, a signal and the timeout all mean "look again".
        let _ =
            futex::wait(&self.words()[index], futex::Flags::empty(), expected, timeout.as_ref());
    }

    pub(super) fn wake_all(&self, index: usize) {
        // The kernel takes the count as signed: `u32::MAX` would wake one sleeper.
        let _ = futex::wake(&self.words()[index], futex::Flags::empty(), i32::MAX.cast_unsigned());
    }
}
