//! `Cluster`, with threads for ranks and a mock for torchrun's store. The tests under `launchers`
//! use the real things, and run only with `--ignored`.

#![cfg(target_os = "linux")]

#[path = "../common/mod.rs"]
mod common;

mod agreement;
mod collectives;
#[cfg(feature = "mpi")]
mod exit;
mod faults;
#[path = "../common/fork.rs"]
mod fork;
mod job;
mod launchers;
mod mock_store;
mod process;
mod store;
mod worker;
