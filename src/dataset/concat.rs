//! Datasets end to end.

use std::fmt;
use std::sync::Arc;

use super::base::joint_digest;
use super::parts::{fetch_by_part, hints_by_part};
use super::{Context, Dataset, Fetch, IntoDataset, Locality, MemoryHint, hash_words, out_of_range};
use crate::{BoxError, Result};

/// Several datasets with one item type, as one.
///
/// To draw from the parts by weight, give [`lens`](Self::lens) to the
/// [`Mixed`](crate::sampler::Mixed) sampler.
pub struct Concat<Item> {
    parts: Vec<Arc<dyn Dataset<Item = Item>>>,
    ends: Vec<u64>,
}

impl<Item: 'static> Concat<Item> {
    /// The given datasets, in order.
    pub fn new(parts: impl IntoIterator<Item = impl IntoDataset<Item = Item>>) -> Self {
        parts.into_iter().fold(Self { parts: Vec::new(), ends: Vec::new() }, Self::chain)
    }

    /// Appends a dataset, which may be of another type than the others.
    #[must_use]
    pub fn chain(mut self, part: impl IntoDataset<Item = Item>) -> Self {
        let part = part.into_dataset();
        self.ends.push(self.len().saturating_add(part.len()));
        self.parts.push(Arc::new(part));
        self
    }

    /// Each part's length.
    pub fn lens(&self) -> Vec<u64> {
        self.parts.iter().map(Dataset::len).collect()
    }

    /// The part that holds the sample at `index`, and its index there.
    pub fn locate(&self, index: u64) -> Result<(usize, u64)> {
        let part = self.ends.partition_point(|&end| end <= index);
        if part == self.ends.len() {
            return Err(out_of_range(index, self.len()));
        }
        Ok((part, index - part.checked_sub(1).map_or(0, |before| self.ends[before])))
    }
}

impl<Item: 'static> Dataset for Concat<Item> {
    type Item = Item;

    fn len(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    fn get(&self, index: u64) -> Result<Item, BoxError> {
        let (part, index) = self.locate(index)?;
        self.parts[part].get(index)
    }

    fn get_with(&self, index: u64, context: &mut Context) -> Result<Item, BoxError> {
        let (part, index) = self.locate(index)?;
        self.parts[part].get_with(index, context)
    }

    fn fetch(&self, indices: &[u64]) -> Option<Fetch> {
        fetch_by_part(
            indices,
            |index| self.locate(index).ok(),
            |part, own| self.parts[part].fetch(own),
        )
    }

    fn memory_hints(&self, indices: &[u64], hints: &mut Vec<MemoryHint>) {
        hints_by_part(
            indices,
            |index| self.locate(index).ok(),
            hints,
            |part, own, hints| {
                self.parts[part].memory_hints(own, hints);
            },
        );
    }

    fn locality(&self) -> Locality {
        let starts = [0].iter().chain(&self.ends);
        let parts = self.parts.iter().zip(starts.zip(&self.ends)).map(|(part, (&start, &end))| {
            part.locality().through(move |index| index.clamp(start, end) - start)
        });
        parts.fold(Locality::default(), Locality::with)
    }

    fn can_defer_drop(&self) -> bool {
        self.parts.iter().all(|part| part.can_defer_drop())
    }

    fn fingerprint(&self) -> Option<u64> {
        let parts = self.parts.iter();
        Some(hash_words(parts.flat_map(|part| [part.len(), part.fingerprint().unwrap_or(0)])))
    }

    fn digest(&self) -> Option<u64> {
        joint_digest(&Vec::from_iter(self.parts.iter().map(|part| part.digest())))
    }

    fn name(&self, index: u64) -> Option<String> {
        let (part, index) = self.locate(index).ok()?;
        self.parts[part].name(index).or_else(|| Some(format!("number {index} of part {part}")))
    }
}

impl<Item> Clone for Concat<Item> {
    fn clone(&self) -> Self {
        Self { parts: self.parts.clone(), ends: self.ends.clone() }
    }
}

impl<Item: 'static> fmt::Debug for Concat<Item> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Concat").field("lens", &self.lens()).finish()
    }
}
