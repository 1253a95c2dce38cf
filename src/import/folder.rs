//! Finding the images of a folder, and their labels.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use super::splits;
use crate::sys::memory::Stamp;
use crate::{Error, Result};

const EXTENSIONS: [&str; 8] = ["jpg", "jpeg", "jpe", "jfif", "png", "webp", "bmp", "gif"];

/// Pictures that the decoder does not read. Unlike stray files, they are most likely data.
const UNREAD_EXTENSIONS: [&str; 28] = [
    "arw", "avif", "cr2", "cr3", "dcm", "dng", "exr", "hdr", "heic", "heif", "ico", "j2k", "jp2",
    "jpx", "jxl", "nef", "pam", "pbm", "pcx", "pfm", "pgm", "pnm", "ppm", "psd", "qoi", "tga",
    "tif", "tiff",
];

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
    /// How many of those are pictures that are not read, by extension.
    unread: BTreeMap<&'static str, u64>,
    /// Those that are links to nowhere.
    dangling: Vec<PathBuf>,
}

impl FolderScan {
    pub(super) fn unread_count(&self) -> u64 {
        self.unread.values().sum()
    }

    pub(super) fn describe_unread(&self) -> Option<String> {
        let kinds = Vec::from_iter(self.unread.iter().map(|(kind, n)| format!("{n} .{kind}")));
        let (count, kinds) = (self.unread_count(), kinds.join(", "));
        (count > 0).then(|| {
            format!(
                "{count} pictures of kinds that are not read ({kinds}); convert them to PNG or JPEG"
            )
        })
    }

    /// What a person should hear of before training on the folder.
    pub(super) fn warnings(&self) -> Vec<String> {
        let mut warnings =
            Vec::from_iter(self.describe_unread().map(|unread| format!("passed over {unread}")));
        warnings.extend(describe_dangling(&self.dangling));
        warnings.extend(self.describe_splits());
        warnings
    }

    fn describe_splits(&self) -> Option<String> {
        let clash = |names: &[String]| splits::clash(names).filter(|clash| clash.is_evident);
        if let Some(clash) = clash(&self.classes) {
            let [a, b] = clash.places.map(|place| &self.classes[place]);
            let advice = "if they are splits, name one of those folders instead";
            return Some(format!("{a:?} and {b:?} are taken as classes; {advice}"));
        }
        let mut folders = Vec::from_iter(self.files.iter().filter_map(|file| file.path.parent()));
        folders.dedup();
        let in_class = |folder: &&Path| portable_name(&PathBuf::from_iter(folder.iter().skip(1)));
        let clash = clash(&Vec::from_iter(folders.iter().map(in_class)))?;
        let [a, b] = clash.places.map(|place| folders[place]);
        Some(format!("{a:?} and {b:?} look like different splits, and are joined"))
    }

    /// The error for a folder without images.
    pub(super) fn no_images(&self, root: &Path) -> Error {
        let cause = match self.describe_unread() {
            Some(unread) => format!("it has {unread}"),
            None => format!("an image's name ends in .{}", EXTENSIONS.join(", .")),
        };
        let (root, count) = (root.display(), self.passed_over);
        Error::data(format!("no images in {root} (entries passed over: {count}); {cause}"))
    }
}

/// A link to nowhere may be a folder on a disk that is not mounted.
pub(super) fn describe_dangling(links: &[PathBuf]) -> Option<String> {
    let (first, count) = (links.first()?, links.len());
    Some(format!("passed over {first:?}, a link that leads nowhere ({count} in all)"))
}

#[derive(Debug)]
pub(crate) struct ImageFile {
    /// Relative to the scanned folder.
    pub(crate) path: PathBuf,
    /// `None` for an image that is in no class folder.
    pub(crate) label: Option<u32>,
    pub(crate) stamp: Stamp,
}

/// Whether a file's name says that it is an image.
pub(crate) fn has_image_extension(path: &Path) -> bool {
    extension_among(&EXTENSIONS, path).is_some()
}

/// The extension of a picture that is not read.
pub(super) fn unread_extension(path: &Path) -> Option<&'static str> {
    extension_among(&UNREAD_EXTENSIONS, path)
}

fn extension_among(known: &[&'static str], path: &Path) -> Option<&'static str> {
    let found = path.extension()?;
    known.iter().copied().find(|known| found.eq_ignore_ascii_case(known))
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

/// [`walk`] for a folder that is read in place: it must have images, and warnings are traced.
#[cfg(feature = "image")]
pub(crate) fn scan(root: &Path) -> Result<FolderScan> {
    let scan = walk(root)?;
    if scan.files.is_empty() {
        return Err(scan.no_images(root));
    }
    for warning in scan.warnings() {
        tracing::warn!(folder = ?root, "{warning}");
    }
    let unlabelled = scan.files.iter().filter(|file| file.label.is_none()).count();
    if unlabelled > 0 && !scan.classes.is_empty() {
        tracing::warn!(unlabelled, folder = ?root, "images beside the class folders have no label");
    }
    Ok(scan)
}

/// Lists the images under `root`, at any depth. Each folder directly in `root` is a class,
/// numbered in the order of the sorted names.
pub(super) fn walk(root: &Path) -> Result<FolderScan> {
    let real = fs::canonicalize(root).map_err(|error| unreadable(root, error))?;
    let mut walk = Walk { root, scan: FolderScan::default(), open: vec![] };
    walk.folder(Path::new(""), real, None)?;
    let mut scan = walk.scan;
    if scan.files.iter().all(|file| file.label.is_none()) {
        scan.classes.clear();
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
            let stamp = target.as_ref().map(Stamp::of).unwrap_or_default();
            self.scan.files.push(ImageFile { path, label, stamp });
        } else {
            if let Some(kind) = unread_extension(&path) {
                *self.scan.unread.entry(kind).or_default() += 1;
            } else if target.is_none() {
                self.scan.dangling.push(path);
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
