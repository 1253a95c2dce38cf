//! What a source and a collator must know of their loader.

use crate::interpreter::Turns;

pub struct Manner {
    pub turns: Turns,
    pub has_device: bool,
    /// Whether epochs are counted in steps, so that a stream must go round.
    pub is_endless: bool,
    pub seed: u64,
    /// How often an iterable counts as having been gone through already.
    pub rounds: u64,
}
