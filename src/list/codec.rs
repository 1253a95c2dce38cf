//! From records to bytes and back.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::fields::field_names;
use super::{message_pack, raw};
use crate::{BoxError, Error, Result};

/// How a list stores its records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Codec {
    /// MessagePack with field names. It takes every serde attribute, and any struct with the right
    /// names can read a record, in any order and leaving out fields. `Some(None)` and `Some(())`
    /// come back as `None`.
    #[default]
    MessagePack,
    /// postcard: the smallest and fastest. Only the type that wrote a record can read it, and not
    /// if it uses `flatten`, `skip_serializing_if`, or untagged or internally tagged enums.
    Postcard,
    /// The record is its bytes: [`Bytes`](crate::Bytes), `Vec<u8>` or `String`.
    Raw,
}

impl Codec {
    /// Appends the encoded record to `out`, for [`push_encoded`](super::ListWriter::push_encoded).
    /// On failure `out` is left as it was.
    pub fn encode<T: Serialize + ?Sized>(self, record: &T, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        let outcome: Result<(), BoxError> = match self {
            Self::MessagePack => rmp_serde::encode::write_named(out, record).map_err(Into::into),
            Self::Postcard => postcard::to_io(record, &mut *out).map(drop).map_err(Into::into),
            Self::Raw => raw::encode(record, out).map_err(Into::into),
        };
        outcome.map_err(|cause| {
            out.truncate(start);
            Error::data(format!("cannot be encoded as {self}")).with_source(cause)
        })
    }

    #[inline]
    pub(crate) fn decode<'a, T: Deserialize<'a>>(self, bytes: &'a [u8]) -> Result<T, BoxError> {
        match self {
            Self::MessagePack => message_pack::decode(bytes).map_err(|it| with_fields(it, bytes)),
            Self::Postcard => decode_postcard(bytes),
            Self::Raw => Ok(raw::decode(bytes)?),
        }
    }

    pub(super) fn id(self) -> u32 {
        match self {
            Self::Raw => 0,
            Self::MessagePack => 1,
            Self::Postcard => 2,
        }
    }

    pub(super) fn from_id(id: u32) -> Option<Self> {
        [Self::Raw, Self::MessagePack, Self::Postcard].into_iter().find(|codec| codec.id() == id)
    }
}

#[cold]
fn with_fields(error: message_pack::Error, record: &[u8]) -> BoxError {
    match error.is_missing_field() {
        true => format!("{error}; the record has {:?}", field_names(record)).into(),
        false => error.into(),
    }
}

/// Unlike `take_from_bytes`, this does not move the record into a tuple and out again.
#[inline]
fn decode_postcard<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, BoxError> {
    let mut decoder = postcard::Deserializer::from_bytes(bytes);
    let record = T::deserialize(&mut decoder).map_err(|error| postcard_failure(&error));
    match decoder.finalize().map_or(0, <[u8]>::len) {
        left @ 1.. if record.is_ok() => Err(postcard_failure(&format!("{left} bytes are left"))),
        _ => record,
    }
}

#[cold]
fn postcard_failure(cause: &dyn fmt::Display) -> BoxError {
    let advice = "postcard reads only the type that wrote the record, and no untagged enum or \
                  skipped field; the MessagePack codec has no such limits";
    format!("{cause} ({advice})").into()
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::MessagePack => "MessagePack",
            Self::Postcard => "postcard",
            Self::Raw => "raw bytes",
        })
    }
}
