//! What a folder holds, and what must be said of it.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use super::names::{CAPTIONS, EXTENSIONS, portable_name};
use crate::Error;
use crate::import::notes::listed;
use crate::import::splits;
use crate::sys::memory::Stamp;

/// Paths are relative to the folder.
#[derive(Debug, Default)]
pub(crate) struct FolderScan {
    /// The name of each label; empty for a flat folder.
    pub(crate) classes: Vec<String>,
    /// In place of `classes`, the integer that a file of labels gives for each.
    pub(crate) numbers: Vec<i64>,
    /// Whether the labels are from a file, and not from the folders.
    pub(crate) is_relabelled: bool,
    pub(super) takes_tiff: bool,
    pub(crate) files: Vec<ImageFile>,
    /// Entries that are not images: hidden and stray files and folders, and links that loop.
    pub(crate) passed_over: u64,
    /// How many of those are pictures that are not read, by extension.
    pub(super) unread: BTreeMap<&'static str, u64>,
    /// Those that are links to nowhere.
    pub(super) dangling: Vec<PathBuf>,
    /// Those that may hold labels or captions, and have not been read.
    pub(in crate::import) side_files: Vec<PathBuf>,
    /// For each of [`CAPTIONS`], whether half of the images or more have one.
    pub(in crate::import) captions: [bool; 2],
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ImageFile {
    pub(crate) path: PathBuf,
    /// A place among the classes or the numbers.
    pub(crate) label: Option<u32>,
    pub(crate) stamp: Stamp,
    pub(in crate::import) captions: [bool; 2],
    /// Its other columns in a file of labels, as a MessagePack map, if there are any.
    #[cfg(feature = "import")]
    pub(in crate::import) columns: Box<[u8]>,
    /// The further pictures that its row names, each with its field.
    #[cfg(feature = "import")]
    pub(in crate::import) partners: Box<[(String, PathBuf)]>,
}

impl FolderScan {
    pub(super) fn find_captions(&mut self) {
        let beside = HashSet::<_>::from_iter(&self.side_files);
        for (kind, extension) in CAPTIONS.iter().enumerate().filter(|_| !beside.is_empty()) {
            for file in &mut self.files {
                file.captions[kind] = beside.contains(&file.path.with_extension(extension));
            }
            let count = self.files.iter().filter(|file| file.captions[kind]).count();
            self.captions[kind] = count > 0 && 2 * count >= self.files.len();
        }
    }

    /// Whether the folders are img2dataset's `00000`, `00001` and so on, which are no classes.
    pub(crate) fn is_sharded(&self) -> bool {
        let is_shard = |name: &String| name.len() == 5 && name.bytes().all(|b| b.is_ascii_digit());
        self.captions.contains(&true)
            && !self.is_relabelled
            && !self.classes.is_empty()
            && self.classes.iter().all(is_shard)
    }

    /// Notes that the side files for which `is_read` holds are not passed over after all.
    #[cfg(feature = "import")]
    pub(in crate::import) fn mark_read(&mut self, is_read: impl Fn(&Path) -> bool) {
        self.passed_over -= self.side_files.extract_if(.., |file| is_read(file)).count() as u64;
    }

    pub(in crate::import) fn unread_count(&self) -> u64 {
        self.unread.values().sum()
    }

    pub(in crate::import) fn describe_unread(&self) -> Option<String> {
        let kinds = Vec::from_iter(self.unread.iter().map(|(kind, n)| format!("{n} .{kind}")));
        let (count, kinds) = (self.unread_count(), kinds.join(", "));
        let tiff = match self.unread.keys().any(|kind| kind.starts_with("tif")) {
            true if self.takes_tiff => {
                " (a TIFF must hold plain grey, RGB or CMYK, in 8 or 16 bits)"
            }
            true if cfg!(feature = "tiff") => {
                ", or take TIFF with `ImageFolder::options().tiff(true)`"
            }
            true => ", or take TIFF with the `tiff` feature",
            false => "",
        };
        (count > 0).then(|| {
            format!("{count} pictures of kinds that are not read ({kinds}); convert them to PNG or JPEG{tiff}")
        })
    }

