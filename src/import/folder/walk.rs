//! Going through a folder, in the order of its sorted names.

use std::fs;
use std::path::{Path, PathBuf};

use super::names::{
    has_image_extension, is_stray, is_tiff, may_annotate, portable_name, unread_extension,
};
use super::scan::{FolderScan, ImageFile};
use crate::sys::memory::Stamp;
use crate::{Error, Result};

/// Lists the images under `root`, at any depth. Each folder directly in `root` is a class,
/// numbered in the order of the sorted names.
pub(crate) fn walk(root: &Path, takes_tiff: bool) -> Result<FolderScan> {
    let real = fs::canonicalize(root).map_err(|error| unreadable(root, error))?;
    let mut walk =
        Walk { root, scan: FolderScan { takes_tiff, ..FolderScan::default() }, open: vec![] };
    walk.folder(Path::new(""), real, None)?;
    let mut scan = walk.scan;
    if scan.files.iter().all(|file| file.label.is_none()) {
        scan.classes.clear();
    }
    scan.find_captions();
    Ok(scan)
}

struct Walk<'a> {
    root: &'a Path,
    scan: FolderScan,
    /// The real paths of the folders being read, outermost first.
    open: Vec<PathBuf>,
}

impl Walk<'_> {
    fn folder(&mut self, relative: &Path, real: PathBuf, label: Option<u32>) -> Result<()> {
        let shown = self.root.join(relative);
        let mut entries = fs::read_dir(&real)
            .and_then(|entries| entries.collect::<Result<Vec<_>, _>>())
            .map_err(|error| unreadable(&shown, error))?;
        entries.sort_by_cached_key(fs::DirEntry::file_name);
        self.open.push(real);
        for entry in entries {
            self.entry(&entry, relative.join(entry.file_name()), label)?;
        }
        self.open.pop();
        Ok(())
    }

    fn entry(&mut self, entry: &fs::DirEntry, path: PathBuf, label: Option<u32>) -> Result<()> {
        if is_stray(&entry.file_name()) {
            self.scan.passed_over += 1;
            return Ok(());
        }
        let root = self.root;
        let failed = |error| unreadable(&root.join(&path), error);
        let own = entry.metadata().map_err(failed)?;
        let target = if own.is_symlink() { fs::metadata(entry.path()).ok() } else { Some(own) };
        if target.as_ref().is_some_and(fs::Metadata::is_dir) {
            let real = fs::canonicalize(entry.path()).map_err(failed)?;
            if self.open.iter().any(|folder| folder.starts_with(&real)) {
                self.scan.passed_over += 1;
                return Ok(());
            }
            return match label {
                Some(_) => self.folder(&path, real, label),
                None => self.class(&path, real),
            };
        }
        // A dangling link to an image is kept, to fail by name when it is read.
        let is_image = has_image_extension(&path) || self.scan.takes_tiff && is_tiff(&path);
        #[cfg(feature = "tiff")]
        let is_image = is_image
            && !(is_tiff(&path)
                && target.as_ref().is_some_and(fs::Metadata::is_file)
                && crate::picture::is_foreign_tiff(&entry.path()));
        if is_image && target.as_ref().is_none_or(fs::Metadata::is_file) {
            let stamp = target.as_ref().map(Stamp::of).unwrap_or_default();
            self.scan.files.push(ImageFile { path, label, stamp, ..ImageFile::default() });
        } else {
            if let Some(kind) = unread_extension(&path) {
                *self.scan.unread.entry(kind).or_default() += 1;
            } else if target.is_none() {
                self.scan.dangling.push(path);
            } else if may_annotate(&path) {
                self.scan.side_files.push(path);
            }
            self.scan.passed_over += 1;
        }
        Ok(())
    }

    fn class(&mut self, path: &Path, real: PathBuf) -> Result<()> {
        let label = self.scan.classes.len() as u32;
        self.scan.classes.push(portable_name(path));
        self.folder(path, real, Some(label))
    }
}

fn unreadable(path: &Path, error: std::io::Error) -> Error {
    Error::io(format!("reading {}", path.display()), error)
}
