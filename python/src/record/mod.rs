//! Records: MessagePack on the loader's threads, and plain Python values on the user's.

mod read;
mod write;

use std::cell::RefCell;
use std::sync::Arc;

use batchline::BoxError;
pub use read::Reader;
use serde::de::{Deserialize, DeserializeOwned, Deserializer, Error};
pub use write::encode;

/// Any record, in MessagePack that is known to parse. So a bad one fails on its worker, as a sample.
#[derive(Clone)]
pub struct Record(Arc<[u8]>);

impl Record {
    pub fn of(value: &pyo3::Bound<'_, pyo3::PyAny>) -> pyo3::PyResult<Self> {
        let mut bytes = Vec::new();
        encode(value, &mut bytes).map(|()| Self(bytes.into()))
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, BoxError> {
        Ok(rmp_serde::from_slice(&self.0)?)
    }
}

impl<'de> Deserialize<'de> for Record {
    fn deserialize<D: Deserializer<'de>>(record: D) -> Result<Self, D::Error> {
        thread_local!(static SCRATCH: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
        SCRATCH.with_borrow_mut(|bytes| {
            bytes.clear();
            serde_transcode::transcode(record, &mut rmp_serde::Serializer::new(&mut *bytes))
                .map_err(D::Error::custom)?;
            Ok(Self(bytes[..].into()))
        })
    }
}

impl serde::Serialize for Record {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        serde_transcode::transcode(&mut rmp_serde::Deserializer::from_read_ref(&self.0), to)
    }
}
