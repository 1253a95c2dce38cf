//! The calls that a rank makes.

use std::fmt;
use std::sync::Arc;

use rand::TryRng;
use rand::rngs::SysRng;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::actor::Actor;
use super::member::Member;
use super::message::{self, Message, decode};
use super::operation::Operation;
use super::session::Session;
use super::share::{self, IntoList};
use crate::list::SerializedList;
use crate::sys::fork::{Owned, Owner};
use crate::{BoxError, Bytes, Error, Result, Topology};

/// One rank's handle on the ranks of its machine, be they processes, threads or just this one.
///
/// ```
/// # async fn train() -> batchline::Result<()> {
/// use batchline::Node;
///
/// let node = Node::from_env().await?;
/// let names = node.share(|| std::fs::read_to_string("names.txt").map(|text| {
///     text.lines().map(str::to_owned).collect::<Vec<_>>()
/// })).await?;
/// node.barrier().await?;
/// # Ok(())
/// # }
/// ```
///
/// Every rank must make the same calls in the same order. Each call has an async form, which works
/// on any executor, and a `blocking_` form; ranks need not use the same one. A `root` is a local
/// rank, and 0 is the leader.
///
/// # Failures
///
/// If a rank dies, exits or drops its last clone of the `Node`, if a timeout passes, or if ranks
/// make different calls, then every rank that waits gets an error that names the ranks at fault,
/// and so does every later call. A value that cannot be encoded and a build that fails are errors
/// on every rank too, but the node stays usable.
///
/// In a child after `fork` every call is an error, and dropping the node does nothing.
///
/// # Cancel safety
///
/// A collective is queued when its method is called, not when its future is polled. Dropping the
/// future discards only the result, and the next call takes its turn behind it. A call made while
/// another's future is alive and unfinished, through this handle or a clone, is an error and is
/// not queued.
#[derive(Clone)]
pub struct Node(Arc<Owned<Actor>>);

impl Node {
    pub(super) fn start(member: Member) -> Result<Self> {
        Actor::start(member).map(|actor| Self(Arc::new(actor)))
    }

    /// This rank's place in the whole job.
    pub fn topology(&self) -> Topology {
        self.0.member().topology
    }

    /// Whether this is local rank 0.
    pub fn is_leader(&self) -> bool {
        self.topology().local_rank() == 0
    }

    /// Waits until every rank of this machine has called it.
    ///
    /// The call itself may spin for up to 100 µs, which saves waking the node's thread when the
    /// ranks are in step.
    pub fn barrier(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        self.0.meet(Operation::Barrier.call(0))
    }

    /// [`barrier`](Self::barrier), blocking this thread.
    pub fn blocking_barrier(&self) -> Result<()> {
        self.blocking_run(|session| session.meet(Operation::Barrier.call(0)))
    }

    /// Gives the value of local rank `root` to every rank. The others' `value` is ignored.
    pub fn broadcast<T: Serialize + DeserializeOwned>(
        &self,
        root: u32,
        value: Option<&T>,
    ) -> impl Future<Output = Result<T>> + Send + use<T> {
        let bytes = self.run(self.spread(Operation::Broadcast, root, value, Message::of));
        async move { decode(&bytes.await?) }
    }

    /// [`broadcast`](Self::broadcast), blocking this thread.
    pub fn blocking_broadcast<T: Serialize + DeserializeOwned>(
        &self,
        root: u32,
        value: Option<&T>,
    ) -> Result<T> {
        decode(&self.blocking_run(self.spread(Operation::Broadcast, root, value, Message::of))?)
    }

    /// Gives the bytes of local rank `root` to every rank. The others' `bytes` are ignored.
    ///
    /// The root copies them once, during the call; all ranks then map that copy.
    pub fn broadcast_bytes(
        &self,
        root: u32,
        bytes: Option<&[u8]>,
    ) -> impl Future<Output = Result<Bytes>> + Send + use<> {
        self.run(self.spread(Operation::BroadcastBytes, root, bytes, Message::new))
    }

