//! The operating system, behind safe types.

#![allow(unsafe_code)]

pub(crate) mod blocking;
pub(crate) mod clock;
pub(crate) mod cpus;
pub(crate) mod detach;
pub(crate) mod fork;
pub(crate) mod ipc;
pub(crate) mod lend;
pub(crate) mod lineage;
pub(crate) mod lock;
pub(crate) mod memory;
#[cfg(feature = "mpi")]
pub(crate) mod mpi;
pub(crate) mod pages;
pub(crate) mod usage;
