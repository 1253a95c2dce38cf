//! A folder of images, read in place.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::sample::ImageSample;
use super::scan::{Entry, FolderEntry, FolderOptions, real_path};
use crate::dataset::Fetch;
use crate::list::SerializedList;
use crate::sys::memory::{Stamp, is_cached, read_ahead};
use crate::{BoxError, Dataset, Error, ErrorKind, Result};

const DEFAULT_MAX_FILE_SIZE: u64 = 1 << 30;

/// A batch is taken to be in the page cache if this many of its files are.
const PROBES: usize = 3;

/// The images under a folder, each read from its file when it is needed.
///
/// Every folder directly inside is a class, numbered in the order of the sorted names; its images
/// may lie at any depth. Images that are in no class folder have no label. Clones share the scan.
///
/// A file that has been replaced or modified since the scan is a bad sample.
#[derive(Clone, Debug)]
pub struct ImageFolder {
    root: Arc<Path>,
    entries: SerializedList<Entry>,
    classes: Arc<[String]>,
    /// By the scan's own class numbers.
    labels: Arc<[i64]>,
    /// The folders are no classes. They stay in `labels`, which is part of the fingerprint.
    is_sharded: bool,
    passed_over: u64,
    /// False for a copy of the folder that was scanned, whose files have only their sizes in common.
    is_as_scanned: bool,
    max_file_size: u64,
}

impl FolderOptions {
    /// [`ImageFolder::open`] with these settings.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<ImageFolder> {
        ImageFolder::from_scan(&path, self.scan(&path)?)
    }
}

impl ImageFolder {
    /// Scans the folder at `path`. No image is opened yet.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::options().open(path)
    }

    /// The first half of [`open`](Self::open), for a machine's ranks to do once and share.
    pub fn scan(path: impl AsRef<Path>) -> Result<SerializedList<FolderEntry>> {
        Self::options().scan(path)
    }

    /// The settings for a folder with TIFF files, or whose labels are in a file.
    pub fn options() -> FolderOptions {
        FolderOptions::default()
    }

    /// The folder at `path`, given its [`scan`](Self::scan).
    pub fn from_scan(path: impl AsRef<Path>, scan: SerializedList<FolderEntry>) -> Result<Self> {
        let path = path.as_ref();
        let root =
            std::path::absolute(path).map_err(|e| Error::io(path.display().to_string(), e))?;
        let classes: Vec<String> = scan
            .metadata("classes")?
            .ok_or_else(|| Error::config("the list is no folder's scan"))?;
        let numbers: Vec<i64> = scan.metadata("numbers")?.unwrap_or_default();
        let is_sharded = scan.metadata("is_sharded")? == Some(true);
        Ok(Self {
            root: root.into(),
            labels: (0..classes.len() as i64).chain(numbers).collect(),
            classes: if is_sharded { Arc::default() } else { classes.into() },
            is_sharded,
            passed_over: scan.metadata("passed_over")?.unwrap_or(0),
            is_as_scanned: scan.metadata("root")? == Some(real_path(path)),
            entries: scan.cast(),
            max_file_size: DEFAULT_MAX_FILE_SIZE,
        })
    }

    /// Numbers the labels by `classes`, such as a training set's, of which this folder may lack
    /// some. A class that has images here and is not among them is an error, and so is a flat
    /// folder, whose images would all stay without a label.
    pub fn with_classes(mut self, classes: &[impl AsRef<str>]) -> Result<Self> {
        if self.classes.is_empty() && !classes.is_empty() {
            let problem =
                "no image is in a class folder or has a named class, so none can be given a label";
            return Err(Error::new(ErrorKind::Mismatch, problem).context(self.root.display()));
        }
        if self.classes.is_empty() {
            return Ok(self);
        }
        let mut numbers = HashMap::new();
        for (class, label) in classes.iter().map(AsRef::as_ref).zip(0..) {
            if numbers.insert(class, label).is_some() {
                return Err(Error::config(format!("the class {class:?} is given twice")));
            }
        }
        let name = |label: i64| usize::try_from(label).ok().and_then(|at| self.classes.get(at));
        let renumber = |&old: &i64| name(old).and_then(|name| numbers.get(&**name).copied());
        let labels: Arc<[i64]> =
            self.labels.iter().map(|old| renumber(old).unwrap_or(-1)).collect();
        if labels.contains(&-1) {
            for entry in self.entries.iter() {
                let class = entry?.class.map(|class| class as usize);
                if let Some(class) = class.filter(|&class| labels.get(class) == Some(&-1)) {
                    let name = name(self.labels[class]).map_or("", String::as_str);
                    let problem =
                        format!("the class {name:?} is not among the {} given", classes.len());
                    return Err(
                        Error::new(ErrorKind::Mismatch, problem).context(self.root.display())
                    );
                }
            }
        }
        self.labels = labels;
        self.classes = classes.iter().map(|class| class.as_ref().to_owned()).collect();
        Ok(self)
    }

    /// Makes a larger file a bad sample; 1 GiB by default.
    #[must_use]
    pub fn max_file_size(mut self, bytes: u64) -> Self {
        self.max_file_size = bytes;
        self
    }

    /// The name of each label; empty for a flat folder.
    pub fn classes(&self) -> &[String] {
        &self.classes
    }

    /// How many entries were not images: stray and hidden files, and links that loop.
    pub fn passed_over(&self) -> u64 {
        self.passed_over
    }

    /// An image's label, without reading its file.
    pub fn label(&self, index: u64) -> Result<Option<i64>> {
        let class = self.entries.get(index)?.class.filter(|_| !self.is_sharded);
        Ok(class.and_then(|class| self.labels.get(class as usize).copied()))
    }

    /// An image's file.
    pub fn path(&self, index: u64) -> Result<PathBuf> {
        self.locate(index).map(|(path, _)| path)
    }

    /// An image's file, and its size when it was scanned.
    fn locate(&self, index: u64) -> Result<(PathBuf, u64)> {
        let Entry { path, size, .. } = self.entries.get(index)?;
        #[cfg(unix)]
        let relative = <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(&path);
        #[cfg(not(unix))]
        let relative = String::from_utf8_lossy(&path).replace('/', std::path::MAIN_SEPARATOR_STR);
        Ok((self.root.join(relative), size))
    }

    fn read(&self, index: u64) -> Result<Vec<u8>> {
        let (path, size) = self.locate(index)?;
        let limit = self.max_file_size;
        if size > limit {
            let problem = format!("the file is over the limit of {limit} bytes (max_file_size)");
            return Err(Error::new(ErrorKind::Limit, problem).context(path.display()));
        }
        let failed = |cause| Error::io(format!("cannot read {}", path.display()), cause);
        let file = File::open(&path).map_err(failed)?;
        let bytes = read_file(&file, size).map_err(failed)?;
        // Checked last, so that a write during the read shows too.
        let unchanged = match self.stamp(index, size) {
            _ if bytes.len() as u64 != size => Err(Stamp::changed("changed its size")),
            Some(stamp) => stamp.check(&file),
            None => Ok(()),
        };
        unchanged.map(|()| bytes).map_err(|error| error.context(path.display()))
    }

    fn stamp(&self, index: u64, size: u64) -> Option<Stamp> {
        let side = self.entries.side(index).filter(|_| self.is_as_scanned)?;
        let &[modified, inode] = side.as_chunks().0 else { return None };
        let [modified, inode] = [modified, inode].map(u64::from_le_bytes);
        Some(Stamp { size, modified, inode })
    }

    /// Asks the kernel for the files, unless a few of them turn out to be in memory already.
    fn read_ahead(&self, indices: &[u64]) {
        let open = |&index: &u64| {
            let (path, size) = self.locate(index).ok()?;
            Some((File::open(path).ok()?, size.min(self.max_file_size)))
        };
        let mut probes = indices.iter().rev().take(PROBES).filter_map(open);
        if !probes.all(|(file, size)| is_cached(&file, size / 2)) {
            indices.iter().filter_map(open).for_each(|(file, size)| read_ahead(&file, 0..size));
        }
    }
}

