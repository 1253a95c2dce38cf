//! Drawing sources by weight, in shuffled blocks. Saved states refer to this.
//!
//! The sources' shares lie side by side on a line one block long, and a comb with a tooth at
//! every whole number is laid over it: a source gets one sample per tooth, which is its share
//! rounded up or down. The comb slides by the golden ratio from block to block, so rare sources
//! get their turn, and the draws before any block have a closed form.

use super::weighted::normalize;
use crate::Result;
use crate::rng::Key;

pub(crate) const BLOCK: u64 = 256;
/// The distance between teeth, in the units of the line; also the comb's period in blocks.
pub(super) const TOOTH: u64 = 1 << 24;
const SLIDE: u64 = 10_368_889;
pub(crate) const LINE: u64 = BLOCK * TOOTH;

/// Where each source's share ends on the line.
pub(crate) fn ends(mut weights: Vec<f64>) -> Result<Vec<u64>> {
    normalize(&mut weights).map(|_| ends_of(&weights))
}

/// [`ends`] of weights that have been normalized.
pub(super) fn ends_of(shares: &[f64]) -> Vec<u64> {
    let (total, mut sum) = (shares.iter().sum::<f64>(), 0.0);
    let end_of = |share: &f64| {
        sum += share;
        (sum / total * LINE as f64).round() as u64
    };
    shares.iter().map(end_of).collect()
}

/// The source of each of a block's positions. Adds each source's draws before it to `drawn`.
pub(crate) fn block(ends: &[u64], block: u64, key: Key, drawn: &mut [u64]) -> Vec<usize> {
    let (periods, turn) = (block / TOOTH, block % TOOTH);
    let (comb, mut sources) = (turn * SLIDE % TOOTH, Vec::with_capacity(BLOCK as usize));
    let (mut start, mut teeth_to_start) = (0, floor_sum(turn, TOOTH, SLIDE, 0));
    for (source, &end) in ends.iter().enumerate() {
        let teeth_to_end = floor_sum(turn, TOOTH, SLIDE, end);
        drawn[source] += periods * (end - start) + (teeth_to_end - teeth_to_start);
        sources.resize(((end + comb) / TOOTH) as usize, source);
        (start, teeth_to_start) = (end, teeth_to_end);
    }
    key.with(block).rng().shuffle(&mut sources);
    sources
}

/// The sum of `(step * i + offset) / divisor` for `i` below `count`, by Euclid's reduction.
fn floor_sum(mut count: u64, mut divisor: u64, mut step: u64, mut offset: u64) -> u64 {
    let mut sum = 0;
    loop {
        sum += count * count.saturating_sub(1) / 2 * (step / divisor) + count * (offset / divisor);
        (step, offset) = (step % divisor, offset % divisor);
        let top = step * count + offset;
        if top < divisor {
            return sum;
        }
        (count, offset, divisor, step) = (top / divisor, top % divisor, step, divisor);
    }
}
