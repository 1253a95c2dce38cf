//! A keyed permutation of `0..len`, in constant memory and time per index.
//!
//! Up to 256 indices it is a Fisher-Yates table, because a Feistel network on so few bits is
//! measurably biased. Above that it is an eight-round Feistel network on the next power of two,
//! walked until it lands inside the range. The halves and the round function fit in 32 bits, so
//! that it vectorises.

use super::{Key, KeyedRng};

const TABLE_LEN: usize = 256;
/// Indices that walk together, and those among them that go through the rounds side by side.
const LANES: usize = 256;
const GROUP: usize = 32;

/// A shuffle of `0..len` that takes constant memory, and constant time for each position.
///
/// The same generator gives the same shuffle in every release and on every platform.
///
/// ```
/// use batchline::sampler::{EpochSpec, Permutation, Plan, Sampler};
///
/// /// A fresh tenth of the data in every epoch.
/// struct Tenth;
///
/// impl Sampler for Tenth {
///     fn describe(&self) -> String {
///         "tenth".into()
///     }
///
///     fn plan(&self, spec: &EpochSpec) -> batchline::Result<Plan> {
///         let shuffle = Permutation::new(spec.dataset_len(), &mut spec.rng());
///         Ok(Plan::from_order(spec, spec.dataset_len() / 10, move |at| shuffle.apply(at)))
///     }
/// }
///
/// assert_eq!(Tenth.plan(&EpochSpec::new(1_000_000_000_000))?.steps(), 100_000_000_000);
/// # Ok::<(), batchline::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Permutation(Method);

#[derive(Clone, Debug)]
enum Method {
    Table(Box<[u8]>),
    Feistel(Feistel),
}

#[derive(Clone, Debug)]
struct Feistel {
    len: u64,
    low_bits: u32,
    high_bits: u32,
    round_keys: [[u32; 2]; 4],
    /// A Feistel network is always an even permutation; swapping 0 and 1 reaches the odd ones.
    odd: u64,
}

impl Permutation {
    /// Draws a shuffle of `0..len` from `rng`.
    pub fn new(len: u64, rng: &mut KeyedRng) -> Self {
        if len <= TABLE_LEN as u64 {
            let mut table: Box<[u8]> = (0..len).map(|index| index as u8).collect();
            rng.shuffle(&mut table);
            return Self(Method::Table(table));
        }
        let bits = u64::BITS - (len - 1).leading_zeros();
        Self(Method::Feistel(Feistel {
            len,
            low_bits: bits / 2,
            high_bits: bits - bits / 2,
            round_keys: [(); 4].map(|()| {
                let word = rng.next_u64();
                [word as u32, (word >> 32) as u32]
            }),
            odd: rng.next_u64() & 1,
        }))
    }

    pub(crate) fn keyed(len: u64, key: Key) -> Self {
        Self::new(len, &mut key.with(len).rng())
    }

    /// The index at `position`. A position outside `0..len` stays as it is, so that the plan or
    /// the dataset that gets it reports it as out of range.
    pub fn get(&self, position: u64) -> u64 {
        match &self.0 {
            Method::Table(table) if position < table.len() as u64 => {
                table[position as usize].into()
            }
            Method::Feistel(feistel) if position < feistel.len => {
                let mut value = [position];
                loop {
                    feistel.encrypt(&mut value);
                    if value[0] < feistel.len {
                        return value[0];
                    }
                }
            }
            _ => position,
        }
    }

    /// Replaces each position by its index: [`get`](Self::get), several times as fast.
    pub fn apply(&self, positions: &mut [u64]) {
        match &self.0 {
            // A walk that starts outside the range might never enter it.
            Method::Feistel(feistel) if positions.iter().all(|&at| at < feistel.len) => {
                feistel.apply(positions);
            }
            _ => positions.iter_mut().for_each(|at| *at = self.get(*at)),
        }
    }
}

impl Feistel {
    fn apply(&self, positions: &mut [u64]) {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") {
            #[target_feature(enable = "avx2")]
            fn with_avx2(feistel: &Feistel, positions: &mut [u64]) {
                for chunk in positions.chunks_mut(LANES) {
                    feistel.walk(chunk);
                }
            }
            #[allow(unsafe_code)]
            // SAFETY: the processor has AVX2, as was just checked.
            return unsafe { with_avx2(self, positions) };
        }
        positions.chunks_mut(LANES).for_each(|chunk| self.walk(chunk));
    }

    #[inline(always)]
    fn walk(&self, values: &mut [u64]) {
        let mut walking = [0; LANES];
        let mut homes: [u8; LANES] = std::array::from_fn(|lane| lane as u8);
        let mut count = values.len();
        walking[..count].copy_from_slice(values);
        while count > 0 {
            for group in &mut walking.as_chunks_mut::<GROUP>().0[..count.div_ceil(GROUP)] {
                self.encrypt(group);
            }
            let mut outside = 0;
            for lane in 0..count {
                let (value, home) = (walking[lane], homes[lane]);
                values[usize::from(home)] = value;
                (walking[outside], homes[outside]) = (value, home);
                outside += usize::from(value >= self.len);
            }
            count = outside;
        }
    }

    #[inline(always)]
    fn encrypt<const N: usize>(&self, values: &mut [u64; N]) {
        let (mut high, mut low) = ([0; N], [0; N]);
        for lane in 0..N {
            high[lane] = (values[lane] >> self.low_bits) as u32;
            low[lane] = (values[lane] & ((1 << self.low_bits) - 1)) as u32;
        }
        for [first, second] in self.round_keys {
            for lane in 0..N {
                high[lane] ^= round(low[lane], first) >> (32 - self.high_bits);
                low[lane] ^= round(high[lane], second) >> (32 - self.low_bits);
            }
        }
        for lane in 0..N {
            let value = (u64::from(high[lane]) << self.low_bits) | u64::from(low[lane]);
            values[lane] = value ^ (u64::from(value < 2) & self.odd);
        }
    }
}

/// MurmurHash3's 32-bit finaliser without its last shift, which leaves the top bits alone.
#[inline]
fn round(half: u32, key: u32) -> u32 {
    let mut x = half ^ key;
    x = (x ^ (x >> 16)).wrapping_mul(0x85eb_ca6b);
    (x ^ (x >> 13)).wrapping_mul(0xc2b2_ae35)
}
