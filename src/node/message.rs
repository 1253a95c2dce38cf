//! What one rank gives to the others: values, bytes and errors.

use std::any::type_name;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::list::Codec;
use crate::sys::ipc::Parcel;
use crate::sys::memory::MemoryFile;
use crate::{Bytes, Error, ErrorKind, Result};

/// The most bytes that travel through the control block; with its header a slot is one page.
pub(super) const SLOT_BYTES: usize = 4092;

/// What the bytes in a slot mean.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Inline,
    /// A parcel follows.
    WithParcel,
    Error,
}

impl Form {
    pub(super) fn from_code(code: u32) -> Self {
        [Self::Inline, Self::WithParcel].get(code as usize).copied().unwrap_or(Self::Error)
    }
}

/// A few bytes, and a parcel for whatever is larger.
pub(crate) struct Message {
    pub(super) inline: Vec<u8>,
    pub(super) parcel: Option<Parcel>,
}

impl Message {
    pub(crate) fn new(bytes: &[u8]) -> Result<Self> {
        if bytes.len() <= SLOT_BYTES {
            return Ok(Self { inline: bytes.to_vec(), parcel: None });
        }
        let failed = |error| Error::io(format!("cannot share {} bytes", bytes.len()), error);
        let file = MemoryFile::copy_of("batchline-message", bytes).map_err(failed)?;
        Ok(Self { inline: Vec::new(), parcel: Some(Parcel::new(file, None)) })
    }

    pub(super) fn of<T: Serialize + ?Sized>(value: &T) -> Result<Self> {
        Self::new(&encode(value)?)
    }

    /// The values' encodings, then where each starts and the last ends, so that a rank can find
    /// its own without reading the others.
    pub(super) fn of_parts<T: Serialize>(values: &[T]) -> Result<Self> {
        let (mut bytes, mut bounds) = (Vec::new(), vec![0]);
        for value in values {
            encode_into(value, &mut bytes)?;
            bounds.push(bytes.len());
        }
        bytes.extend(bounds.into_iter().flat_map(|bound| (bound as u64).to_le_bytes()));
        Self::new(&bytes)
    }

    pub(super) fn into_bytes(self) -> Result<Bytes> {
        let Some(parcel) = self.parcel else { return Ok(self.inline.into()) };
        let (mapping, _) = parcel.open().map_err(|e| Error::io("cannot map a message", e))?;
        Ok(Bytes::from_owner(mapping))
    }
}

/// Part `index` of the `count` that [`Message::of_parts`] wrote.
pub(super) fn part(bytes: &[u8], index: u32, count: u32) -> Option<&[u8]> {
    let table = bytes.len().checked_sub(8 * (count as usize + 1))?;
    let (bounds, _) = bytes[table..].as_chunks();
    let bound = |index: u32| usize::try_from(u64::from_le_bytes(*bounds.get(index as usize)?)).ok();
    bytes.get(bound(index)?..bound(index + 1)?)
}

pub(crate) fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    encode_into(value, &mut bytes).map(|()| bytes)
}

fn encode_into<T: Serialize + ?Sized>(value: &T, bytes: &mut Vec<u8>) -> Result<()> {
    Codec::MessagePack.encode(value, bytes).map_err(|error| error.context(type_name::<T>()))
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let mut decoder = rmp_serde::Deserializer::from_read_ref(bytes);
    let value = T::deserialize(&mut decoder).map_err(|cause| {
        let message = format!("the value that was sent cannot be read as {}", type_name::<T>());
        Error::new(ErrorKind::Mismatch, message).with_source(cause)
    })?;
    // The encoder wraps a length at 32 bits in silence, which leaves bytes over.
    match bool::deserialize(&mut decoder) {
        Err(rmp_serde::decode::Error::InvalidMarkerRead(_)) => Ok(value),
        _ => Err(Error::new(
            ErrorKind::Limit,
            "the value that was sent has a string or a sequence of 2^32 elements or more; split \
             it, or send it as bytes",
        )),
    }
}

/// An error on its way to another rank. It keeps its kind, and as much text as fits a slot.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct WireError {
    kind: u8,
    text: String,
}

/// A kind travels as its place here, so new ones go at the end.
const KINDS: [ErrorKind; 10] = [
    ErrorKind::Data,
    ErrorKind::Config,
    ErrorKind::Io,
    ErrorKind::Limit,
    ErrorKind::Panic,
    ErrorKind::Timeout,
    ErrorKind::Disconnected,
    ErrorKind::Mismatch,
    ErrorKind::Device,
    ErrorKind::Unsupported,
];

impl From<&Error> for WireError {
    fn from(error: &Error) -> Self {
        const MAX_TEXT: usize = SLOT_BYTES - 100;
        let mut text = error.to_string();
        if text.len() > MAX_TEXT {
            // The place is at the start and the cause at the end.
            let head = text.floor_char_boundary(MAX_TEXT / 2);
            let tail = text.ceil_char_boundary(text.len() - MAX_TEXT / 2);
            text.replace_range(head..tail, " [...] ");
        }
        let kind = KINDS.iter().position(|&kind| kind == error.kind()).unwrap_or(0);
        Self { kind: kind as u8, text }
    }
}

impl From<WireError> for Error {
    fn from(error: WireError) -> Self {
        Self::new(KINDS.get(usize::from(error.kind)).copied().unwrap_or(KINDS[0]), error.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_whose_length_has_wrapped_is_not_cut_short() {
        assert_eq!(decode::<Vec<u8>>(&[0x91, 7]).unwrap(), [7]);
        for rest in [0x07, 0x91, 0xc3, 0xcd] {
            assert_eq!(decode::<Vec<u8>>(&[0x91, 7, rest]).unwrap_err().kind(), ErrorKind::Limit);
        }
    }
}
