//! The source for a stream.
//!
//! Each lane has a thread, on which the `origin` gives blocks. The workers run the `stages` over
//! those, and `windowing` makes shuffled windows of them. On the sampler actor, a `dealer` takes rows
//! from the `lane`s in turn, and a `pass` makes jobs of what was `dealt`.

mod block;
mod calendar;
mod course;
mod dealer;
mod dealt;
mod lane;
mod lane_plan;
mod live;
mod origin;
mod pass;
mod settings;
mod shard_list;
#[cfg(feature = "import")]
mod shards;
mod stages;
mod streamed;
mod supply;
mod vote;
mod windowing;

// What a mix shares.
pub(super) use block::Window;
pub(super) use calendar::{Calendar, cannot_resume};
pub(super) use dealer::Seat;
pub(super) use dealt::{Dealt, Hand, Spares, TRIES_IN_BATCH};
pub(super) use lane::Lane;
pub(super) use lane_plan::{LanePlan, default_lanes};

pub(crate) use course::Course;
#[cfg(feature = "import")]
pub(crate) use dealt::sample_in_hand;
pub(crate) use live::Live;
pub(crate) use origin::Origin;
pub(crate) use settings::StreamSettings;
pub(crate) use stages::{CountStage, load_kept, load_packed};
pub(crate) use streamed::Streamed;
pub use vote::Collective;
pub(crate) use vote::Ranks;
