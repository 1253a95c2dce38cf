//! Batches of similar lengths under a token budget.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::base::{check_covers, check_positive};
use super::{EpochSpec, Plan, Sampler};
use crate::dataset::hash_words;
use crate::{Error, Result};

/// Lengths are stretched by up to this share before sorting, so that a sample's companions
/// change from epoch to epoch. It costs about half as much in padding.
const JITTER: f64 = 0.03;
const SIZE_IGNORED: &str =
    "batches for which `LengthBuckets` ignored `batch_size`, and kept to its token budget";

/// Batches samples of similar length, so that rows times the longest stays within a budget. The
/// loader's batch size is not used.
///
/// Every sample comes exactly once an epoch. At each step, all ranks get batches of similar
/// cost. Planning an epoch sorts the lengths.
#[derive(Clone)]
pub struct LengthBuckets {
    lengths: Arc<Vec<u32>>,
    lengths_hash: u64,
    token_budget: u64,
    shuffle: bool,
    multiple: u64,
}

impl LengthBuckets {
    /// One length per sample, none above `token_budget`.
    pub fn new(lengths: impl IntoIterator<Item = usize>, token_budget: usize) -> Result<Self> {
        check_positive("token budget", token_budget as u64)?;
        let check = |(index, length): (usize, usize)| {
            u32::try_from(length.max(1)).ok().filter(|_| length <= token_budget).ok_or_else(|| {
                let message = format!(
                    "sample {index} has {length} tokens, more than the budget of {token_budget}: \
                     truncate it or filter it out"
                );
                Error::config(message).with_sample(index as u64)
            })
        };
        let lengths: Arc<Vec<u32>> =
            Arc::new(lengths.into_iter().enumerate().map(check).collect::<Result<_>>()?);
        let lengths_hash = hash_words(lengths.iter().map(|&length| length.into()));
        let token_budget = token_budget as u64;
        Ok(Self { lengths, lengths_hash, token_budget, shuffle: true, multiple: 1 })
    }

    /// Sets whether batches are drawn afresh each epoch; turn it off for evaluation.
    #[must_use]
    pub fn shuffle(self, shuffle: bool) -> Self {
        Self { shuffle, ..self }
    }

    /// Counts each batch's length as rounded up to a multiple, as
    /// [`Padding::multiple_of`](crate::text::Padding::multiple_of) pads it.
    pub fn multiple_of(self, multiple: usize) -> Result<Self> {
        let (multiple, budget) = (multiple as u64, self.token_budget);
        check_positive("multiple", multiple)?;
        let fitting = budget - budget % multiple;
        match self.lengths.iter().position(|&length| u64::from(length) > fitting) {
            Some(index) => Err(Error::config(format!(
                "sample {index} has {} tokens, which padded to a multiple of {multiple} are more than \
                 the budget of {budget}",
                self.lengths[index]
            ))
            .with_sample(index as u64)),
            None => Ok(Self { multiple, ..self }),
        }
    }

    /// Cuts `sorted` greedily into runs that fit the budget.
    fn cut(&self, sorted: &[usize]) -> Vec<Range<usize>> {
        let mut batches = Vec::new();
        let (mut start, mut longest) = (0, 0);
        for (at, &index) in sorted.iter().enumerate() {
            let length = u64::from(self.lengths[index]).next_multiple_of(self.multiple);
            longest = length.max(longest);
            if longest.saturating_mul((at - start + 1) as u64) > self.token_budget {
                batches.push(start..at);
                (start, longest) = (at, length);
            }
        }
        batches.extend((start < sorted.len()).then_some(start..sorted.len()));
        batches
    }
}

/// Makes the number of batches a multiple of `seats`, by halving those that do not fill a step.
/// Where no batch can be halved, empty ones are added.
fn fill_last_step(batches: &mut Vec<Range<usize>>, seats: usize) {
    // The shortest samples come first, and their batches have the most rows to share out.
    let mut spare: Vec<_> = batches.drain(..batches.len() % seats).collect();
    while spare.len() % seats != 0 {
        let widest = (spare.iter_mut().filter(|batch| batch.len() > 1).max_by_key(|b| b.len()))
            .or_else(|| batches.iter_mut().find(|batch| batch.len() > 1));
        let half = widest.map_or(0..0, |batch| {
            let half = batch.start.midpoint(batch.end)..batch.end;
            batch.end = half.start;
            half
        });
        spare.push(half);
    }
    batches.append(&mut spare);
}

impl Sampler for LengthBuckets {
    fn describe(&self) -> String {
        let Self { lengths_hash, token_budget, shuffle, multiple, .. } = self;
        let more = if *multiple > 1 { format!(", multiple_of={multiple}") } else { String::new() };
        format!(
            "buckets(lengths={lengths_hash:016x}, budget={token_budget}, shuffle={shuffle}{more})"
        )
    }

    fn plan(&self, spec: &EpochSpec) -> Result<Plan> {
        check_covers("lengths", self.lengths.len() as u64, spec)?;
        let seats = spec.seats().check()?;
        let mut rng = spec.rng();
        let jitter = if self.shuffle { JITTER } else { 0.0 };
        // Positive floats sort as their bits do.
        let mut keyed: Vec<(u64, usize)> = (self.lengths.iter().enumerate())
            .map(|(at, &len)| ((f64::from(len) * rng.uniform(1.0, 1.0 + jitter)).to_bits(), at))
            .collect();
        keyed.sort_unstable();
        let sorted: Vec<usize> = keyed.into_iter().map(|(_, index)| index).collect();

        let mut batches = self.cut(&sorted);
        fill_last_step(&mut batches, seats.count() as usize);
        batches.sort_by_cached_key(|batch| {
            let longest = sorted[batch.clone()].iter().map(|&index| self.lengths[index]).max();
            u64::from(longest.unwrap_or(0)) * batch.len() as u64
        });
        let mut steps: Vec<_> = batches.chunks_mut(seats.count() as usize).collect();
        if self.shuffle {
            rng.shuffle(&mut steps);
            steps.iter_mut().for_each(|step| rng.shuffle(step));
        }
        let mine: Vec<Vec<usize>> = (0..steps.len() as u64 * seats.accumulation)
            .map(|step| seats.of_step(step))
            .map(|(step, seat)| sorted[steps[step as usize][seat as usize].clone()].to_vec())
            .collect();

        let (len, shortest) = (spec.dataset_len(), sorted.first().copied().unwrap_or(0));
        let flaw = (spec.batch_size() > 1).then_some(SIZE_IGNORED);
        Ok(Plan::from_batches(spec, mine.len() as u64, move |step, batch| {
            let rows = &mine[step as usize];
            batch.flaw = flaw;
            rows.iter().for_each(|&index| batch.push(index as u64, index as u64, true));
            if rows.is_empty() {
                batch.push(shortest as u64, len + seats.of_step(step).1, false);
            }
        })
        .with_layout(seats.layout()))
    }
}

impl fmt::Debug for LengthBuckets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe())
    }
}
