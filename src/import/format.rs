//! The formats, and their names.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use super::folder::is_picture;
use crate::{Error, Result};

/// A format that [`Import`](crate::import::Import) reads. It prints and parses as the name that
/// `--format` takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// `images`: a folder with a folder for each class, a flat folder, or one image.
    Images,
    /// `jsonl`: an object on each line.
    JsonLines,
    /// `json`: an array of objects, or objects one after another.
    Json,
    /// `csv`: a table with a header, and any usual delimiter.
    Csv,
    /// `tsv`: a table whose delimiter is most likely a tab.
    Tsv,
    /// `coco`: images with their annotations.
    Coco,
    /// `webdataset`: a tar file whose members are grouped by key.
    WebDataset,
    /// `parquet`: it needs the `parquet` feature.
    Parquet,
    /// `npy`: a NumPy array, sliced along its first axis.
    Npy,
    /// `idx`: an array in the format of MNIST.
    Idx,
    /// `text`: a record for each line.
    Text,
    /// `list`: a list with the MessagePack codec, to join or prepare again.
    List,
    /// `arrow`: an Arrow IPC stream or file, which Feather is too. It needs the `arrow` feature.
    Arrow,
    /// `npz`: NumPy arrays of one length, each sliced along its first axis.
    Npz,
    /// `cifar`: the binary version of CIFAR-10 or CIFAR-100.
    Cifar,
    /// `json-columns`: one object whose members are the columns of a table, as pandas writes it.
    JsonColumns,
    /// `json-entries`: one object whose members are the records.
    JsonEntries,
}

pub(super) const PICKLED_CIFAR: &str = "CIFAR's Python version is pickled; take its \
    binary version, cifar-10-binary.tar.gz or cifar-100-binary.tar.gz, and unpack it";

/// Each format's name, then its other names and extensions.
const NAMES: [(Format, &[&str]); 17] = [
    (Format::Images, &["images", "image-folder", "imagefolder", "folder"]),
    (Format::JsonLines, &["jsonl", "ndjson", "jsonlines"]),
    (Format::Json, &["json"]),
    (Format::JsonColumns, &["json-columns"]),
    (Format::JsonEntries, &["json-entries"]),
    (Format::Csv, &["csv"]),
    (Format::Tsv, &["tsv", "tab"]),
    (Format::Coco, &["coco"]),
    (Format::WebDataset, &["webdataset", "tar", "tgz", "wds"]),
    (Format::Parquet, &["parquet", "pq"]),
    (Format::Arrow, &["arrow", "arrows", "feather", "ipc"]),
    (Format::Npy, &["npy"]),
    (Format::Npz, &["npz"]),
    (Format::Cifar, &["cifar"]),
    (Format::Idx, &["idx"]),
    (Format::Text, &["text", "txt"]),
    (Format::List, &["list", "bl"]),
];

impl Format {
    /// What a file's extension says, looking past `.gz` and `.zst`.
    pub(crate) fn from_name(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        let mut suffixes = [".gz", ".zst", ".zstd"].iter();
        let name = suffixes.find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(&name);
        if is_picture(path) {
            Some(Self::Images)
        } else if name.ends_with("-ubyte") {
            Some(Self::Idx)
        } else if name.ends_with(".bin")
            && (name.starts_with("data_batch_") || name == "test_batch.bin")
        {
            Some(Self::Cifar)
        } else {
            name.rsplit_once('.')?.1.parse().ok()
        }
    }

    /// Whether files of the two formats go by the same names.
    pub(crate) fn is_like(self, other: Self) -> bool {
        let family = |format| match format {
            Self::JsonLines | Self::Coco | Self::JsonColumns | Self::JsonEntries => Self::Json,
            Self::Tsv => Self::Csv,
            format => format,
        };
        family(self) == family(other)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(NAMES.iter().find(|entry| entry.0 == *self).map_or("", |entry| entry.1[0]))
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = NAMES.iter().find(|entry| entry.1.iter().any(|n| n.eq_ignore_ascii_case(name)));
        let unknown = || Error::config(format!("no format is named {name:?}; {}", choices()));
        found.map(|entry| entry.0).ok_or_else(unknown)
    }
}

pub(super) fn choices() -> String {
    format!("--format takes {}", NAMES.map(|entry| entry.1[0]).join(", "))
}
