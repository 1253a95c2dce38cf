//! A transport over the key-value store that torchrun keeps for its workers.
//!
//! A round of `all_gather` has three keys, however many machines there are. Each machine appends
//! its message to `log` and adds to `count`; the last to arrive sets `full`, for which the others
//! wait; each reads `log` and adds to `count` again; the last to read deletes all three.
//!
//! Keys outlive a restart of the workers, and no variable is new on every restart. So the keys of
//! a session are named after a random token that machine 0 hands out: every other machine appends
//! a random token of its own to `hello`, and is answered under a key named after it.

mod log;
mod wire;

use std::collections::HashSet;
use std::time::Duration;

use self::log::Label;
use self::wire::{Connection, garbled};
use super::names;
use super::transport::{DEFAULT_LIMIT, FAREWELL, Transport};
use crate::node::fresh_seed;
use crate::{BoxError, Bytes, Error, ErrorKind, Result, Topology};

/// The number is the version of the layout above.
const PREFIX: &str = "batchline/1";
/// How long a store has to come up and pass the protocol check.
const CONNECT_PATIENCE: Duration = Duration::from_secs(60);
/// After a timeout, how long the store has to say who is missing.
const INQUEST: Duration = Duration::from_secs(2);
const HELLO_LIMIT: u64 = 64 << 20;
/// `count` holds the arrivals in its low half and the readers in its high half.
const ARRIVAL: i64 = 1;
const READER: i64 = 1 << 32;

/// A client of torchrun's key-value store, which a [`Cluster`](super::Cluster) uses by itself under
/// torchrun. Name it only to change its limit, or for a `TCPStore` that something else hosts.
///
/// The store has no authentication and no encryption. The protocol is tested with torch 2.13.
#[derive(Debug)]
pub struct TorchStore {
    address: String,
    limit: u64,
    session: Option<Session>,
}

impl TorchStore {
    /// The store at `HOST:PORT`. The topology must have a node rank and a node count.
    ///
    /// Joining waits up to a minute for the store to start.
    pub fn new(address: impl Into<String>) -> Self {
        Self { address: address.into(), limit: DEFAULT_LIMIT, session: None }
    }

    /// The store of the torchrun that started this process.
    pub fn from_env() -> Result<Self> {
        let variable = |name: &str| {
            std::env::var(name).map_err(|_| {
                Error::config(format!("{name} is not set: torchrun did not start this process"))
            })
        };
        if variable("TORCHELASTIC_USE_AGENT_STORE")? != "True" {
            return Err(Error::config(
                "torchrun keeps its store to itself (TORCHELASTIC_USE_AGENT_STORE is not True): \
                 use static or c10d rendezvous, and unset TORCH_DISABLE_SHARE_RDZV_TCP_STORE",
            ));
        }
        let (host, port) = (variable("MASTER_ADDR")?, variable("MASTER_PORT")?);
        let bare_ipv6 = host.contains(':') && !host.starts_with('[');
        Ok(Self::new(if bare_ipv6 { format!("[{host}]:{port}") } else { format!("{host}:{port}") }))
    }

    /// The most bytes that one operation may read, from all machines together. Default: 1 GiB.
    #[must_use]
    pub fn limit(mut self, bytes: u64) -> Self {
        self.limit = bytes;
        self
    }

    fn name(&self, error: Error) -> BoxError {
        error.context(format_args!("torchrun's store at {}", self.address)).into()
    }
}

impl Transport for TorchStore {
    fn connect(&mut self, topology: Topology, timeout: Duration) -> Result<(), BoxError> {
        let session = Session::join(&self.address, topology, timeout);
        self.session = Some(session.map_err(|error| self.name(error))?);
        Ok(())
    }

    fn all_gather(&mut self, message: &[u8], timeout: Duration) -> Result<Vec<Bytes>, BoxError> {
        // A session that fails is out of step, and is not put back.
        let Some(mut session) = self.session.take() else {
            return Err(self.name(Error::new(ErrorKind::Disconnected, "not connected")));
        };
        let messages = session.all_gather(message, self.limit, timeout);
        let messages = messages.map_err(|error| self.name(error))?;
        self.session = Some(session);
        Ok(messages)
    }
}

/// Tells the other machines, so that one which calls another operation need not wait it out.
impl Drop for TorchStore {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.session.as_mut().map(Session::leave) {
            tracing::debug!(%error, "could not take leave of torchrun's store");
        }
    }
}

#[derive(Debug)]
struct Session {
    store: Connection,
    machine: u32,
    machines: u32,
    token: u64,
    round: u64,
}

fn answer_key(token: u64) -> String {
    format!("{PREFIX}/answer/{token:016x}")
}

fn late(machines: &[u32], timeout: Duration) -> Error {
    let message = match machines {
        [] => format!("a machine stopped in the middle of an operation; waited {timeout:?}"),
        _ => format!("{} did not arrive within {timeout:?}", names::list("machine", machines)),
    };
    Error::new(ErrorKind::Timeout, message)
}

