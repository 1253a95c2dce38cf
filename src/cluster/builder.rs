//! Joining a cluster.

use std::fmt;
use std::time::Duration;

use super::handle::Cluster;
use super::link::Link;
use super::transport::Transport;
use crate::Result;
use crate::node::{Node, Session};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);

impl Cluster {
    /// Meets the other ranks of the job, through the launcher's engine. Every rank calls this.
    ///
    /// A job on several machines that has no engine fails here, before any work is done, with
    /// [`Unsupported`](crate::ErrorKind::Unsupported). Its node stays usable.
    pub fn join(node: &Node) -> impl Future<Output = Result<Self>> + Send + use<> {
        Self::builder(node).join()
    }

    /// [`join`](Self::join), on the caller's thread.
    pub fn blocking_join(node: &Node) -> Result<Self> {
        Self::builder(node).blocking_join()
    }

    /// For timeouts, or another transport.
    pub fn builder(node: &Node) -> ClusterBuilder {
        ClusterBuilder::new(node)
    }
}

/// The settings of a [`Cluster`].
#[must_use]
pub struct ClusterBuilder {
    node: Node,
    join_timeout: Duration,
    timeout: Duration,
    transport: Option<Box<dyn Transport>>,
}

impl ClusterBuilder {
    fn new(node: &Node) -> Self {
        Self {
            node: node.clone(),
            join_timeout: DEFAULT_TIMEOUT,
            timeout: DEFAULT_TIMEOUT,
            transport: None,
        }
    }

    /// How long to wait for the other ranks to join. The default is 30 minutes.
    pub fn join_timeout(mut self, timeout: Duration) -> Self {
        self.join_timeout = timeout;
        self
    }

    /// How long an operation waits for the ranks of this machine, and then for the other machines.
    /// The default is 30 minutes, whatever the node's own timeout.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// The engine to use in place of the launcher's. Every rank gives one, and leaders use theirs.
    pub fn transport(mut self, transport: impl Transport) -> Self {
        self.transport = Some(Box::new(transport));
        self
    }

    /// Meets the other ranks of the job. Every rank calls this.
    pub fn join(self) -> impl Future<Output = Result<Cluster>> + Send {
        let node = self.node.clone();
        node.run(|session| self.meet(session))
    }

    /// [`join`](Self::join), on the caller's thread.
    pub fn blocking_join(self) -> Result<Cluster> {
        let node = self.node.clone();
        node.blocking_run(|session| self.meet(session))
    }

    fn meet(self, session: &mut Session) -> Result<Cluster> {
        let mut link =
            Link::join(session, self.node.topology(), self.transport, self.join_timeout)?;
        link.set_timeout(self.timeout);
        Ok(Cluster::new(self.node, link))
    }
}

impl fmt::Debug for ClusterBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClusterBuilder")
            .field("join_timeout", &self.join_timeout)
            .field("timeout", &self.timeout)
            .finish_non_exhaustive()
    }
}
