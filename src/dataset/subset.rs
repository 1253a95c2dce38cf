//! A part of a dataset.

use std::ops::Range;
use std::sync::Arc;

use super::{Context, Dataset, Fetch, IntoDataset, Locality, MemoryHint, hash_words, out_of_range};
use crate::rng::{Key, Permutation, Purpose};
use crate::{BoxError, Error, Result};

#[derive(Clone, Debug)]
enum Selection {
    /// A range of the dataset, or of a shuffle of it.
    Range(Range<u64>, Option<(u64, Permutation)>),
    List(Arc<Vec<u64>>),
}

/// Some samples of a dataset, numbered from 0.
#[derive(Debug)]
pub struct Subset<D> {
    dataset: Arc<D>,
    selection: Selection,
}

impl<D: Dataset> Subset<D> {
    /// The samples at `indices`, in that order.
    pub fn new(
        dataset: impl IntoDataset<Dataset = D>,
        indices: impl IntoIterator<Item = u64>,
    ) -> Result<Self> {
        let (dataset, indices) = (dataset.into_dataset(), Vec::from_iter(indices));
        if let Some(&index) = indices.iter().find(|&&index| index >= dataset.len()) {
            return Err(out_of_range(index, dataset.len()));
        }
        Ok(Self { dataset: Arc::new(dataset), selection: Selection::List(Arc::new(indices)) })
    }

    /// The samples in `range`.
    pub fn range(dataset: impl IntoDataset<Dataset = D>, range: Range<u64>) -> Result<Self> {
        let dataset = dataset.into_dataset();
        if range.start > range.end || range.end > dataset.len() {
            let len = dataset.len();
            return Err(Error::config(format!("{range:?} is no range of {len} samples")));
        }
        Ok(Self { dataset: Arc::new(dataset), selection: Selection::Range(range, None) })
    }

    /// Splits at random into a training part and a held-out part, in constant memory. The second
    /// has the share `held_out` of the samples, rounded. The same seed gives the same split.
    pub fn split(
        dataset: impl IntoDataset<Dataset = D>,
        held_out: f64,
        seed: u64,
    ) -> Result<(Self, Self)> {
        if !(0.0..=1.0).contains(&held_out) {
            return Err(Error::config(format!("the held-out share is {held_out}, not 0 to 1")));
        }
        let dataset = Arc::new(dataset.into_dataset());
        let len = dataset.len();
        let cut = len.saturating_sub((len as f64 * held_out).round() as u64);
        let shuffle = Some((seed, Permutation::keyed(len, Key::new(Purpose::Split, seed))));
        let part = |range| Self {
            dataset: Arc::clone(&dataset),
            selection: Selection::Range(range, shuffle.clone()),
        };
        Ok((part(0..cut), part(cut..len)))
    }

    /// The whole dataset.
    pub fn inner(&self) -> &D {
        &self.dataset
    }

    /// The index in the whole dataset of the sample at `index`.
    pub fn inner_index(&self, index: u64) -> Result<u64> {
        if index >= self.len() {
            return Err(out_of_range(index, self.len()));
        }
        Ok(match &self.selection {
            Selection::Range(range, None) => range.start + index,
            Selection::Range(range, Some((_, shuffle))) => shuffle.get(range.start + index),
            Selection::List(indices) => indices[index as usize],
        })
    }

    fn inner_indices(&self, indices: &[u64]) -> Option<Vec<u64>> {
        indices.iter().map(|&index| self.inner_index(index).ok()).collect()
    }
}

impl<D: Dataset> Dataset for Subset<D> {
    type Item = D::Item;

    fn len(&self) -> u64 {
        match &self.selection {
            Selection::Range(range, _) => range.end - range.start,
            Selection::List(indices) => indices.len() as u64,
        }
    }

    fn get(&self, index: u64) -> Result<D::Item, BoxError> {
        self.dataset.get(self.inner_index(index)?)
    }

    fn get_with(&self, index: u64, context: &mut Context) -> Result<D::Item, BoxError> {
        self.dataset.get_with(self.inner_index(index)?, context)
    }

    fn fetch(&self, indices: &[u64]) -> Option<Fetch> {
        self.dataset.fetch(&self.inner_indices(indices)?)
    }

    fn memory_hints(&self, indices: &[u64], hints: &mut Vec<MemoryHint>) {
        if let Some(indices) = self.inner_indices(indices) {
            self.dataset.memory_hints(&indices, hints);
        }
    }

    fn locality(&self) -> Locality {
        let whole = self.dataset.locality();
        match self.selection.clone() {
            Selection::Range(Range { start, end }, None) => {
                whole.through(move |index| start.saturating_add(index).min(end))
            }
            Selection::List(indices) if indices.is_sorted() => {
                let end = indices.last().map_or(0, |last| last + 1);
                whole.through(move |index| indices.get(index as usize).copied().unwrap_or(end))
            }
            _ => whole.scattered(),
        }
    }

    fn can_defer_drop(&self) -> bool {
        self.dataset.can_defer_drop()
    }

    fn fingerprint(&self) -> Option<u64> {
        let whole = [self.dataset.len(), self.dataset.fingerprint().unwrap_or(0)].into_iter();
        Some(match &self.selection {
            Selection::Range(range, shuffle) => {
                let seed = shuffle.as_ref().map(|(seed, _)| *seed);
                hash_words(whole.chain([0, range.start, range.end]).chain(seed))
            }
            Selection::List(indices) => hash_words(whole.chain([1]).chain(indices.iter().copied())),
        })
    }

    fn digest(&self) -> Option<u64> {
        self.dataset.digest()
    }

    fn name(&self, index: u64) -> Option<String> {
        let inner = self.inner_index(index).ok()?;
        self.dataset.name(inner).or_else(|| Some(format!("number {inner} of the whole dataset")))
    }
}

impl<D> Clone for Subset<D> {
    fn clone(&self) -> Self {
        Self { dataset: Arc::clone(&self.dataset), selection: self.selection.clone() }
    }
}
