//! Checks, shrinks and indexes the pictures of a record.

use std::path::Path;

use super::encode;
use super::folder::has_image_extension;
use super::notes::listed;
use super::settings::Settings;
use crate::list::{Token, fields, token};
use crate::picture::{Decoder, FieldNames, ImageRecord, is_mask_name};
use crate::{Error, Result};

/// Fields that hold places in the picture, in its own pixels.
const COORDINATES: [&str; 18] = [
    "bbox",
    "bboxes",
    "bbox_2d",
    "bndbox",
    "bounding_box",
    "bounding_boxes",
    "box",
    "boxes",
    "keypoints",
    "landmarks",
    "points",
    "polygon",
    "polygons",
    "rle",
    "segmentation",
    "x_min",
    "xmin",
    "xml",
];

#[derive(Default)]
pub(super) struct Prepared {
    /// Whether the record has a picture that `ImageList` would find.
    pub has_image: bool,
    pub seek_index: Vec<u8>,
    pub note: Option<String>,
    pub flaw: Option<String>,
}

/// A picture, and the field that holds it at any depth.
type Found<'r> = (&'r str, &'r [u8]);

/// Prepares the record at `start`. With `trusts_names`, a field that is named like a picture must
/// be one; else its bytes must start like one.
pub(super) fn prepare(
    bytes: &mut Vec<u8>,
    start: usize,
    trusts_names: bool,
    image_field: Option<&str>,
    settings: &Settings,
) -> Result<Prepared> {
    let (record, decoder) = (&bytes[start..], &settings.decoder);
    if byte_strings(record).next().is_none() {
        return Ok(Prepared::default());
    }
    let names = FieldNames { image: image_field.map(str::to_owned), label: None };
    let main = ImageRecord::read(record, &names).ok().and_then(|found| found.image);
    let main = main.filter(|main| trusts_names || main.is_empty() || Decoder::recognizes(main));
    let mut prepared = Prepared { has_image: main.is_some(), ..Prepared::default() };
    if !settings.check_images && settings.max_side.is_none() {
        return Ok(prepared);
    }
    let (mut own, mut others) = ("", Vec::new());
    for (name, value) in fields(record) {
        let is_named = trusts_names && has_image_extension(Path::new(&format!("_.{name}")));
        for file in byte_strings(value) {
            if main.is_some_and(|main| std::ptr::eq(main, file)) {
                own = name;
            } else if is_named || Decoder::recognizes(file) {
                others.push((name, file));
            }
        }
    }
    // TIFF also stores floats and many bands, which a trainer may decode for itself.
    let mut tolerate_tiff = |(name, file): Found, error: Error| {
        if !(file.starts_with(b"II") || file.starts_with(b"MM")) {
            return Err(error);
        }
        prepared.flaw = Some(format!("a TIFF in {name:?} is stored, but does not decode: {error}"));
        Ok(None)
    };
    for &(name, file) in &others {
        (decoder.seek_index(file).or_else(|error| tolerate_tiff((name, file), error)))
            .map_err(|error| error.context(name))?;
    }
    let Some(main) = main else { return Ok(prepared) };
    let shrunk = settings.max_side.map_or(Ok(None), |side| decoder.shrink(main, side));
    let checked = shrunk
        .and_then(|shrunk| Ok((decoder.seek_index(shrunk.as_deref().unwrap_or(main))?, shrunk)));
    let (seek_index, shrunk) = match checked {
        Err(error) if !trusts_names => (tolerate_tiff((own, main), error)?, None),
        checked => {
            checked.map_err(|error| if others.is_empty() { error } else { error.context(own) })?
        }
    };
    prepared.seek_index = seek_index.unwrap_or_default();
    if image_field.is_none() && !others.is_empty() {
        let mut names = Vec::from_iter(others.iter().map(|other| other.0));
        names.dedup();
        prepared.note = Some(format!(
            "{own:?} is taken as the image, and not {}; --image-field names another",
            listed(names),
        ));
    }
    if let Some(shrunk) = shrunk {
        if let Some(harm) = harm_of_shrinking(record, (own, main), &others, decoder) {
            let note = prepared.note.map_or(String::new(), |note| format!(" ({note})"));
            return Err(Error::config(format!("--max-side would {harm}; pack without it{note}")));
        }
        let offset = main.as_ptr().addr() - bytes.as_ptr().addr();
        let old = offset..offset + main.len();
        encode::replace_bytes(bytes, old, &shrunk)?;
    }
    Ok(prepared)
}

/// A note, if the record has a picture and a label that `ImageList` will not take.
pub(super) fn describe_label(record: &[u8]) -> Option<String> {
    let found = ImageRecord::read(record, &FieldNames::default()).ok()?;
    let field = |wanted| fields(record).find(|(name, _)| *name == wanted).map(|(_, value)| value);
    let is_grid = field("shape").is_some_and(|shape| crate::list::items(shape).count() > 1);
    if found.label.flatten().is_some() || !(is_grid || found.image.is_some_and(Decoder::recognizes))
    {
        return None;
    }
    let inner = || fields(field("json")?).find(|(name, _)| ["label", "cls"].contains(name));
    match found.unusable_label {
        Some(name) => Some(format!(
            "{name:?} holds no integers, so `ImageList` needs `unlabelled(true)`, and then reads it by `with`"
        )),
        None => inner().map(|(name, _)| {
            format!(
                "{name:?} within \"json\" is not taken as the label; `ImageList::with` reads it"
            )
        }),
    }
}

fn byte_strings(mut encoded: &[u8]) -> impl Iterator<Item = &[u8]> {
    let tokens =
        std::iter::from_fn(move || (!encoded.is_empty()).then(|| token(&mut encoded).ok())?);
    tokens.filter_map(|token| if let Token::Bytes(bytes) = token { Some(bytes) } else { None })
}

fn harm_of_shrinking(
    record: &[u8],
    (own, main): Found,
    others: &[Found],
    decoder: &Decoder,
) -> Option<String> {
    let size = decoder.size(main).ok();
    let belongs = |&&(name, file): &&Found| is_mask_name(name) || decoder.size(file).ok() == size;
    if is_mask_name(own) || is_mask_file(record, main) {
        Some(format!("store the mask in {own:?} as a JPEG, which changes its values"))
    } else if let Some((other, _)) = others.iter().find(belongs) {
        Some(format!("shrink {own:?} but not {other:?}, which belongs with it"))
    } else {
        let name = coordinates(&mut { record })?;
        Some(format!("shrink {own:?} but not the boxes or points in {name:?}"))
    }
}

/// A grey or palette PNG from a folder such as `masks`.
fn is_mask_file(record: &[u8], file: &[u8]) -> bool {
    let name = ImageRecord::read(record, &FieldNames::default()).ok().and_then(|found| found.name);
    file.starts_with(b"\x89PNG")
        && matches!(file.get(25), Some(0 | 3))
        && name.is_some_and(is_mask_name)
}

/// The first key within the next value that names coordinates and has some.
fn coordinates<'r>(rest: &mut &'r [u8]) -> Option<&'r str> {
    match token(rest).ok()? {
        Token::Array(len) => (0..len).find_map(|_| coordinates(rest)),
        Token::Map(len) => (0..len).find_map(|_| {
            let Token::Text(key) = token(rest).ok()? else { return coordinates(rest) };
            let has_value = !matches!(token(&mut { *rest }), Ok(Token::Null));
            let is_known =
                COORDINATES.iter().any(|known| key.eq_ignore_ascii_case(known.as_bytes()));
            if is_known && has_value { str::from_utf8(key).ok() } else { coordinates(rest) }
        }),
        _ => None,
    }
}
