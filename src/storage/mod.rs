//! Data by URL, through a disk cache that a machine's ranks and jobs share.
//!
//! [`Storage`] says where the cache is and which keys to use. URLs need the `storage` feature.

// From the bottom up: `services` speak to servers, an `origin` retries and hedges, `downloads` fill
// the `cache`, and an `object` reads from it. A `location` is a path or a URL.

mod cache;
mod client;
mod downloads;
mod location;
mod object;
mod opened;
mod origin;
mod pattern;
mod pending;
mod runtime;
mod service;
#[cfg(feature = "storage")]
mod services;
mod url;
mod variables;

pub(crate) use cache::{CHUNK, SEGMENT};
pub use client::Storage;
#[cfg(feature = "import")]
pub(crate) use location::Address;
pub(crate) use location::Location;
pub(crate) use object::{Object, Reading};
pub(crate) use opened::{Opened, concurrently, open_file};
pub(crate) use pattern::WILDCARDS;
pub(crate) use pending::{Pending, unwritable};
pub(crate) use service::{is_denied, is_missing};
pub(crate) use url::{is_url, shown};
