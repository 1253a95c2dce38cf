//! The fields that link COCO's objects to each other, and an image to its file.

use std::fmt;
use std::path::{Component, Path};

use serde::de::{self, IgnoredAny};
use serde::{Deserialize, Deserializer};

use crate::import::formats::images;
use crate::import::settings::Settings;
use crate::{Error, Result};

#[derive(Clone, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[serde(untagged, expecting = "an id must be an integer or a string")]
pub(super) enum Id {
    #[serde(deserialize_with = "whole_number")]
    Signed(i64),
    Unsigned(u64),
    Text(String),
}

/// pandas writes the id 7 as 7.0.
fn whole_number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i64, D::Error> {
    let number = serde_json::Number::deserialize(deserializer)?;
    let whole = number.as_f64().filter(|number| number.fract() == 0.0 && number.abs() < 1e15);
    (number.as_i64().or(whole.map(|number| number as i64)))
        .ok_or_else(|| de::Error::custom("no id"))
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Signed(id) => id.fmt(f),
            Self::Unsigned(id) => id.fmt(f),
            Self::Text(id) => write!(f, "{id:?}"),
        }
    }
}

#[derive(Deserialize)]
pub(super) struct ImageKeys {
    pub id: Id,
    pub file_name: Option<String>,
    pub coco_url: Option<serde_json::Value>,
    pub width: Option<serde_json::Value>,
    pub height: Option<serde_json::Value>,
    pub annotations: Option<IgnoredAny>,
    pub image: Option<IgnoredAny>,
}

impl ImageKeys {
    /// LVIS has only an address, which ends in the image's folder and name.
    fn address(&self) -> Option<(&str, &str)> {
        let mut parts = self.coco_url.as_ref()?.as_str()?.rsplit('/');
        let name = parts.next()?;
        Some((parts.next()?, name))
    }

    pub fn name(&self) -> Option<&str> {
        self.file_name.as_deref().or_else(|| Some(self.address()?.1))
    }

    /// The bytes of the image's file.
    pub fn read(&self, folder: &Path, settings: &Settings) -> Result<Vec<u8>> {
        let name =
            self.name().ok_or_else(|| Error::data("it has no file_name"))?.replace('\\', "/");
        let in_split = self
            .address()
            .filter(|_| self.file_name.is_none())
            .map(|(split, _)| Path::new(split).join(&name));
        let name = in_split.filter(|name| folder.join(name).is_file()).unwrap_or(name.into());
        if !name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(Error::data("its file_name leads outside the folder of images"));
        }
        let path = folder.join(name);
        images::read_file(&path, settings).map_err(|error| error.context(path.display()))
    }

    /// How the picture differs in size from the one that was annotated.
    #[cfg(feature = "image")]
    pub fn misfit(&self, file: &[u8], settings: &Settings) -> Option<String> {
        let (width, height) = (self.width.as_ref()?.as_f64()?, self.height.as_ref()?.as_f64()?);
        let fits = |size: &(u32, u32)| (f64::from(size.0), f64::from(size.1)) == (width, height);
        let (across, down) = settings.decoder.size(file).ok().filter(|size| !fits(size))?;
        let how = match settings.decoder.clone().ignore_orientation(true).size(file) {
            Ok(stored) if fits(&stored) => {
                "once turned upright, so its annotations fit only with `ignore_orientation`"
            }
            _ => "in its file, so its annotations do not fit it",
        };
        Some(format!("it is {width}×{height} in the JSON, but {across}×{down} {how}"))
    }

    #[cfg(not(feature = "image"))]
    pub fn misfit(&self, _: &[u8], _: &Settings) -> Option<String> {
        let _ = (&self.width, &self.height);
        None
    }
}

#[derive(Deserialize)]
pub(super) struct AnnotationKeys {
    pub image_id: Id,
    pub category_id: Option<Id>,
    pub category_index: Option<IgnoredAny>,
    pub segments_info: Option<IgnoredAny>,
}

/// Of a segment within a panoptic annotation.
#[derive(Deserialize)]
pub(super) struct SegmentKeys {
    pub category_id: Option<Id>,
    pub category_index: Option<IgnoredAny>,
}

#[derive(Deserialize)]
pub(super) struct CategoryKeys {
    pub id: Id,
    pub name: Option<String>,
}