impl Session {
    fn join(address: &str, topology: Topology, timeout: Duration) -> Result<Self> {
        let (Some(machine), Some(machines)) = (topology.node_rank(), topology.node_count()) else {
            return Err(Error::config(
                "the topology has no node rank and node count; give them with `with_node`",
            ));
        };
        let token = fresh_seed()?;
        let scratch = format!("{PREFIX}/trial/{token:016x}");
        let store = Connection::open(address, &scratch, timeout.min(CONNECT_PATIENCE))?;
        let mut session = Self { store, machine, machines, token, round: 0 };
        session.store.begin(timeout.saturating_add(INQUEST));

        let hello = format!("{PREFIX}/hello");
        if machine == 0 {
            session.arrive(Label::Data, &[], ARRIVAL)?;
            session.answer_hellos(&hello, timeout)?;
        } else {
            session.store.append(&hello, &[&token.to_le_bytes()])?;
            if !session.store.wait(&answer_key(token), timeout)? {
                return Err(late(&[0], timeout));
            }
            let answer = session.store.get(&answer_key(token), 8)?.try_into();
            session.token = u64::from_le_bytes(answer.map_err(|_| garbled("a bad token"))?);
            session.arrive(Label::Data, &[], ARRIVAL)?;
        }
        session.collect(HELLO_LIMIT, timeout)?;
        Ok(session)
    }

    /// Answers every token, since those of dead workers look like any other, until all are in.
    fn answer_hellos(&mut self, hello: &str, timeout: Duration) -> Result<()> {
        let mut answered = HashSet::new();
        let mut pause = Duration::from_millis(1);
        while !self.store.exists(&self.key("full"))? && self.store.elapsed() < timeout {
            self.store.append(hello, &[])?;
            for token in self.store.get(hello, HELLO_LIMIT)?.as_chunks().0 {
                let token = u64::from_le_bytes(*token);
                if answered.insert(token) {
                    self.store.set(&answer_key(token), &self.token.to_le_bytes());
                }
            }
            self.store.flush()?;
            std::thread::sleep(pause);
            pause = (2 * pause).min(Duration::from_millis(50));
        }
        if !self.store.exists(&self.key("full"))? {
            return Ok(());
        }
        let keys: Vec<_> = answered.into_iter().map(answer_key).chain([hello.into()]).collect();
        self.store.delete(&keys)
    }

    fn all_gather(&mut self, message: &[u8], limit: u64, timeout: Duration) -> Result<Vec<Bytes>> {
        self.store.begin(timeout.saturating_add(INQUEST));
        match message.len() as u64 <= limit {
            true => self.arrive(Label::Data, message, ARRIVAL)?,
            false => self.arrive(Label::TooLarge, &[], ARRIVAL)?,
        }
        self.collect(limit, timeout).map_err(|error| match error.kind() {
            ErrorKind::Limit => error.context(format_args!("`TorchStore::limit` is {limit} bytes")),
            _ => error,
        })
    }

    fn leave(&mut self) -> Result<()> {
        self.store.begin(FAREWELL);
        self.arrive(Label::Left, &[], ARRIVAL + READER)?;
        self.store.flush()
    }

    fn arrive(&mut self, label: Label, message: &[u8], amount: i64) -> Result<()> {
        let key = self.key("log");
        let nothing = message.is_empty().then_some(message);
        for chunk in message.chunks(log::CHUNK).chain(nothing) {
            self.store.append(&key, &[&log::header(self.machine, label, chunk.len()), chunk])?;
        }
        self.count(amount)
    }

    /// Adds to the round's counter, and does what falls to the last to arrive or to read.
    fn count(&mut self, amount: i64) -> Result<()> {
        let total = self.store.add(&self.key("count"), amount)?;
        let everyone = i64::from(self.machines);
        if total / READER == everyone {
            self.store.delete(&["log", "count", "full"].map(|name| self.key(name)))?;
        } else if amount != READER && total % READER == everyone {
            self.store.set(&self.key("full"), b"1");
        }
        Ok(())
    }

    /// Waits for the round to fill, reads it, and moves on to the next.
    fn collect(&mut self, limit: u64, timeout: Duration) -> Result<Vec<Bytes>> {
        let full = self.store.wait(&self.key("full"), timeout)?;
        let messages = log::parse(&self.store.get(&self.key("log"), limit)?, self.machines);
        if full {
            self.count(READER)?;
        }
        let messages = messages?;
        let missing = (0..).zip(&messages).filter(|(_, message)| message.is_none());
        let missing: Vec<u32> = missing.map(|(machine, _)| machine).collect();
        if !full {
            return Err(late(&missing, timeout));
        }
        if !missing.is_empty() {
            let missing = names::list("machine", &missing);
            let message = format!("two machines have one node rank, and {missing} did not come");
            return Err(Error::new(ErrorKind::Mismatch, message));
        }
        self.round += 1;
        Ok(messages.into_iter().flatten().collect())
    }

    fn key(&self, name: &str) -> String {
        format!("{PREFIX}/{:016x}/{}/{name}", self.token, self.round)
    }
}
