//! The images in a list, read without copying.

use std::path::Path;

use super::array;
use super::object::Object;
use super::sample::ImageSample;
use crate::dataset::{Fetch, Locality, MemoryHint};
use crate::list::{Codec, ShardedList, fields};
use crate::picture::{FieldNames, ImageRecord, Mask};
use crate::storage::shown;
use crate::{BoxError, Bytes, Dataset, Error, Result};

/// The images and labels of a list, whole or [sharded](ShardedList), with the seek indexes that `pack` stored.
///
/// The image is the field `image`, `img`, `jpg`, `jpeg`, `png` or `webp`, or else the first that
/// holds an image file; it may be Hugging Face's struct of `bytes` and `path`. The label is the
/// integer field `label`, `cls`, `labels` or `fine_label`. A record without one has no label,
/// but is a bad sample if its `label` or `cls` holds something else, such as text. A raw record
/// is itself the image.
///
/// Without an image file, the picture is the array in `data`, as an import of IDX, CIFAR or `.npy`
/// has it: H×W, H×W×C or C×H×W values from 0 to 255. The list's metadata may name other fields,
/// as `pack --image-field` does.
#[derive(Clone, Debug)]
pub struct ImageList {
    list: ShardedList<()>,
    classes: Vec<String>,
    fields: FieldNames,
    mask: Option<String>,
    objects: Option<String>,
    unlabelled: bool,
}

