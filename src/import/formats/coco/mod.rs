//! COCO JSON: a record for each image, with its annotations.

mod keys;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::json::scan::Scanner;
use super::json::{LONG_INTEGER, transcode};
use crate::import::chunk::{Image, JOB_SIZE};
use crate::import::encode;
use crate::import::feed::Feed;
use crate::import::input::Input;
use crate::list::{Codec, Token, fields, items, token};
use crate::{Error, Result};
use keys::{AnnotationKeys, CategoryKeys, Id, ImageKeys, SegmentKeys};

/// An object of one of the three arrays: the fields that link it, and its place in `encoded`.
struct Item<K> {
    keys: K,
    range: Range<usize>,
    line: u64,
}

#[derive(Default)]
struct Document {
    encoded: Vec<u8>,
    images: Vec<Item<ImageKeys>>,
    annotations: Vec<Item<AnnotationKeys>>,
    /// Sorted by id; a category's place here is its dense index.
    categories: Vec<Item<CategoryKeys>>,
}

pub(super) fn read(input: &Input, feed: &Feed) -> Result<()> {
    if let Some(folder) = feed.settings.images.as_ref().filter(|folder| !folder.is_dir()) {
        return Err(Error::config(format!("--images: {} is not a folder", folder.display())));
    }
    let document = Arc::new(Document::parse(input, feed)?);
    document.describe_categories(feed)?;
    let groups = document.group_annotations(feed)?;

    let (count, mut batch, mut size) = (groups.len(), Vec::new(), 0);
    for (index, group) in groups.into_iter().enumerate() {
        size += group.iter().flatten().map(|&a| document.annotations[a].range.len()).sum::<usize>();
        size += if feed.settings.images.is_some() { JOB_SIZE / 4 } else { 256 };
        batch.push((index, group));
        if size < JOB_SIZE && index + 1 < count {
            continue;
        }
        feed.advance_by_share(input, index as u64 + 1, count as u64);
        let (document, batch) = (Arc::clone(&document), std::mem::take(&mut batch));
        size = 0;
        feed.job(move |chunk| {
            let settings = chunk.settings;
            let kind = if settings.images.is_some() { Image::Required } else { Image::None };
            for (index, group) in batch {
                let image = &document.images[index];
                let (id, name, mut misfit) =
                    (&image.keys.id, image.keys.name().unwrap_or("no file name"), None);
                chunk.record(format_args!("image {id} ({name})"), kind, |out| {
                    let group = group.ok_or_else(|| Error::data("another image has its id"))?;
                    document.encode_image(image, &group, settings.images.is_some(), out)?;
                    if let Some(folder) = &settings.images {
                        let file = image.keys.read(folder, settings)?;
                        misfit = image.keys.misfit(&file, settings);
                        encode::text(out, "image");
                        encode::bytes(out, &file);
                    }
                    Ok(())
                });
                if let Some(misfit) = misfit {
                    chunk.flaw(format!("image {id} ({name}): {misfit}"));
                }
            }
        })?;
    }
    Ok(())
}

impl Document {
    fn parse(input: &Input, feed: &Feed) -> Result<Self> {
        let (mut scanner, mut this) = (Scanner::open(input, feed)?, Self::default());
        let mut has_images = false;
        scanner.members(|scanner, key| {
            has_images |= key == "images";
            match key {
                _ if scanner.peek()? == Some(b'n') => scanner.value(None),
                "images" => parse_items(scanner, key, &mut this.encoded, &mut this.images, feed),
                "annotations" => {
                    parse_items(scanner, key, &mut this.encoded, &mut this.annotations, feed)
                }
                "categories" => {
                    parse_items(scanner, key, &mut this.encoded, &mut this.categories, feed)
                }
                _ => scanner.value(None),
            }
        })?;
        scanner.end()?;
        if !has_images {
            return Err(Error::data("a COCO file has an array named `images`, and this has none"));
        }
        this.categories.sort_by(|a, b| a.keys.id.cmp(&b.keys.id));
        match this.categories.windows(2).find(|pair| pair[0].keys.id == pair[1].keys.id) {
            Some([_, Item { keys, line, .. }]) => {
                Err(Error::data(format!("line {line}: two categories have the id {}", keys.id)))
            }
            _ => Ok(this),
        }
    }

    fn describe_categories(&self, feed: &Feed) -> Result<()> {
        if self.categories.is_empty() {
            return Ok(());
        }
        let name = |keys: &CategoryKeys| keys.name.clone().unwrap_or_else(|| keys.id.to_string());
        feed.metadata("classes", &Vec::from_iter(self.categories.iter().map(|c| name(&c.keys))))?;
        let mut categories = Vec::new();
        encode::array(&mut categories, self.categories.len());
        for category in &self.categories {
            categories.extend_from_slice(&self.encoded[category.range.clone()]);
        }
        feed.encoded_metadata("categories", categories)
    }

