//! Appends MessagePack to a vector, which cannot fail.
//!
//! Lengths are cut to 32 bits. A record that long is over every limit, and is refused afterwards.

use rmp::encode::{self, ByteBuf};

/// Runs one of rmp's writers on `out`.
#[inline]
fn with<T>(out: &mut Vec<u8>, write: impl FnOnce(&mut ByteBuf) -> T) {
    let mut buffer = ByteBuf::from_vec(std::mem::take(out));
    write(&mut buffer);
    *out = buffer.into_vec();
}

#[inline]
pub(crate) fn null(out: &mut Vec<u8>) {
    with(out, encode::write_nil);
}

#[inline]
pub(crate) fn bool(out: &mut Vec<u8>, value: bool) {
    with(out, |out| encode::write_bool(out, value));
}

#[inline]
pub(crate) fn unsigned(out: &mut Vec<u8>, value: u64) {
    with(out, |out| encode::write_uint(out, value));
}

#[inline]
pub(crate) fn signed(out: &mut Vec<u8>, value: i64) {
    with(out, |out| encode::write_sint(out, value));
}

pub(crate) fn optional(out: &mut Vec<u8>, value: Option<i64>) {
    match value {
        Some(value) => signed(out, value),
        None => null(out),
    }
}

#[inline]
pub(crate) fn f32(out: &mut Vec<u8>, value: f32) {
    let [a, b, c, d] = value.to_be_bytes();
    out.extend_from_slice(&[rmp::Marker::F32.to_u8(), a, b, c, d]);
}

#[inline]
pub(crate) fn f64(out: &mut Vec<u8>, value: f64) {
    let mut encoded = [rmp::Marker::F64.to_u8(); 9];
    encoded[1..].copy_from_slice(&value.to_be_bytes());
    out.extend_from_slice(&encoded);
}

#[inline]
pub(crate) fn text(out: &mut Vec<u8>, value: &str) {
    with(out, |out| encode::write_str(out, value));
}

pub(crate) fn bytes(out: &mut Vec<u8>, value: &[u8]) {
    with(out, |out| encode::write_bin(out, value));
}

#[inline]
pub(crate) fn array(out: &mut Vec<u8>, len: usize) {
    with(out, |out| encode::write_array_len(out, len as u32));
}

#[inline]
pub(crate) fn map(out: &mut Vec<u8>, len: usize) {
    with(out, |out| encode::write_map_len(out, len as u32));
}

/// An array or map whose length is known only once its items have been appended.
pub(crate) struct Open(usize);

impl Open {
    #[inline]
    pub fn new(out: &mut Vec<u8>) -> Self {
        out.push(0);
        Self(out.len() - 1)
    }

    #[inline]
    pub fn close(self, out: &mut Vec<u8>, header: impl FnOnce(&mut Vec<u8>, usize), len: usize) {
        let end = out.len();
        header(out, len);
        let mut written = [0; 5];
        let size = out.len() - end;
        if size == 1 {
            out[self.0] = out[end];
        } else {
            written[..size].copy_from_slice(&out[end..]);
            out.copy_within(self.0 + 1..end, self.0 + size);
            out[self.0..self.0 + size].copy_from_slice(&written[..size]);
        }
        out.pop();
    }
}

/// Appends the encoded map `original`, with a header that leaves room for `extra` more entries.
pub(crate) fn extended_map(out: &mut Vec<u8>, mut original: &[u8], extra: usize) {
    let len = rmp::decode::read_map_len(&mut original).unwrap_or_default();
    map(out, len as usize + extra);
    out.extend_from_slice(original);
}

/// Swaps the content of the byte string at `old`.
#[cfg(feature = "image")]
pub(crate) fn replace_bytes(
    out: &mut Vec<u8>,
    old: std::ops::Range<usize>,
    new: &[u8],
) -> crate::Result<()> {
    let mut encoded = Vec::new();
    with(&mut encoded, |out| encode::write_bin_len(out, old.len() as u32));
    if !out[..old.start].ends_with(&encoded) {
        return Err(crate::Error::data("its image is not stored as plain bytes"));
    }
    let start = old.start - encoded.len();
    encoded.clear();
    bytes(&mut encoded, new);
    out.splice(start..old.end, encoded);
    Ok(())
}
