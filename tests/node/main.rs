//! The ranks of one machine: as threads, and as real processes that fail.

#[path = "../common/mod.rs"]
mod common;

mod collectives;
#[cfg(target_os = "linux")]
mod faults;
#[cfg(target_os = "linux")]
#[path = "../common/fork.rs"]
mod fork;
#[cfg(target_os = "linux")]
#[path = "../common/heap.rs"]
mod heap;
#[cfg(target_os = "linux")]
mod job;
#[cfg(target_os = "linux")]
mod joining;
#[cfg(all(target_os = "linux", feature = "cli"))]
mod launch;
#[cfg(target_os = "linux")]
mod limits;
mod lists;
#[cfg(all(target_os = "linux", feature = "portable-node"))]
mod portable;
#[cfg(target_os = "linux")]
mod process;
#[cfg(target_os = "linux")]
mod puppet;
#[cfg(target_os = "linux")]
mod soak;
mod suite;
