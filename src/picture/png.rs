//! What the PNG decoder needs done around it.

use std::borrow::Cow;

const SIGNATURE_LEN: usize = 8;
const END_CHUNK: &[u8] = b"\0\0\0\0IEND\xae\x42\x60\x82";
/// Deflate shrinks nothing further than this.
const BEST_RATIO: u128 = 1032;

/// The file, with its closing chunk restored if that is all that it lacks.
pub(super) fn with_end(file: &[u8]) -> Cow<'_, [u8]> {
    let mut rest = file.get(SIGNATURE_LEN..).unwrap_or_default();
    while let Some(length) = rest.first_chunk().map(|&length| u32::from_be_bytes(length) as usize)
        && !rest.starts_with(END_CHUNK)
        && let Some(after) = rest.get(length.saturating_add(END_CHUNK.len())..)
    {
        rest = after;
    }
    match END_CHUNK.strip_prefix(rest) {
        Some(missing @ [_, ..]) => [file, missing].concat().into(),
        _ => file.into(),
    }
}

/// Whether the header promises more pixels than the file could hold.
pub(super) fn is_too_short(file: &[u8]) -> bool {
    let Some(&[w0, w1, w2, w3, h0, h1, h2, h3, depth, color]) = file.get(16..26) else {
        return false;
    };
    let channels = match color {
        2 => 3,
        4 => 2,
        6 => 4,
        _ => 1,
    };
    let [width, height] =
        [[w0, w1, w2, w3], [h0, h1, h2, h3]].map(u32::from_be_bytes).map(u128::from);
    width * height * channels * u128::from(depth) / 8 > BEST_RATIO * file.len() as u128
}

/// Replaces a message in which the decoder prints its own data structures.
pub(super) fn in_words(message: &str) -> Option<String> {
    let chunk = message.split_once("ChunkType { type: ").and_then(|(_, rest)| rest.get(..4));
    match chunk {
        Some(chunk) if message.contains("CRC") => {
            Some(format!("the checksum of its {chunk} chunk does not match"))
        }
        Some(chunk) => Some(format!("its {chunk} chunk is malformed or out of place")),
        None => message.contains("deflate").then(|| "its compressed pixels do not unpack".into()),
    }
}
