//! The names that this user's live processes hold: empty, locked files in a private folder.
//!
//! The system lets go of a lock when its process dies. Each file's name ends in a random token, so
//! no name is used twice, and a file that is not locked can be removed without a race.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rand::TryRng;
use rand::rngs::SysRng;

use crate::sys::ipc::process;

/// One of this process's files.
pub(super) struct Entry {
    /// Only this user can read it, so it also serves as a password.
    pub(super) token: u64,
    path: PathBuf,
    _lock: File,
}

impl Entry {
    pub(super) fn new(label: &str) -> io::Result<Self> {
        let folder = folder()?;
        loop {
            let token = SysRng.try_next_u64().map_err(io::Error::other)?;
            let path = folder.join(format!("{label}_{token:016x}"));
            let lock = File::create_new(&path).map_err(|cause| within(&folder, cause))?;
            match lock.try_lock() {
                Ok(()) if path.exists() => return Ok(Self { token, path, _lock: lock }),
                // A sweep came between creating and locking.
                Ok(()) | Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(cause)) => return Err(within(&folder, cause)),
            }
        }
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// The rest of the label, and the token, of each live entry whose label starts with `prefix`. A
/// dead one is removed, once `clean_up` has had its token.
pub(super) fn sweep(prefix: &str, clean_up: impl Fn(u64)) -> io::Result<Vec<(String, u64)>> {
    let mut live = Vec::new();
    for file in folder()?.read_dir()? {
        let path = file?.path();
        let parts = || {
            let (rest, token) =
                path.file_name()?.to_str()?.strip_prefix(prefix)?.rsplit_once('_')?;
            Some((rest.to_owned(), u64::from_str_radix(token, 16).ok()?))
        };
        let Some((rest, token)) = parts() else { continue };
        let file = match File::open(&path) {
            // Windows refuses to open a file that is being removed.
            Err(e) if [ErrorKind::NotFound, ErrorKind::PermissionDenied].contains(&e.kind()) => {
                continue;
            }
            opened => opened?,
        };
        match file.try_lock_shared() {
            Ok(()) => {
                clean_up(token);
                let _ = fs::remove_file(&path);
            }
            Err(TryLockError::WouldBlock) => live.push((rest, token)),
            Err(TryLockError::Error(cause)) => return Err(cause),
        }
    }
    Ok(live)
}

fn folder() -> io::Result<PathBuf> {
    let path = std::env::temp_dir().join(format!("batchline-{}", process::user()));
    make_private(&path).map_err(|cause| within(&path, cause))?;
    Ok(path)
}

#[cfg(unix)]
fn make_private(path: &Path) -> io::Result<()> {
    use std::os::unix::fs::{DirBuilderExt, MetadataExt};
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    let found = path.symlink_metadata()?;
    if found.is_dir() && found.uid() == process::user() && found.mode() & 0o077 == 0 {
        return Ok(());
    }
    Err(io::Error::other("it is not this user's alone; remove it, or set TMPDIR to another folder"))
}

/// The temporary folder is private already.
#[cfg(not(unix))]
fn make_private(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)
}

fn within(folder: &Path, cause: io::Error) -> io::Error {
    io::Error::new(cause.kind(), format!("{}: {cause}", folder.display()))
}
