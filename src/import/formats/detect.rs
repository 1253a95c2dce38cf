//! How a file's format is told.

use super::{array, encoding, json};
use crate::import::feed::Feed;
use crate::import::folder::unread_extension;
use crate::import::format::{Format, choices};
use crate::import::input::{Input, read_up_to};
use crate::{Error, ErrorKind, Result};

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
