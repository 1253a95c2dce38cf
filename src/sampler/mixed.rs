//! Mixing datasets by weight.
//!
//! The mix is one endless stream, which epochs cut into lengths. It is made of shuffled blocks.
//! The sources' shares lie side by side on a line one block long, and a comb with a tooth at
//! every whole number is laid over it: a source gets one sample per tooth, which is its share
//! rounded up or down. The comb slides by the golden ratio from block to block, so rare sources
//! get their turn, and the draws before any block have a closed form.

use super::sealed::Resumed;
use super::weighted::normalize;
use super::{EpochSpec, Plan, Sampler, check_covers};
use crate::dataset::hash_words;
use crate::rng::{Key, Permutation, Purpose};
use crate::{Error, ErrorKind, Result};

const BLOCK: u64 = 256;
/// The distance between teeth, in the units of the line; also the comb's period in blocks.
const TOOTH: u64 = 1 << 24;
const SLIDE: u64 = 10_368_889;
const LINE: u64 = BLOCK * TOOTH;

/// Mixes the parts of a [`Concat`](crate::dataset::Concat) by weight.
///
/// Each source goes through shuffled epochs of its own, which run on across the loader's epochs.
/// Every block of 256 positions holds each source in proportion, to within one sample.
#[derive(Clone, Debug)]
pub struct Mixed {
    lens: Vec<u64>,
    /// Where each source's share ends on the line.
    ends: Vec<u64>,
    epoch_len: u64,
    reweight: bool,
}

impl Mixed {
    /// Sources of the given lengths, laid end to end in the dataset, with one weight each.
    pub fn new(
        lens: impl IntoIterator<Item = u64>,
        weights: impl IntoIterator<Item = impl Into<f64>>,
    ) -> Result<Self> {
        let lens: Vec<u64> = lens.into_iter().collect();
        let mut shares: Vec<f64> = weights.into_iter().map(Into::into).collect();
        if lens.len() != shares.len() {
            let (sources, weights) = (lens.len(), shares.len());
            return Err(Error::config(format!("{sources} sources but {weights} weights")));
        }
        normalize(&mut shares)?;
        if let Some(at) = (0..lens.len()).find(|&at| lens[at] == 0 && shares[at] > 0.0) {
            return Err(Error::config(format!("source {at} is empty, but its weight is not 0")));
        }
        let epoch_len = (lens.iter().try_fold(0u64, |sum, &len| sum.checked_add(len)))
            .ok_or_else(|| Error::new(ErrorKind::Limit, "the sources' lengths overflow"))?;
        let (total, mut sum) = (shares.iter().sum::<f64>(), 0.0);
        let end_of = |share: &f64| {
            sum += share;
            (sum / total * LINE as f64).round() as u64
        };
        Ok(Self { ends: shares.iter().map(end_of).collect(), lens, epoch_len, reweight: false })
    }

    /// Sets the number of draws in an epoch, over all ranks; by default the dataset's length.
    #[must_use]
    pub fn epoch_len(self, epoch_len: u64) -> Self {
        Self { epoch_len, ..self }
    }

    /// Sets whether a state that was saved under other weights is accepted. Each source then
    /// goes on from where it was.
    #[must_use]
    pub fn reweight_on_resume(self, reweight: bool) -> Self {
        Self { reweight, ..self }
    }

    fn stream_position(&self, epoch: u64, position: u64) -> Result<u64> {
        (epoch.checked_mul(self.epoch_len).and_then(|start| start.checked_add(position)))
            .filter(|&position| position < 1 << 63)
            .ok_or_else(|| Error::new(ErrorKind::Limit, "a mix holds at most 2^63 samples"))
    }

    fn stream(&self, seed: u64, carry: &[u64]) -> Result<Stream> {
        let (key, sources) = (Key::new(Purpose::Source, seed), self.lens.len());
        let Some((&anchor, rest)) = carry.split_first() else {
            return Ok(Stream { key, anchor: 0, ends: self.ends.clone(), drawn: vec![0; sources] });
        };
        match rest.split_at_checked(sources) {
            Some((ends, drawn))
                if drawn.len() == sources
                    && ends.is_sorted()
                    && ends.last() == Some(&LINE)
                    && drawn.iter().all(|&count| count <= anchor) =>
            {
                Ok(Stream { key, anchor, ends: ends.into(), drawn: drawn.into() })
            }
            _ => Err(Error::data("the state's record of the mix is damaged")),
        }
    }
}

/// The mix since its weights were last set, at stream position `anchor`.
struct Stream {
    key: Key,
    anchor: u64,
    ends: Vec<u64>,
    /// Each source's draws before the anchor.
    drawn: Vec<u64>,
}

