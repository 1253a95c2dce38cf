//! Finding the image in a MessagePack record, whichever importer or program wrote it.

use std::fmt;

use serde::de::{
    self, Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess,
};

use super::formats::Format;
use crate::{Error, Result};

/// Above the deepest record that an import writes.
const MAX_DEPTH: usize = 512;
// In order of preference, in any letter case.
const IMAGE_FIELDS: [&str; 6] = ["image", "img", "jpg", "jpeg", "png", "webp"];
const LABEL_FIELDS: [&str; 4] = ["label", "cls", "labels", "fine_label"];
/// These must hold an integer. `labels` is also the usual name of an array of them.
const SINGLE_LABEL_FIELDS: [&str; 2] = ["label", "cls"];
const MASK_WORDS: [&str; 10] = [
    "mask",
    "seg",
    "segmentation",
    "semantic",
    "panoptic",
    "annotation",
    "label",
    "gt",
    "trimap",
    "depth",
];
const NAME_FIELDS: [&str; 4] = ["name", "file_name", "__key__", "key"];

/// Fields that the user named, in place of the usual ones.
#[derive(Clone, Debug, Default)]
pub(crate) struct FieldNames {
    pub(crate) image: Option<String>,
    pub(crate) label: Option<String>,
}

#[derive(Default)]
pub(crate) struct ImageRecord<'a> {
    pub(crate) image: Option<&'a [u8]>,
    /// `Some(None)` for a label that is null.
    pub(crate) label: Option<Option<i64>>,
    /// A field that is named like a label, and holds something else.
    pub(crate) unusable_label: Option<&'a str>,
    pub(crate) name: Option<&'a str>,
}

impl<'a> ImageRecord<'a> {
    pub(crate) fn read(record: &'a [u8], names: &FieldNames) -> Result<Self> {
        let mut deserializer = rmp_serde::Deserializer::from_read_ref(record);
        deserializer.set_max_depth(MAX_DEPTH);
        (names.deserialize(&mut deserializer))
            .map_err(|cause| Error::data("the record has no named fields").with_source(cause))
    }
}

/// Whether a field or folder is named like one that holds each pixel's class or depth.
pub(crate) fn is_mask_name(name: &str) -> bool {
    let is_mask = |word: &str| {
        let word = word.strip_suffix('s').unwrap_or(word);
        MASK_WORDS.iter().any(|known| word.eq_ignore_ascii_case(known))
    };
    name.split(|c: char| !c.is_ascii_alphabetic()).any(is_mask)
}

/// The best candidate so far for one role; a lower rank is better.
struct Best<T>(Option<(usize, T)>);

impl<T> Best<T> {
    fn offer(&mut self, rank: Option<usize>, value: T) {
        if let Some(rank) = rank.filter(|&rank| self.0.as_ref().is_none_or(|best| rank < best.0)) {
            self.0 = Some((rank, value));
        }
    }

    fn take(self) -> Option<T> {
        self.0.map(|best| best.1)
    }
}

fn rank(key: &str, named: Option<&str>, usual: &[&str]) -> Option<usize> {
    match named {
        Some(named) => (key == named).then_some(0),
        None => usual.iter().position(|field| field.eq_ignore_ascii_case(key)),
    }
}

impl FieldNames {
    fn rank_image(&self, key: &str, bytes: &[u8]) -> Option<usize> {
        let by_name = rank(key, self.image.as_deref(), &IMAGE_FIELDS);
        // A mask is mostly a PNG that is grey or has a palette.
        let is_plain_png = bytes.starts_with(b"\x89PNG") && matches!(bytes.get(25), Some(0 | 3));
        if self.image.is_some() || by_name.is_some() && !is_plain_png {
            return by_name;
        }
        // A TIFF beside another picture is most often a map or a further band.
        let doubts = [is_plain_png, is_mask_name(key), Format::of(bytes)? == Format::Tiff];
        match by_name.filter(|_| !key.eq_ignore_ascii_case("png")) {
            None => Some(
                IMAGE_FIELDS.len() + (0..3).map(|at| usize::from(doubts[at]) << at).sum::<usize>(),
            ),
            named => named,
        }
    }
}

