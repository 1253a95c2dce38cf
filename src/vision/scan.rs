//! The scan of an image folder, as a list that a machine's ranks can share.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::import::folder::{self, FolderScan};
use crate::list::{Codec, ListWriter, SerializedList};
use crate::sys::memory::Stamp;
use crate::{Bytes, Result};

/// Marks a list as the result of [`ImageFolder::scan`](super::ImageFolder::scan). Its records are not public.
#[derive(Debug)]
#[non_exhaustive]
pub struct FolderEntry;

/// Saved states hold the hash of these bytes, so its fields cannot change.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Entry {
    /// Relative, with `/` between its parts.
    pub path: Bytes,
    pub class: Option<u32>,
    pub size: u64,
}

/// What an [`ImageFolder`](super::ImageFolder) takes only on request, because that changes its
/// samples and so the states that resume on it.
///
/// ```no_run
/// # #[cfg(feature = "import")] {
/// use batchline::vision::ImageFolder;
///
/// let folder = ImageFolder::options().labels("val/val_annotations.txt").open("val")?;
/// # }
/// # Ok::<(), batchline::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct FolderOptions {
    takes_tiff: bool,
    #[cfg(feature = "import")]
    labels: Option<std::path::PathBuf>,
}

impl FolderOptions {
    /// Whether `.tif` and `.tiff` files are among the images.
    #[cfg(feature = "tiff")]
    pub fn tiff(mut self, take: bool) -> Self {
        self.takes_tiff = take;
        self
    }

    /// Takes the labels from a file of names and labels, such as a `metadata.csv`, as
    /// [`Import::labels`](crate::import::Import::labels) does.
    #[cfg(feature = "import")]
    pub fn labels(mut self, file: impl Into<std::path::PathBuf>) -> Self {
        self.labels = Some(file.into());
        self
    }

    /// [`ImageFolder::scan`](super::ImageFolder::scan) with these settings.
    pub fn scan(&self, path: impl AsRef<Path>) -> Result<SerializedList<FolderEntry>> {
        let scan = self.walk(path.as_ref())?;
        let is_sharded = scan.is_sharded();
        let mut list = ListWriter::<Entry>::in_memory(Codec::Postcard)?;
        let mut encoded = Vec::new();
        for file in scan.files {
            let parts: Vec<_> = file.path.iter().map(|part| part.as_encoded_bytes()).collect();
            let path = parts.join(&b'/').into();
            let Stamp { size, modified, inode } = file.stamp;
            encoded.clear();
            Codec::Postcard.encode(&Entry { path, class: file.label, size }, &mut encoded)?;
            // Side data is no part of the fingerprint, which a copy of the folder must share.
            list.push_with_side(&encoded, [modified, inode].map(u64::to_le_bytes).as_flattened())?;
        }
        list.set_metadata("classes", &scan.classes)?;
        list.set_metadata("numbers", &scan.numbers)?;
        list.set_metadata("is_sharded", &is_sharded)?;
        list.set_metadata("passed_over", &scan.passed_over)?;
        list.set_metadata("root", &real_path(path.as_ref()))?;
        Ok(list.finish()?.cast())
    }

    fn walk(&self, root: &Path) -> Result<FolderScan> {
        #[cfg_attr(not(feature = "import"), expect(unused_mut))]
        let (mut scan, mut warnings) = (folder::walk(root, self.takes_tiff)?, Vec::<String>::new());
        if scan.files.is_empty() {
            return Err(scan.no_images(root));
        }
        #[cfg(feature = "import")]
        if let Some(file) = &self.labels {
            warnings = crate::import::read_labels(root, &mut scan, file)?;
        }
        let to_read =
            "`ImageFolder::options().labels(FILE)` reads labels, and `batchline pack` captions";
        for warning in warnings.into_iter().chain(scan.warnings(to_read)) {
            tracing::warn!(folder = ?root, "{warning}");
        }
        let unlabelled = scan.files.iter().filter(|file| file.label.is_none()).count();
        if unlabelled > 0 && !scan.classes.is_empty() && !scan.is_relabelled {
            tracing::warn!(unlabelled, folder = ?root, "images beside the class folders have no label");
        }
        Ok(scan)
    }
}

pub(super) fn real_path(folder: &Path) -> Bytes {
    folder.canonicalize().unwrap_or_default().into_os_string().into_encoded_bytes().into()
}
