//! Mixing datasets by weight.
//!
//! The mix is one endless stream, which epochs cut into lengths. It is made of the
//! [`comb`]'s blocks.

use super::base::check_covers;
use super::carry::OtherSettings;
use super::comb::{self, BLOCK, LINE};
use super::weighted::normalize;
use super::{EpochSpec, Plan, Sampler};
use crate::dataset::hash_words;
use crate::rng::{Key, Permutation, Purpose};
use crate::{Error, ErrorKind, Result};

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
        Ok(Self { ends: comb::ends_of(&shares), lens, epoch_len, reweight: false })
    }

    /// Sets the number of draws in an epoch, over all ranks; by default the dataset's length.
    #[must_use]
    pub fn epoch_len(self, epoch_len: u64) -> Self {
        Self { epoch_len, ..self }
    }

    /// Sets whether a state that was saved under other weights is accepted. Each source then
    /// goes on from where it was.
    ///
    /// The new weights apply from the saved batch on. Inside a sampler that builds a [`Plan`] of
    /// its own from the mix's, they apply from the next epoch, since only that sampler knows
    /// which draws it has used.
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
                    && !self.draws_from_nothing(ends)
                    && drawn.iter().all(|&count| count <= anchor) =>
            {
                Ok(Stream { key, anchor, ends: ends.into(), drawn: drawn.into() })
            }
            _ => Err(Error::data("the state's record of the mix is damaged")),
        }
    }

    fn draws_from_nothing(&self, ends: &[u64]) -> bool {
        let starts = [&0].into_iter().chain(ends);
        self.lens.iter().zip(starts.zip(ends)).any(|(&len, (start, end))| len == 0 && start < end)
    }

    /// The record to plan from, given the saved words that start with this mix's own.
    fn go_on_from(&self, saved: &[u64], rule: OtherSettings, spec: &EpochSpec) -> Result<Vec<u64>> {
        let sources = self.lens.len();
        let is_own = saved.get(1..=sources) == Some(&self.ends);
        let saved = match rule {
            OtherSettings::Ignore if !is_own => &[],
            _ => saved.get(..=2 * sources).unwrap_or(saved),
        };
        let mut stream = self.stream(spec.seed(), saved)?;
        if stream.ends != self.ends && rule == OtherSettings::TakeOver {
            if !self.reweight {
                let message = "cannot resume from this state: the mix's weights differ; if that \
                               is on purpose, use `Mixed::reweight_on_resume`";
                return Err(Error::new(ErrorKind::Mismatch, message));
            }
            let anchor = self.stream_position(spec.epoch(), spec.resume_position)?;
            let drawn = stream.drawn_before(anchor)?;
            stream = Stream { anchor, ends: self.ends.clone(), drawn, ..stream };
        }
        Ok([&[stream.anchor], &stream.ends[..], &stream.drawn].concat())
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
        let (mut drawn, key) = (self.drawn.clone(), self.key.with(0).with(self.anchor));
        let sources = comb::block(&self.ends, block, key, &mut drawn);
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

impl Sampler for Mixed {
    fn describe(&self) -> String {
        let (sources, lens) = (self.lens.len(), hash_words(self.lens.iter().copied()));
        format!("mixed(sources={sources}, lens={lens:016x}, epoch_len={})", self.epoch_len)
    }

    fn plan(&self, spec: &EpochSpec) -> Result<Plan> {
        check_covers("sources", self.lens.iter().sum(), spec)?;
        let record = spec.carry.as_ref().map_or(Ok(Vec::new()), |carry| {
            let settings = [&[spec.seed(), self.epoch_len], &self.lens[..], &self.ends].concat();
            carry.record(hash_words(settings), |saved, rule| self.go_on_from(saved, rule, spec))
        })?;
        let stream = self.stream(spec.seed(), &record)?;
        self.stream_position(spec.epoch(), self.epoch_len)?;
        let start = self.stream_position(spec.epoch(), 0)?;
        stream.since_anchor(start.saturating_add(spec.resume_position))?;
        let (lens, first_defined) = (self.lens.clone(), stream.anchor.saturating_sub(start));
        let firsts: Vec<u64> =
            lens.iter().scan(0, |next, len| Some(std::mem::replace(next, *next + len))).collect();
        Ok(Plan::from_order(spec, self.epoch_len, move |positions| {
            positions.iter_mut().for_each(|at| *at = (start + *at).saturating_sub(stream.anchor));
            stream.map(&lens, &firsts, positions);
        })
        .defined_from(first_defined))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sampler::comb::TOOTH;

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
