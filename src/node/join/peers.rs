//! The connections of a joined rank, and the thread that watches them for a death.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::fd::OwnedFd;

use super::note::{Heard, Note, refused};
use crate::Result;
use crate::node::barrier::Cause;
use crate::node::control::Control;
use crate::node::member::Link;
use crate::node::threads::spawn;
use crate::sys::clock::Timer;
use crate::sys::ipc::poll::{Event, Received, first_ready};
use crate::sys::ipc::{Doorbell, Listener, Parcel, Socket};
use crate::sys::lock::Lock;

/// How long a parcel that has been sent may take to cross loopback.
const IN_TRANSIT: Duration = Duration::from_secs(30);

type Inbox = VecDeque<io::Result<Parcel>>;

/// Another process. The leader has one for each other rank, and they have one for the leader.
pub(super) struct Peer {
    pub(super) socket: Socket,
    /// Readable once the process has ended, where the system can tell.
    exit: Option<OwnedFd>,
    /// Parcels that have been read and not yet asked for. Its lock is held for every read.
    inbox: Mutex<Inbox>,
}

impl Peer {
    pub(super) fn new(socket: Socket) -> Self {
        Self { socket, exit: None, inbox: Mutex::default() }
    }

    pub(super) fn watch_exit(&mut self, sent: Option<Parcel>) {
        self.exit = self.socket.peer_exit(sent);
    }

    /// The peer's next note while joining. Its end is reported after all that it said.
    pub(super) fn listen(&self) -> Result<Heard> {
        let ended = self.exit.as_ref().is_some_and(|exit| Event::readable(exit).has_happened());
        Ok(match Note::receive(&self.socket)? {
            Heard::Nothing if ended => Heard::Gone,
            heard => heard,
        })
    }

    /// What changes the answer of [`listen`](Self::listen).
    pub(super) fn news(&self) -> impl Iterator<Item = Event<'_>> {
        self.exit.iter().map(Event::readable).chain([Event::readable(&self.socket)])
    }

    /// What to watch for the peer's end, and whether that event proves it.
    ///
    /// Watching for a hang-up spares a wake-up for every parcel. But older releases of gVisor do not
    /// report one, so it is trusted only beside the exit. Otherwise the end is found by reading.
    fn signs_of_end(&self) -> impl Iterator<Item = (Event<'_>, bool)> {
        let connection = match self.socket.hang_up().filter(|_| self.exit.is_some()) {
            Some(hang_up) => (hang_up, true),
            None => (Event::readable(&self.socket), false),
        };
        self.exit.iter().map(|exit| (Event::readable(exit), true)).chain([connection])
    }

    fn inbox(&self) -> MutexGuard<'_, Inbox> {
        self.inbox.locked()
    }

    /// Reads a message if there is one. Gives `BrokenPipe` at the end of the connection.
    fn read_into(&self, inbox: &mut Inbox) -> io::Result<()> {
        match self.socket.receive()? {
            // One with no parcel is a rank's `Overdue` that crossed the leader's `Start`.
            Received::Message(_, parcel) => inbox.extend(parcel),
            Received::Nothing => {}
            Received::Closed => return Err(io::ErrorKind::BrokenPipe.into()),
        }
        Ok(())
    }
}

/// What a rank has once all have met.
pub(super) struct Joined {
    pub(super) control: Control,
    /// What the control block was mapped from.
    pub(super) segment: Parcel,
    pub(super) peers: Vec<Peer>,
    /// Whether every rank can have a core.
    pub(super) own_core: bool,
}

/// What a rank shares with its watcher.
struct Watched {
    peers: Vec<Peer>,
    /// The local rank of the first peer; the others follow in order.
    first: u32,
    stopping: AtomicBool,
    doorbell: Doorbell,
}

impl Watched {
    /// The first rank to end; `None` if told to stop before any has.
    fn first_to_end(&self) -> io::Result<Option<u32>> {
        let (mut events, mut meanings) = (Vec::new(), Vec::new());
        for (peer, rank) in self.peers.iter().zip(self.first..) {
            for (event, proves_end) in peer.signs_of_end() {
                events.push(event);
                meanings.push((peer, rank, proves_end));
            }
        }
        events.push(Event::readable(&self.doorbell));
        while !self.stopping.load(Ordering::SeqCst) {
            match first_ready(&events, None)?.and_then(|index| meanings.get(index)) {
                Some(&(_, rank, true)) => return Ok(Some(rank)),
                Some(&(peer, rank, false)) => match peer.read_into(&mut peer.inbox()) {
                    Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                        return Ok(Some(rank));
                    }
                    read => read?,
                },
                None => self.doorbell.clear(),
            }
        }
        Ok(None)
    }
}

pub(super) struct Peers {
    watched: Arc<Watched>,
    watcher: Option<JoinHandle<()>>,
    _claim: Option<Listener>,
}

impl Peers {
    /// A sleeper learns nothing of a death, and the leader may be busy training while two other
    /// ranks wait for each other. So a thread waits for the first peer to end, and fails the node.
    pub(super) fn watch(
        rank: u32,
        peers: Vec<Peer>,
        claim: Option<Listener>,
        control: Arc<Control>,
    ) -> Result<Self> {
        let (first, doorbell) = (u32::from(rank == 0), Doorbell::new().map_err(refused)?);
        let watched = Arc::new(Watched { peers, first, stopping: false.into(), doorbell });
        let own = Arc::clone(&watched);
        let watcher = spawn("batchline-watch", move || match own.first_to_end() {
            Ok(None) => {}
            Ok(Some(dead)) => control.barrier.fail(Cause::Died(dead)),
            Err(_) => control.barrier.fail(Cause::Broke(rank)),
        })?;
        Ok(Self { watched, watcher: Some(watcher), _claim: claim })
    }

    fn peer(&self, rank: u32) -> &Peer {
        &self.watched.peers[(rank - self.watched.first) as usize]
    }
}

impl Link for Peers {
    fn export(&self, parcel: Parcel) -> io::Result<Parcel> {
        parcel.export()
    }

    fn sends_by_name(&self) -> bool {
        Parcel::SENT_BY_NAME
    }

    fn send(&self, to: u32, parcel: &Parcel) -> io::Result<()> {
        self.peer(to).socket.send(&[0], Some(parcel))
    }

    fn receive(&self, from: u32) -> io::Result<Parcel> {
        let (peer, mut timer) = (self.peer(from), Timer::start(IN_TRANSIT));
        let mut inbox = peer.inbox();
        loop {
            if inbox.is_empty() {
                peer.read_into(&mut inbox)?;
            }
            if let Some(parcel) = inbox.pop_front() {
                return parcel;
            }
            let wait = timer.next_wait().ok_or_else(|| io::Error::other("none has arrived"))?;
            first_ready(&[Event::readable(&peer.socket)], Some(wait))?;
        }
    }
}

impl Drop for Peers {
    /// The connections close after this. The member has given its own cause by then.
    fn drop(&mut self) {
        self.watched.stopping.store(true, Ordering::SeqCst);
        self.watched.doorbell.ring();
        let _ = self.watcher.take().map(JoinHandle::join);
    }
}
