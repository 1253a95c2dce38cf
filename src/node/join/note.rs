//! What ranks say to each other while they join.

use std::io;

use serde::{Deserialize, Serialize};

use crate::node::message::WireError;
use crate::sys::ipc::poll::Received;
use crate::sys::ipc::{Parcel, Socket};
use crate::{Error, ErrorKind, Result};

/// The first byte of every note. It changes with the notes, the control block or the collectives.
const PROTOCOL: u8 = 1;

#[derive(Serialize, Deserialize)]
pub(super) enum Note {
    /// To the leader, with the means to watch for the sender's exit.
    Hello(Hello),
    /// From the leader, likewise.
    Welcome,
    /// To the leader: this rank's join timeout has passed.
    Overdue,
    /// Either way: the job has failed.
    Refusal(WireError),
    /// From the leader, with the control block.
    Start { own_core: bool },
}

#[derive(Serialize, Deserialize)]
pub(super) struct Hello {
    pub(super) job: u128,
    pub(super) rank: u32,
    pub(super) world_size: u32,
    pub(super) local_rank: u32,
    pub(super) local_size: u32,
    pub(super) cores: Vec<u16>,
}

#[allow(clippy::large_enum_variant, reason = "one lives on the stack at a time")]
pub(super) enum Heard {
    Note(Note, Option<Parcel>),
    Nothing,
    Gone,
}

impl Note {
    /// A peer that has gone is no error here: listening finds that out, after its last words.
    pub(super) fn send(&self, socket: &Socket, parcel: Option<&Parcel>) -> Result<()> {
        let bytes = postcard::to_extend(self, vec![PROTOCOL]).map_err(io::Error::other);
        match bytes.and_then(|bytes| socket.send(&bytes, parcel)) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(refused(error)),
            _ => Ok(()),
        }
    }

    pub(super) fn receive(socket: &Socket) -> Result<Heard> {
        let (bytes, parcel) = match socket.receive().map_err(refused)? {
            Received::Message(bytes, parcel) => (bytes, parcel.transpose().map_err(refused)?),
            Received::Nothing => return Ok(Heard::Nothing),
            Received::Closed => return Ok(Heard::Gone),
        };
        let note = bytes.strip_prefix(&[PROTOCOL]).and_then(|note| postcard::from_bytes(note).ok());
        Ok(Heard::Note(note.ok_or_else(other_protocol)?, parcel))
    }
}

pub(super) fn other_protocol() -> Error {
    let message = format!(
        "a rank does not speak protocol version {PROTOCOL}; build all ranks with one version of \
         batchline"
    );
    Error::new(ErrorKind::Mismatch, message)
}

pub(super) fn refused(error: io::Error) -> Error {
    Error::io("cannot reach the other ranks of this machine", error)
}
