//! Making a sample of an encoded record, from a list or from a shard.

use serde::de::DeserializeOwned;

use super::array;
use super::object::Object;
use super::sample::ImageSample;
use crate::list::{Codec, field, field_names};
use crate::picture::{FieldNames, ImageRecord, Mask};
use crate::{BoxError, Bytes, Error, Result};

/// Which fields make the sample.
#[derive(Clone, Debug, Default)]
pub(super) struct RecordReader {
    pub fields: FieldNames,
    pub mask: Option<String>,
    pub objects: Option<String>,
    pub unlabelled: bool,
}

impl RecordReader {
    pub fn sample(&self, encoded: &Bytes, codec: Codec) -> Result<ImageSample> {
        let record = self.parse(encoded, codec)?;
        let mut sample = match (record.image, self.fields.image.as_deref()) {
            (Some(image), _) => ImageSample::from(encoded.slice_ref(image)),
            (None, name) => array::picture(encoded, name.unwrap_or("data"))?
                .map(ImageSample::from)
                .ok_or_else(|| no_image(encoded, name))?,
        };
        if let Some(name) = &self.mask {
            sample = sample.with_mask(mask(encoded, name, record.image)?);
        }
        if let Some(name) = &self.objects {
            let objects = Codec::MessagePack.decode::<Vec<Object>>(field(encoded, name)?);
            sample = sample.with_objects(objects.map_err(|cause| {
                Error::wrap(format!("`{name}` holds no COCO annotations"), cause)
            })?);
        }
        // The label that would be found may be the mask itself.
        let is_masked = self.mask.is_some() && record.unusable_label == self.mask.as_deref();
        let label =
            if is_masked { record.label.flatten() } else { self.label_of(&record, encoded)? };
        Ok(sample.with_label(label))
    }

    pub fn parse<'a>(&self, encoded: &'a [u8], codec: Codec) -> Result<ImageRecord<'a>> {
        match codec {
            Codec::Raw => Ok(ImageRecord { image: Some(encoded), ..ImageRecord::default() }),
            _ => ImageRecord::read(encoded, &self.fields),
        }
    }

    pub fn label_of(&self, record: &ImageRecord<'_>, encoded: &[u8]) -> Result<Option<i64>> {
        match (record.label, &self.fields.label, record.unusable_label) {
            _ if self.unlabelled => Ok(None),
            (None, Some(name), _) => {
                let names = field_names(encoded);
                Err(Error::data(format!(
                    "the record has no integer `{name}`; its fields are {names:?}"
                )))
            }
            (None | Some(None), None, Some(name)) => Err(Error::data(format!(
                "`{name}` is not an integer: name a field that is with `label_field`, or set \
                 `unlabelled(true)`"
            ))),
            (label, ..) => Ok(label.flatten()),
        }
    }
}

/// The field `name`, or without a name the whole record.
pub(super) fn companion<T: DeserializeOwned>(
    record: &[u8],
    name: Option<&str>,
) -> Result<T, BoxError> {
    const NULL: &[u8] = &[0xc0];
    Ok(match name.map(|name| (name, field(record, name))) {
        None => Codec::MessagePack.decode(record)?,
        Some((name, Ok(value))) => Codec::MessagePack
            .decode(value)
            .map_err(|cause| Error::wrap(format!("`{name}`"), cause))?,
        Some((_, Err(absent))) => Codec::MessagePack.decode(NULL).map_err(|_| absent)?,
    })
}

fn no_image(record: &[u8], name: Option<&str>) -> Error {
    let names = field_names(record);
    let fault = match name {
        Some(name) => format!("the record has no bytes in `{name}`"),
        None => "no field of the record holds the bytes of an image file".into(),
    };
    let is_coco = name.is_none() && names.contains(&"annotations");
    let hint = if is_coco { ", so pack COCO with `--images`" } else { "" };
    Error::data(format!("{fault}; its fields are {names:?}{hint}"))
}

fn mask(record: &Bytes, name: &str, picture: Option<&[u8]>) -> Result<Mask> {
    field(record, name)?;
    match ImageRecord::read(record, &FieldNames { image: Some(name.to_owned()), label: None })?
        .image
    {
        Some(file) if picture.is_some_and(|picture| std::ptr::eq(picture, file)) => {
            Err(Error::config(format!(
                "`{name}` is taken for both picture and mask; name the picture with `image_field`"
            )))
        }
        Some(file) => Ok(record.slice_ref(file).into()),
        None => {
            array::mask(record, name)?.ok_or_else(|| Error::data(format!("`{name}` holds no mask")))
        }
    }
}
