//! A dataset and its `map` steps, with their types hidden.

use std::sync::Arc;

use super::monitor::{Activity, Stage};
use crate::batch::WriteRow;
use crate::dataset::{Context, Fetch, MemoryHint};
use crate::{BoxError, Dataset};

/// What the actors need of a dataset, whatever its items are.
pub(super) trait Catalog: Send + Sync {
    fn len(&self) -> u64;
    fn fingerprint(&self) -> Option<u64>;
    fn digest(&self) -> Option<u64>;
    fn fetch(&self, indices: &[u64]) -> Option<Fetch>;
    fn places(&self, indices: &[u64], found: &mut Vec<MemoryHint>);
    /// The sample as a message should call it.
    fn describe(&self, index: u64) -> String;
}

impl<D: Dataset> Catalog for D {
    fn len(&self) -> u64 {
        Dataset::len(self)
    }

    fn fingerprint(&self) -> Option<u64> {
        Dataset::fingerprint(self)
    }

    fn digest(&self) -> Option<u64> {
        Dataset::digest(self)
    }

    fn fetch(&self, indices: &[u64]) -> Option<Fetch> {
        Dataset::fetch(self, indices)
    }

    fn places(&self, indices: &[u64], found: &mut Vec<MemoryHint>) {
        Dataset::memory_hints(self, indices, found);
    }

    fn describe(&self, index: u64) -> String {
        crate::dataset::describe_sample(self, index)
    }
}

/// Loads the sample that the context names, noting each stage that it enters, and passes it on.
/// Returning it instead would copy a large sample once for every layer.
pub(super) type Load<Item> = Arc<LoadFn<Item>>;

/// The third argument runs just before the sample is passed on.
type LoadFn<Item> = dyn Fn(
        &mut Context,
        &Activity,
        &dyn Fn(&mut Context),
        &mut WriteRow<'_, Item>,
    ) -> Result<(), BoxError>
    + Send
    + Sync;

pub(super) fn from_dataset<D: Dataset>(dataset: Arc<D>) -> Load<D::Item> {
    Arc::new(move |context, activity, before_next, next| {
        activity.enter(Stage::Get);
        let item = dataset.get_with(context.index, context)?;
        before_next(context);
        next(item, context)
    })
}

pub(super) fn then_map<Item: 'static, Mapped>(
    load: Load<Item>,
    map: impl Fn(Item, &mut Context) -> Result<Mapped, BoxError> + Send + Sync + 'static,
) -> Load<Mapped> {
    Arc::new(move |context, activity, before_next, next| {
        load(context, activity, &|_| activity.enter(Stage::Map), &mut |item, context| {
            let mapped = map(item, context)?;
            before_next(context);
            next(mapped, context)
        })
    })
}
