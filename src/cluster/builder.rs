//! Joining a cluster.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::link::Link;
use super::{Cluster, Transport};
use crate::Result;
use crate::node::{Node, Session};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// The settings of a [`Cluster`].
#[must_use]
pub struct ClusterBuilder {
    node: Node,
    timeout: Duration,
    transport: Option<Box<dyn Transport>>,
}

impl ClusterBuilder {
    pub(super) fn new(node: &Node) -> Self {
        Self { node: node.clone(), timeout: DEFAULT_TIMEOUT, transport: None }
    }

    /// How long a rank waits for those of its machine, and then a machine for the other machines,
    /// in joining and in each operation. Default: 30 minutes.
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
        let link = Link::join(session, self.node.topology(), self.transport, self.timeout)?;
        Ok(Cluster { node: self.node, topology: link.topology(), link: Arc::new(Mutex::new(link)) })
    }
}

impl fmt::Debug for ClusterBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClusterBuilder").field("timeout", &self.timeout).finish_non_exhaustive()
    }
}
