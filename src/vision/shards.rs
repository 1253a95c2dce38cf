//! The images in a stream's shards.

use std::borrow::Cow;
use std::path::Path;

use serde::de::DeserializeOwned;

use super::record::{RecordReader, companion};
use super::sample::ImageSample;
use crate::import::{Import, Records, Shards};
use crate::{BoxError, Bytes, Result};

/// The images and labels of [`Shards`], for [`Loader::from_shards`](crate::Loader::from_shards).
///
/// They are found in a record as [`ImageList`](super::ImageList) finds them, and the methods here
/// do what those of the same names do there.
#[derive(Clone, Debug)]
pub struct ImageShards {
    shards: Shards<()>,
    reader: RecordReader,
}

impl ImageShards {
    /// See [`Shards::open`].
    pub fn open(pattern: impl AsRef<Path>) -> Result<Self> {
        Self::new(Import::new(pattern.as_ref()))
    }

    /// See [`Shards::new`].
    pub fn new(import: Import) -> Result<Self> {
        Ok(Self { shards: Shards::new(import)?, reader: RecordReader::default() })
    }

    /// Names the field that holds the image.
    #[must_use]
    pub fn image_field(mut self, name: impl Into<String>) -> Self {
        self.reader.fields.image = Some(name.into());
        self
    }

    /// Names the field that holds the label.
    #[must_use]
    pub fn label_field(mut self, name: impl Into<String>) -> Self {
        self.reader.fields.label = Some(name.into());
        self
    }

    /// Names the field that holds each picture's [`Mask`](super::Mask).
    #[must_use]
    pub fn mask_field(mut self, name: impl Into<String>) -> Self {
        self.reader.mask = Some(name.into());
        self
    }

    /// Names the field that holds each picture's [`Object`](super::Object)s.
    #[must_use]
    pub fn objects_field(mut self, name: impl Into<String>) -> Self {
        self.reader.objects = Some(name.into());
        self
    }

    /// With `true`, no image has a label, whatever the records hold.
    #[must_use]
    pub fn unlabelled(mut self, unlabelled: bool) -> Self {
        self.reader.unlabelled = unlabelled;
        self
    }

    /// Pairs each image with the field `name`, such as its caption.
    pub fn with<T: DeserializeOwned>(self, name: impl Into<String>) -> Shards<(ImageSample, T)> {
        let name = name.into();
        self.paired(move |image, record| Ok((image, companion(record, Some(&name))?)))
    }

    /// Pairs each image with a struct of any of its record's fields.
    pub fn with_fields<T: DeserializeOwned>(self) -> Shards<(ImageSample, T)> {
        self.paired(|image, record| Ok((image, companion(record, None)?)))
    }

    fn paired<T>(
        self,
        pair: impl Fn(ImageSample, &Bytes) -> Result<T, BoxError> + Send + Sync + 'static,
    ) -> Shards<T> {
        let Self { shards, reader } = self;
        shards.decoded_by(move |records, at| {
            let record = records.shared(at)?;
            pair(for_shard(&reader, records).sample(&record, records.codec)?, &record)
        })
    }
}

/// A shard may name the fields that the user has not.
fn for_shard<'a>(reader: &'a RecordReader, records: &Records) -> Cow<'a, RecordReader> {
    let mut reader = Cow::Borrowed(reader);
    if records.image_field.is_some() && reader.fields.image.is_none() {
        reader.to_mut().fields.image.clone_from(&records.image_field);
    }
    if records.label_field.is_some() && reader.fields.label.is_none() {
        reader.to_mut().fields.label.clone_from(&records.label_field);
    }
    reader
}

impl From<ImageShards> for Shards<ImageSample> {
    fn from(images: ImageShards) -> Self {
        images.paired(|image, _| Ok(image))
    }
}
