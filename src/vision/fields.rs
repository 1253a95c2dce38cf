//! A list's images, each with more of its record.

use std::fmt;
use std::marker::PhantomData;

use serde::de::DeserializeOwned;

use super::list::ImageList;
use super::record::companion;
use super::sample::ImageSample;
use crate::dataset::{Fetch, Locality, MemoryHint};
use crate::{BoxError, Dataset};

/// The dataset of [`ImageList::with`] and [`ImageList::with_fields`]: pairs of an image and a `T`.
pub struct ImagesWith<T> {
    images: ImageList,
    /// `None` for the whole record.
    field: Option<String>,
    value: PhantomData<fn() -> T>,
}

impl ImageList {
    /// Pairs each image with the field `name`, such as its caption. A record that lacks the field
    /// is a bad sample, unless `T` is an `Option`.
    pub fn with<T: DeserializeOwned>(self, name: impl Into<String>) -> ImagesWith<T> {
        ImagesWith { images: self, field: Some(name.into()), value: PhantomData }
    }

    /// Pairs each image with a struct of any of its record's fields.
    pub fn with_fields<T: DeserializeOwned>(self) -> ImagesWith<T> {
        ImagesWith { images: self, field: None, value: PhantomData }
    }
}

impl<T: DeserializeOwned + 'static> Dataset for ImagesWith<T> {
    type Item = (ImageSample, T);

    fn len(&self) -> u64 {
        self.images.len()
    }

    fn get(&self, index: u64) -> Result<Self::Item, BoxError> {
        let (sample, record) = self.images.read(index)?;
        Ok((sample, companion(&record, self.field.as_deref())?))
    }

    fn fetch(&self, indices: &[u64]) -> Option<Fetch> {
        self.images.fetch(indices)
    }

    fn memory_hints(&self, indices: &[u64], hints: &mut Vec<MemoryHint>) {
        self.images.memory_hints(indices, hints);
    }

    fn locality(&self) -> Locality {
        self.images.locality()
    }

    fn fingerprint(&self) -> Option<u64> {
        self.images.fingerprint()
    }

    fn name(&self, index: u64) -> Option<String> {
        self.images.name(index)
    }
}

impl<T> Clone for ImagesWith<T> {
    fn clone(&self) -> Self {
        Self { images: self.images.clone(), field: self.field.clone(), value: PhantomData }
    }
}

impl<T> fmt::Debug for ImagesWith<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ImagesWith")
            .field("images", &self.images)
            .field("field", &self.field)
            .finish()
    }
}
