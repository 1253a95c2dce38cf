//! The kernel that widens stored tokens.

use super::Token;
use crate::batch::DType;
use crate::sys::memory::warm;
use crate::{Error, Result};

const CACHE_LINE: usize = 64;

/// Refuses what is no `u32`, such as the -100 that marks a token as ignored, or is past a vocabulary.
#[inline]
pub(super) fn check_ids(bytes: &[u8], dtype: DType, vocabulary: Option<u32>) -> Result<()> {
    // Without an early exit, the usual case is vectorized.
    fn first_past<T: Copy + Default + Ord>(
        tokens: impl Iterator<Item = T> + Clone,
        last: T,
    ) -> Option<T> {
        let has_bad =
            tokens.clone().fold(false, |any, token| any | (token > last) | (token < T::default()));
        tokens.take_while(|_| has_bad).find(|&token| token > last || token < T::default())
    }
    macro_rules! of {
        ($type:ty) => {{
            let last = vocabulary.map_or(u32::MAX, |size| size.saturating_sub(1));
            let tokens = bytes.as_chunks().0.iter().map(|&bytes| <$type>::from_le_bytes(bytes));
            first_past(tokens, (last as u64).min(<$type>::MAX as u64) as $type).map(i64::from)
        }};
    }
    let bad = match (dtype, vocabulary) {
        (DType::I32, _) => of!(i32),
        (DType::I64, _) => of!(i64),
        (_, None) => None,
        (DType::U8, _) => of!(u8),
        (DType::U16, _) => of!(u16),
        _ => of!(u32),
    };
    match (bad, vocabulary) {
        (None, _) => Ok(()),
        (Some(bad @ 0..), Some(size)) => Err(Error::data(format!(
            "it holds {bad}, which is past the vocabulary of {size}: another tokenizer made it, or \
             its tokens are not {dtype:?}"
        ))),
        (Some(bad), _) => Err(Error::data(format!("it holds {bad}, which is no token id"))),
    }
}

/// Fills `out` from the first tokens of `bytes`, and meanwhile draws `next` into the cache.
pub(super) fn widen<T: Token>(bytes: &[u8], dtype: DType, out: &mut [T], next: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2<T: Token>(bytes: &[u8], dtype: DType, out: &mut [T], next: &[u8]) {
            widen_any(bytes, dtype, out, next);
        }
        #[allow(unsafe_code)]
        // SAFETY: the processor has AVX2, as was just checked.
        return unsafe { with_avx2(bytes, dtype, out, next) };
    }
    widen_any(bytes, dtype, out, next);
}

#[inline(always)]
fn widen_any<T: Token>(bytes: &[u8], dtype: DType, out: &mut [T], next: &[u8]) {
    match dtype {
        DType::U8 => by_lines::<_, 1, 64>(bytes, out, next, |[byte]| byte.into()),
        DType::U16 => by_lines::<_, 2, 32>(bytes, out, next, |b| u16::from_le_bytes(b).into()),
        DType::I64 => by_lines::<_, 8, 8>(bytes, out, next, |b| u64::from_le_bytes(b) as u32),
        _ => by_lines::<_, 4, 16>(bytes, out, next, u32::from_le_bytes),
    }
}

#[inline(always)]
fn by_lines<T: Token, const WIDTH: usize, const PER_LINE: usize>(
    bytes: &[u8],
    out: &mut [T],
    next: &[u8],
    decode: impl Fn([u8; WIDTH]) -> u32,
) {
    let (stored_lines, stored_rest) = bytes.as_chunks().0[..out.len()].as_chunks::<PER_LINE>();
    let (lines, rest) = out.as_chunks_mut::<PER_LINE>();
    for (number, (line, stored)) in lines.iter_mut().zip(stored_lines).enumerate() {
        if let Some(byte) = next.get(number * CACHE_LINE) {
            warm(byte);
        }
        for at in 0..PER_LINE {
            line[at] = T::from_id(decode(stored[at]));
        }
    }
    rest.iter_mut().zip(stored_rest).for_each(|(out, &token)| *out = T::from_id(decode(token)));
}
