//! The one value of a round, to which every machine appends its message in labelled chunks.

use super::wire::garbled;
use crate::cluster::names;
use crate::{Bytes, Error, ErrorKind, Result};

/// The store resets a connection that sends more than 8 MiB at once.
pub(super) const CHUNK: usize = 4 << 20;

/// What a chunk says of its machine.
#[derive(Clone, Copy)]
pub(super) enum Label {
    /// These bytes continue its message.
    Data,
    /// It has dropped its cluster.
    Left,
    /// Its message is past the limit, and was not sent.
    TooLarge,
}

/// The machine and the chunk's length, both little-endian, then the label.
pub(super) fn header(machine: u32, label: Label, length: usize) -> [u8; 9] {
    let mut header = [label as u8; 9];
    header[..4].copy_from_slice(&machine.to_le_bytes());
    header[4..8].copy_from_slice(&(length as u32).to_le_bytes());
    header
}

/// Each machine's message, or `None` for one that has written nothing.
pub(super) fn parse(mut log: &[u8], machines: u32) -> Result<Vec<Option<Bytes>>> {
    let mut messages = vec![None::<Vec<u8>>; machines as usize];
    let (mut left, mut too_large) = (Vec::new(), Vec::new());
    while !log.is_empty() {
        let cut = || garbled("a message that is cut short");
        let (&[a, b, c, d, e, f, g, h, label], rest) = log.split_first_chunk().ok_or_else(cut)?;
        let (machine, length) = (u32::from_le_bytes([a, b, c, d]), [e, f, g, h]);
        let chunk;
        (chunk, log) =
            rest.split_at_checked(u32::from_le_bytes(length) as usize).ok_or_else(cut)?;
        let message = messages.get_mut(machine as usize).ok_or_else(|| {
            let message = format!("machine {machine} has joined a job of {machines} machines");
            Error::new(ErrorKind::Mismatch, message)
        })?;
        match label {
            _ if label == Label::Data as u8 => message.get_or_insert_default().extend(chunk),
            _ if label == Label::Left as u8 => left.push(machine),
            _ if label == Label::TooLarge as u8 => too_large.push(machine),
            _ => return Err(garbled("a message of an unknown kind")),
        }
    }
    let named = |machines: &mut [u32]| {
        machines.sort_unstable();
        names::list("machine", machines)
    };
    if !left.is_empty() {
        let message = format!("the leader of {} has left the job", named(&mut left));
        return Err(Error::new(ErrorKind::Disconnected, message));
    }
    if !too_large.is_empty() {
        let message = format!("the message of {} is past the limit", named(&mut too_large));
        return Err(Error::new(ErrorKind::Limit, message));
    }
    Ok(messages.into_iter().map(|message| message.map(Bytes::from)).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn interleaved_chunks_are_put_back_together() {
        let chunks = [(2, "ab"), (0, "x"), (2, "cd")];
        let log = chunks.map(|(machine, text)| {
            [&header(machine, Label::Data, text.len()), text.as_bytes()].concat()
        });
        let messages = parse(&log.concat(), 3).unwrap();
        let messages: Vec<_> = messages.iter().map(Option::as_deref).collect();
        assert_eq!(messages, [Some(&b"x"[..]), None, Some(b"abcd")]);
    }

    proptest! {
        #[test]
        fn any_bytes_give_an_error_or_no_more_than_themselves(
            log in proptest::collection::vec(0u8..3, 0..40),
        ) {
            if let Ok(messages) = parse(&log, 3) {
                let total: usize = messages.iter().flatten().map(|message| message.len()).sum();
                prop_assert!(total <= log.len());
            }
        }
    }
}
