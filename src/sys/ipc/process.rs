//! This process and others: who they are, where they may run, and when they end.

use std::io;

use rustix::fd::OwnedFd;

use super::poll::Event;

/// Who made the other end of a connection.
#[derive(Clone, Copy)]
pub(crate) struct Credentials {
    /// Zero for a process in another PID namespace.
    pub(crate) pid: u32,
    pub(crate) uid: u32,
}

/// Not rustix's `socket_peercred`, whose result cannot hold a pid of zero.
#[cfg(target_os = "linux")]
pub(super) fn credentials(socket: std::os::fd::RawFd) -> io::Result<Credentials> {
    let mut peer = libc::ucred { pid: 0, uid: u32::MAX, gid: u32::MAX };
    let mut len = size_of::<libc::ucred>() as libc::socklen_t;
    // SAFETY: the kernel writes at most `len` bytes to `peer`, which is plain integers. The call
    // changes nothing about the descriptor, and fails if it is not an open socket.
    let status = unsafe {
        let peer = (&raw mut peer).cast();
        libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, peer, &raw mut len)
    };
    if status != 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(Credentials { pid: peer.pid.cast_unsigned(), uid: peer.uid })
}

/// Zero on Windows, where each user has a temporary folder and nothing else needs the number.
pub(crate) fn user() -> u32 {
    #[cfg(unix)]
    return rustix::process::geteuid().as_raw();
    #[cfg(not(unix))]
    0
}

/// A descriptor that becomes readable when the process ends. Unlike the end of a connection, that
/// is not put off by a forked child. Linux has none before 5.3, nor have some sandboxes.
#[cfg(target_os = "linux")]
pub(super) fn exit_of(pid: u32) -> io::Result<OwnedFd> {
    Ok(rustix::process::pidfd_open(to_pid(pid)?, rustix::process::PidfdFlags::empty())?)
}

#[cfg(target_os = "macos")]
pub(super) fn exit_of(pid: u32) -> io::Result<OwnedFd> {
    use rustix::event::kqueue::{Event, EventFilter, EventFlags, ProcessEvents, kevent, kqueue};
    let filter = EventFilter::Proc { pid: to_pid(pid)?, flags: ProcessEvents::EXIT };
    let exit = Event::new(filter, EventFlags::ADD, std::ptr::null_mut());
    let (queue, mut none): (_, [Event; 0]) = (kqueue()?, []);
    // SAFETY: the event names no descriptor. With no room for events, the call does not wait.
    unsafe { kevent(&queue, &[exit], &mut none, None) }?;
    Ok(queue)
}

/// Windows has no `fork`, so there the end of a connection is enough.
#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub(super) fn exit_of(_: u32) -> io::Result<OwnedFd> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(unix)]
fn to_pid(pid: u32) -> io::Result<rustix::process::Pid> {
    let pid = i32::try_from(pid).ok().and_then(rustix::process::Pid::from_raw);
    pid.ok_or_else(|| io::ErrorKind::InvalidInput.into())
}

/// False only if the process is known to have ended.
pub(crate) fn may_be_running(pid: u32) -> bool {
    match exit_of(pid) {
        Ok(exit) => !Event::readable(&exit).has_happened(),
        #[cfg(unix)]
        Err(error) => {
            let probe = to_pid(pid).map(rustix::process::test_kill_process);
            error.raw_os_error() != Some(libc::ESRCH)
                && !matches!(probe, Ok(Err(rustix::io::Errno::SRCH)))
        }
        #[cfg(not(unix))]
        Err(_) => true,
    }
}

/// The cores that this thread may run on.
#[cfg(target_os = "linux")]
pub(crate) fn cores() -> Vec<u16> {
    use rustix::thread::{CpuSet, sched_getaffinity};
    let allowed = sched_getaffinity(None).unwrap_or_default();
    (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).map(|core| core as u16).collect()
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn cores() -> Vec<u16> {
    (0..std::thread::available_parallelism().map_or(1, |count| count.get() as u16)).collect()
}
