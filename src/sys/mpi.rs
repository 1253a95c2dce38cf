//! Calls into MPI.
