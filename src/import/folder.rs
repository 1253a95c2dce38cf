//! Finding the images of a folder, and their labels.

use std::ffi::OsStr;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use crate::{Error, Result};

const EXTENSIONS: [&str; 8] = ["jpg", "jpeg", "jpe", "jfif", "png", "webp", "bmp", "gif"];

/// Folders that archivers, file servers and Windows leave among people's data.
const STRAY_FOLDERS: [&str; 5] =
    ["__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"];

/// What a folder holds, in the order of its sorted names.
#[derive(Debug, Default)]
pub(crate) struct FolderScan {
    /// The name of each label; empty for a flat folder.
    pub(crate) classes: Vec<String>,
    pub(crate) files: Vec<ImageFile>,
    /// Entries that are not images: hidden and stray files and folders, and links that loop.
    pub(crate) passed_over: u64,
}

#[derive(Debug)]
pub(crate) struct ImageFile {
    /// Relative to the scanned folder.
    pub(crate) path: PathBuf,
    /// `None` for an image that is in no class folder.
    pub(crate) label: Option<u32>,
    pub(crate) size: u64,
}

/// Whether a file's name says that it is an image.
pub(crate) fn has_image_extension(path: &Path) -> bool {
    path.extension()
        .is_some_and(|found| EXTENSIONS.iter().any(|known| found.eq_ignore_ascii_case(known)))
}

/// A relative path as text that is the same on every system: `/` between its parts, and `\xNN`
/// for each byte that is not UTF-8.
pub(crate) fn portable_name(path: &Path) -> String {
    let mut name = String::new();
    for part in path {
        if !name.is_empty() {
            name.push('/');
        }
        for chunk in part.as_encoded_bytes().utf8_chunks() {
            name.push_str(chunk.valid());
            for byte in chunk.invalid() {
                let _ = write!(name, "\\x{byte:02x}");
            }
        }
    }
    name
}

/// Lists the images under `root`, at any depth. Each folder directly in `root` is a class,
/// numbered in the order of the sorted names.
pub(crate) fn scan(root: &Path) -> Result<FolderScan> {
    let real = fs::canonicalize(root).map_err(|error| unreadable(root, error))?;
    let mut walk = Walk { root, scan: FolderScan::default(), open: vec![] };
    walk.folder(Path::new(""), real, None)?;
    let mut scan = walk.scan;
    if scan.files.is_empty() {
        return Err(Error::data(format!(
            "no images in {} (entries passed over: {}); an image's name ends in .{}",
            root.display(),
            scan.passed_over,
            EXTENSIONS.join(", ."),
        )));
    }
    let unlabelled = scan.files.iter().filter(|file| file.label.is_none()).count();
    if unlabelled == scan.files.len() {
        scan.classes.clear();
    } else if unlabelled > 0 {
        tracing::warn!(unlabelled, folder = ?root, "images beside the class folders have no label");
    }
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
        if has_image_extension(&path) && target.as_ref().is_none_or(fs::Metadata::is_file) {
            let size = target.map_or(0, |target| target.len());
            self.scan.files.push(ImageFile { path, label, size });
        } else {
            if target.is_none() {
                // It may be a class folder on a disk that is not mounted.
                tracing::warn!(link = ?root.join(&path), "passed over a link that leads nowhere");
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

fn is_stray(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".") || STRAY_FOLDERS.iter().any(|stray| name == *stray)
}

fn unreadable(path: &Path, error: std::io::Error) -> Error {
    Error::io(format!("reading {}", path.display()), error)
}
