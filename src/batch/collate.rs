//! From samples to a batch's payload.

use super::array::Array;
use super::element::Element;
use super::rows::Rows;
use crate::{BoxError, Result};

/// Turns the samples of one batch into its payload, on a worker.
///
/// Any `Fn(Vec<Item>) -> Output` is a collator, and so is a tuple of collators, for samples that
/// are tuples. Implement the trait to write into pooled arrays, or to fail. One that wraps another
/// should forward [`check`](Self::check) too.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot collate samples of type `{Item}`",
    label = "this collator does not fit the samples",
    note = "use `map` to turn each sample into what the collator takes; a tuple of collators \
            takes tuples of the same length, and a function takes a `Vec` of samples"
)]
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

#[diagnostic::do_not_recommend]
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

/// A closure that reads the rows itself.
pub(crate) struct FromRows<F>(pub(crate) F);

#[diagnostic::do_not_recommend]
impl<Item, Output: Send + 'static, F> Collator<Item> for FromRows<F>
where
    F: Fn(&mut Rows<'_, Item>) -> Result<Output, BoxError> + Send + Sync + 'static,
{
    type Output = Output;

    fn collate(&self, rows: &mut Rows<'_, Item>) -> Result<Output, BoxError> {
        (self.0)(rows)
    }
}

/// A collator, then a closure on its payload.
pub(crate) struct MapBatch<C, F>(pub(crate) C, pub(crate) F);

#[diagnostic::do_not_recommend]
impl<Item, C: Collator<Item>, Output: Send + 'static, F> Collator<Item> for MapBatch<C, F>
where
    F: Fn(C::Output, &mut Rows<'_, Item>) -> Result<Output, BoxError> + Send + Sync + 'static,
{
    type Output = Output;

    fn collate(&self, rows: &mut Rows<'_, Item>) -> Result<Output, BoxError> {
        (self.1)(self.0.collate(rows)?, rows)
    }

    fn check(&self) -> Result<()> {
        self.0.check()
    }
}

/// The default collator: a batch is a `Vec` of its samples.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Collect;

impl Collect {
    /// The collator, for a part of a tuple.
    pub fn new() -> Self {
        Self
    }
}

impl<Item: Send + 'static> Collator<Item> for Collect {
    type Output = Vec<Item>;

    fn collate(&self, rows: &mut Rows<'_, Item>) -> Result<Vec<Item>, BoxError> {
        let (mut items, mut used) = rows.assembler.returns().reuse(rows.len());
        if rows.is_worth_sharing() {
            return Ok(rows.map_shared(|item| item)?);
        }
        for row in 0..rows.len() {
            // Freeing one sample for each that is made keeps the allocator on its fastest path.
            // Inside the row, a panic in `Drop` would count as a bad sample.
            used.truncate(used.len().saturating_sub(1));
            rows.writer(row).write(None, |item, _| {
                items.push(item);
                Ok(())
            })?;
        }
        Ok(items)
    }
}

/// Collates numbers, such as labels, into an array of shape `[rows]`, and arrays of `N` numbers
/// into one of shape `[rows, N]`.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Stack;

impl Stack {
    /// The collator.
    pub fn new() -> Self {
        Self
    }
}

impl<T: Element> Collator<T> for Stack {
    type Output = Array<T>;

    fn collate(&self, rows: &mut Rows<'_, T>) -> Result<Array<T>, BoxError> {
        let mut array = rows.recycled(&[rows.len()])?;
        rows.fill(array.iter_mut(), |slot, value, _| {
            **slot = value;
            Ok(())
        })?;
        Ok(array)
    }
}

impl<T: Element, const N: usize> Collator<[T; N]> for Stack {
    type Output = Array<T>;

    fn collate(&self, rows: &mut Rows<'_, [T; N]>) -> Result<Array<T>, BoxError> {
        let mut array = rows.recycled(&[rows.len(), N])?;
        rows.fill(array.rows_mut(), |row, values, _| {
            row.copy_from_slice(&values);
            Ok(())
        })?;
        Ok(array)
    }
}
