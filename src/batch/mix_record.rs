//! What a mix keeps in its states.

use serde::{Deserialize, Serialize};

/// A row's index is its source's number, shifted by this, plus its index there.
pub(crate) const SOURCE_SHIFT: u32 = 54;

#[derive(Clone, Debug, Default, Eq, Serialize, Deserialize)]
pub(crate) struct MixRecord {
    pub(crate) lanes: u64,
    /// All that it has ever had, in the order in which they came.
    pub(crate) sources: Vec<SourceRecord>,
    /// Each position from which they had or will have other shares, and where those end on the
    /// line of the comb.
    pub(crate) weights: Vec<(u64, Vec<u64>)>,
    /// Which of them this run has, in the order in which it was given them.
    #[serde(skip)]
    pub(crate) given: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SourceRecord {
    pub(crate) name: String,
    /// A hash of its length and its fingerprint, or of its shards.
    pub(crate) data: u64,
    pub(crate) digest: Option<u64>,
    pub(crate) order: String,
}

impl PartialEq for MixRecord {
    fn eq(&self, other: &Self) -> bool {
        (self.lanes, &self.sources, &self.weights) == (other.lanes, &other.sources, &other.weights)
    }
}

impl MixRecord {
    /// The name of the source that a row of this run is from.
    pub(super) fn source_of(&self, index: u64) -> &str {
        let source = self.given.get((index >> SOURCE_SHIFT) as usize);
        source.map_or("", |&source| &self.sources[source].name)
    }

    pub(super) fn to_text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}