    /// The annotations of each image; `None` for an image whose id is not its own.
    fn group_annotations(&self, feed: &Feed) -> Result<Vec<Option<Vec<usize>>>> {
        let mut groups = vec![Some(Vec::new()); self.images.len()];
        let mut by_id = HashMap::new();
        for (index, image) in self.images.iter().enumerate() {
            match by_id.entry(&image.keys.id) {
                Entry::Vacant(entry) => drop(entry.insert(index)),
                Entry::Occupied(entry) => (groups[index], groups[*entry.get()]) = (None, None),
            }
        }
        for (index, Item { keys: AnnotationKeys { image_id, .. }, line, .. }) in
            self.annotations.iter().enumerate()
        {
            match by_id.get(image_id) {
                Some(&image) => groups[image].iter_mut().for_each(|group| group.push(index)),
                None => feed.bad(Error::data(format!(
                    "line {line}, annotations[{index}]: no image has the id {image_id}"
                )))?,
            }
        }
        Ok(groups)
    }

    /// With `embed`, the field `image` must follow.
    fn encode_image(
        &self,
        image: &Item<ImageKeys>,
        annotations: &[usize],
        embed: bool,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let keys = &image.keys;
        if keys.annotations.is_some() || (embed && keys.image.is_some()) {
            return Err(Error::data("it has a field `annotations` or `image` of its own"));
        }
        let original = &self.encoded[image.range.clone()];
        let found_name = keys
            .name()
            .filter(|_| embed && fields(original).all(|(field, _)| field != "file_name"));
        encode::extended_map(
            out,
            original,
            1 + usize::from(embed) + usize::from(found_name.is_some()),
        );
        if let Some(name) = found_name {
            encode::text(out, "file_name");
            encode::text(out, name);
        }
        encode::text(out, "annotations");
        encode::array(out, annotations.len());
        for annotation in annotations.iter().map(|&index| &self.annotations[index]) {
            (self.encode_annotation(annotation, out))
                .map_err(|error| error.context(format_args!("line {}", annotation.line)))?;
        }
        Ok(())
    }

    fn encode_annotation(&self, item: &Item<AnnotationKeys>, out: &mut Vec<u8>) -> Result<()> {
        let (mut original, mut panoptic) = (&self.encoded[item.range.clone()], Vec::new());
        if item.keys.segments_info.is_some() {
            self.index_segments(original, &mut panoptic)?;
            original = &panoptic;
        }
        self.with_index(original, &item.keys.category_id, item.keys.category_index.is_some(), out)
    }

    fn index_segments(&self, annotation: &[u8], out: &mut Vec<u8>) -> Result<()> {
        encode::map(out, fields(annotation).count());
        for (name, value) in fields(annotation) {
            encode::text(out, name);
            let ("segments_info", Ok(Token::Array(len))) = (name, token(&mut { value })) else {
                out.extend_from_slice(value);
                continue;
            };
            encode::array(out, len);
            for segment in items(value) {
                let keys: SegmentKeys = Codec::MessagePack
                    .decode(segment)
                    .map_err(|cause| Error::wrap("segments_info", cause))?;
                self.with_index(segment, &keys.category_id, keys.category_index.is_some(), out)?;
            }
        }
        Ok(())
    }

    /// Appends an encoded object, with the dense index of its category if it has one.
    fn with_index(
        &self,
        original: &[u8],
        id: &Option<Id>,
        has_index: bool,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let Some(id) = id.as_ref().filter(|_| !self.categories.is_empty()) else {
            out.extend_from_slice(original);
            return Ok(());
        };
        if has_index {
            return Err(Error::data("an annotation has a field `category_index` of its own"));
        }
        let index = (self.categories.binary_search_by(|category| category.keys.id.cmp(id)))
            .map_err(|_| Error::data(format!("no category has the id {id}")))?;
        encode::extended_map(out, original, 1);
        encode::text(out, "category_index");
        encode::unsigned(out, index as u64);
        Ok(())
    }
}

fn parse_items<K: DeserializeOwned>(
    scanner: &mut Scanner,
    name: &str,
    encoded: &mut Vec<u8>,
    items: &mut Vec<Item<K>>,
    feed: &Feed,
) -> Result<()> {
    // An annotation goes into an array in its image.
    let depth = if name == "annotations" { 2 } else { 0 };
    let (mut json, mut index) = (Vec::new(), 0);
    scanner.items(|scanner| {
        let (line, start) = (scanner.line, encoded.len());
        json.clear();
        scanner.value(Some(&mut json))?;
        let keys =
            transcode::object(&json, encoded, depth, feed.settings.max_depth).and_then(|remarks| {
                if remarks.long_integer {
                    feed.note(LONG_INTEGER)?;
                }
                Codec::MessagePack.decode(&encoded[start..]).map_err(|e| Error::data(e.to_string()))
            });
        match keys {
            Ok(keys) => items.push(Item { keys, range: start..encoded.len(), line }),
            Err(error) => feed.bad(error.context(format_args!("line {line}, {name}[{index}]")))?,
        }
        index += 1;
        Ok(())
    })
}
