//! The connections of a joined rank, and the thread that watches them for a death.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::thread::JoinHandle;

use super::note::{Heard, Note};
use crate::Result;
use crate::node::barrier::Cause;
use crate::node::control::Control;
use crate::node::member::Link;
use crate::node::threads::spawn;
use crate::sys::ipc::process::{self, Event};
use crate::sys::ipc::socket::{Listener, Received, Socket};

/// Another process. The leader has one for each other rank, and they have one for the leader.
pub(super) struct Peer {
    pub(super) socket: Socket,
    pub(super) pidfd: Option<OwnedFd>,
}

impl Peer {
    /// The peer's next note while joining. Its end is reported after all that it said.
    pub(super) fn listen(&self) -> Result<Heard> {
        let ended = self.pidfd.as_ref().is_some_and(process::has_ended);
        Ok(match Note::receive(&self.socket)? {
            Heard::Nothing if ended => Heard::Gone,
            heard => heard,
        })
    }

    /// What changes the answer of [`listen`](Self::listen).
    pub(super) fn news(&self) -> impl Iterator<Item = Event<'_>> {
        self.pidfd.iter().map(Event::readable).chain([Event::readable(&self.socket)])
    }

    fn end(&self) -> impl Iterator<Item = Event<'_>> {
        self.pidfd.iter().map(Event::readable).chain([Event::closed(&self.socket)])
    }
}

/// What a rank has once all have met.
pub(super) struct Joined {
    pub(super) control: Control,
    pub(super) peers: Vec<Peer>,
    /// Whether every rank can have a core.
    pub(super) own_core: bool,
}

pub(super) struct Peers {
    peers: Arc<[Peer]>,
    /// The local rank of the first peer; the others follow in order.
    first: u32,
    watcher: Option<JoinHandle<()>>,
    _claim: Option<Listener>,
}

impl Peers {
    /// A futex learns nothing of a death, and the leader may be busy training while two other
    /// ranks wait for each other. So a thread waits for the first peer to end, and fails the node.
    pub(super) fn watch(
        rank: u32,
        peers: Vec<Peer>,
        claim: Option<Listener>,
        control: Arc<Control>,
    ) -> Result<Self> {
        let (peers, first) = (Arc::<[Peer]>::from(peers), u32::from(rank == 0));
        let watched = Arc::clone(&peers);
        let watcher = spawn("batchline-watch", move || {
            let (ranks, ends): (Vec<_>, Vec<_>) = (watched.iter().zip(first..))
                .flat_map(|(peer, rank)| peer.end().map(move |end| (rank, end)))
                .unzip();
            control.barrier.fail(match process::first_ready(&ends, None) {
                Ok(Some(index)) => Cause::Died(ranks[index]),
                _ => Cause::Broke(rank),
            });
        })?;
        Ok(Self { peers, first, watcher: Some(watcher), _claim: claim })
    }

    fn socket(&self, rank: u32) -> &Socket {
        &self.peers[(rank - self.first) as usize].socket
    }
}

impl Link for Peers {
    fn send(&self, to: u32, file: &File) -> io::Result<()> {
        self.socket(to).send(&[0], Some(file.as_fd()))
    }

    fn receive(&self, from: u32) -> io::Result<File> {
        match self.socket(from).receive()? {
            Received::Message(_, Some(descriptor)) => Ok(descriptor.into()),
            // A rank's `Overdue` may have crossed the leader's `Start`.
            Received::Message(_, None) => self.receive(from),
            Received::Closed => Err(io::ErrorKind::BrokenPipe.into()),
            Received::Nothing => Err(io::Error::other("none has arrived")),
        }
    }
}

impl Drop for Peers {
    /// Closing ends the watcher too. The member has given its own cause by then.
    fn drop(&mut self) {
        self.peers.iter().for_each(|peer| peer.socket.close());
        let _ = self.watcher.take().map(JoinHandle::join);
    }
}