impl ImageList {
    /// Opens a list file, or whatever else [`ShardedList::open`] takes, such as a URL.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let list = ShardedList::<()>::open(&path)?;
        Self::new(list).map_err(|error| error.context(shown(path.as_ref())))
    }

    /// The images of a [`SerializedList`](crate::SerializedList) or a [`ShardedList`] that
    /// is open already, whatever its record type.
    pub fn new<T>(list: impl Into<ShardedList<T>>) -> Result<Self> {
        let list = list.into();
        if list.codec() == Codec::Postcard {
            return Err(Error::config("a postcard list has no field names to find its images by"));
        }
        // Other programs may keep something else under this key.
        let classes = list.metadata("classes").ok().flatten().unwrap_or_default();
        let [image, label] = ["batchline.image_field", "batchline.label_field"]
            .map(|key| list.metadata(key).ok().flatten());
        Ok(Self {
            list: list.cast(),
            classes,
            fields: FieldNames { image, label },
            mask: None,
            objects: None,
            unlabelled: false,
        })
    }

    /// Names the field that holds the image.
    #[must_use]
    pub fn image_field(mut self, name: impl Into<String>) -> Self {
        self.fields.image = Some(name.into());
        self
    }

    /// Names the field that holds the label. A record without it is then a bad sample.
    #[must_use]
    pub fn label_field(mut self, name: impl Into<String>) -> Self {
        self.fields.label = Some(name.into());
        self
    }

    /// Names the field that holds each picture's [`Mask`], as a file or an array.
    #[must_use]
    pub fn mask_field(self, name: impl Into<String>) -> Self {
        Self { mask: Some(name.into()), ..self }
    }

    /// Names the field that holds each picture's [`Object`]s: `annotations`, for a COCO import.
    #[must_use]
    pub fn objects_field(self, name: impl Into<String>) -> Self {
        Self { objects: Some(name.into()), ..self }
    }

    /// With `true`, no image has a label, whatever the records hold.
    #[must_use]
    pub fn unlabelled(mut self, unlabelled: bool) -> Self {
        self.unlabelled = unlabelled;
        self
    }

    /// See [`SerializedList::checksums`](crate::SerializedList::checksums).
    #[must_use]
    pub fn checksums(self, check: bool) -> Self {
        Self { list: self.list.checksums(check), ..self }
    }

    /// See [`SerializedList::positioned_reads`](crate::SerializedList::positioned_reads).
    #[must_use]
    pub fn positioned_reads(self, always: bool) -> Self {
        Self { list: self.list.positioned_reads(always), ..self }
    }

    /// The name of each label; empty if the list has none.
    pub fn classes(&self) -> &[String] {
        &self.classes
    }

    /// An image's label, without decoding the image. Its checksum covers the image too, so with
    /// [`checksums(false)`](Self::checksums) far less is read.
    pub fn label(&self, index: u64) -> Result<Option<i64>> {
        let encoded = self.list.encoded(index)?;
        self.label_of(&self.parse(&encoded)?, &encoded)
    }

    /// A sample, and the record that it is from.
    pub(super) fn read(&self, index: u64) -> Result<(ImageSample, Bytes)> {
        let encoded = self.list.encoded(index)?;
        let record = self.parse(&encoded)?;
        let mut sample = match (record.image, self.fields.image.as_deref()) {
            (Some(image), _) => ImageSample::from(encoded.slice_ref(image)),
            (None, name) => array::picture(&encoded, name.unwrap_or("data"))?
                .map(ImageSample::from)
                .ok_or_else(|| no_image(&encoded, name))?,
        };
        if let Some(seek_index) = self.list.side(index) {
            sample = sample.with_seek_index(seek_index);
        }
        if let Some(name) = &self.mask {
            sample = sample.with_mask(mask(&encoded, name, record.image)?);
        }
        if let Some(name) = &self.objects {
            let objects = Codec::MessagePack.decode::<Vec<Object>>(field(&encoded, name)?);
            sample = sample.with_objects(objects.map_err(|cause| {
                Error::wrap(format!("`{name}` holds no COCO annotations"), cause)
            })?);
        }
        // The label that would be found may be the mask itself.
        let is_masked = self.mask.is_some() && record.unusable_label == self.mask.as_deref();
        let label =
            if is_masked { record.label.flatten() } else { self.label_of(&record, &encoded)? };
        Ok((sample.with_label(label), encoded))
    }

    fn parse<'a>(&self, encoded: &'a [u8]) -> Result<ImageRecord<'a>> {
        match self.list.codec() {
            Codec::Raw => Ok(ImageRecord { image: Some(encoded), ..ImageRecord::default() }),
            _ => ImageRecord::read(encoded, &self.fields),
        }
    }

    fn label_of(&self, record: &ImageRecord<'_>, encoded: &[u8]) -> Result<Option<i64>> {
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

/// A field's encoded value, or an error that lists the record's fields.
pub(super) fn field<'r>(record: &'r [u8], name: &str) -> Result<&'r [u8]> {
    fields(record).find(|(own, _)| *own == name).map(|(_, value)| value).ok_or_else(|| {
        Error::data(format!("the record has no field `{name}`, but {:?}", field_names(record)))
    })
}

fn field_names(record: &[u8]) -> Vec<&str> {
    fields(record).take(40).map(|(name, _)| name).collect()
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

impl Dataset for ImageList {
    type Item = ImageSample;

    fn len(&self) -> u64 {
        self.list.len()
    }

    fn get(&self, index: u64) -> Result<ImageSample, BoxError> {
        Ok(self.read(index)?.0)
    }

    fn fetch(&self, indices: &[u64]) -> Option<Fetch> {
        self.list.fetch(indices)
    }

    fn memory_hints(&self, indices: &[u64], hints: &mut Vec<MemoryHint>) {
        self.list.memory_hints(indices, hints);
    }

    fn locality(&self) -> Locality {
        self.list.locality()
    }

    fn can_defer_drop(&self) -> bool {
        true
    }

    fn fingerprint(&self) -> Option<u64> {
        self.list.fingerprint()
    }

    fn name(&self, index: u64) -> Option<String> {
        // The watchdog asks too, about a sample that may be stuck on the network.
        let record = self.list.is_at_hand(index).then(|| self.list.encoded(index).ok()).flatten();
        let own = record.and_then(|record| self.parse(&record).ok()?.name.map(str::to_owned));
        own.or_else(|| self.list.place(index))
    }
}
