//! Waking a thread that polls, in this process or another.

use std::io;
use std::net::{Ipv4Addr, UdpSocket};

use rustix::fd::{AsFd, BorrowedFd};

/// Readable once it has been rung. Anyone on this machine can ring it, so a ring proves nothing.
pub(crate) struct Doorbell {
    socket: UdpSocket,
    pub(super) port: u16,
}

impl Doorbell {
    pub(crate) fn new() -> io::Result<Self> {
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
        socket.set_nonblocking(true)?;
        Ok(Self { port: socket.local_addr()?.port(), socket })
    }

    pub(crate) fn ring(&self) {
        self.ring_at(self.port);
    }

    pub(super) fn ring_at(&self, port: u16) {
        let _ = self.socket.send_to(&[0], (Ipv4Addr::LOCALHOST, port));
    }

    /// Forgets the rings so far.
    pub(crate) fn clear(&self) {
        while self.socket.recv(&mut [0]).is_ok() {}
    }
}

impl AsFd for Doorbell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
