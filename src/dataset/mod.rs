//! The trait that your data implements, and ways to cut, join and look through datasets.

mod base;
mod blocking;
mod bytes;
mod concat;
mod context;
mod fetch;
mod hint;
mod in_memory;
mod iteration;
mod link;
mod locality;
mod parts;
mod remote;
mod subset;
mod zip;

pub use base::Dataset;
pub use bytes::Bytes;
pub use concat::Concat;
pub use context::Context;
pub use fetch::Fetch;
pub use hint::MemoryHint;
pub use in_memory::{InMemory, IntoDataset};
pub use iteration::iter;
pub use locality::Locality;
pub use remote::Remote;
pub use subset::Subset;
pub use zip::Zip;

pub(crate) use base::{describe_sample, hash_words, out_of_range};
pub(crate) use context::{Held, InHand};
pub(crate) use fetch::Fetched;
pub(crate) use link::{Link, Traffic};
pub(crate) use locality::{Run, Stored, split_runs};
pub(crate) use parts::{fetch_by_part, hints_by_part};