impl Stream {
    /// Each source's draws before `block`, and the source of each of the block's positions.
    fn block(&self, block: u64) -> (Vec<u64>, Vec<usize>) {
        let (periods, turn) = (block / TOOTH, block % TOOTH);
        let comb = turn * SLIDE % TOOTH;
        let (mut drawn, mut sources) = (self.drawn.clone(), Vec::with_capacity(BLOCK as usize));
        let (mut start, mut teeth_to_start) = (0, floor_sum(turn, TOOTH, SLIDE, 0));
        for (source, &end) in self.ends.iter().enumerate() {
            let teeth_to_end = floor_sum(turn, TOOTH, SLIDE, end);
            drawn[source] += periods * (end - start) + (teeth_to_end - teeth_to_start);
            sources.resize(((end + comb) / TOOTH) as usize, source);
            (start, teeth_to_start) = (end, teeth_to_end);
        }
        self.key.with(0).with(self.anchor).with(block).rng().shuffle(&mut sources);
        (drawn, sources)
    }

    fn since_anchor(&self, position: u64) -> Result<u64> {
        position.checked_sub(self.anchor).ok_or_else(|| {
            Error::config("this epoch began before the mix was given its present weights")
        })
    }

    fn drawn_before(&self, position: u64) -> Result<Vec<u64>> {
        let offset = self.since_anchor(position)?;
        let (mut drawn, sources) = self.block(offset / BLOCK);
        sources[..(offset % BLOCK) as usize].iter().for_each(|&source| drawn[source] += 1);
        Ok(drawn)
    }

    /// Replaces offsets from the anchor by dataset indices.
    fn map(&self, lens: &[u64], firsts: &[u64], offsets: &mut [u64]) {
        let mut shuffles: Vec<Option<(u64, Permutation)>> = vec![None; lens.len()];
        for run in offsets.chunk_by_mut(|a, b| a / BLOCK == b / BLOCK && a < b) {
            let (mut drawn, sources) = self.block(run[0] / BLOCK);
            let mut counted = 0;
            for offset in run {
                let slot = (*offset % BLOCK) as usize;
                sources[counted..slot].iter().for_each(|&source| drawn[source] += 1);
                counted = slot;
                let source = sources[slot];
                let (epoch, position) =
                    (drawn[source] / lens[source], drawn[source] % lens[source]);
                shuffles[source].take_if(|(cached, _)| *cached != epoch);
                let (_, shuffle) = shuffles[source].get_or_insert_with(|| {
                    let key = self.key.with(1).with(source as u64).with(epoch);
                    (epoch, Permutation::keyed(lens[source], key))
                });
                *offset = firsts[source] + shuffle.get(position);
            }
        }
    }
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

impl Sampler for Mixed {
    fn describe(&self) -> String {
        let (sources, lens) = (self.lens.len(), hash_words(self.lens.iter().copied()));
        format!("mixed(sources={sources}, lens={lens:016x}, epoch_len={})", self.epoch_len)
    }

    fn plan(&self, spec: &EpochSpec) -> Result<Plan> {
        check_covers("sources", self.lens.iter().sum(), spec)?;
        if spec.carry.as_ref().is_some_and(Vec::is_empty) {
            let message = "`Mixed` cannot be wrapped in another sampler, because a saved state \
                           would then lose track of its weights";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let stream = self.stream(spec.seed(), spec.carry.as_deref().unwrap_or_default())?;
        self.stream_position(spec.epoch(), self.epoch_len)?;
        let start = self.stream_position(spec.epoch(), 0)?;
        stream.since_anchor(start.saturating_add(spec.resume_position))?;
        let (lens, first_defined) = (self.lens.clone(), stream.anchor.saturating_sub(start));
        let firsts: Vec<u64> =
            lens.iter().scan(0, |next, len| Some(std::mem::replace(next, *next + len))).collect();
        Ok(Plan::from_order(spec, self.epoch_len, move |positions| {
            positions.iter_mut().for_each(|at| *at = start + *at - stream.anchor);
            stream.map(&lens, &firsts, positions);
        })
        .defined_from(first_defined))
    }

    fn carry(&self, Resumed(saved): Resumed<'_>) -> Result<Vec<u64>> {
        let mut stream = match saved {
            Some(state) => self.stream(state.identity.seed, &state.identity.carry)?,
            None => self.stream(0, &[])?,
        };
        if let Some(state) = saved.filter(|_| stream.ends != self.ends) {
            if !self.reweight {
                let message = "cannot resume from this state: the mix's weights differ; if that \
                               is on purpose, use `Mixed::reweight_on_resume`";
                return Err(Error::new(ErrorKind::Mismatch, message));
            }
            let now = self.stream_position(state.cursor.epoch, state.cursor.position)?;
            (stream.drawn, stream.anchor) = (stream.drawn_before(now)?, now);
        }
        Ok([&[stream.anchor], &self.ends[..], &stream.drawn].concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_closed_form_counts_what_the_blocks_hold() {
        let stream = Mixed::new([9; 4], [0.7, 1e-3, 0.0, 0.299]).unwrap().stream(3, &[]).unwrap();
        for block in (0..300).chain(TOOTH - 3..TOOTH + 3) {
            let (mut drawn, sources) = stream.block(block);
            assert_eq!(sources.len() as u64, BLOCK);
            sources.iter().for_each(|&source| drawn[source] += 1);
            assert_eq!(drawn, stream.block(block + 1).0);
        }
    }
}
