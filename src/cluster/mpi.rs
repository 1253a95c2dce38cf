//! A transport over MPI.

use std::time::{Duration, Instant};

use super::transport::{DEFAULT_LIMIT, Transport, after};
use crate::sys::mpi::Communicator;
use crate::{BoxError, Bytes, Error, ErrorKind, Result, Topology};

struct Mpi(Communicator);

/// Every rank calls this, since MPI starts and makes communicators on all ranks or none.
pub(super) fn among_leaders(
    topology: Topology,
    deadline: Instant,
) -> Result<Option<Box<dyn Transport>>> {
    let world = Communicator::world(deadline).map_err(|error| error.context("joining over MPI"))?;
    let (found, expected) = (world.size()?, topology.world_size());
    if found != expected as usize {
        let message = format!(
            "the job has {expected} ranks, but MPI's world has {found}: build the program against \
             the MPI that launches it, and under srun pass an `--mpi` type that it supports"
        );
        return Err(Error::new(ErrorKind::Mismatch, message));
    }
    let leaders = world.subset(topology.local_rank() == 0)?;
    Ok(leaders.map(|leaders| Box::new(Mpi(leaders)) as _))
}

impl Transport for Mpi {
    fn all_gather(&mut self, message: &[u8], timeout: Duration) -> Result<Vec<Bytes>, BoxError> {
        let (all, ranges) = (self.0.all_gather(message, DEFAULT_LIMIT, after(timeout)))
            .map_err(|error| error.context(format_args!("MPI (timeout {timeout:?})")))?;
        let all = Bytes::from(all);
        Ok(ranges.into_iter().filter_map(|range| all.slice(range)).collect())
    }
}
