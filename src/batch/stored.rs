//! A state as serde sees it. Version 2 is the fields of version 1, and then `extras`.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

/// Text by name, so that new content needs no new version, whatever the format.
pub(super) type Extras = BTreeMap<String, String>;

const FIELDS: [&str; 10] = [
    "version",
    "epoch",
    "position",
    "seed",
    "len",
    "fingerprint",
    "sampler",
    "layout",
    "carry",
    "extras",
];

/// Full-width numbers are text, because JSON tools round them and TOML has none.
#[derive(Serialize, Deserialize)]
#[serde(rename = "State")]
pub(super) struct Stored {
    #[serde(deserialize_with = "version")]
    pub(super) version: u32,
    pub(super) epoch: u64,
    pub(super) position: u64,
    pub(super) seed: String,
    pub(super) len: u64,
    pub(super) fingerprint: Option<String>,
    pub(super) sampler: String,
    pub(super) layout: Option<String>,
    pub(super) carry: Vec<u64>,
    #[serde(default, skip_serializing_if = "Extras::is_empty")]
    pub(super) extras: Extras,
}

impl Stored {
    /// Unlike the derived `deserialize`, this reads both versions from formats without field names.
    pub(super) fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_struct("State", &FIELDS, AnyVersion)
    }
}

struct AnyVersion;

impl<'de> Visitor<'de> for AnyVersion {
    type Value = Stored;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a loader state of version 1 or version 2")
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Stored, A::Error> {
        let refused = |why: &dyn fmt::Display| {
            de::Error::custom(format_args!("not {}: {why}", &self as &dyn de::Expected))
        };
        match Stored::deserialize(MapAccessDeserializer::new(fields)) {
            // Losing them on the way must not turn their checks off.
            Ok(stored) if stored.version == 2 && stored.extras.is_empty() => {
                Err(refused(&"missing field `extras`"))
            }
            outcome => outcome.map_err(|error| refused(&error)),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut fields: A) -> Result<Stored, A::Error> {
        fn next<'de, T: Deserialize<'de>, A: SeqAccess<'de>>(
            fields: &mut A,
        ) -> Result<T, A::Error> {
            fields.next_element()?.ok_or_else(|| de::Error::custom("the loader state is cut short"))
        }
        let version = known(next(&mut fields)?)?;
        Ok(Stored {
            version,
            epoch: next(&mut fields)?,
            position: next(&mut fields)?,
            seed: next(&mut fields)?,
            len: next(&mut fields)?,
            fingerprint: next(&mut fields)?,
            sampler: next(&mut fields)?,
            layout: next(&mut fields)?,
            carry: next(&mut fields)?,
            extras: if version == 1 { Extras::new() } else { next(&mut fields)? },
        })
    }
}

fn version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    known(u32::deserialize(deserializer)?)
}

fn known<E: de::Error>(version: u32) -> Result<u32, E> {
    match version {
        1 | 2 => Ok(version),
        _ => Err(too_new(format_args!("version {version}"))),
    }
}

pub(super) fn too_new<E: de::Error>(what: fmt::Arguments<'_>) -> E {
    E::custom(format_args!("this loader state has {what}, which needs a newer batchline"))
}
