//! What samplers keep in the saved state.
//!
//! It travels inside the [`EpochSpec`](super::EpochSpec), so that it reaches a sampler through any
//! wrapper, and comes back whatever the wrapper does with the plan.

use std::sync::Mutex;

use crate::Result;
use crate::sys::lock::Lock;

/// What a sampler does with a saved record that was made under other settings than its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum OtherSettings {
    /// Starts afresh: the record is that of a sampler which a wrapper uses in other epochs.
    Ignore,
    /// Goes on from the record under its own settings, or refuses to.
    TakeOver,
    /// Goes on under the record's settings.
    Follow,
}

/// The records that go into the planning of one epoch, and those that come out.
#[derive(Debug)]
pub(super) struct Carry {
    /// End to end, in the order in which their samplers plan.
    saved: Vec<u64>,
    rule: OtherSettings,
    /// Each record with its owner.
    kept: Mutex<Vec<(u64, Vec<u64>)>>,
}

impl Carry {
    pub(super) fn new(saved: &[u64], rule: OtherSettings) -> Self {
        Self { saved: saved.into(), rule, kept: Mutex::default() }
    }

    /// The record of the sampler whose settings hash to `owner`. The first time that it asks,
    /// `make` gets the saved words from that sampler's place on.
    pub(super) fn record(
        &self,
        owner: u64,
        make: impl FnOnce(&[u64], OtherSettings) -> Result<Vec<u64>>,
    ) -> Result<Vec<u64>> {
        let mut kept = self.kept.locked();
        if let Some((_, record)) = kept.iter().find(|(known, _)| *known == owner) {
            return Ok(record.clone());
        }
        let place = kept.iter().map(|(_, record)| record.len()).sum();
        let record = make(self.saved.get(place..).unwrap_or_default(), self.rule)?;
        kept.push((owner, record.clone()));
        Ok(record)
    }

    /// What this epoch's states hold. An epoch that keeps no record passes the saved ones on.
    pub(super) fn to_save(&self) -> Vec<u64> {
        match self.kept.locked().as_slice() {
            [] => self.saved.clone(),
            kept => kept.iter().flat_map(|(_, record)| record).copied().collect(),
        }
    }
}
