//! From samples to a batch's payload.

use std::any::Any;
use std::fmt;
use std::mem::{needs_drop, take};

use super::pool::Lease;
use super::{Array, Element};
use crate::dataset::Context;
use crate::{BoxError, Error, KeyedRng, Result};

/// Turns the samples of one batch into its payload, on a loader actor.
///
/// Any `Fn(Vec<Item>) -> Output` is a collator. Implement the trait to write into pooled arrays,
/// or to fail.
pub trait Collator<Item>: Send + Sync + 'static {
    /// The payload.
    type Output: Send + 'static;

    /// Builds one payload, reading each row once.
    fn collate(&self, rows: &mut Rows<'_, Item>) -> Result<Self::Output, BoxError>;

    /// Checks the settings when the loader is built.
    fn check(&self) -> Result<()> {
        Ok(())
    }
}

/// The default collator: a batch is a `Vec` of its samples.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Collect;

impl<Item: Send + 'static> Collator<Item> for Collect {
    type Output = Vec<Item>;

    fn collate(&self, rows: &mut Rows<'_, Item>) -> Result<Vec<Item>, BoxError> {
        let used = rows.source.used_payload().and_then(|payload| payload.downcast().ok());
        let mut used: Vec<Item> = used.map_or_else(Vec::new, |items| *items);
        // Samples that own nothing are written over.
        let mut items = if needs_drop::<Item>() { Vec::new() } else { take(&mut used) };
        items.clear();
        items.reserve_exact(rows.len());
        // The trainer may have grown it.
        items.shrink_to(2 * rows.len());
        for row in 0..rows.len() {
            // Freeing one sample for each that is made keeps the allocator on its fastest path.
            // Inside the row, a panic in `Drop` would count as a bad sample.
            used.truncate(used.len().saturating_sub(1));
            rows.source.write(row, None, &mut |item, _| {
                items.push(item);
                Ok(())
            })?;
        }
        Ok(items)
    }
}

impl<Item, Output, F> Collator<Item> for F
where
    F: Fn(Vec<Item>) -> Output + Send + Sync + 'static,
    Output: Send + 'static,
{
    type Output = Output;

    fn collate(&self, rows: &mut Rows<'_, Item>) -> Result<Output, BoxError> {
        Ok(self(rows.collect()?))
    }
}

pub(crate) type WriteRow<'a, Item> = dyn FnMut(Item, &mut Context) -> Result<(), BoxError> + 'a;

/// The loader actor's side of [`Rows`].
pub(crate) trait RowSource<Item> {
    fn indices(&self) -> &[u64];
    fn valid(&self) -> &[bool];
    fn reference(&self) -> Option<u64>;
    fn rng(&mut self) -> &mut KeyedRng;
    fn lease(&mut self, bytes: usize) -> Result<Lease>;
    /// The payload of an earlier batch, if one has come back.
    fn used_payload(&mut self) -> Option<Box<dyn Any + Send>>;
    /// Passes `loaded`, or else the row's own sample, to `write`, then stand-ins while that fails.
    fn write(
        &mut self,
        row: usize,
        loaded: Option<Item>,
        write: &mut WriteRow<'_, Item>,
    ) -> Result<()>;
}

/// The samples of one batch, loaded as a [`Collator`] asks for them, and memory to put them in.
///
/// When a closure given to a method here fails, the fault is that row's sample. If the loader
/// may skip bad samples, the closure is called again for the same row with a stand-in, so it
/// must then overwrite all that it wrote before.
pub struct Rows<'a, Item> {
    pub(crate) source: &'a mut dyn RowSource<Item>,
}

impl<Item> Rows<'_, Item> {
    /// The number of rows, at least 1.
    #[expect(clippy::len_without_is_empty, reason = "no batch is empty")]
    pub fn len(&self) -> usize {
        self.source.indices().len()
    }

    /// The dataset index that the sampler chose for each row.
    pub fn indices(&self) -> &[u64] {
        self.source.indices()
    }

    /// Whether each row counts. A row not read yet may still turn invalid.
    pub fn valid(&self) -> &[bool] {
        self.source.valid()
    }

    /// The index of the group's reference sample, under the group sampler.
    pub fn reference(&self) -> Option<u64> {
        self.source.reference()
    }

    /// A generator for the batch as a whole, as MixUp needs.
    pub fn rng(&mut self) -> &mut KeyedRng {
        self.source.rng()
    }

    /// A pooled array of zeros, pinned if the loader prefetches to a device that wants that. It
    /// may wait for the loader's memory limit.
    pub fn zeros<T: Element>(&mut self, shape: &[usize]) -> Result<Array<T>> {
        let mut array = self.recycled(shape)?;
        array.fill(T::default());
        Ok(array)
    }

    /// [`zeros`](Self::zeros) without the zeroing: the array holds bytes of an earlier batch,
    /// and you must overwrite every element.
    pub fn recycled<T: Element>(&mut self, shape: &[usize]) -> Result<Array<T>> {
        Array::new(shape, |bytes| self.source.lease(bytes))
    }

    /// Loads each sample in turn and hands it to `write` with its row number.
    pub fn for_each(
        &mut self,
        mut write: impl FnMut(usize, Item, &mut Context) -> Result<(), BoxError>,
    ) -> Result<()> {
        (0..self.len()).try_for_each(|row| {
            self.source.write(row, None, &mut |item, context| write(row, item, context))
        })
    }

    /// Loads each sample in turn and collects what `convert` makes of it.
    pub fn map<U>(
        &mut self,
        mut convert: impl FnMut(Item, &mut Context) -> Result<U, BoxError>,
    ) -> Result<Vec<U>> {
        let mut converted = Vec::with_capacity(self.len());
        self.for_each(|_, item, context| {
            converted.push(convert(item, context)?);
            Ok(())
        })?;
        Ok(converted)
    }

    /// Loads all the samples, for a collator that must see them before it knows its shapes.
    pub fn collect(&mut self) -> Result<Vec<Item>> {
        self.map(|item, _| Ok(item))
    }

    /// Hands `item`, which [`collect`](Self::collect) gave for `row`, to `write`.
    pub fn write(
        &mut self,
        row: usize,
        item: Item,
        mut write: impl FnMut(Item, &mut Context) -> Result<(), BoxError>,
    ) -> Result<()> {
        if row >= self.len() {
            return Err(Error::config(format!("no row {row} in a batch of {}", self.len())));
        }
        self.source.write(row, Some(item), &mut write)
    }
}

impl<Item> fmt::Debug for Rows<'_, Item> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").field("indices", &self.indices()).finish_non_exhaustive()
    }
}
