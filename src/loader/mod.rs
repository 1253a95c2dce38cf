//! The loader: its builder, actors, streams and statistics.
//!
//! The sampler actor sends the trainer a reply slot for each batch, in order, and queues the job
//! with the other end for whichever worker is free. The trainer reads the slots, so batches arrive
//! in order with no reorder buffer, and a dropped end is a failure that it sees.

// What the user holds, from the top down.
mod builder;
mod filter_map;
mod mix;
mod stream;
mod streaming;
mod to_device;

mod blueprint;
mod handle;
mod settings;

// What runs.
mod delivery;
mod pipeline;

mod actors;
mod assemble;
mod source;

// The parts that those are made of.
mod cost;
mod fetcher;
mod monitor;
mod queue;
mod stats;
mod threads;
mod trainer_wait;
mod tuning;
mod wakeup;

pub use builder::{Builder, Host, IntoBuilder};
pub use filter_map::filter_map;
pub use handle::Loader;
pub use mix::Mix;
pub use source::{Collective, Drawn};
pub use stats::{StageStats, Stats};
pub use stream::{Batches, Epoch, Iter};
pub use to_device::ToDevice;

#[cfg(feature = "burn")]
pub(crate) use {actors::Transfer, blueprint::Blueprint};
