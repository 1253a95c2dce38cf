//! A `Vec` as a dataset.

use std::sync::Arc;

use super::{Dataset, MemoryHint, out_of_range};
use crate::BoxError;

/// A [`Dataset`], or a `Vec` of samples.
///
/// `Vec` is not itself a `Dataset`, because the trait's `get` would then hide the slice's `get`
/// on every vector in your program.
pub trait IntoDataset {
    /// One sample.
    type Item: 'static;
    /// The dataset that this becomes.
    type Dataset: Dataset<Item = Self::Item>;

    /// Converts, without copying any sample.
    fn into_dataset(self) -> Self::Dataset;
}

impl<D: Dataset> IntoDataset for D {
    type Item = D::Item;
    type Dataset = D;

    fn into_dataset(self) -> D {
        self
    }
}

impl<T: Clone + Send + Sync + 'static> IntoDataset for Vec<T> {
    type Item = T;
    type Dataset = InMemory<T>;

    fn into_dataset(self) -> InMemory<T> {
        InMemory(Arc::new(self))
    }
}

/// A `Vec` as a dataset; `get` clones the sample. Clones of the dataset share the vector.
#[derive(Clone, Debug)]
pub struct InMemory<T>(Arc<Vec<T>>);

impl<T: Clone + Send + Sync + 'static> Dataset for InMemory<T> {
    type Item = T;

    fn len(&self) -> u64 {
        self.0.len() as u64
    }

    #[inline]
    fn get(&self, index: u64) -> Result<T, BoxError> {
        match usize::try_from(index).ok().and_then(|index| self.0.get(index)) {
            Some(item) => Ok(item.clone()),
            None => Err(out_of_range(index, self.len()).into()),
        }
    }

    fn memory_hints(&self, indices: &[u64], hints: &mut Vec<MemoryHint>) {
        let sample = |index| self.0.get(index as usize).map(std::slice::from_ref);
        hints
            .extend(indices.iter().map(|&index| MemoryHint::of(sample(index).unwrap_or_default())));
    }

    fn can_defer_drop(&self) -> bool {
        !std::mem::needs_drop::<T>()
    }
}
