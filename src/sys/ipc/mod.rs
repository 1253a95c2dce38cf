//! What the ranks of a machine talk over: shared words, futexes and sockets.

pub(crate) mod ancestry;
#[cfg(target_os = "linux")]
pub(crate) mod socket;
