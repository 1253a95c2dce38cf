//! The requests and replies of torch's `TCPStore`.
//!
//! A request is an operation byte and its fields, and integers are in the host's byte order.
//! Requests are buffered until a reply is read, so that several share one round trip.

use std::io::{self, BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use crate::sys::clock::Timer;
use crate::{Error, ErrorKind, Result};

const TESTED_TORCH: &str = "2.13";
const MAGIC: u32 = 0x3C85_F7CE;
const PING_WORD: u32 = u32::from_le_bytes(*b"btch");
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// The longest that one attempt to resolve a name or to reach an address is taken to last.
const LONGEST_ATTEMPT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
enum Op {
    Validate = 0,
    Set = 1,
    Get = 3,
    Add = 4,
    Check = 5,
    Wait = 6,
    Delete = 8,
    Append = 9,
    CancelWait = 12,
    Ping = 13,
}

#[derive(Debug)]
pub(super) struct Connection {
    stream: BufReader<TcpStream>,
    unsent: Vec<u8>,
    /// Any request that is unanswered when it runs out fails.
    timer: Timer,
}

fn lost(cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::TimedOut => Error::new(ErrorKind::Timeout, "it does not answer"),
        io::ErrorKind::UnexpectedEof => Error::new(ErrorKind::Disconnected, "it has gone away"),
        _ => Error::new(ErrorKind::Disconnected, "it has gone away").with_source(cause),
    }
}

/// Whether a call has only met a signal, or its socket's timeout.
fn may_retry(cause: &io::Error) -> bool {
    use io::ErrorKind::{Interrupted, TimedOut, WouldBlock};
    // Outside Windows, `TimedOut` is the end of the connection.
    matches!(cause.kind(), Interrupted | WouldBlock) || cfg!(windows) && cause.kind() == TimedOut
}

pub(super) fn garbled(what: &str) -> Error {
    Error::new(ErrorKind::Data, format!("it sent {what}"))
}

/// Tries every address of the host until the timeout, since the store may still be starting.
fn dial(address: &str, timeout: Duration) -> Result<TcpStream> {
    let mut timer = Timer::start(timeout);
    loop {
        let mut failure = io::Error::other("the host has no address");
        let resolved = address.to_socket_addrs();
        timer.count_up_to(LONGEST_ATTEMPT);
        match resolved {
            Ok(candidates) => {
                let candidates: Vec<_> = candidates.collect();
                for candidate in &candidates {
                    // An address that drops packets must leave time for the others.
                    let left = timeout.saturating_sub(timer.elapsed());
                    let share =
                        (left / candidates.len() as u32).clamp(RETRY_PAUSE, LONGEST_ATTEMPT);
                    match TcpStream::connect_timeout(candidate, share) {
                        Ok(stream) => return Ok(stream),
                        Err(cause) => failure = cause,
                    }
                    timer.count_up_to(share);
                }
            }
            Err(cause) if cause.kind() == io::ErrorKind::InvalidInput => {
                return Err(Error::config("the address is not HOST:PORT").with_source(cause));
            }
            Err(cause) => failure = cause,
        }
        let pause = timer.next_wait().ok_or_else(|| Error::io("cannot connect", failure))?;
        std::thread::sleep(pause);
    }
}

impl Connection {
    /// Connects, and checks the protocol on `scratch`, a key that nobody else uses.
    pub(super) fn open(address: &str, scratch: &str, timeout: Duration) -> Result<Self> {
        let (stream, timer) = (dial(address, timeout)?, Timer::start(timeout));
        stream.set_nodelay(true).map_err(lost)?;
        let mut connection = Self { stream: BufReader::new(stream), unsent: Vec::new(), timer };
        connection.try_every_request(scratch).map_err(|cause| {
            let message = format!(
                "it does not speak the protocol that this release knows (tested with torch \
                 {TESTED_TORCH}); check the address and the version of torch"
            );
            Error::new(ErrorKind::Unsupported, message).with_source(cause)
        })?;
        Ok(connection)
    }

    /// The protocol is internal to torch and carries no version, so behaviour is all there is.
    fn try_every_request(&mut self, key: &str) -> Result<()> {
        self.request(Op::Validate).put(&MAGIC.to_ne_bytes());
        self.request(Op::Ping).put(&PING_WORD.to_ne_bytes());
        if u32::from_ne_bytes(self.reply()?) != PING_WORD {
            return Err(garbled("a wrong answer to a ping"));
        }
        self.set(key, b"4");
        self.append(key, &[b"1"])?;
        let as_expected = self.add(key, 1)? == 42
            && self.wait(key, Duration::MAX)?
            && self.get(key, 2)? == b"42"
            && self.delete(&[key]).is_ok()
            && !self.exists(key)?;
        as_expected.then_some(()).ok_or_else(|| garbled("wrong answers to a trial"))
    }

    /// Begins an operation, whose requests must all be answered within `timeout`.
    pub(super) fn begin(&mut self, timeout: Duration) {
        self.timer = Timer::start(timeout);
    }

    /// How long the process has run since the operation began.
    pub(super) fn elapsed(&mut self) -> Duration {
        self.timer.elapsed()
    }

    pub(super) fn set(&mut self, key: &str, value: &[u8]) {
        self.request(Op::Set).blob(&[key.as_bytes()]).blob(&[value]);
    }

