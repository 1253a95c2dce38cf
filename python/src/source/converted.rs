//! A dataset with each sample converted, and all else as it was.

use batchline::dataset::{Context, Fetch, Locality, MemoryHint};
use batchline::{BoxError, Dataset};

pub fn converted<D: Dataset, Item: 'static>(
    dataset: D,
    convert: impl Fn(D::Item) -> Result<Item, BoxError> + Send + Sync + 'static,
) -> impl Dataset<Item = Item> {
    Reread(dataset, move |dataset: &D, index, context: Option<&mut Context>| match context {
        Some(context) => convert(dataset.get_with(index, context)?),
        None => convert(dataset.get(index)?),
    })
}

/// A dataset, and the function that takes the place of its `get` and `get_with`.
pub struct Reread<D, F>(pub D, pub F);

impl<D: Dataset, Item: 'static, F> Dataset for Reread<D, F>
where
    F: Fn(&D, u64, Option<&mut Context>) -> Result<Item, BoxError> + Send + Sync + 'static,
{
    type Item = Item;

    fn len(&self) -> u64 {
        self.0.len()
    }

    fn get(&self, index: u64) -> Result<Item, BoxError> {
        self.1(&self.0, index, None)
    }

    fn get_with(&self, index: u64, context: &mut Context) -> Result<Item, BoxError> {
        self.1(&self.0, index, Some(context))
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
