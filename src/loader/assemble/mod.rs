//! How one batch is made, by one worker or by several.

mod assembly;
mod lead;
mod stand_ins;
mod warmer;
mod worker_state;

pub(super) use assembly::{Assembly, Failures, Work};
pub(super) use lead::{Assembled, Collate, Helpers, Lead, Payload, unpack};
pub(super) use worker_state::WorkerState;
