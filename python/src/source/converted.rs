//! A dataset with each sample converted, and all else as it was.

use std::sync::Arc;

use batchline::dataset::{Context, Fetch, Locality, MemoryHint};
use batchline::{BoxError, Dataset};

use crate::sample::Sample;

pub type AnyDataset = Arc<dyn Dataset<Item = Sample>>;

pub fn erase(dataset: impl Dataset<Item: Into<Sample>>) -> AnyDataset {
    Arc::new(Converted(dataset, |item: _| Ok(Into::<Sample>::into(item))))
}

pub struct Converted<D, F>(pub D, pub F);

impl<D: Dataset, Item: 'static, F> Dataset for Converted<D, F>
where
    F: Fn(D::Item) -> Result<Item, BoxError> + Send + Sync + 'static,
{
    type Item = Item;

    fn len(&self) -> u64 {
        self.0.len()
    }

    fn get(&self, index: u64) -> Result<Item, BoxError> {
        self.1(self.0.get(index)?)
    }

    fn get_with(&self, index: u64, context: &mut Context) -> Result<Item, BoxError> {
        self.1(self.0.get_with(index, context)?)
    }

    fn fetch(&self, indices: &[u64]) -> Option<Fetch> {
        self.0.fetch(indices)
    }

    fn fingerprint(&self) -> Option<u64> {
        self.0.fingerprint()
    }

    fn digest(&self) -> Option<u64> {
        self.0.digest()
    }

    fn name(&self, index: u64) -> Option<String> {
        self.0.name(index)
    }

    fn memory_hints(&self, indices: &[u64], hints: &mut Vec<MemoryHint>) {
        self.0.memory_hints(indices, hints);
    }

    fn locality(&self) -> Locality {
        self.0.locality()
    }
}
