//! The few MPI calls that a cluster needs, each with a timeout and a checked result.
//!
//! They go through the `mpi` crate's raw bindings, because its safe layer discards error codes and
//! aborts the process when a request is given up.

mod communicator;
mod life;

pub(crate) use communicator::Communicator;
pub(crate) use life::Operation;
