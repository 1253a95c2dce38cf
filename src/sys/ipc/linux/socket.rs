//! Abstract Unix sockets that carry messages and descriptors. No call here blocks.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags,
    SendAncillaryBuffer, SendAncillaryMessage, SendFlags, Shutdown, SocketAddrUnix, SocketFlags,
    SocketType,
};

use super::parcel::Parcel;
use crate::sys::ipc::poll::{Event, Received};
use crate::sys::ipc::process::{Credentials, credentials, exit_of};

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

    /// Who holds the name, if anyone.
    pub(crate) fn holder(name: &str) -> io::Result<Option<Credentials>> {
        Socket::connect(name)?.map(|socket| socket.peer()).transpose()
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

    /// What a peer needs to watch for this process's exit.
    pub(crate) fn own_exit() -> Option<Parcel> {
        exit_of(std::process::id()).ok().map(|pidfd| Parcel(pidfd.into()))
    }

    /// Readable once the peer has exited, given its [`own_exit`](Self::own_exit).
    pub(crate) fn peer_exit(&self, sent: Option<Parcel>) -> Option<OwnedFd> {
        sent.map(|Parcel(pidfd)| pidfd.into())
    }

    /// The end of the connection, without the messages before it, if the system tells them apart.
    pub(crate) fn hang_up(&self) -> Option<Event<'_>> {
        Some(Event(self.0.as_fd(), PollFlags::RDHUP))
    }

    /// Gives `BrokenPipe`, and raises no signal, if the peer has gone.
    pub(crate) fn send(&self, message: &[u8], parcel: Option<&Parcel>) -> io::Result<()> {
        let descriptor = parcel.map(|Parcel(file)| file.as_fd());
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

    pub(crate) fn receive(&self) -> io::Result<Received<Parcel>> {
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
        let parcel = match received.flags.contains(ReturnFlags::CTRUNC) {
            true => Some(Err(Errno::MFILE.into())),
            false => descriptor.map(|descriptor| Ok(Parcel(descriptor.into()))),
        };
        message.truncate(received.bytes);
        Ok(if message.is_empty() { Received::Closed } else { Received::Message(message, parcel) })
    }
}

impl Drop for Socket {
    /// Ends the connection for both sides, even if a forked child holds a copy of it.
    fn drop(&mut self) {
        let _ = net::shutdown(&self.0, Shutdown::Both);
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
