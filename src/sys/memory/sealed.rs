//! Memory that is written once, sealed, and then mapped by any number of processes.

use std::fs::File;
use std::io::{self, Write};

/// A file with no name, which goes away with its last descriptor or mapping.
///
/// On Linux it is a memfd, which the size of `/dev/shm` does not limit. Elsewhere it is an unnamed
/// temporary file.
#[derive(Debug)]
pub(crate) struct MemoryFile(File);

impl MemoryFile {
    /// `label` shows in `/proc/PID/maps`.
    pub(crate) fn new(label: &str) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{MemfdFlags, memfd_create};
            Ok(Self(memfd_create(label, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?.into()))
        }
        #[cfg(not(target_os = "linux"))]
        {
            let _ = label;
            tempfile::tempfile().map(Self)
        }
    }

    /// A sealed copy of `bytes`. Writing spares the page faults and the zeroing that filling a
    /// mapping would cost.
    pub(crate) fn copy_of(label: &str, bytes: &[u8]) -> io::Result<File> {
        let memory = Self::new(label)?;
        memory.file().write_all(bytes)?;
        memory.seal()
    }

    /// The file, to write to.
    pub(crate) fn file(&self) -> &File {
        &self.0
    }

    /// Forbids every later change, by any process.
    pub(crate) fn seal(self) -> io::Result<File> {
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{SealFlags, fcntl_add_seals};
            let seals = SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK | SealFlags::SEAL;
            fcntl_add_seals(&self.0, seals)?;
        }
        Ok(self.0)
    }

    /// Whether `file` is memory that no process can change.
    pub(crate) fn is_sealed(file: &File) -> bool {
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{SealFlags, fcntl_get_seals};
            fcntl_get_seals(file)
                .is_ok_and(|seals| seals.contains(SealFlags::WRITE | SealFlags::SHRINK))
        }
        #[cfg(not(target_os = "linux"))]
        {
            let _ = file;
            false
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::super::Mapping;
    use super::*;

    #[test]
    fn sealed_memory_can_be_read_but_not_changed() {
        let memory = MemoryFile::new("test").unwrap();
        memory.file().write_all(b"abc").unwrap();
        assert!(!MemoryFile::is_sealed(memory.file()));
        let mut file = memory.seal().unwrap();
        assert!(MemoryFile::is_sealed(&file));
        assert!(file.write_all(b"d").is_err() && file.set_len(1).is_err());
        assert_eq!(&*Mapping::new(&file).unwrap(), b"abc");
    }
}
