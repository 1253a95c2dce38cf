//! A loader as burn's `DataLoader`, and arrays as its tensor data.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use burn_core::data::dataloader::{DataLoader, DataLoaderIterator, Progress};
use burn_core::data::dataset::DatasetError;
use burn_core::tensor::{AllocationProperty, Bytes, DType as BurnType, Device, TensorData};

use crate::batch::{DType, Element};
use crate::loader::{Batches, Builder, Recipe};
use crate::sys::park::block_on;
use crate::{Array, Collator, Error, Loader, Result};

/// The array as burn's tensor data, with no copy. It returns to its pool when burn is done.
impl<T: Element> From<Array<T>> for TensorData {
    fn from(array: Array<T>) -> Self {
        struct Owner<T: Element>(Array<T>);

        impl<T: Element> AsRef<[u8]> for Owner<T> {
            fn as_ref(&self) -> &[u8] {
                self.0.as_bytes()
            }
        }

        let dtype = match T::DTYPE {
            DType::U8 => BurnType::U8,
            DType::I8 => BurnType::I8,
            DType::U16 => BurnType::U16,
            DType::I16 => BurnType::I16,
            DType::U32 => BurnType::U32,
            DType::I32 => BurnType::I32,
            DType::U64 => BurnType::U64,
            DType::I64 => BurnType::I64,
            DType::F32 => BurnType::F32,
            DType::F64 => BurnType::F64,
            DType::F16 => BurnType::F16,
            DType::BF16 => BurnType::BF16,
        };
        let shape = array.shape().to_vec();
        let bytes = bytes::Bytes::from_owner(Owner(array));
        Self::from_bytes(Bytes::from_shared(bytes, AllocationProperty::Native), shape, dtype)
    }
}

/// A recipe and its conversion to `O`, with the payload's type hidden.
trait Source<O>: Send + Sync {
    fn rows(&self, epoch: u64) -> Result<u64>;
    fn sliced(&self, epoch: u64, rows: Range<u64>) -> Result<Arc<dyn Source<O>>>;
    fn start(&self, epoch: u64, device: Device) -> Result<Loader<O>>;
}

struct Converted<T, F> {
    recipe: Recipe<T>,
    convert: Arc<F>,
}

impl<T: 'static, O: Send + 'static, F> Source<O> for Converted<T, F>
where
    F: Fn(T, &[bool], &Device) -> O + Send + Sync + 'static,
{
    fn rows(&self, epoch: u64) -> Result<u64> {
        self.recipe.rows(epoch)
    }

    fn sliced(&self, epoch: u64, rows: Range<u64>) -> Result<Arc<dyn Source<O>>> {
        let recipe = self.recipe.starting_at(epoch).sliced(rows)?;
        Ok(Arc::new(Self { recipe, convert: Arc::clone(&self.convert) }))
    }

    fn start(&self, epoch: u64, device: Device) -> Result<Loader<O>> {
        let convert = Arc::clone(&self.convert);
        (self.recipe.starting_at(epoch))
            .start_converting(move |payload, valid| convert(payload, valid, &device))
    }
}

/// A loader for burn's trainer, with batches of `O`.
///
/// Each `iter()` is a pass over the next epoch. `slice` takes a range of positions in each
/// epoch's shuffled order. What `slice` and `to_device` return counts its own epochs, from where
/// this loader stands. No thread starts before the first `iter()`.
pub struct BurnLoader<O> {
    /// burn's `slice` cannot fail, so an error waits here for `iter()`.
    source: Result<Arc<dyn Source<O>>>,
    device: Option<Device>,
    turn: Mutex<Turn<O>>,
}

struct Turn<O> {
    next_epoch: u64,
    /// A loader that is already prefetching that epoch.
    running: Option<Loader<O>>,
}

