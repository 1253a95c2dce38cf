//! A file that appears under its name whole, or not at all.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

/// A file being written beside its target. Dropping it leaves nothing behind; where the file
/// system has `O_TMPFILE`, neither does a kill.
#[derive(Debug)]
pub(crate) struct PendingFile {
    file: File,
    /// `None` while the file has no name.
    name: Option<TempPath>,
    target: PathBuf,
}

impl PendingFile {
    pub(crate) fn create(target: &Path) -> io::Result<Self> {
        // A rename would replace a link, or a device such as /dev/null, instead of writing to it.
        let target = fs::canonicalize(target).or_else(|_| std::path::absolute(target))?;
        let old = fs::metadata(&target).ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return Err(io::Error::other("it exists and is not a regular file"));
        }
        let folder = folder_of(&target);
        let (file, name) = match create_unnamed(folder) {
            Some(file) => (file, None),
            None => {
                fs::metadata(folder)?;
                let create = |path: &Path| File::create_new(path);
                let (file, name) = hidden_names().make_in(folder, create)?.into_parts();
                (file, Some(name))
            }
        };
        if let Some(old) = old {
            // Some file systems have no permissions to set.
            let _ = file.set_permissions(old.permissions());
        }
        Ok(Self { file, name, target })
    }

    /// The file, to write to.
    pub(crate) fn file(&self) -> &File {
        &self.file
    }

    /// The folder that the file is in.
    pub(crate) fn folder(&self) -> &Path {
        folder_of(&self.target)
    }

    /// Syncs the file and moves it over the target.
    pub(crate) fn commit(self) -> io::Result<File> {
        self.file.sync_all()?;
        let folder = folder_of(&self.target);
        match self.name {
            Some(name) => name.persist(&self.target)?,
            None if link(&self.file, &self.target).is_ok() => {}
            // A link cannot replace a file, so the new one has another name for an instant.
            None => (hidden_names().make_in(folder, |path| link(&self.file, path))?)
                .persist(&self.target)?,
        }
        // Not every system can sync a folder, and the file is whole either way.
        let _ = File::open(folder).and_then(|folder| folder.sync_all());
        Ok(self.file)
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn hidden_names() -> tempfile::Builder<'static, 'static> {
    let mut names = tempfile::Builder::new();
    names.prefix(".batchline-").suffix(".tmp");
    names
}

#[cfg(target_os = "linux")]
fn proc_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)).into()
}

#[cfg(target_os = "linux")]
fn create_unnamed(folder: &Path) -> Option<File> {
    use rustix::fs::{Mode, OFlags, open};
    let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
    let file = File::from(open(folder, flags, Mode::from_raw_mode(0o666)).ok()?);
    // Without /proc the file could never be given a name.
    proc_path(&file).exists().then_some(file)
}

#[cfg(target_os = "linux")]
fn link(file: &File, name: &Path) -> io::Result<()> {
    use rustix::fs::{AtFlags, CWD, linkat};
    Ok(linkat(CWD, proc_path(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
}

#[cfg(not(target_os = "linux"))]
fn create_unnamed(_: &Path) -> Option<File> {
    None
}

#[cfg(not(target_os = "linux"))]
fn link(_: &File, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
