//! The generator and its distributions.

use std::convert::Infallible;

// The standard library's logarithm and exponential differ from platform to platform.
use libm::{exp, log};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

/// The random generator that a sample or a batch gets: xoshiro256++, seeded by SplitMix64.
///
/// The methods here give the same values in every release and on every platform. It also
/// implements rand's generator traits, whose distributions make no such promise.
#[derive(Clone, Debug)]
pub struct KeyedRng(Xoshiro256PlusPlus);

impl KeyedRng {
    /// A generator of your own, for instance to test a `map` function.
    #[inline]
    pub fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    /// 64 random bits.
    #[inline]
    pub fn next_u64(&mut self) -> u64 {
        rand::Rng::next_u64(&mut self.0)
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

    /// A normally distributed number, by Marsaglia's polar method.
    ///
    /// It is NaN unless both arguments are finite and `std_dev` is not negative.
    pub fn normal(&mut self, mean: f64, std_dev: f64) -> f64 {
        if !(mean.is_finite() && std_dev.is_finite() && std_dev >= 0.0) {
            return f64::NAN;
        }
        loop {
            let (x, y) = (self.uniform(-1.0, 1.0), self.uniform(-1.0, 1.0));
            let square = x * x + y * y;
            if square > 0.0 && square < 1.0 {
                return mean + std_dev * (x * (-2.0 * log(square) / square).sqrt());
            }
        }
    }

    /// A number from 0 to 1, both included, with the beta distribution, as Mixup draws it. It is
    /// made of two gamma variates, by Marsaglia and Tsang's method.
    ///
    /// It is NaN unless both arguments are finite and above 0.
    pub fn beta(&mut self, alpha: f64, beta: f64) -> f64 {
        if ![alpha, beta].iter().all(|shape| shape.is_finite() && *shape > 0.0) {
            return f64::NAN;
        }
        // Gamma(a) is Gamma(a + 1) * U^(1 / a). For a small shape that power underflows, and even
        // its logarithm can overflow, so the two logarithms are subtracted at a common scale.
        let scale = alpha.min(beta);
        let [(gamma_a, power_a), (gamma_b, power_b)] = [alpha, beta].map(|shape| {
            (self.log_gamma_variate(shape + 1.0), log(self.above_zero()) * (scale / shape))
        });
        1.0 / (1.0 + exp(gamma_b - gamma_a + (power_b - power_a) / scale))
    }

    /// The logarithm of a gamma variate whose shape is at least 1.
    fn log_gamma_variate(&mut self, shape: f64) -> f64 {
        let d = shape - 1.0 / 3.0;
        loop {
            let x = self.normal(0.0, 1.0);
            let root = 1.0 + x / (3.0 * d.sqrt());
            let v = root * root * root;
            if v > 0.0 && log(self.above_zero()) < x * x / 2.0 + d * (1.0 - v + log(v)) {
                return log(d) + log(v);
            }
        }
    }

    /// A uniform number above 0, up to and including 1.
    fn above_zero(&mut self) -> f64 {
        1.0 - self.uniform(0.0, 1.0)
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
        let from_words = |words: [u64; 4]| {
            Xoshiro256PlusPlus::from_seed(bytemuck::cast(words.map(u64::to_le_bytes)))
        };
        let mut xoshiro = KeyedRng(from_words([1, 2, 3, 4]));
        let expected = [41943041, 58720359, 3588806011781223, 3591011842654386];
        assert_eq!(expected.map(|_| xoshiro.next_u64()), expected);
        let splitmix =
            [0xe220a8397b1dcdaf, 0x6e789e6aa1b965f4, 0x06c45d188009454f, 0xf88bb8a8724c81ec];
        assert_eq!(KeyedRng::new(0).0, from_words(splitmix));
    }
}
