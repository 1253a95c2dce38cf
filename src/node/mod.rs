//! Collectives among the ranks of one machine.
//!
//! A [`Node`] gives them a barrier, ways to exchange values, and one copy of a list for all.

mod actor;
mod barrier;
mod builder;
mod control;
mod handle;
mod join;
mod member;
mod message;
mod operation;
mod session;
mod share;
mod spin;
mod threads;

pub use builder::NodeBuilder;
pub use handle::Node;
pub(crate) use handle::{decode_each, fresh_seed};
pub(crate) use message::{Message, WireError, decode, encode};
pub(crate) use session::Session;
pub use share::IntoList;

// For `barrier`, to which the loom model gives another type.
use std::sync::atomic::AtomicU32;
