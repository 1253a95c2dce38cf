//! The operations that a rank calls.

use std::fmt;
use std::sync::{Arc, Mutex};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::agreement;
use super::link::Link;
use super::message::{Call, write_part};
use crate::batch::Summary;
use crate::node::{Node, Session, decode, decode_each, encode, fresh_seed};
use crate::sys::fork::Owned;
use crate::sys::lock::Lock;
use crate::{Bytes, Error, Result, Topology};

/// A cloneable handle to all the ranks of a job, on every machine.
///
/// Its operations are [`Node`]'s, with global ranks in place of local ones. Each counts as one
/// collective of the node: it is queued when it is called, dropping its future discards only the
/// result, and a second call while one is outstanding is an error.
///
/// A value that cannot be encoded, or a root that has none, is an error on every rank, and the
/// cluster stays usable. After a death, a timeout or mismatched calls, every later call fails.
///
/// In a child after `fork` every call is an error, and dropping the cluster does nothing.
#[derive(Clone)]
pub struct Cluster {
    node: Node,
    topology: Topology,
    /// Dropping a transport may tell the other machines that this one has left.
    link: Arc<Owned<Mutex<Link>>>,
}

/// An operation with its arguments, to be run on the node's actor or on the caller's thread.
type Job<T> = Box<dyn FnOnce(&mut Link, &mut Session) -> Result<T> + Send>;

fn gather(call: Call, value: Result<impl AsRef<[u8]>>) -> Job<Vec<Bytes>> {
    let part = write_part(call, value.as_ref().map(AsRef::as_ref));
    Box::new(move |link, session| link.gather(session, &part))
}

fn agree(summary: &Summary) -> Job<()> {
    let summary = summary.clone();
    Box::new(move |link, session| agreement::check(link, session, &summary))
}

impl Cluster {
    pub(super) fn new(node: Node, link: Link) -> Self {
        Self {
            topology: link.topology(),
            link: Arc::new(node.owner().bind(Mutex::new(link))),
            node,
        }
    }

    /// The node's topology, with a node rank and a node count even if the launcher gave none.
    pub fn topology(&self) -> Topology {
        self.topology
    }

    /// Waits until every rank has called this.
    pub fn barrier(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        let arrived = self.run(gather(Call::BARRIER, Ok([])));
        async { arrived.await.map(drop) }
    }

    /// [`barrier`](Self::barrier), on the caller's thread.
    pub fn blocking_barrier(&self) -> Result<()> {
        self.blocking_run(gather(Call::BARRIER, Ok([]))).map(drop)
    }

    /// Every rank's value, in rank order.
    pub fn all_gather<T: Serialize + DeserializeOwned>(
        &self,
        value: &T,
    ) -> impl Future<Output = Result<Vec<T>>> + Send + use<T> {
        let values = self.run(gather(Call::ALL_GATHER, encode(value)));
        async { decode_each("rank", &values.await?) }
    }

    /// [`all_gather`](Self::all_gather), on the caller's thread.
    pub fn blocking_all_gather<T: Serialize + DeserializeOwned>(
        &self,
        value: &T,
    ) -> Result<Vec<T>> {
        decode_each("rank", &self.blocking_run(gather(Call::ALL_GATHER, encode(value)))?)
    }

    /// Every rank's bytes, in rank order. Their lengths may differ.
    pub fn all_gather_bytes(
        &self,
        bytes: &[u8],
    ) -> impl Future<Output = Result<Vec<Bytes>>> + Send + use<> {
        self.run(gather(Call::ALL_GATHER_BYTES, Ok(bytes)))
    }

    /// [`all_gather_bytes`](Self::all_gather_bytes), on the caller's thread.
    pub fn blocking_all_gather_bytes(&self, bytes: &[u8]) -> Result<Vec<Bytes>> {
        self.blocking_run(gather(Call::ALL_GATHER_BYTES, Ok(bytes)))
    }

