//! What the ranks of a machine talk over: shared words, futexes and sockets.

pub(crate) mod ancestry;
#[cfg(target_os = "linux")]
pub(crate) mod process;
#[cfg(target_os = "linux")]
pub(crate) mod segment;
#[cfg(target_os = "linux")]
pub(crate) mod socket;
mod words;

pub(crate) use words::Words;
