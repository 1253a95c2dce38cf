//! One image on its way to the collator.

use std::sync::Arc;

use super::object::Object;
use crate::picture::{Decoder, Mask, Picture, Source};
use crate::{Bytes, Result};

/// An image, encoded or decoded, and its label.
///
/// [`Images`](super::Images) takes any item that converts into this: the bytes of an image file
/// as [`Bytes`] or `Vec<u8>`, a [`Picture`], or a pair of one of those and an `i64` label.
#[derive(Clone, Debug)]
pub struct ImageSample {
    image: Image,
    label: Option<i64>,
    pub(super) mask: Option<Mask>,
    pub(super) objects: Option<Arc<[Object]>>,
}

#[derive(Clone, Debug)]
enum Image {
    Encoded { file: Bytes, seek_index: Option<Bytes> },
    Decoded(Picture),
}

impl ImageSample {
    /// The class, if the image has one.
    pub fn label(&self) -> Option<i64> {
        self.label
    }

    /// The same image with another label.
    #[must_use]
    pub fn with_label(mut self, label: impl Into<Option<i64>>) -> Self {
        self.label = label.into();
        self
    }

    /// Attaches the class of each pixel, for a [`Recipe`](super::Recipe) with
    /// [`masks`](super::Recipe::masks). It must be as large as the upright picture.
    #[must_use]
    pub fn with_mask(self, mask: impl Into<Mask>) -> Self {
        Self { mask: Some(mask.into()), ..self }
    }

    /// Attaches the things in the picture, for a [`Recipe`](super::Recipe) with
    /// [`boxes`](super::Recipe::boxes).
    #[must_use]
    pub fn with_objects(self, objects: impl IntoIterator<Item = Object>) -> Self {
        Self { objects: Some(objects.into_iter().collect()), ..self }
    }

    /// Attaches what [`Decoder::seek_index`] gave for this image. It makes cropping faster and
    /// changes no pixel; an index of another image is ignored.
    #[must_use]
    pub fn with_seek_index(mut self, index: impl Into<Bytes>) -> Self {
        if let Image::Encoded { seek_index, .. } = &mut self.image {
            *seek_index = Some(index.into());
        }
        self
    }

    /// The bytes of the image file; `None` for a sample made of a [`Picture`].
    pub fn encoded(&self) -> Option<&Bytes> {
        match &self.image {
            Image::Encoded { file, .. } => Some(file),
            Image::Decoded(_) => None,
        }
    }

    /// The whole picture.
    pub fn decode(&self, decoder: &Decoder) -> Result<Picture> {
        match &self.image {
            Image::Encoded { file, .. } => decoder.decode(file),
            Image::Decoded(picture) => Ok(picture.clone()),
        }
    }

    /// The upright width and height, from the header alone.
    pub fn size(&self, decoder: &Decoder) -> Result<(u32, u32)> {
        match &self.image {
            Image::Encoded { file, .. } => decoder.size(file),
            Image::Decoded(picture) => Ok((picture.width(), picture.height())),
        }
    }

    pub(super) fn open(&self, decoder: &Decoder) -> Result<Source<'_>> {
        match &self.image {
            Image::Encoded { file, seek_index } => {
                decoder.open(file, seek_index.as_deref().unwrap_or_default())
            }
            Image::Decoded(picture) => Ok(picture.into()),
        }
    }
}

impl From<Bytes> for ImageSample {
    fn from(file: Bytes) -> Self {
        Self {
            image: Image::Encoded { file, seek_index: None },
            label: None,
            mask: None,
            objects: None,
        }
    }
}

impl From<Vec<u8>> for ImageSample {
    fn from(file: Vec<u8>) -> Self {
        Bytes::from(file).into()
    }
}

impl From<Picture> for ImageSample {
    fn from(picture: Picture) -> Self {
        Self { image: Image::Decoded(picture), label: None, mask: None, objects: None }
    }
}

impl<I: Into<Self>> From<(I, i64)> for ImageSample {
    fn from((image, label): (I, i64)) -> Self {
        image.into().with_label(label)
    }
}
