//! Records: MessagePack on the loader's threads, and plain Python values on the user's.

mod read;
mod token;
mod write;

use batchline::{BoxError, Bytes};
use pyo3::prelude::*;
pub use read::Reader;
use serde::de::{Deserialize, DeserializeOwned, Deserializer, Error};
pub use write::encode;

/// Any record, in MessagePack that is known to parse. So a bad one fails on its worker, as a sample.
#[derive(Clone)]
pub struct Record(Bytes);

impl Record {
    pub fn of(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        let mut bytes = Vec::new();
        encode(value, &mut bytes).map(|()| Self(bytes.into()))
    }

    /// Stored MessagePack as it is, if it parses.
    pub fn checked(bytes: Bytes) -> Option<Self> {
        let mut rest = &bytes[..];
        (token::skip(&mut rest, 0).is_some() && rest.is_empty()).then_some(Self(bytes))
    }

    pub fn read<'py>(&self, reader: &mut Reader<'py>) -> PyResult<Bound<'py, PyAny>> {
        reader.value(&mut &self.0[..], false)
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, BoxError> {
        Ok(rmp_serde::from_slice(&self.0)?)
    }
}

/// A batch's records end to end. Scattered, they would cost the trainer's thread a cache miss each.
#[derive(Default)]
pub struct Records(Vec<u8>);

impl Records {
    pub fn push(&mut self, record: &Record) {
        self.0.extend_from_slice(&record.0);
    }

    pub fn read<'py>(&self, reader: &mut Reader<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let mut rest = &self.0[..];
        std::iter::from_fn(|| (!rest.is_empty()).then(|| reader.value(&mut rest, false))).collect()
    }
}

impl<'de> Deserialize<'de> for Record {
    fn deserialize<D: Deserializer<'de>>(record: D) -> Result<Self, D::Error> {
        let mut bytes = Vec::new();
        serde_transcode::transcode(record, &mut rmp_serde::Serializer::new(&mut bytes))
            .map_err(D::Error::custom)?;
        Ok(Self(bytes.into()))
    }
}

impl serde::Serialize for Record {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        serde_transcode::transcode(&mut rmp_serde::Deserializer::from_read_ref(&self.0), to)
    }
}
