//! The back end for macOS and Windows: loopback sockets, and the `shared_memory` crate.
//!
//! Here memory has a name, which a killed process leaves behind. So every name in use is also a
//! locked file in the user's registry, and whoever finds one unlocked sweeps it.

mod doorbell;
mod parcel;
#[cfg_attr(not(any(target_os = "linux", target_os = "macos", windows)), path = "no_region.rs")]
mod region;
mod registry;
mod segment;
mod socket;

pub(crate) use doorbell::Doorbell;
pub(crate) use parcel::Parcel;
pub(crate) use segment::Segment;
pub(crate) use socket::{Listener, Socket};
