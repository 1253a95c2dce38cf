//! What the ranks of a machine talk over: shared words, parcels of bytes, and sockets.
//!
//! Two back ends give the same names: `linux`, and `portable` for other systems or on request.

pub(crate) mod ancestry;
pub(crate) mod poll;
pub(crate) mod process;
mod words;

#[cfg(all(target_os = "linux", not(feature = "portable-node")))]
mod linux;
#[cfg(any(not(target_os = "linux"), feature = "portable-node"))]
mod portable;

#[cfg(all(target_os = "linux", not(feature = "portable-node")))]
pub(crate) use linux::{Doorbell, Listener, Parcel, Segment, Socket};
#[cfg(any(not(target_os = "linux"), feature = "portable-node"))]
pub(crate) use portable::{Doorbell, Listener, Parcel, Segment, Socket};
pub(crate) use words::Words;
