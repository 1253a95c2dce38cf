//! Abstract Unix sockets that carry messages and descriptors. No call here blocks.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};

use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags,
    SendAncillaryBuffer, SendAncillaryMessage, SendFlags, Shutdown, SocketAddrUnix, SocketFlags,
    SocketType,
};

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);
const MAX_MESSAGE: usize = 4096;

fn open(name: &str) -> io::Result<(OwnedFd, SocketAddrUnix)> {
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None)?;
    Ok((socket, SocketAddrUnix::new_abstract_name(name.as_bytes())?))
}

/// Holds a name, which is free again as soon as its holder is gone.
pub(crate) struct Listener(OwnedFd);

impl Listener {
    /// `None` if the name is taken.
    pub(crate) fn bind(name: &str) -> io::Result<Option<Self>> {
        let (socket, address) = open(name)?;
        match net::bind(&socket, &address) {
            Err(Errno::ADDRINUSE) => return Ok(None),
            bound => bound?,
        }
        net::listen(&socket, 4096)?;
        Ok(Some(Self(socket)))
    }

    /// `None` if nobody is waiting.
    pub(crate) fn accept(&self) -> io::Result<Option<Socket>> {
        match net::accept_with(&self.0, FLAGS) {
            Err(Errno::AGAIN | Errno::CONNABORTED | Errno::INTR) => Ok(None),
            accepted => Ok(Some(Socket(accepted?))),
        }
    }
}

/// One end of a connection.
pub(crate) struct Socket(OwnedFd);

/// What a socket had to give.
pub(crate) enum Received {
    Message(Vec<u8>, Option<OwnedFd>),
    Nothing,
    Closed,
}

impl Socket {
    /// `None` if nobody takes calls at that name just now.
    pub(crate) fn connect(name: &str) -> io::Result<Option<Self>> {
        let (socket, address) = open(name)?;
        match net::connect(&socket, &address) {
            Err(Errno::CONNREFUSED | Errno::AGAIN | Errno::INTR) => Ok(None),
            connected => Ok(connected.map(|()| Some(Self(socket)))?),
        }
    }

    pub(crate) fn peer(&self) -> io::Result<Credentials> {
        credentials(self.0.as_raw_fd())
    }

    /// Gives `BrokenPipe`, and raises no signal, if the peer has gone.
    pub(crate) fn send(&self, message: &[u8], descriptor: Option<BorrowedFd>) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if descriptor.is_some() {
            control.push(SendAncillaryMessage::ScmRights(descriptor.as_slice()));
        }
        match net::sendmsg(&self.0, &[IoSlice::new(message)], &mut control, SendFlags::NOSIGNAL) {
            Err(Errno::CONNRESET | Errno::NOTCONN) => Err(Errno::PIPE.into()),
            sent => Ok(sent.map(drop)?),
        }
    }

    pub(crate) fn receive(&self) -> io::Result<Received> {
        let mut message = vec![0; MAX_MESSAGE];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let received = loop {
            let buffers = &mut [IoSliceMut::new(&mut message)];
            match net::recvmsg(&self.0, buffers, &mut control, RecvFlags::CMSG_CLOEXEC) {
                // A reset is reported once, ahead of what the peer sent before it closed.
                Err(Errno::CONNRESET | Errno::INTR) => {}
                Err(Errno::AGAIN) => return Ok(Received::Nothing),
                received => break received?,
            }
        };
        let descriptor = control.drain().find_map(|item| match item {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        // The kernel drops a descriptor for which this process has no room.
        if received.flags.contains(ReturnFlags::CTRUNC) {
            return Err(Errno::MFILE.into());
        }
        message.truncate(received.bytes);
        Ok(if message.is_empty() {
            Received::Closed
        } else {
            Received::Message(message, descriptor)
        })
    }

    /// Ends the connection for both sides, even if a forked child holds a copy of it.
    pub(crate) fn close(&self) {
        let _ = net::shutdown(&self.0, Shutdown::Both);
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.close();
    }
}

impl Drop for Listener {
    /// A forked child's copy must take no calls.
    fn drop(&mut self) {
        let _ = net::shutdown(&self.0, Shutdown::Both);
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Who made the other end of a connection.
#[derive(Clone, Copy)]
pub(crate) struct Credentials {
    /// Zero for a process in another PID namespace.
    pub(crate) pid: u32,
    pub(crate) uid: u32,
}

/// Not rustix's `socket_peercred`, whose result cannot hold a pid of zero.
pub(super) fn credentials(socket: RawFd) -> io::Result<Credentials> {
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
