//! The images in a list, read without copying.

use std::path::Path;

use super::record::RecordReader;
use super::sample::ImageSample;
use crate::dataset::{Fetch, Locality, MemoryHint};
use crate::list::{Codec, ShardedList};
use crate::picture::FieldNames;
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
    reader: RecordReader,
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
        let reader =
            RecordReader { fields: FieldNames { image, label }, ..RecordReader::default() };
        Ok(Self { list: list.cast(), classes, reader })
    }

    /// Names the field that holds the image.
    #[must_use]
    pub fn image_field(mut self, name: impl Into<String>) -> Self {
        self.reader.fields.image = Some(name.into());
        self
    }

    /// Names the field that holds the label. A record without it is then a bad sample.
    #[must_use]
    pub fn label_field(mut self, name: impl Into<String>) -> Self {
        self.reader.fields.label = Some(name.into());
        self
    }

    /// Names the field that holds each picture's [`Mask`](super::Mask), as a file or an array.
    #[must_use]
    pub fn mask_field(mut self, name: impl Into<String>) -> Self {
        self.reader.mask = Some(name.into());
        self
    }

    /// Names the field that holds each picture's [`Object`](super::Object)s: `annotations`, for a COCO import.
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

    /// See [`SerializedList::check_records`](crate::SerializedList::check_records).
    #[must_use]
    pub fn check_records(self, check: bool) -> Self {
        Self { list: self.list.check_records(check), ..self }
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
    /// [`check_records(false)`](Self::check_records) far less is read.
    pub fn label(&self, index: u64) -> Result<Option<i64>> {
        let encoded = self.list.encoded(index)?;
        self.reader.label_of(&self.reader.parse(&encoded, self.list.codec())?, &encoded)
    }

    /// A sample, and the record that it is from.
    pub(super) fn read(&self, index: u64) -> Result<(ImageSample, Bytes)> {
        let encoded = self.list.encoded(index)?;
        let sample = self.reader.sample(&encoded, self.list.codec())?;
        Ok((self.list.side(index).into_iter().fold(sample, ImageSample::with_seek_index), encoded))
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
        let own = record.and_then(|record| {
            self.reader.parse(&record, self.list.codec()).ok()?.name.map(str::to_owned)
        });
        own.or_else(|| self.list.place(index))
    }
}
