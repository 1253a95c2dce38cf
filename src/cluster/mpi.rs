//! A transport over MPI.

use std::time::Duration;

use super::transport::{DEFAULT_LIMIT, Transport};
use crate::sys::mpi::{Communicator, Operation};
use crate::{BoxError, Bytes, Error, ErrorKind, Result, Topology};

struct Mpi(Communicator);

/// Every rank calls this, since MPI starts and makes communicators on all ranks or none.
pub(super) fn among_leaders(
    topology: Topology,
    timeout: Duration,
) -> Result<Option<Box<dyn Transport>>> {
    let joining = |error: Error| error.context("joining over MPI");
    let operation = &mut Operation::begin(timeout).map_err(joining)?;
    let world = Communicator::world(operation).map_err(joining)?;
    let (found, expected) = (world.size(operation)?, topology.world_size());
    if found != expected as usize {
        let message = format!(
            "the job has {expected} ranks, but MPI's world has {found}: build the program against \
             the MPI that launches it, and under srun pass an `--mpi` type that it supports"
        );
        return Err(Error::new(ErrorKind::Mismatch, message));
    }
    let leaders = world.subset(operation, topology.local_rank() == 0)?;
    Ok(leaders.map(|leaders| Box::new(Mpi(leaders)) as _))
}

impl Transport for Mpi {
    fn all_gather(&mut self, message: &[u8], timeout: Duration) -> Result<Vec<Bytes>, BoxError> {
        let (all, ranges) = Operation::begin(timeout)
            .and_then(|mut operation| self.0.all_gather(&mut operation, message, DEFAULT_LIMIT))
            .map_err(|error| error.context(format_args!("MPI (timeout {timeout:?})")))?;
        let all = Bytes::from(all);
        Ok(ranges.into_iter().filter_map(|range| all.slice(range)).collect())
    }
}
