//! A rank's numbers, and which of them fit together.

use crate::{Error, Result};

/// A rank's place in its job and on its machine. Plain data.
///
/// ```
/// use batchline::Topology;
///
/// // Rank 5 of 8 is the second of four ranks on the second of two machines.
/// let topology = Topology::new(5, 8)?.with_local(1, 4)?.with_node(1, 2)?;
/// assert_eq!((topology.local_rank(), topology.node_rank()), (1, Some(1)));
/// # Ok::<(), batchline::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Topology {
    rank: u32,
    world_size: u32,
    local_rank: u32,
    local_size: u32,
    node_rank: Option<u32>,
    node_count: Option<u32>,
}

fn check(what: &str, rank: u32, size: u32) -> Result<()> {
    if rank >= size {
        return Err(Error::config(format!("{what} {rank} is out of range for a size of {size}")));
    }
    Ok(())
}

impl Topology {
    /// The only rank, whatever the environment says.
    pub fn single() -> Self {
        Self::on_one_machine(0, 1)
    }

    /// Rank `rank` of `world_size`, all on one machine.
    pub fn new(rank: u32, world_size: u32) -> Result<Self> {
        check("rank", rank, world_size)?;
        Ok(Self::on_one_machine(rank, world_size))
    }

    fn on_one_machine(rank: u32, size: u32) -> Self {
        Self {
            rank,
            world_size: size,
            local_rank: rank,
            local_size: size,
            node_rank: Some(0),
            node_count: Some(1),
        }
    }

    /// Places the rank on its machine. If that is one of several, which one is unknown until
    /// [`with_node`](Self::with_node) says.
    pub fn with_local(self, local_rank: u32, local_size: u32) -> Result<Self> {
        check("local rank", local_rank, local_size)?;
        if local_size > self.world_size {
            return Err(Error::config(format!(
                "a local size of {local_size} exceeds the world size of {}",
                self.world_size
            )));
        }
        let alone = local_size == self.world_size;
        let (node_rank, node_count) = (alone.then_some(0), alone.then_some(1));
        Ok(Self { local_rank, local_size, node_rank, node_count, ..self })
    }

    /// Places the rank's machine among the job's machines. Call it after
    /// [`with_local`](Self::with_local).
    pub fn with_node(self, node_rank: u32, node_count: u32) -> Result<Self> {
        check("node rank", node_rank, node_count)?;
        Ok(Self { node_rank: Some(node_rank), ..self.with_node_count(node_count)? })
    }

    /// For a launcher that numbers the machines but does not count them.
    pub(super) fn with_node_rank(self, node_rank: u32) -> Result<Self> {
        check("node rank", node_rank, self.world_size - self.local_size + 1)?;
        Ok(Self { node_rank: Some(node_rank), ..self })
    }

    pub(super) fn with_node_count(self, node_count: u32) -> Result<Self> {
        let elsewhere = self.world_size - self.local_size;
        let possible = if elsewhere == 0 { 1..=1 } else { 2..=elsewhere + 1 };
        if !possible.contains(&node_count) {
            return Err(Error::config(format!(
                "{} ranks, {} of them on this machine, cannot be on {node_count} machines",
                self.world_size, self.local_size
            )));
        }
        Ok(Self { node_count: Some(node_count), ..self })
    }

    /// This rank's number in the job.
    pub fn rank(&self) -> u32 {
        self.rank
    }

    /// The number of ranks in the job.
    pub fn world_size(&self) -> u32 {
        self.world_size
    }

    /// This rank's number on its machine.
    pub fn local_rank(&self) -> u32 {
        self.local_rank
    }

    /// The number of ranks on this machine.
    pub fn local_size(&self) -> u32 {
        self.local_size
    }

    /// This machine's number, if the launcher tells.
    pub fn node_rank(&self) -> Option<u32> {
        self.node_rank
    }

    /// The number of machines, if the launcher tells.
    pub fn node_count(&self) -> Option<u32> {
        self.node_count
    }
}