    /// The value of global rank `root`, on every rank. The other ranks' values are ignored.
    pub fn broadcast<T: Serialize + DeserializeOwned>(
        &self,
        root: u32,
        value: Option<&T>,
    ) -> impl Future<Output = Result<T>> + Send + use<T> {
        let bytes = self.run(self.relay(Call::broadcast(root), root, || value.map(encode)));
        async { decode(&bytes.await?) }
    }

    /// [`broadcast`](Self::broadcast), on the caller's thread.
    pub fn blocking_broadcast<T: Serialize + DeserializeOwned>(
        &self,
        root: u32,
        value: Option<&T>,
    ) -> Result<T> {
        decode(&self.blocking_run(self.relay(Call::broadcast(root), root, || value.map(encode)))?)
    }

    /// The bytes of global rank `root`, on every rank. The other ranks' bytes are ignored.
    pub fn broadcast_bytes(
        &self,
        root: u32,
        bytes: Option<&[u8]>,
    ) -> impl Future<Output = Result<Bytes>> + Send + use<> {
        self.run(self.relay(Call::broadcast_bytes(root), root, || bytes.map(Ok)))
    }

    /// [`broadcast_bytes`](Self::broadcast_bytes), on the caller's thread.
    pub fn blocking_broadcast_bytes(&self, root: u32, bytes: Option<&[u8]>) -> Result<Bytes> {
        self.blocking_run(self.relay(Call::broadcast_bytes(root), root, || bytes.map(Ok)))
    }

    /// A fresh random number, the same on every rank.
    pub fn shared_seed(&self) -> impl Future<Output = Result<u64>> + Send + use<> {
        let bytes = self.run(self.relay_seed());
        async { decode(&bytes.await?) }
    }

    /// [`shared_seed`](Self::shared_seed), on the caller's thread.
    pub fn blocking_shared_seed(&self) -> Result<u64> {
        decode(&self.blocking_run(self.relay_seed())?)
    }

    /// Checks that every rank's loader has the same dataset, sampler, seed, batch size, step count
    /// and resume position, given `loader.summary()`.
    ///
    /// If not, every rank gets a [`Mismatch`](crate::ErrorKind::Mismatch) that names the fields and the
    /// ranks that differ, and the cluster stays usable.
    pub fn check_agreement(
        &self,
        summary: &Summary,
    ) -> impl Future<Output = Result<()>> + Send + use<> {
        self.run(agree(summary))
    }

    /// [`check_agreement`](Self::check_agreement), on the caller's thread.
    pub fn blocking_check_agreement(&self, summary: &Summary) -> Result<()> {
        self.blocking_run(agree(summary))
    }

    fn relay_seed(&self) -> Job<Bytes> {
        self.relay(Call::SHARED_SEED, 0, || Some(fresh_seed().and_then(|seed| encode(&seed))))
    }

    /// A gather in which only the root has anything to say.
    fn relay<V: AsRef<[u8]>>(
        &self,
        call: Call,
        root: u32,
        value: impl FnOnce() -> Option<Result<V>>,
    ) -> Job<Bytes> {
        let world = self.topology.world_size();
        let refuse = |why: String| gather(call, Err::<V, _>(Error::config(why)));
        let all = if root >= world {
            refuse(format!("root {root} is out of range for {world} ranks"))
        } else if root != self.topology.rank() {
            gather(call, Ok([]))
        } else if let Some(value) = value() {
            gather(call, value)
        } else {
            refuse("the root of a broadcast gave no value".into())
        };
        Box::new(move |link, session| Ok(all(link, session)?.swap_remove(root as usize)))
    }

    fn run<T: Send + 'static>(
        &self,
        job: Job<T>,
    ) -> impl Future<Output = Result<T>> + Send + use<T> {
        let link = Arc::clone(&self.link);
        self.node.run(move |session| with_link(&link, job, session))
    }

    fn blocking_run<T>(&self, job: Job<T>) -> Result<T> {
        self.node.blocking_run(|session| with_link(&self.link, job, session))
    }
}

/// The node runs one job at a time, so the lock is never contended.
fn with_link<T>(link: &Mutex<Link>, job: Job<T>, session: &mut Session) -> Result<T> {
    job(&mut link.locked(), session)
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster").field("topology", &self.topology).finish_non_exhaustive()
    }
}
