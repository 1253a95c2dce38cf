//! The source for a stream.
//!
//! Each lane has a thread, on which the `origin` gives blocks. The workers run the `stages` over
//! those, and `windowing` makes shuffled windows of them. On the sampler actor, a `dealer` takes rows
//! from the `lane`s in turn, and a `pass` makes jobs of what was `dealt`.

mod block;
mod course;
mod dealer;
mod dealt;
mod lane;
mod live;
mod origin;
mod pass;
#[cfg(feature = "import")]
mod shards;
mod stages;
mod streamed;
mod supply;
mod vote;
mod windowing;

pub(crate) use course::{Course, StreamSettings};
#[cfg(feature = "import")]
pub(crate) use dealt::sample_in_hand;
pub(crate) use live::Live;
pub(crate) use origin::Origin;
pub(crate) use stages::{CountStage, load_kept, load_packed};
pub(crate) use streamed::Streamed;
pub use vote::Collective;
pub(crate) use vote::Ranks;
