//! What a file's name says of it.

use std::ffi::OsStr;
use std::fmt::Write;
use std::path::Path;

pub(super) const EXTENSIONS: [&str; 8] =
    ["jpg", "jpeg", "jpe", "jfif", "png", "webp", "bmp", "gif"];

/// Pictures that the decoder does not read. Unlike stray files, they are most likely data.
const UNREAD_EXTENSIONS: [&str; 28] = [
    "arw", "avif", "cr2", "cr3", "dcm", "dng", "exr", "hdr", "heic", "heif", "ico", "j2k", "jp2",
    "jpx", "jxl", "nef", "pam", "pbm", "pcx", "pfm", "pgm", "pnm", "ppm", "psd", "qoi", "tga",
    "tif", "tiff",
];

/// Folders that archivers, file servers and Windows leave among people's data.
const STRAY_FOLDERS: [&str; 5] =
    ["__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"];

/// A file of one of these kinds belongs to the picture that has its name.
pub(crate) const CAPTIONS: [&str; 2] = ["txt", "json"];

/// Files that may hold labels, captions or boxes.
const ANNOTATIONS: [&str; 13] = [
    "caption", "cls", "csv", "json", "jsonl", "mat", "npy", "npz", "parquet", "tsv", "txt", "xlsx",
    "xml",
];
const DOCUMENTS: [&str; 5] = ["readme", "license", "licence", "copyright", "citation"];

/// Whether a file's name says that it is an image.
pub(crate) fn has_image_extension(path: &Path) -> bool {
    extension_among(&EXTENSIONS, path).is_some()
}

/// The extension of a picture that is not read.
pub(crate) fn unread_extension(path: &Path) -> Option<&'static str> {
    extension_among(&UNREAD_EXTENSIONS, path)
}

pub(crate) fn is_tiff(path: &Path) -> bool {
    extension_among(&["tif", "tiff"], path).is_some()
}

/// Whether an import takes the file for an image.
#[cfg(feature = "import")]
pub(crate) fn is_picture(path: &Path) -> bool {
    has_image_extension(path) || cfg!(feature = "tiff") && is_tiff(path)
}

/// Whether Hugging Face's `imagefolder` would read the file, in whichever folder it is.
#[cfg(feature = "import")]
pub(crate) fn is_metadata(path: &Path) -> bool {
    let known = ["metadata.csv", "metadata.jsonl", "metadata.parquet"];
    path.file_name().is_some_and(|name| known.iter().any(|known| name == *known))
}

pub(super) fn may_annotate(path: &Path) -> bool {
    let stem = path.file_stem().unwrap_or_default();
    extension_among(&ANNOTATIONS, path).is_some()
        && !DOCUMENTS.iter().any(|document| stem.eq_ignore_ascii_case(document))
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

pub(super) fn is_stray(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".") || STRAY_FOLDERS.iter().any(|stray| name == *stray)
}