    /// [`broadcast_bytes`](Self::broadcast_bytes), blocking this thread.
    pub fn blocking_broadcast_bytes(&self, root: u32, bytes: Option<&[u8]>) -> Result<Bytes> {
        self.blocking_run(self.spread(Operation::BroadcastBytes, root, bytes, Message::new))
    }

    /// Gives local rank `i` element `i` of the root's values, of which there must be one for each
    /// local rank. The others' `values` are ignored.
    pub fn scatter<T: Serialize + DeserializeOwned>(
        &self,
        root: u32,
        values: Option<&[T]>,
    ) -> impl Future<Output = Result<T>> + Send + use<T> {
        let (topology, parts) = (self.topology(), self.run(self.spread_parts(root, values)));
        async move { own_part(&parts.await?, topology) }
    }

    /// [`scatter`](Self::scatter), blocking this thread.
    pub fn blocking_scatter<T: Serialize + DeserializeOwned>(
        &self,
        root: u32,
        values: Option<&[T]>,
    ) -> Result<T> {
        own_part(&self.blocking_run(self.spread_parts(root, values))?, self.topology())
    }

    /// Gives every rank the values of all, in the order of their local ranks.
    pub fn all_gather<T: Serialize + DeserializeOwned>(
        &self,
        value: &T,
    ) -> impl Future<Output = Result<Vec<T>>> + Send + use<T> {
        let all = self.run(gather(Operation::AllGather, Message::of(value)));
        async move { decode_each("local rank", &all.await?) }
    }

    /// [`all_gather`](Self::all_gather), blocking this thread.
    pub fn blocking_all_gather<T: Serialize + DeserializeOwned>(
        &self,
        value: &T,
    ) -> Result<Vec<T>> {
        decode_each(
            "local rank",
            &self.blocking_run(gather(Operation::AllGather, Message::of(value)))?,
        )
    }

    /// Gives every rank the bytes of all, in the order of their local ranks.
    pub fn all_gather_bytes(
        &self,
        bytes: &[u8],
    ) -> impl Future<Output = Result<Vec<Bytes>>> + Send + use<> {
        self.run(gather(Operation::AllGatherBytes, Message::new(bytes)))
    }

    /// [`all_gather_bytes`](Self::all_gather_bytes), blocking this thread.
    pub fn blocking_all_gather_bytes(&self, bytes: &[u8]) -> Result<Vec<Bytes>> {
        self.blocking_run(gather(Operation::AllGatherBytes, Message::new(bytes)))
    }

    /// A fresh random number, the same on every rank of a job that runs on one machine.
    ///
    /// A loader's seed must be the same in the whole job, so on several machines this is an
    /// error: use [`Cluster::shared_seed`](crate::Cluster::shared_seed), which works on any number.
    pub fn shared_seed(&self) -> impl Future<Output = Result<u64>> + Send + use<> {
        let queued = self.require_whole_job().map(|()| self.run(shared_seed));
        async move { queued?.await }
    }

    /// [`shared_seed`](Self::shared_seed), blocking this thread.
    pub fn blocking_shared_seed(&self) -> Result<u64> {
        self.require_whole_job()?;
        self.blocking_run(shared_seed)
    }

    fn require_whole_job(&self) -> Result<()> {
        let (here, all) = (self.topology().local_size(), self.topology().world_size());
        if here == all {
            return Ok(());
        }
        Err(Error::config(format!(
            "this Node has {here} of the job's {all} ranks, and the others would get other seeds: \
             use Cluster::shared_seed"
        )))
    }

