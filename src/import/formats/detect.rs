//! How a file's format is told.

use memchr::memmem;

use super::{array, cifar, encoding, json};
use crate::error::{GIT_LFS_ADVICE, GIT_LFS_POINTER};
use crate::import::feed::Feed;
use crate::import::folder::unread_extension;
use crate::import::format::{Format, PICKLED_CIFAR, choices};
use crate::import::input::{Input, read_up_to};
use crate::{Error, ErrorKind, Result};

const ZIP: &[u8] = b"PK\x03\x04";

/// Files that people try, with what to do instead.
const REFUSED: [(&[u8], &str); 7] = [
    (ZIP, "a zip archive (as .xlsx is); unpack it, or save the sheet as CSV"),
    (b"BZh91AY&SY", "compressed with bzip2; unpack it, or use gzip or zstd"),
    (b"\xfd7zXZ\0", "compressed with xz; unpack it, or use gzip or zstd"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook; save the sheet as CSV"),
    (b"\x89HDF", "an HDF5 file; save its arrays as .npy"),
    (b"FEA1", "of Feather's first version; save it again with pyarrow"),
    (b"\x1f\x8b", "compressed twice; unpack it once"),
];

pub(super) fn format_of(input: &Input, feed: &Feed) -> Result<Format> {
    if input.scan.is_some() {
        return Ok(Format::Images);
    }
    let mut head = Vec::new();
    let outcome = read_up_to(&mut feed.stream(input)?, 512, &mut head);
    if head.starts_with(GIT_LFS_POINTER) {
        return Err(Error::new(ErrorKind::Unsupported, GIT_LFS_ADVICE));
    } else if let Some(format) = feed.settings.format {
        return Ok(format);
    }
    outcome?;
    let named = Format::from_name(&input.path);
    if head.starts_with(ZIP)
        && (named == Some(Format::Npz) || memmem::find(&head, b".npy").is_some())
    {
        return Ok(Format::Npz);
    }
    if let Some((_, what)) = REFUSED.iter().find(|(magic, _)| head.starts_with(magic)) {
        return Err(Error::new(ErrorKind::Unsupported, format!("it is {what}")));
    }
    let is_text = named.is_some_and(|f| f == Format::Text || f.is_like(Format::Csv));
    let by_content = if head.starts_with(&crate::list::MAGIC) {
        Format::List
    } else if head.starts_with(b"PAR1") && !(is_text && head.get(4) != Some(&0x15)) {
        Format::Parquet
    } else if head.starts_with(b"ARROW1\0\0") || named.is_none() && head.starts_with(&[0xff; 4]) {
        Format::Arrow
    } else if head.starts_with(b"\x93NUMPY") {
        Format::Npy
    } else if let Some(b"ustar\0" | b"ustar ") = head.get(257..263)
        && head.contains(&0)
    {
        Format::WebDataset
    } else if named.is_none() && cifar::is_cifar(input, feed)? {
        Format::Cifar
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
            None if matches!(head[..], [0x80, 2..=5, ..]) => Err(Error::new(
                ErrorKind::Unsupported,
                format!("it is a Python pickle, which is not read. {PICKLED_CIFAR}"),
            )),
            None if !encoding::starts_like_json(&head) => {
                let is_bin = input.path.extension().is_some_and(|end| end == "bin");
                let tokens = if is_bin {
                    "; a token file needs no import, and `bench` reads it"
                } else {
                    ""
                };
                Err(Error::config(format!("cannot tell its format; {}{tokens}", choices())))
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