impl<'de> DeserializeSeed<'de> for &FieldNames {
    type Value = ImageRecord<'de>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> de::Visitor<'de> for &FieldNames {
    type Value = ImageRecord<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map with an image in it")
    }

    fn visit_borrowed_bytes<E>(self, image: &'de [u8]) -> Result<Self::Value, E> {
        Ok(ImageRecord { image: Some(image), ..ImageRecord::default() })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let (mut image, mut label, mut name) = (Best(None), Best(None), Best(None));
        let mut unusable_label = Best(None);
        while let Some(entry) = map.next_entry()? {
            let (Value::Text(key), value) = entry else { continue };
            let label_rank = rank(key, self.label.as_deref(), &LABEL_FIELDS);
            // NumPy's labels are often floats. A number in `labels` may be anything.
            let is_single = rank(key, self.label.as_deref(), &SINGLE_LABEL_FIELDS).is_some();
            let value = match value {
                Value::Whole(number) if is_single => Value::Integer(number),
                value => value,
            };
            if label_rank.is_some() && !matches!(value, Value::Integer(_) | Value::Null) {
                unusable_label.offer(rank(key, None, &SINGLE_LABEL_FIELDS), key);
            }
            match value {
                Value::Bytes(bytes, path) => {
                    image.offer(self.rank_image(key, bytes), (bytes, path));
                }
                Value::Integer(number) => label.offer(label_rank, Some(number)),
                Value::Null => label.offer(label_rank, None),
                Value::Text(text) => name.offer(rank(key, None, &NAME_FIELDS), text),
                Value::Whole(_) | Value::Other => {}
            }
        }
        let (image, path) = image.take().unzip();
        Ok(ImageRecord {
            image,
            label: label.take(),
            unusable_label: unusable_label.take(),
            name: name.take().or(path.flatten()),
        })
    }
}

/// As much of a field's value as matters here.
enum Value<'a> {
    /// Bare, or from Hugging Face's struct of `bytes` and `path`.
    Bytes(&'a [u8], Option<&'a str>),
    Text(&'a str),
    Integer(i64),
    /// A float without a fraction.
    Whole(i64),
    Null,
    Other,
}

impl<'de> Deserialize<'de> for Value<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValueVisitor)
    }
}

struct ValueVisitor;

impl<'de> de::Visitor<'de> for ValueVisitor {
    type Value = Value<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_borrowed_bytes<E>(self, bytes: &'de [u8]) -> Result<Value<'de>, E> {
        Ok(Value::Bytes(bytes, None))
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Value<'de>, E> {
        Ok(Value::Text(text))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value<'de>, E> {
        Ok(Value::Integer(number))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value<'de>, E> {
        Ok(number.try_into().map_or(Value::Other, Value::Integer))
    }

    fn visit_bool<E>(self, truth: bool) -> Result<Value<'de>, E> {
        Ok(Value::Integer(truth.into()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value<'de>, E> {
        Ok(if number as i32 as f64 == number { Value::Whole(number as i64) } else { Value::Other })
    }

    fn visit_unit<E>(self) -> Result<Value<'de>, E> {
        Ok(Value::Null)
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<Value<'de>, D::Error> {
        IgnoredAny::deserialize(inner).map(|_| Value::Other)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Value<'de>, A::Error> {
        IgnoredAny.visit_seq(items).map(|_| Value::Other)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value<'de>, A::Error> {
        let (mut bytes, mut path) = (None, None);
        while let Some(entry) = map.next_entry()? {
            match entry {
                (Value::Text("bytes"), Value::Bytes(found, _)) => bytes = Some(found),
                (Value::Text("path"), Value::Text(found)) => path = Some(found),
                _ => {}
            }
        }
        Ok(bytes.map_or(Value::Other, |bytes| Value::Bytes(bytes, path)))
    }
}
