//! Linux's back end: abstract sockets, memfds and futexes. Nothing has a name that outlives it.

mod doorbell;
mod parcel;
mod segment;
mod socket;

pub(crate) use doorbell::Doorbell;
pub(crate) use parcel::Parcel;
pub(crate) use segment::Segment;
pub(crate) use socket::{Listener, Socket};