    /// Appends the pieces as one, creating the key if need be.
    pub(super) fn append(&mut self, key: &str, pieces: &[&[u8]]) -> Result<()> {
        self.request(Op::Append).blob(&[key.as_bytes()]).blob(pieces);
        if self.unsent.len() > 1 << 16 { self.flush() } else { Ok(()) }
    }

    /// The counter's new value.
    pub(super) fn add(&mut self, key: &str, amount: i64) -> Result<i64> {
        self.request(Op::Add).blob(&[key.as_bytes()]).put(&amount.to_ne_bytes());
        self.reply().map(i64::from_ne_bytes)
    }

    /// The value of a key that exists; torch's older server hangs up on one that does not.
    pub(super) fn get(&mut self, key: &str, limit: u64) -> Result<Vec<u8>> {
        self.request(Op::Get).blob(&[key.as_bytes()]);
        let length = u64::from_ne_bytes(self.reply()?);
        if length > limit {
            let message = format!("it holds {length} bytes to read, past the limit of {limit}");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        // Memory follows the bytes that arrive, not the length that is claimed.
        let mut value = Vec::new();
        self.by_ref().take(length).read_to_end(&mut value).map_err(lost)?;
        if (value.len() as u64) < length {
            return Err(lost(io::ErrorKind::UnexpectedEof.into()));
        }
        Ok(value)
    }

    pub(super) fn exists(&mut self, key: &str) -> Result<bool> {
        self.request(Op::Check).one_key(key);
        match self.reply()? {
            [answer @ (0 | 1)] => Ok(answer == 0),
            _ => Err(garbled("an unknown answer to a check")),
        }
    }

    /// Whether the key came to exist by `until`, counted from the start of the operation. The
    /// connection stays usable either way.
    pub(super) fn wait(&mut self, key: &str, until: Duration) -> Result<bool> {
        const STOP_WAITING: [u8; 1] = [0];
        const CANCELLED: [u8; 1] = [1];

        self.request(Op::Wait).one_key(key).flush()?;
        let mut answer = [0];
        match self.read_until(&mut answer, until) {
            Ok(0) => return Err(lost(io::ErrorKind::UnexpectedEof.into())),
            Ok(_) if answer == STOP_WAITING => return Ok(true),
            Ok(_) => return Err(garbled("an unknown answer to a wait")),
            Err(cause) if cause.kind() != io::ErrorKind::TimedOut => return Err(lost(cause)),
            Err(_) => {}
        }
        // The key may have come while the cancellation was on its way.
        match self.request(Op::CancelWait).reply()? {
            CANCELLED => Ok(false),
            STOP_WAITING if self.reply()? == CANCELLED => Ok(true),
            _ => Err(garbled("an unknown answer to a cancelled wait")),
        }
    }

    pub(super) fn delete(&mut self, keys: &[impl AsRef<str>]) -> Result<()> {
        for key in keys {
            self.request(Op::Delete).blob(&[key.as_ref().as_bytes()]);
        }
        keys.iter().try_for_each(|_| self.reply::<8>().map(drop))
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        let mut rest = &self.unsent[..];
        while !rest.is_empty() {
            let mut stream = self.stream.get_ref();
            let wait =
                self.timer.next_wait().ok_or_else(|| lost(io::ErrorKind::TimedOut.into()))?;
            match stream.set_write_timeout(Some(wait)).and_then(|()| stream.write(rest)) {
                Ok(written) => rest = &rest[written..],
                Err(cause) if may_retry(&cause) => {}
                Err(cause) => return Err(lost(cause)),
            }
        }
        self.unsent.clear();
        Ok(())
    }

    fn request(&mut self, op: Op) -> &mut Self {
        self.put(&[op as u8])
    }

    fn put(&mut self, bytes: &[u8]) -> &mut Self {
        self.unsent.extend_from_slice(bytes);
        self
    }

    fn blob(&mut self, pieces: &[&[u8]]) -> &mut Self {
        let length: u64 = pieces.iter().map(|piece| piece.len() as u64).sum();
        pieces.iter().fold(self.put(&length.to_ne_bytes()), |this, piece| this.put(piece))
    }

    fn one_key(&mut self, key: &str) -> &mut Self {
        self.put(&1u64.to_ne_bytes()).blob(&[key.as_bytes()])
    }

    fn reply<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.flush()?;
        let mut bytes = [0; N];
        self.read_exact(&mut bytes).map_err(lost)?;
        Ok(bytes)
    }

    fn read_until(&mut self, buffer: &mut [u8], until: Duration) -> io::Result<usize> {
        loop {
            if self.stream.buffer().is_empty() {
                let left = until.saturating_sub(self.elapsed());
                let wait = self.timer.next_wait().filter(|_| !left.is_zero());
                let wait = wait.ok_or(io::ErrorKind::TimedOut)?.min(left);
                self.stream.get_ref().set_read_timeout(Some(wait))?;
            }
            match self.stream.read(buffer) {
                Err(cause) if may_retry(&cause) => {}
                outcome => return outcome,
            }
        }
    }
}

/// Reads under the operation's timeout, which a trickle of bytes cannot put off.
impl Read for Connection {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.read_until(buffer, Duration::MAX)
    }
}
