//! Fits a published recipe to whatever images `bench` and `preview` are given.

use batchline::vision::{COCO_KEYPOINTS, Decoder, ImageList, ImageSample, Recipe};
use batchline::{Dataset, ShardedList};

use crate::source::Value;

/// ImageNet's. Neither command trains, so any label will do.
const CLASSES: i64 = 1000;

/// What a list's first record has besides its picture.
#[derive(Default)]
pub struct Targets {
    mask: Option<String>,
    objects: Option<String>,
    has_outlines: bool,
    has_keypoints: bool,
}

fn field<'v>(map: &'v Value, name: &str) -> Option<&'v Value> {
    let Value::Map(fields) = map else { return None };
    fields.iter().find(|(key, _)| key.key() == name).map(|(_, value)| value)
}

/// Whether the recipe of this name reads more than pictures and labels.
pub fn has_targets(name: &str) -> bool {
    matches!(name, "segmentation" | "detection")
}

impl Targets {
    /// Those that the recipe of this name takes.
    pub fn find(name: &str, list: &ShardedList<()>, images: &ImageList) -> Self {
        let records = list.clone().cast::<Value>();
        let Some(Ok(Value::Map(first))) = has_targets(name).then(|| records.get(0)) else {
            return Self::default();
        };
        if name == "segmentation" {
            let is_file = |value: &Value| matches!(field(value, "bytes").unwrap_or(value), Value::Bytes(file) if Decoder::recognizes(file));
            let files = first
                .iter()
                .filter(|(_, value)| is_file(value))
                .map(|(key, _)| key.key().into_owned());
            let mask =
                files.into_iter().find(|name| images.clone().mask_field(name).get(0).is_ok());
            return Self { mask, ..Self::default() };
        }
        let first_object = |record: Value| {
            match field(&record, "annotations")? {
            Value::Array(objects) => objects.first().map(|object| Self {
                mask: None,
                objects: field(object, "bbox").map(|_| "annotations".into()),
                has_outlines: field(object, "segmentation").is_some(),
                has_keypoints: matches!(field(object, "keypoints"), Some(Value::Array(values)) if values.len() == 3 * COCO_KEYPOINTS.len()),
            }),
            _ => None,
        }
        };
        records.iter().take(100).flatten().find_map(first_object).unwrap_or_default()
    }

    pub fn attach(&self, images: ImageList) -> ImageList {
        let images = self.mask.iter().fold(images, ImageList::mask_field);
        self.objects.iter().fold(images, ImageList::objects_field)
    }

    /// The recipe, without the targets that are not there. `everything` adds outlines and keypoints.
    pub fn recipe(
        &self,
        name: &str,
        side: Option<u32>,
        everything: bool,
    ) -> batchline::Result<Recipe> {
        let recipe =
            Recipe::named(name, side)?.masks(self.mask.is_some()).boxes(self.objects.is_some());
        if has_targets(name) && self.mask.is_none() && self.objects.is_none() {
            eprintln!(
                "note: `{name}` finds no targets in the records: `segmentation` takes a mask in a field, and `detection` COCO's annotations"
            );
        }
        let everything = everything && self.objects.is_some();
        let recipe = recipe.instance_masks(everything && self.has_outlines);
        let recipe = if everything && self.has_keypoints {
            recipe.keypoints(&COCO_KEYPOINTS)
        } else {
            recipe
        };
        Ok(if matches!(name, "resnet-v2" | "deit") {
            recipe.classes(CLASSES as usize)
        } else {
            recipe
        })
    }
}

pub fn with_any_label(sample: ImageSample) -> ImageSample {
    let label = sample.label().unwrap_or(0).rem_euclid(CLASSES);
    sample.with_label(label)
}