    /// What a person should hear of before training on the folder. `to_read` says how a side file
    /// gets read.
    pub(crate) fn warnings(&self, to_read: &str) -> Vec<String> {
        let mut warnings =
            Vec::from_iter(self.describe_unread().map(|unread| format!("passed over {unread}")));
        warnings.extend(describe_dangling(&self.dangling));
        if !self.side_files.is_empty() {
            let mut files = Vec::from_iter(&self.side_files);
            files.sort_by_key(|file| file.iter().count());
            let names = listed(files.into_iter().map(|file| portable_name(file)));
            warnings.push(format!(
                "did not read {names}, which may hold labels or captions; {to_read}"
            ));
        }
        if let Some(shards) = self.describe_shards() {
            warnings.push(shards);
        } else if !self.is_relabelled {
            warnings.extend(describe_classes(&self.classes));
            warnings.extend(self.describe_empty_classes());
            warnings.extend(self.describe_inner_splits());
        }
        warnings
    }

    pub(in crate::import) fn describe_shards(&self) -> Option<String> {
        let describe = || {
            format!("the folders {} are taken for shards, and not classes", listed(&self.classes))
        };
        self.is_sharded().then(describe)
    }

    fn describe_empty_classes(&self) -> Option<String> {
        let used = HashSet::<_>::from_iter(self.files.iter().filter_map(|file| file.label));
        let empty = (0..).zip(&self.classes).filter(|(label, _)| !used.contains(label));
        let empty = Vec::from_iter(empty.map(|(_, name)| name));
        let effect = "a folder without images counts as a class, and shifts the labels after it";
        (!empty.is_empty()).then(|| format!("{effect}: {}", listed(empty)))
    }

    fn describe_inner_splits(&self) -> Option<String> {
        let mut folders = Vec::from_iter(self.files.iter().filter_map(|file| file.path.parent()));
        folders.dedup();
        let in_class = |folder: &&Path| portable_name(&PathBuf::from_iter(folder.iter().skip(1)));
        let clash = splits::clash(&Vec::from_iter(folders.iter().map(in_class)));
        let [a, b] = clash.filter(|clash| clash.is_evident)?.places.map(|place| folders[place]);
        Some(format!("{a:?} and {b:?} look like different splits, and are joined"))
    }

    /// The error for a folder without images.
    pub(crate) fn no_images(&self, root: &Path) -> Error {
        let cause = match self.describe_unread() {
            Some(unread) => format!("it has {unread}"),
            None => format!("an image's name ends in .{}", EXTENSIONS.join(", .")),
        };
        let (root, count) = (root.display(), self.passed_over);
        Error::data(format!("no images in {root} (entries passed over: {count}); {cause}"))
    }
}

/// What is doubtful about taking folders of these names as the classes.
pub(crate) fn describe_classes(classes: &[String]) -> Option<String> {
    if let [only] = classes {
        let advice = "if the classes are inside it, name that folder instead";
        return Some(format!("there is one class, {only:?}, so every label is 0; {advice}"));
    }
    if let Some(clash) = splits::clash(classes).filter(|clash| clash.is_evident) {
        let [a, b] = clash.places.map(|place| &classes[place]);
        let advice = "if they are splits, name one of those folders instead";
        return Some(format!("{a:?} and {b:?} are taken as classes; {advice}"));
    }
    if let Some(label) = classes.iter().position(|name| name == "__pycache__") {
        return Some(format!("Python's \"__pycache__\" is taken as class {label}; delete it"));
    }
    let numbers = classes.iter().map(|name| name.parse().ok()).collect::<Option<Vec<usize>>>()?;
    let (label, number) =
        numbers.into_iter().enumerate().find(|(label, number)| label != number)?;
    Some(format!(
        "classes are numbered by their names sorted as text, as in torchvision, so the folder {:?} \
         is label {label} and not {number}",
        classes[label],
    ))
}

/// A link to nowhere may be a folder on a disk that is not mounted.
pub(crate) fn describe_dangling(links: &[PathBuf]) -> Option<String> {
    let (first, count) = (links.first()?, links.len());
    Some(format!("passed over {first:?}, a link that leads nowhere ({count} in all)"))
}
