//! Hashing a seed, an epoch and a position into a generator.

use super::KeyedRng;

const GOLDEN_GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;

/// SplitMix64's output function, a bijection.
#[inline]
fn mix(mut z: u64) -> u64 {
    z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

/// What a key is for, so that no two uses of one seed share a stream.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Purpose {
    Order = 1,
    Sample = 2,
    Row = 3,
    Batch = 4,
    StandIn = 5,
    Split = 6,
    Source = 7,
    #[cfg(feature = "image")]
    Step = 8,
    #[cfg(feature = "import")]
    Pack = 9,
    #[cfg(feature = "import")]
    Shards = 10,
    Window = 11,
    Count = 12,
    Mix = 13,
}

/// A hash of a sequence of words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Key(u64);

impl Key {
    pub(crate) fn new(purpose: Purpose, seed: u64) -> Self {
        Self(0).with(purpose as u64).with(seed)
    }

    #[inline]
    pub(crate) fn with(self, word: u64) -> Self {
        Self(mix(mix(self.0.wrapping_add(GOLDEN_GAMMA)) ^ word))
    }

    /// Of bits that are random already.
    #[cfg(feature = "image")]
    pub(crate) fn of(seed: u64) -> Self {
        Self(seed)
    }

    /// Number `at` of SplitMix64's outputs from this key.
    #[cfg(feature = "image")]
    #[inline]
    pub(crate) fn bits(self, at: u64) -> u64 {
        mix(self.0.wrapping_add((at + 1).wrapping_mul(GOLDEN_GAMMA)))
    }

    #[inline]
    pub(crate) fn rng(self) -> KeyedRng {
        KeyedRng::new(self.0)
    }
}
