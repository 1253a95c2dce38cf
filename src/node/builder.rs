//! The settings of a node.

use std::time::Duration;

use super::barrier::MAX_RANKS;
use super::handle::Node;
use super::join::join;
use super::member::{Member, Timeouts};
use super::threads::{awaited, spawn_detached};
use crate::sys::fork::Owner;
use crate::topology::Launch;
use crate::{Error, ErrorKind, Result, Topology};

impl Node {
    /// Meets the other ranks that the launcher started on this machine, if there are any. See
    /// [`Topology::from_env`].
    pub fn from_env() -> impl Future<Output = Result<Self>> + Send + use<> {
        Self::builder().join()
    }

    /// [`from_env`](Self::from_env), blocking this thread.
    pub fn blocking_from_env() -> Result<Self> {
        Self::builder().blocking_join()
    }

    /// For timeouts, an explicit topology, or ranks that are threads.
    pub fn builder() -> NodeBuilder {
        NodeBuilder::new()
    }
}

/// Sets up a [`Node`] where [`Node::from_env`] is not enough.
#[derive(Clone, Debug)]
#[must_use]
pub struct NodeBuilder {
    topology: Option<Topology>,
    job: Option<String>,
    join_timeout: Duration,
    timeouts: Timeouts,
}

impl NodeBuilder {
    fn new() -> Self {
        let join_timeout = Duration::from_secs(300);
        Self { topology: None, job: None, join_timeout, timeouts: Timeouts::default() }
    }

    /// This rank's place. The default is [`Topology::from_env`].
    pub fn topology(mut self, topology: Topology) -> Self {
        self.topology = Some(topology);
        self
    }

    /// A name that this job's ranks share, and no other job of this user that runs on this
    /// machine at the same time. The default comes from the launcher.
    pub fn job(mut self, name: impl Into<String>) -> Self {
        self.job = Some(name.into());
        self
    }

    /// How long to wait for the other ranks to start. The default is five minutes.
    pub fn join_timeout(mut self, timeout: Duration) -> Self {
        self.join_timeout = timeout;
        self
    }

    /// How long a collective waits for the other ranks to call it. By default it waits for as
    /// long as they live.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeouts.collective = Some(timeout);
        self
    }

    /// How long the build in [`Node::share`] may take, which [`timeout`](Self::timeout) does not
    /// limit. By default it may take any time.
    pub fn build_timeout(mut self, timeout: Duration) -> Self {
        self.timeouts.build = Some(timeout);
        self
    }

    /// Meets the other ranks of this machine. Dropping the future gives up, and is an error for
    /// the ranks that this one has already met.
    pub fn join(self) -> impl Future<Output = Result<Node>> + Send + use<> {
        let (reply, joined) = async_channel::bounded(1);
        let started = spawn_detached("batchline-join", move || {
            let _ = reply.try_send(self.join_unless(&|| reply.is_closed()));
        });
        let joined = awaited(&Owner::new(), joined);
        async move {
            started?;
            joined.await
        }
    }

    /// [`join`](Self::join), blocking this thread.
    pub fn blocking_join(self) -> Result<Node> {
        self.join_unless(&|| false)
    }

    /// Makes a job of `count` ranks that are threads of this process, whatever the environment
    /// says: one `Node` to give to each, in rank order. This works on every system.
    ///
    /// Give each rank's loader `.topology(node.topology())`. A loader otherwise reads the
    /// environment, which all threads share, and every rank gets the same batches.
    ///
    /// It is an error to have set a [`topology`](Self::topology).
    pub fn threads(self, count: u32) -> Result<Vec<Node>> {
        if self.topology.is_some() {
            return Err(Error::config(
                "threads() gives each rank its topology; to choose one, join() on each thread",
            ));
        }
        check_size(count)?;
        let topologies = (0..count).map(|rank| Topology::new(rank, count));
        let topologies = topologies.collect::<Result<Vec<_>>>()?;
        Member::among_threads(&topologies, self.timeouts).into_iter().map(Node::start).collect()
    }

    fn join_unless(self, cancelled: &dyn Fn() -> bool) -> Result<Node> {
        let topology = self.topology.map_or_else(Topology::from_env, Ok)?;
        check_size(topology.local_size())?;
        if topology.local_size() == 1 {
            return Node::start(Member::among_threads(&[topology], self.timeouts).remove(0));
        }
        if !cfg!(any(target_os = "linux", target_os = "macos", windows)) {
            let message = "a Node of several processes needs Linux, macOS or Windows; ranks can be threads here";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let job = match self.job {
            // Emulated machines on one host may share the name.
            Some(name) => format!("named {name} {:?}", topology.node_rank()),
            None => Launch::from_env()?.job().ok_or_else(|| {
                Error::config("no launcher names this job; give its ranks one name with job()")
            })?,
        };
        Node::start(join(topology, &job, self.join_timeout, self.timeouts, cancelled)?)
    }
}

fn check_size(size: u32) -> Result<()> {
    match size {
        0 => Err(Error::config("a Node needs at least one rank")),
        1..=MAX_RANKS => Ok(()),
        _ => {
            let message = format!("{size} ranks on one machine are more than {MAX_RANKS}");
            Err(Error::new(ErrorKind::Limit, message))
        }
    }
}
