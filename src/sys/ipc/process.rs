//! This process and others: who they are, where they may run, and when they end.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{self, Pid, PidfdFlags};
use rustix::thread::{CpuSet, sched_getaffinity};

pub(crate) fn user() -> u32 {
    process::geteuid().as_raw()
}

/// A descriptor that becomes readable when this process ends. Unlike the end of a connection,
/// that is not put off by a forked child. `None` before Linux 5.3, and in some sandboxes.
pub(crate) fn own_pidfd() -> Option<OwnedFd> {
    process::pidfd_open(process::getpid(), PidfdFlags::empty()).ok()
}

pub(crate) fn has_ended(pidfd: &OwnedFd) -> bool {
    matches!(first_ready(&[Event::readable(pidfd)], Some(Duration::ZERO)), Ok(Some(_)))
}

/// False only if the process is known to have ended.
pub(crate) fn may_be_running(pid: u32) -> bool {
    let Some(pid) = Pid::from_raw(pid.cast_signed()) else { return true };
    match process::pidfd_open(pid, PidfdFlags::empty()) {
        Ok(pidfd) => !has_ended(&pidfd),
        Err(_) => process::test_kill_process(pid) != Err(Errno::SRCH),
    }
}

/// The cores that this thread may run on.
pub(crate) fn cores() -> Vec<u16> {
    let allowed = sched_getaffinity(None).unwrap_or_default();
    (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).map(|core| core as u16).collect()
}

/// Something to wait for.
#[derive(Clone, Copy)]
pub(crate) struct Event<'a>(BorrowedFd<'a>, PollFlags);

impl<'a> Event<'a> {
    /// A message, a caller, or the end of a pidfd's process.
    pub(crate) fn readable(source: &'a impl AsFd) -> Self {
        Self(source.as_fd(), PollFlags::IN)
    }

    /// The end of a connection, from either side. Messages do not count.
    pub(crate) fn closed(socket: &'a impl AsFd) -> Self {
        Self(socket.as_fd(), PollFlags::RDHUP)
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
