//! Named sockets that carry messages and parcels, over loopback TCP. No call waits for a peer.
//!
//! A listener's name, process id and port are an entry in the registry. Any user can reach the
//! port, so a caller first sends that entry's token, and then its own process id. After that each
//! message is its length, a little-endian u32, and its bytes with its parcel's address.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::Mutex;
use std::time::Duration;

use rustix::fd::{AsFd, BorrowedFd, OwnedFd};

use super::parcel::{Address, Parcel};
use super::region::Region;
use super::registry::{self, Entry};
use crate::sys::ipc::poll::{Event, Received};
use crate::sys::ipc::process::{self, Credentials};
use crate::sys::lock::Lock;

const LABEL: &str = "socket_";
const GREETING_BYTES: usize = 12;
/// Callers that never greet must not use up the descriptors.
const MOST_UNGREETED: usize = 32;
/// Connecting waits only while the listener's queue is full.
const CONNECT_PATIENCE: Duration = Duration::from_millis(50);

/// A live listener.
#[derive(PartialEq)]
struct Holder {
    pid: u32,
    port: u16,
    token: u64,
}

fn holders(name: &str) -> io::Result<Vec<Holder>> {
    let parse = |(rest, token): (String, u64)| {
        let (pid, port) = rest.split_once('_')?;
        Some(Holder { pid: pid.parse().ok()?, port: port.parse().ok()?, token })
    };
    Ok(registry::sweep(&format!("{LABEL}{name}_"), drop)?.into_iter().filter_map(parse).collect())
}

/// Holds a name, which is free again as soon as its holder is gone.
pub(crate) struct Listener {
    /// It must drop first, or it could point callers to a port that is someone else's.
    entry: Entry,
    socket: TcpListener,
    ungreeted: Mutex<VecDeque<TcpStream>>,
}

impl Listener {
    /// `None` if the name is taken, or another process is trying for it at this moment.
    ///
    /// Every rank binds a name as it joins, so this is where killed jobs are swept.
    pub(crate) fn bind(name: &str) -> io::Result<Option<Self>> {
        Region::sweep()?;
        registry::sweep(LABEL, drop)?;
        if !holders(name)?.is_empty() {
            return Ok(None);
        }
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        socket.set_nonblocking(true)?;
        let (pid, port) = (std::process::id(), socket.local_addr()?.port());
        let entry = Entry::new(&format!("{LABEL}{name}_{pid}_{port}"))?;
        let listener = Self { entry, socket, ungreeted: Mutex::default() };
        Ok((holders(name)?.len() == 1).then_some(listener))
    }

    /// Who holds the name, if anyone.
    pub(crate) fn holder(name: &str) -> io::Result<Option<Credentials>> {
        Ok(holders(name)?.first().map(|holder| own_user(holder.pid)))
    }

    /// `None` if nobody is waiting. A caller without the token is told nothing.
    pub(crate) fn accept(&self) -> io::Result<Option<Socket>> {
        let mut callers = self.ungreeted.locked();
        match self.socket.accept() {
            Ok((stream, _)) => callers.push_back(prepared(stream)?),
            Err(error) if is_transient(&error) || has_gone(&error) => {}
            Err(error) => return Err(error),
        }
        let mut greeting = [0; GREETING_BYTES];
        let ready = callers.iter().position(|caller| match caller.peek(&mut greeting) {
            Ok(count) => count == 0 || count == GREETING_BYTES,
            Err(error) => !is_transient(&error),
        });
        let Some(mut stream) = ready.and_then(|index| callers.remove(index)) else {
            if callers.len() > MOST_UNGREETED {
                callers.pop_front();
            }
            return Ok(None);
        };
        let greeted = stream.read_exact(&mut greeting).is_ok();
        let [token @ .., a, b, c, d] = greeting;
        let known = greeted && u64::from_le_bytes(token) == self.entry.token;
        Ok(known.then(|| Socket::new(stream, u32::from_le_bytes([a, b, c, d]))))
    }
}

/// One end of a connection.
pub(crate) struct Socket {
    stream: TcpStream,
    peer: u32,
    /// What has come of the next message.
    partial: Mutex<Vec<u8>>,
}

impl Socket {
    fn new(stream: TcpStream, peer: u32) -> Self {
        Self { stream, peer, partial: Mutex::default() }
    }

