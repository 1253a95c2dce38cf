//! What ranks and machines send each other. Integers are little-endian.
//!
//! A rank's *part* names its call, and holds a value or an error. A machine's *post* holds the
//! parts of its ranks, or the reason why it has none.

use std::fmt;

use crate::node::{WireError, decode, encode};
use crate::{Bytes, Error, Result};

/// An operation, as far as all ranks must agree on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Call {
    code: u8,
    root: u32,
}

const CALL_NAMES: [&str; 8] = [
    "join",
    "barrier",
    "all_gather",
    "broadcast",
    "shared_seed",
    "check_agreement",
    "all_gather_bytes",
    "broadcast_bytes",
];

impl Call {
    pub(super) const JOIN: Self = Self { code: 0, root: 0 };
    pub(super) const BARRIER: Self = Self { code: 1, root: 0 };
    pub(super) const ALL_GATHER: Self = Self { code: 2, root: 0 };
    pub(super) const SHARED_SEED: Self = Self { code: 4, root: 0 };
    pub(super) const CHECK_AGREEMENT: Self = Self { code: 5, root: 0 };
    pub(super) const ALL_GATHER_BYTES: Self = Self { code: 6, root: 0 };

    pub(super) fn broadcast(root: u32) -> Self {
        Self { code: 3, root }
    }

    pub(super) fn broadcast_bytes(root: u32) -> Self {
        Self { code: 7, root }
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(CALL_NAMES.get(usize::from(self.code)).unwrap_or(&"an unknown operation"))?;
        match [Self::broadcast(self.root), Self::broadcast_bytes(self.root)].contains(self) {
            true => write!(f, " from rank {}", self.root),
            false => Ok(()),
        }
    }
}

const VALUE: u8 = 0;
const FAILURE: u8 = 1;

fn malformed() -> Error {
    Error::data("a message from another rank is malformed; do all ranks run the same program?")
}

fn tail(bytes: &Bytes, start: usize) -> Result<Bytes> {
    bytes.slice(start..bytes.len()).ok_or_else(malformed)
}

/// `head`, then a byte that says which of the two follows.
fn with_outcome(head: &[u8], outcome: Result<&[u8], &Error>) -> Vec<u8> {
    match outcome {
        Ok(value) => [head, &[VALUE], value].concat(),
        Err(error) => {
            [head, &[FAILURE], &encode(&WireError::from(error)).unwrap_or_default()].concat()
        }
    }
}

fn read_outcome(bytes: &Bytes, start: usize) -> Result<Result<Bytes>> {
    let body = tail(bytes, start + 1)?;
    match bytes[start] {
        VALUE => Ok(Ok(body)),
        FAILURE => Ok(Err(decode::<WireError>(&body).map_err(|_| malformed())?.into())),
        _ => Err(malformed()),
    }
}

/// The call's code and root, then the outcome.
pub(super) fn write_part(call: Call, outcome: Result<&[u8], &Error>) -> Vec<u8> {
    let [a, b, c, d] = call.root.to_le_bytes();
    with_outcome(&[call.code, a, b, c, d], outcome)
}

pub(super) fn read_part(part: &Bytes) -> Result<(Call, Result<Bytes>)> {
    let &[code, a, b, c, d] = part.first_chunk().ok_or_else(malformed)?;
    Ok((Call { code, root: u32::from_le_bytes([a, b, c, d]) }, read_outcome(part, 5)?))
}

/// The leader's rank, then the outcome. Parts that are all equal travel once, so that a barrier
/// costs the engine the same whatever the ranks a machine.
pub(super) fn write_post(leader: u32, parts: Result<&[Bytes], &Error>) -> Vec<u8> {
    let packed = parts.map(|parts| match parts {
        [first, rest @ ..] if rest.iter().all(|part| part == first) => pack(&parts[..1]),
        _ => pack(parts),
    });
    with_outcome(&leader.to_le_bytes(), packed.as_deref().map_err(|error| *error))
}

/// The leader's rank and its machine's parts; a machine's failure is the error.
pub(super) fn read_post(post: &Bytes) -> Result<(u32, Vec<Bytes>)> {
    let leader = u32::from_le_bytes(*post.first_chunk().ok_or_else(malformed)?);
    let packed = read_outcome(post, 4)?
        .map_err(|error| error.context(format_args!("on the machine of rank {leader}")))?;
    Ok((leader, unpack(&packed)?))
}

/// Each piece after its length, a u64.
pub(super) fn pack(pieces: &[Bytes]) -> Vec<u8> {
    let mut packed = Vec::with_capacity(pieces.iter().map(|piece| 8 + piece.len()).sum());
    for piece in pieces {
        packed.extend_from_slice(&(piece.len() as u64).to_le_bytes());
        packed.extend_from_slice(piece);
    }
    packed
}

pub(super) fn unpack(packed: &Bytes) -> Result<Vec<Bytes>> {
    let (mut pieces, mut at) = (Vec::new(), 0);
    while at < packed.len() {
        let length = u64::from_le_bytes(*packed[at..].first_chunk().ok_or_else(malformed)?);
        let start = at + 8;
        at = usize::try_from(length)
            .ok()
            .and_then(|n| start.checked_add(n))
            .ok_or_else(malformed)?;
        pieces.push(packed.slice(start..at).ok_or_else(malformed)?);
    }
    Ok(pieces)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_damaged_post_is_an_error_or_is_read_within_its_bounds(
            (at, byte, keep) in (0usize..45, any::<u8>(), 0usize..60),
        ) {
            let parts = [&b"one"[..], b"three"].map(|value| write_part(Call::ALL_GATHER, Ok(value)));
            let mut post = write_post(7, Ok(&parts.map(Bytes::from)));
            let length = post.len();
            post[at % length] = byte;
            post.truncate(keep);
            if let Ok((_, parts)) = read_post(&post.into()) {
                let values = parts.iter().filter_map(|part| read_part(part).ok()?.1.ok());
                prop_assert!(values.map(|value| value.len()).sum::<usize>() <= length);
            }
        }
    }
}
