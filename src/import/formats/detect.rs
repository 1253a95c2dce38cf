//! The formats, and how a file's is told.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use super::{array, encoding, json};
use crate::import::folder::{has_image_extension, unread_extension};
use crate::import::run::input::{Input, read_up_to};
use crate::import::run::pipeline::Feed;
use crate::{Error, ErrorKind, Result};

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
}

/// Each format's name, then its other names and extensions.
const NAMES: [(Format, &[&str]); 12] = [
    (Format::Images, &["images", "image-folder", "imagefolder", "folder"]),
    (Format::JsonLines, &["jsonl", "ndjson", "jsonlines"]),
    (Format::Json, &["json"]),
    (Format::Csv, &["csv"]),
    (Format::Tsv, &["tsv", "tab"]),
    (Format::Coco, &["coco"]),
    (Format::WebDataset, &["webdataset", "tar", "tgz", "wds"]),
    (Format::Parquet, &["parquet", "pq"]),
    (Format::Npy, &["npy"]),
    (Format::Idx, &["idx"]),
    (Format::Text, &["text", "txt"]),
    (Format::List, &["list", "bl"]),
];

/// Files that people try, with what to do instead.
const REFUSED: [(&[u8], &str); 8] = [
    (b"PK\x03\x04", "a zip archive (as .npz and .xlsx are); unpack it, or save the sheet as CSV"),
    (b"BZh91AY&SY", "compressed with bzip2; unpack it, or use gzip or zstd"),
    (b"\xfd7zXZ\0", "compressed with xz; unpack it, or use gzip or zstd"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook; save the sheet as CSV"),
    (b"\x89HDF", "an HDF5 file; save its arrays as .npy"),
    (b"ARROW1", "an Arrow file; save it as Parquet"),
    (b"\x1f\x8b", "compressed twice; unpack it once"),
    (b"version https://git-lfs", "a Git LFS pointer, not the data; run `git lfs pull`"),
];

impl Format {
    /// What a file's extension says, looking past `.gz` and `.zst`.
    pub(crate) fn from_name(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        let mut suffixes = [".gz", ".zst", ".zstd"].iter();
        let name = suffixes.find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(&name);
        if has_image_extension(path) {
            Some(Self::Images)
        } else if name.ends_with("-ubyte") {
            Some(Self::Idx)
        } else {
            name.rsplit_once('.')?.1.parse().ok()
        }
    }

    /// Whether files of the two formats go by the same names.
    pub(crate) fn is_like(self, other: Self) -> bool {
        let family = |format| match format {
            Self::JsonLines | Self::Coco => Self::Json,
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

fn choices() -> String {
    format!("--format takes {}", NAMES.map(|entry| entry.1[0]).join(", "))
}

pub(super) fn format_of(input: &Input, feed: &Feed) -> Result<Format> {
    if input.scan.is_some() {
        return Ok(Format::Images);
    }
    if let Some(format) = feed.settings.format {
        return Ok(format);
    }
    let mut head = Vec::new();
    read_up_to(&mut feed.stream(input)?, 512, &mut head)?;
    if let Some((_, what)) = REFUSED.iter().find(|(magic, _)| head.starts_with(magic)) {
        return Err(Error::new(ErrorKind::Unsupported, format!("it is {what}")));
    }
    let named = Format::from_name(&input.path);
    let is_text = named.is_some_and(|f| f == Format::Text || f.is_like(Format::Csv));
    let by_content = if head.starts_with(&crate::list::MAGIC) {
        Format::List
    } else if head.starts_with(b"PAR1") && !(is_text && head.get(4) != Some(&0x15)) {
        Format::Parquet
    } else if head.starts_with(b"\x93NUMPY") {
        Format::Npy
    } else if let Some(b"ustar\0" | b"ustar ") = head.get(257..263)
        && head.contains(&0)
    {
        Format::WebDataset
    } else if named.is_none() && array::looks_like_idx(&head) {
        Format::Idx
    } else if named.is_none() && is_image(&head) {
        Format::Images
    } else {
        return match named {
            Some(format) if !format.is_like(Format::Json) => Ok(format),
            None if let Some(kind) = unread_extension(&input.path) => {
                let message = format!("a .{kind} picture is not read; convert it to PNG or JPEG");
                Err(Error::new(ErrorKind::Unsupported, message))
            }
            None if !encoding::starts_like_json(&head) => {
                Err(Error::config(format!("cannot tell its format; {}", choices())))
            }
            _ => json::detect(input, named, feed),
        };
    };
    Ok(by_content)
}

fn is_image(head: &[u8]) -> bool {
    #[cfg(feature = "image")]
    return crate::picture::Decoder::recognizes(head);
    #[cfg(not(feature = "image"))]
    return head.starts_with(b"\xff\xd8\xff") || head.starts_with(b"\x89PNG");
}