/// Reads at most one byte over the `expected` size. A file that has that size comes in one
/// request, which counts on a network file system.
fn read_file(file: &File, expected: u64) -> io::Result<Vec<u8>> {
    let mut file = file.take(expected.saturating_add(1));
    let mut bytes = bytemuck::allocation::try_zeroed_vec((expected as usize).saturating_add(1))
        .map_err(|()| io::ErrorKind::OutOfMemory)?;
    let len = match file.read(&mut bytes) {
        Err(error) if error.kind() == io::ErrorKind::Interrupted => 0,
        result => result?,
    };
    bytes.truncate(len);
    if (len as u64) < expected {
        file.read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

impl Dataset for ImageFolder {
    type Item = ImageSample;

    fn len(&self) -> u64 {
        self.entries.len()
    }

    fn get(&self, index: u64) -> Result<ImageSample, BoxError> {
        Ok(ImageSample::from(self.read(index)?).with_label(self.label(index)?))
    }

    fn fetch(&self, indices: &[u64]) -> Option<Fetch> {
        // Even the probe opens files, which can block.
        let (folder, indices) = (self.clone(), indices.to_vec());
        cfg!(target_os = "linux").then(|| Fetch::read_ahead(move || folder.read_ahead(&indices)))
    }

    fn fingerprint(&self) -> Option<u64> {
        let labels: Vec<u8> = self.labels.iter().flat_map(|label| label.to_le_bytes()).collect();
        Some(xxh3_64_with_seed(&labels, self.entries.fingerprint()?))
    }

    fn name(&self, index: u64) -> Option<String> {
        Some(self.path(index).ok()?.display().to_string())
    }
}