    /// `None` if nobody takes calls at that name just now.
    pub(crate) fn connect(name: &str) -> io::Result<Option<Self>> {
        let found = holders(name)?;
        let [holder] = &found[..] else { return Ok(None) };
        let address = (Ipv4Addr::LOCALHOST, holder.port).into();
        let mut stream = match TcpStream::connect_timeout(&address, CONNECT_PATIENCE) {
            Err(error) if error.kind() == ErrorKind::TimedOut || has_gone(&error) => {
                return Ok(None);
            }
            connected => prepared(connected?)?,
        };
        // Had the listener died before we called, anyone might have had its port.
        if holders(name)? != found {
            return Ok(None);
        }
        let greeting = [&holder.token.to_le_bytes()[..], &std::process::id().to_le_bytes()];
        Ok(stream.write_all(&greeting.concat()).ok().map(|()| Self::new(stream, holder.pid)))
    }

    pub(crate) fn peer(&self) -> io::Result<Credentials> {
        Ok(own_user(self.peer))
    }

    /// What a peer needs to watch for this process's exit.
    pub(crate) fn own_exit() -> Option<Parcel> {
        None
    }

    /// Readable once the peer has exited, given its [`own_exit`](Self::own_exit).
    pub(crate) fn peer_exit(&self, _sent: Option<Parcel>) -> Option<OwnedFd> {
        process::exit_of(self.peer).ok()
    }

    /// The end of the connection, without the messages before it, if the system tells them apart.
    pub(crate) fn hang_up(&self) -> Option<Event<'_>> {
        None
    }

    /// Gives `BrokenPipe`, and raises no signal, if the peer has gone.
    pub(crate) fn send(&self, message: &[u8], parcel: Option<&Parcel>) -> io::Result<()> {
        let address = parcel.map(Parcel::address).transpose()?;
        let body = postcard::to_stdvec(&(message, address)).map_err(io::Error::other)?;
        // Messages are small and few, so there is always room for a whole one.
        match (&self.stream).write_all(&[&(body.len() as u32).to_le_bytes(), &body[..]].concat()) {
            Err(error) if has_gone(&error) => Err(ErrorKind::BrokenPipe.into()),
            sent => sent,
        }
    }

    /// Reads no further than one message, so that the socket stays readable for the next.
    pub(crate) fn receive(&self) -> io::Result<Received<Parcel>> {
        let mut partial = self.partial.locked();
        loop {
            let whole =
                4 + partial.first_chunk().map_or(0, |len| u64::from(u32::from_le_bytes(*len)));
            let missing = whole - partial.len() as u64;
            if missing == 0 {
                break;
            }
            match (&self.stream).take(missing).read_to_end(&mut partial) {
                Ok(0) => return Ok(Received::Closed),
                Ok(_) => {}
                Err(error) if is_transient(&error) => return Ok(Received::Nothing),
                Err(error) if has_gone(&error) => return Ok(Received::Closed),
                Err(error) => return Err(error),
            }
        }
        let (message, address): (Vec<u8>, Option<Address>) =
            postcard::from_bytes(&std::mem::take(&mut *partial)[4..]).map_err(io::Error::other)?;
        Ok(Received::Message(message, address.map(Parcel::at)))
    }
}

impl Drop for Socket {
    /// Ends the connection for both sides, even if a forked child holds a copy of it.
    fn drop(&mut self) {
        // Closing with bytes unread resets the connection, which may lose our last words.
        let _ = io::copy(&mut &self.stream, &mut io::sink());
        let _ = self.stream.shutdown(Shutdown::Both);
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// Only this user can write an entry or read its token.
fn own_user(pid: u32) -> Credentials {
    Credentials { pid, uid: process::user() }
}

fn prepared(stream: TcpStream) -> io::Result<TcpStream> {
    // macOS refuses this once the peer has gone, which the next read reports.
    let _ = stream.set_nodelay(true);
    stream.set_nonblocking(true).map(|()| stream)
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

fn has_gone(error: &io::Error) -> bool {
    use ErrorKind::{
        BrokenPipe, ConnectionAborted, ConnectionRefused, ConnectionReset, NotConnected,
    };
    [BrokenPipe, ConnectionAborted, ConnectionRefused, ConnectionReset, NotConnected]
        .contains(&error.kind())
}
