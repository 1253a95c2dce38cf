//! Waiting for sockets and processes, and what a socket then gives.

use std::io;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fd::{AsFd, BorrowedFd};
use rustix::io::retry_on_intr;

/// Something to wait for.
#[derive(Clone, Copy)]
pub(crate) struct Event<'a>(pub(super) BorrowedFd<'a>, pub(super) PollFlags);

impl<'a> Event<'a> {
    /// A message, the end of a connection, a caller, a ring, or the exit of a process.
    pub(crate) fn readable(source: &'a impl AsFd) -> Self {
        Self(source.as_fd(), PollFlags::IN)
    }

    pub(crate) fn has_happened(self) -> bool {
        matches!(first_ready(&[self], Some(Duration::ZERO)), Ok(Some(_)))
    }
}

/// Waits for one of `events` and gives its index; `None` after the timeout.
pub(crate) fn first_ready(
    events: &[Event],
    timeout: Option<Duration>,
) -> io::Result<Option<usize>> {
    let mut polled: Vec<_> = events.iter().map(|e| PollFd::from_borrowed_fd(e.0, e.1)).collect();
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    retry_on_intr(|| poll(&mut polled, timeout.as_ref()))?;
    Ok(polled.iter().position(|event| !event.revents().is_empty()))
}

/// What a socket had to give.
pub(crate) enum Received<Parcel> {
    /// A parcel that this process cannot take leaves the socket sound.
    Message(Vec<u8>, Option<io::Result<Parcel>>),
    Nothing,
    Closed,
}