    /// Runs `build` on the leader alone, and gives every rank the same read-only list, of which
    /// the machine holds one copy. The list outlives the node and the leader.
    ///
    /// `build` gives records or a finished list, in memory or in a file; see [`IntoList`]. An
    /// iterator is encoded as it goes, so that the records are never held twice. If `build` fails
    /// or panics, every rank gets that error.
    ///
    /// It runs on a thread of its own. If the node fails meanwhile, the call returns and that
    /// thread is left to finish.
    pub fn share<F, L, E>(
        &self,
        build: F,
    ) -> impl Future<Output = Result<SerializedList<L::Record>>> + Send + use<F, L, E>
    where
        F: FnOnce() -> Result<L, E> + Send + 'static,
        L: IntoList,
        E: Into<BoxError>,
    {
        let build = share::erase(build);
        let list = self.run(move |session| share::share::<()>(session, build));
        async move { Ok(list.await?.cast()) }
    }

    /// [`share`](Self::share), blocking this thread.
    pub fn blocking_share<F, L, E>(&self, build: F) -> Result<SerializedList<L::Record>>
    where
        F: FnOnce() -> Result<L, E> + Send + 'static,
        L: IntoList,
        E: Into<BoxError>,
    {
        self.blocking_run(|session| share::share(session, share::erase(build)))
    }

    /// The process that made this node.
    pub(crate) fn owner(&self) -> &Owner {
        self.0.owner()
    }

    /// Queues `job` on the actor as one collective.
    pub(crate) fn run<T, J>(&self, job: J) -> impl Future<Output = Result<T>> + Send + use<T, J>
    where
        T: Send + 'static,
        J: FnOnce(&mut Session) -> Result<T> + Send + 'static,
    {
        self.0.run(job)
    }

    /// Runs `job` on this thread as one collective.
    pub(crate) fn blocking_run<T>(&self, job: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        self.0.blocking_run(job)
    }

    /// Encodes the value now if this rank is the root, so that the job borrows nothing.
    fn spread<V: ?Sized>(
        &self,
        operation: Operation,
        root: u32,
        value: Option<&V>,
        encode: impl FnOnce(&V) -> Result<Message>,
    ) -> Spread {
        let message = value.filter(|_| root == self.topology().local_rank()).map(encode);
        Box::new(move |session| session.spread(operation, root, message)?.into_bytes())
    }

    fn spread_parts<T: Serialize>(&self, root: u32, values: Option<&[T]>) -> Spread {
        let size = self.topology().local_size();
        self.spread(Operation::Scatter, root, values, |values| match values.len() {
            count if count == size as usize => Message::of_parts(values),
            count => Err(Error::config(format!("cannot scatter {count} values to {size} ranks"))),
        })
    }
}

type Spread = Box<dyn FnOnce(&mut Session) -> Result<Bytes> + Send>;

fn gather(
    operation: Operation,
    message: Result<Message>,
) -> impl FnOnce(&mut Session) -> Result<Vec<Bytes>> + Send {
    move |session| session.gather(operation, message)
}

pub(crate) fn fresh_seed() -> Result<u64> {
    SysRng
        .try_next_u64()
        .map_err(|cause| Error::io("cannot draw a seed", std::io::Error::other(cause)))
}

fn shared_seed(session: &mut Session) -> Result<u64> {
    let seed = (session.member.topology.local_rank() == 0).then(|| Message::of(&fresh_seed()?));
    decode(&session.spread(Operation::SharedSeed, 0, seed)?.inline)
}

fn own_part<T: DeserializeOwned>(parts: &[u8], topology: Topology) -> Result<T> {
    decode(message::part(parts, topology.local_rank(), topology.local_size()).unwrap_or_default())
}

/// An error names the value's sender, as `noun` and its place in `all`.
pub(crate) fn decode_each<T: DeserializeOwned>(noun: &str, all: &[Bytes]) -> Result<Vec<T>> {
    let each = all.iter().enumerate();
    each.map(|(rank, bytes)| decode(bytes).map_err(|e| e.context(format_args!("{noun} {rank}"))))
        .collect()
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Node").field("topology", &self.topology()).finish_non_exhaustive()
    }
}
