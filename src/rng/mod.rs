//! Keyed randomness. Saved states refer to these outputs, so none of them may ever change.

mod permutation;

pub(crate) use permutation::Permutation;

use std::convert::Infallible;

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

    #[inline]
    pub(crate) fn rng(self) -> KeyedRng {
        KeyedRng::new(self.0)
    }
}

/// The random generator that a sample or a batch gets: xoshiro256++, seeded by SplitMix64.
///
/// The methods here give the same values in every release. It also implements rand's generator
/// traits, whose distributions make no such promise.
#[derive(Clone, Debug)]
pub struct KeyedRng([u64; 4]);

impl KeyedRng {
    /// A generator of your own, for instance to test a `map` function.
    #[inline]
    pub fn new(seed: u64) -> Self {
        Self([1u64, 2, 3, 4].map(|i| mix(seed.wrapping_add(GOLDEN_GAMMA.wrapping_mul(i)))))
    }

    /// 64 random bits.
    #[inline]
    pub fn next_u64(&mut self) -> u64 {
        let s = &mut self.0;
        let result = s[0].wrapping_add(s[3]).rotate_left(23).wrapping_add(s[0]);
        let shifted = s[1] << 17;
        s[2] ^= s[0];
        s[3] ^= s[1];
        s[1] ^= s[2];
        s[0] ^= s[3];
        s[2] ^= shifted;
        s[3] = s[3].rotate_left(45);
        result
    }

    /// A uniform integer in `0..bound`, by Lemire's unbiased method; 0 if `bound` is 0.
    #[inline]
    pub fn below(&mut self, bound: u64) -> u64 {
        loop {
            let product = u128::from(self.next_u64()) * u128::from(bound);
            let low = product as u64;
            if low >= bound || low >= bound.wrapping_neg() % bound {
                return (product >> 64) as u64;
            }
        }
    }

    /// A uniform number from `low` up to `high`, made of 53 random bits.
    #[inline]
    pub fn uniform(&mut self, low: f64, high: f64) -> f64 {
        let unit = (self.next_u64() >> 11) as f64 / (1u64 << 53) as f64;
        low + (high - low) * unit
    }

    /// True with the given probability.
    #[inline]
    pub fn chance(&mut self, probability: f64) -> bool {
        self.uniform(0.0, 1.0) < probability
    }

    /// Shuffles a slice, by Fisher and Yates's method.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last as u64 + 1) as usize);
        }
    }
}

impl rand::TryRng for KeyedRng {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok((self.next_u64() >> 32) as u32)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(self.next_u64())
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        for chunk in bytes.chunks_mut(8) {
            chunk.copy_from_slice(&self.next_u64().to_le_bytes()[..chunk.len()]);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_the_published_vectors() {
        let mut xoshiro = KeyedRng([1, 2, 3, 4]);
        let expected = [41943041, 58720359, 3588806011781223, 3591011842654386];
        assert_eq!(expected.map(|_| xoshiro.next_u64()), expected);
        assert_eq!(KeyedRng::new(0).0[..2], [0xe220a8397b1dcdaf, 0x6e789e6aa1b965f4]);
    }
}
