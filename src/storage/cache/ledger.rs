//! Keeps a cache folder within its size, among all the processes that write to it.

use std::fs::{self, File, TryLockError};
use std::io::{self, Seek, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use super::segment::SegmentId;
use crate::sys::memory::read_exact_at;

const NAME: &str = "ledger.blcache";
/// A process that is suspended may hold the lock for any time.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// The count of a folder's bytes, locked. A crash leaves it too high, which the next eviction mends.
pub(super) struct Ledger<'a> {
    folder: &'a Path,
    file: File,
    /// `None` if the folder has to be looked through.
    pub(super) bytes: Option<u64>,
    /// It changes whenever files are deleted.
    pub(super) evictions: u64,
}

/// Opens a file to read and write, and makes it and its folder if need be.
pub(super) fn open(folder: &Path, name: &str) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).write(true).create(true);
    options.open(folder.join(name)).or_else(|_| {
        let mut builder = fs::DirBuilder::new();
        // The data may be private. A folder that others are to share is made beforehand.
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(folder)?;
        options.open(folder.join(name))
    })
}

/// Whether the lock was free. The system lets go of it when its process dies.
pub(super) fn try_lock(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

// Closing the file is not enough if a child of `fork` has it too.
impl Drop for Ledger<'_> {
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

impl<'a> Ledger<'a> {
    pub(super) fn lock(folder: &'a Path) -> io::Result<Self> {
        let (file, since) = (open(folder, NAME)?, Instant::now());
        while !try_lock(&file)? {
            if since.elapsed() > LONGEST_WAIT {
                return Err(io::Error::new(
                    io::ErrorKind::TimedOut,
                    "another process holds its lock",
                ));
            }
            std::thread::sleep(Duration::from_micros(100) + since.elapsed() / 8);
        }
        let mut words = [0u64; 3];
        let _ = read_exact_at(&file, bytemuck::bytes_of_mut(&mut words), 0);
        let [bytes, inverse, evictions] = words;
        Ok(Self { folder, file, bytes: (bytes == !inverse).then_some(bytes), evictions })
    }

    /// Counts `more` bytes in, if they can be made to fit within `limit`.
    pub(super) fn add(&mut self, more: u64, limit: u64) -> io::Result<bool> {
        let before = match self.bytes.filter(|bytes| bytes.saturating_add(more) <= limit) {
            Some(bytes) => bytes,
            // Somewhat more than is needed, since it takes a look at every file.
            None => self.evict_to(limit.saturating_sub(more.max(limit / 16)))?,
        };
        let fits = before + more <= limit;
        let bytes = *self.bytes.insert(if fits { before + more } else { before });
        self.file.rewind()?;
        self.file.write_all(bytemuck::bytes_of(&[bytes, !bytes, self.evictions]))?;
        Ok(fits)
    }

    /// Deletes the segments that have gone unused for longest, and gives the size of the others.
    fn evict_to(&mut self, target: u64) -> io::Result<u64> {
        let entries = fs::read_dir(self.folder)?.flatten();
        let ours =
            entries.filter(|it| it.file_name().to_str().is_some_and(SegmentId::is_file_name));
        let mut files = Vec::from_iter(ours.filter_map(|entry| {
            let metadata = entry.metadata().ok().filter(fs::Metadata::is_file)?;
            Some((metadata.modified().ok(), metadata.len(), entry.path()))
        }));
        files.sort_unstable();
        let mut total: u64 = files.iter().map(|file| file.1).sum();
        for (_, size, path) in files {
            if total <= target {
                break;
            }
            let idle = File::options().write(true).open(&path).ok();
            let idle = idle.filter(|file| try_lock(file).unwrap_or(false));
            if idle.is_some() && fs::remove_file(&path).is_ok() {
                total -= size;
                self.evictions = self.evictions.wrapping_add(1);
            }
        }
        Ok(total)
    }
}