impl<O: Send + 'static> BurnLoader<O> {
    /// Finishes `builder`. Ahead of the trainer, on the prefetch thread, `to_batch` makes burn's
    /// batch of each payload, its validity mask and the device that the trainer has asked for.
    pub fn new<Item: 'static, C: Collator<Item>>(
        builder: Builder<Item, C>,
        to_batch: impl Fn(C::Output, &[bool], &Device) -> O + Send + Sync + 'static,
    ) -> Result<Self> {
        let recipe = builder.into_recipe()?;
        let epoch = recipe.first_epoch();
        if recipe.rows(epoch)? != recipe.starting_at(epoch).rows(epoch)? {
            let message = "burn's trainer cannot resume inside an epoch; use `starting_epoch`";
            return Err(Error::config(message));
        }
        let source = Arc::new(Converted { recipe, convert: Arc::new(to_batch) });
        Ok(Self::idle(Ok(source), None, epoch))
    }

    /// Makes the first `iter()` a pass over `epoch`, counted from 0. After burn's
    /// `checkpoint(n)`, that is `n`.
    #[must_use]
    pub fn starting_epoch(self, epoch: u64) -> Self {
        Self::idle(self.source, self.device, epoch)
    }

    fn idle(source: Result<Arc<dyn Source<O>>>, device: Option<Device>, epoch: u64) -> Self {
        Self { source, device, turn: Mutex::new(Turn { next_epoch: epoch, running: None }) }
    }

    fn begin(&self, epoch: u64, running: Option<Loader<O>>) -> Result<(Batches<O>, u64)> {
        let source = self.source.clone()?;
        let start = || source.start(epoch, self.device.clone().unwrap_or_default());
        let loader = running.map_or_else(start, Ok)?;
        Ok((loader.into_batches().until_epoch(epoch.saturating_add(1)), source.rows(epoch)?))
    }
}

impl<O> BurnLoader<O> {
    fn turn(&self) -> MutexGuard<'_, Turn<O>> {
        self.turn.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<O: Send + 'static> DataLoader<O> for BurnLoader<O> {
    fn iter<'a>(&'a self) -> Box<dyn DataLoaderIterator<O> + 'a> {
        let mut turn = self.turn();
        let (epoch, running) = (turn.next_epoch, turn.running.take());
        turn.next_epoch = epoch.saturating_add(1);
        drop(turn);
        let begun = self.begin(epoch, running);
        let total = begun.as_ref().map_or(0, |&(_, rows)| rows as usize);
        let batches = Some(begun.map(|(batches, _)| batches));
        Box::new(Pass { home: self, epoch, batches, processed: 0, total })
    }

    fn num_items(&self) -> usize {
        let epoch = self.turn().next_epoch;
        self.source.clone().and_then(|source| source.rows(epoch)).map_or(0, |rows| rows as usize)
    }

    fn to_device(&self, device: &Device) -> Arc<dyn DataLoader<O>> {
        Arc::new(Self::idle(self.source.clone(), Some(device.clone()), self.turn().next_epoch))
    }

    fn slice(&self, start: usize, end: usize) -> Arc<dyn DataLoader<O>> {
        let epoch = self.turn().next_epoch;
        let source =
            self.source.clone().and_then(|source| source.sliced(epoch, start as u64..end as u64));
        Arc::new(Self::idle(source, self.device.clone(), epoch))
    }
}

impl<O> fmt::Debug for BurnLoader<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BurnLoader")
            .field("next_epoch", &self.turn().next_epoch)
            .finish_non_exhaustive()
    }
}

struct Pass<'a, O> {
    home: &'a BurnLoader<O>,
    epoch: u64,
    /// `None` once the failure to start has been reported.
    batches: Option<Result<Batches<O>>>,
    processed: usize,
    total: usize,
}

impl<O: 'static> Iterator for Pass<'_, O> {
    type Item = Result<O, DatasetError>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = match self.batches.as_mut()? {
            Ok(batches) => block_on(batches.try_next()).transpose()?,
            Err(_) => Err(self.batches.take()?.err()?),
        };
        Some(batch.map_err(DatasetError::new).map(|batch| {
            self.processed += batch.indices().len();
            batch.into_data()
        }))
    }
}

impl<O: 'static> DataLoaderIterator<O> for Pass<'_, O> {
    fn progress(&self) -> Progress {
        Progress::new(self.processed, self.total, Some("items".to_owned()))
    }
}

impl<O> Drop for Pass<'_, O> {
    fn drop(&mut self) {
        // Until it has been read, the loader has not moved on to the following epoch.
        if let (Some(Ok(batches)), 1..) = (self.batches.take(), self.processed) {
            let loader = batches.into_loader();
            let mut turn = self.home.turn();
            if self.epoch.checked_add(1) == Some(turn.next_epoch) {
                turn.running = Some(loader);
            }
        }
    }
}
