//! One rank's side of a node.

use std::io;
use std::num::NonZero;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use super::barrier::Cause;
use super::control::Control;
use super::spin::Spinner;
use crate::sys::ipc::{Parcel, Words};
use crate::sys::lock::Lock;
use crate::{Error, Result, Topology};

/// Carries parcels between the leader and each other rank. No call waits for another rank: a
/// barrier stands between every `send` and its `receive`.
pub(super) trait Link: Send + Sync {
    /// Makes a parcel ready for `send`.
    fn export(&self, parcel: Parcel) -> io::Result<Parcel> {
        Ok(parcel)
    }

    /// Whether a sender must keep its parcel until every rank has received it.
    fn sends_by_name(&self) -> bool {
        false
    }

    /// Gives `BrokenPipe` if that rank has gone.
    fn send(&self, to: u32, parcel: &Parcel) -> io::Result<()>;
    fn receive(&self, from: u32) -> io::Result<Parcel>;
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Timeouts {
    pub(super) collective: Option<Duration>,
    pub(super) build: Option<Duration>,
}

/// Dropping it tells the other ranks that this one has left.
pub(super) struct Member {
    pub(super) topology: Topology,
    pub(super) control: Arc<Control>,
    pub(super) link: Box<dyn Link>,
    pub(super) spinner: Spinner,
    pub(super) timeouts: Timeouts,
    pub(super) failure: OnceLock<Error>,
}

impl Member {
    /// The members of a node whose ranks are all in this process.
    pub(super) fn among_threads(topologies: &[Topology], timeouts: Timeouts) -> Vec<Self> {
        let size = topologies.len() as u32;
        let control = Arc::new(Control::new(Words::on_heap(Control::words(size)), size));
        control.set_ranks(topologies.iter().map(Topology::rank));
        let own_core =
            topologies.len() <= std::thread::available_parallelism().map_or(1, NonZero::get);
        let (senders, inboxes): (Vec<_>, Vec<_>) = (0..size).map(|_| mpsc::sync_channel(2)).unzip();
        let senders: Arc<[_]> = senders.into();
        let member = |(&topology, inbox)| Self {
            topology,
            control: Arc::clone(&control),
            link: Box::new(Mail { senders: Arc::clone(&senders), inbox: Mutex::new(inbox) }),
            spinner: Spinner::new(own_core),
            timeouts,
            failure: OnceLock::new(),
        };
        topologies.iter().zip(inboxes).map(member).collect()
    }

    /// The error of a failed node, the same for every call.
    #[cold]
    pub(super) fn error(&self, cause: Cause) -> Error {
        self.failure.get_or_init(|| self.control.explain(cause)).clone()
    }

    pub(super) fn check(&self) -> Result<()> {
        self.control.barrier.round().map(drop).map_err(|cause| self.error(cause))
    }

    /// Fails the node, and gives its error, which may have an earlier cause.
    pub(super) fn fail(&self, cause: Cause) -> Error {
        self.control.barrier.fail(cause);
        self.error(self.control.barrier.round().err().unwrap_or(cause))
    }

    /// Fails the node because this rank cannot finish a collective.
    pub(super) fn break_off(&self, why: Error) -> Error {
        if self.check().is_ok() {
            let _ = self.failure.set(why);
        }
        self.fail(Cause::Broke(self.topology.local_rank()))
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.control.barrier.fail(Cause::Left(self.topology.local_rank()));
    }
}

/// The link among threads.
struct Mail {
    senders: Arc<[SyncSender<Parcel>]>,
    inbox: Mutex<Receiver<Parcel>>,
}

impl Link for Mail {
    fn send(&self, to: u32, parcel: &Parcel) -> io::Result<()> {
        let sent = self.senders[to as usize].try_send(parcel.try_clone()?);
        sent.map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn receive(&self, _: u32) -> io::Result<Parcel> {
        let inbox = self.inbox.locked();
        inbox.try_recv().map_err(io::Error::other)
    }
}
