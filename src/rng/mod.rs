//! Keyed randomness. Saved states refer to these outputs, so none of them may ever change.

mod generator;
mod jitter;
mod key;
mod permutation;

pub use generator::KeyedRng;
pub use permutation::Permutation;

pub(crate) use jitter::jittered;
pub(crate) use key::{Key, Purpose};
