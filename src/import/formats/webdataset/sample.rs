//! The members of one key, as a record.

use std::collections::HashSet;
use std::path::Path;

use crate::import::chunk::{Chunk, Image};
use crate::import::encode;
use crate::import::folder::has_image_extension;
use crate::import::formats::encoding;
use crate::import::formats::json::{LONG_INTEGER, transcode};
use crate::import::input::read_up_to;
use crate::import::settings::{Settings, too_compressed};
use crate::{Error, Result};

pub(super) struct Sample {
    pub key: String,
    /// Each member's extension, in lower case, and its content.
    pub members: Vec<(String, Result<Vec<u8>>)>,
    pub size: u64,
    /// Present if folders are classes, and then `None` for a picture in none of them.
    pub label: Option<Option<usize>>,
}

pub(super) fn field_name(extension: &str) -> &str {
    extension.strip_suffix(".gz").unwrap_or(extension)
}

impl Sample {
    pub fn encode(self, chunk: &mut Chunk) {
        let (Self { key, members, label, .. }, settings) = (self, chunk.settings);
        let is_image = |name| has_image_extension(Path::new(&format!("_.{}", field_name(name))));
        let (place, image) =
            match members.iter().filter(|member| is_image(&member.0)).collect::<Vec<_>>()[..] {
                [] => (format!("sample {key}"), Image::IfRecognized),
                [(extension, _)] => {
                    (format!("sample {key} (image {key}.{extension})"), Image::Required)
                }
                _ => (format!("sample {key}"), Image::Required),
            };
        let mut long_integer = false;
        chunk.record(place, image, |out| {
            let (start, mut names) = (out.len(), HashSet::from(["__key__"]));
            encode::map(out, members.len() + 1 + usize::from(label.is_some()));
            encode::text(out, "__key__");
            encode::text(out, &key);
            if let Some(label) = label {
                encode::text(out, "label");
                encode::optional(out, label.map(|label| label as i64));
            }
            for (extension, content) in &members {
                let outcome = match content {
                    _ if !names.insert(field_name(extension)) => Err(Error::data("it comes twice")),
                    Ok(content) => encode_member(extension, content, settings, out),
                    Err(error) => Err(error.clone()),
                };
                long_integer |=
                    outcome.map_err(|e| e.context(format_args!("{key}.{extension}")))?;
                settings.check_size((out.len() - start) as u64)?;
            }
            Ok(())
        });
        if long_integer {
            chunk.note(LONG_INTEGER);
        }
    }
}

/// Appends a field, and says whether it has a JSON integer beyond 64 bits.
pub(crate) fn encode_member(
    extension: &str,
    content: &[u8],
    settings: &Settings,
    out: &mut Vec<u8>,
) -> Result<bool> {
    let name = field_name(extension);
    let mut unpacked = Vec::new();
    let content = if name != extension {
        let mut decoder = flate2::bufread::MultiGzDecoder::new(content);
        let limit = settings.decompressed_limit(content.len() as u64);
        let size =
            read_up_to(&mut decoder, settings.max_record_size.min(limit) + 1, &mut unpacked)?;
        settings.check_size(size as u64)?;
        if size as u64 > limit {
            return Err(too_compressed(limit));
        }
        &unpacked
    } else {
        content
    };
    let text = content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(content);
    encode::text(out, name);
    match name.rsplit('.').next() {
        Some("cls" | "cls2") => {
            let class = encoding::utf8(text).ok().and_then(|text| text.trim().parse().ok());
            encode::signed(out, class.ok_or_else(|| Error::data("it does not hold an integer"))?);
        }
        Some("txt" | "text") => {
            encode::text(out, str::from_utf8(text).map_err(|_| Error::data("it is not UTF-8"))?);
        }
        Some("json") => return Ok(transcode::value(text, out, 1, settings.max_depth)?.long_integer),
        _ => encode::bytes(out, content),
    }
    Ok(false)
}
