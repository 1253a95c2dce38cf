//! A loader as burn's `DataLoader`, and arrays as its tensor data.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

use burn_core::data::dataloader::{DataLoader, DataLoaderIterator, Progress};
use burn_core::data::dataset::DatasetError;
use burn_core::tensor::{AllocationProperty, Bytes, DType as BurnType, Device, TensorData};

use crate::batch::{Cursor, DType, Element};
use crate::loader::{Batches, Blueprint, Builder, Iter, Transfer};
use crate::sampler::{EpochSpec, Plan, Sampler};
use crate::sys::lock::Lock;
use crate::{Array, Collator, Error, Loader, Result};

/// The most that a slice is taken to be one of.
const MOST_DEVICES: u64 = 1024;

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

/// Narrows another sampler's plans to a range of their rows.
struct Sliced {
    sampler: Arc<dyn Sampler>,
    rows: Range<u64>,
}

impl Sampler for Sliced {
    fn describe(&self) -> String {
        self.sampler.describe()
    }

    fn plan(&self, spec: &EpochSpec) -> Result<Plan> {
        let mut plan = self.sampler.plan(spec)?;
        plan.keep_rows(&self.rows)?;
        if plan.remaining().is_empty() {
            return Err(Error::config(format!("rows {:?} give no batch", self.rows)));
        }
        Ok(plan)
    }
}

/// A loader that has not been started, and the conversion of its payloads for a device.
#[derive(Clone)]
struct Idle {
    blueprint: Blueprint,
    convert_for: Arc<dyn Fn(Device) -> Transfer + Send + Sync>,
}

impl Idle {
    /// Exactly how many rows the pass over `epoch` yields on this rank.
    fn rows(&self, epoch: u64) -> Result<u64> {
        self.blueprint.schedule.pass(Cursor::start_of(epoch))?.plan.remaining_rows()
    }

    /// Narrows every pass to a range of its rows, and shares the workers out in proportion.
    fn sliced(mut self, epoch: u64, rows: Range<u64>) -> Result<Self> {
        let share = rows.end.saturating_sub(rows.start) as f64 / self.rows(epoch)? as f64;
        let part = |whole: usize| (whole as f64 * share.min(1.0)).ceil().max(1.0) as usize;
        let limits = self.blueprint.limits();
        (limits.workers, limits.cores) = (limits.workers.map(part), part(limits.cores));
        let sliced = |sampler| Arc::new(Sliced { sampler, rows }) as _;
        self.blueprint.schedule = Arc::new(self.blueprint.schedule.wrapped(sliced));
        self.rows(epoch)?;
        Ok(self)
    }

    /// burn gives each device as many rows, and the last also the remainder. It does not tell the
    /// number of devices, but the `last` slice does.
    fn warn_if_out_of_step(&self, epoch: u64, last: &Range<u64>) -> Option<()> {
        let is_split = |count: &u64| (count - 1) * (last.end / count) == last.start;
        let count = (2..=last.end.min(MOST_DEVICES)).find(is_split)?;
        let steps = |rows| {
            let slice = self.clone().sliced(epoch, rows).ok()?;
            let left =
                slice.blueprint.schedule.pass(Cursor::start_of(epoch)).ok()?.plan.remaining();
            Some(left.end - left.start)
        };
        let (of_others, of_last) = (steps(0..last.end / count)?, steps(last.clone())?);
        (of_others != of_last).then(|| {
            tracing::warn!(
                "the last of {count} devices gets {of_last} steps and the others {of_others}, which \
                 hangs burn's distributed strategy; `BurnLoader::devices({count})` evens them out"
            );
        })
    }

    fn start<O>(mut self, epoch: u64, device: Device) -> Result<Loader<O>> {
        self.blueprint.from = Cursor::start_of(epoch);
        self.blueprint.start(Some((self.convert_for)(device)))
    }
}

/// A loader for burn's trainer, with batches of `O`.
///
/// Each `iter()` is a pass over the next epoch. `slice` takes a range of positions in each
/// epoch's shuffled order. What `slice` and `to_device` return counts its own epochs, from where
/// this loader stands. No thread starts before the first `iter()`.
pub struct BurnLoader<O> {
    /// burn's `slice` cannot fail, so an error waits here for `iter()`.
    source: Result<Idle>,
    device: Option<Device>,
    /// What `num_items` is a multiple of.
    devices: usize,
    turn: Mutex<Turn<O>>,
}

struct Turn<O> {
    next_epoch: u64,
    /// A loader that is already prefetching that epoch.
    running: Option<Loader<O>>,
}

impl<O: Send + 'static> BurnLoader<O> {
    /// Finishes `builder`. Ahead of the trainer, on the upload thread, `to_batch` makes burn's
    /// batch of each payload, its validity mask and the device that the trainer has asked for.
    pub fn new<Item: 'static, C: Collator<Item>>(
        builder: Builder<Item, C>,
        to_batch: impl Fn(C::Output, &[bool], &Device) -> O + Send + Sync + 'static,
    ) -> Result<Self> {
        let blueprint = builder.into_blueprint()?;
        let epoch = blueprint.from.epoch;
        if blueprint.from != Cursor::start_of(epoch) {
            let message = "burn's trainer cannot resume inside an epoch; use `starting_epoch`";
            return Err(Error::config(message));
        }
        let to_batch = Arc::new(to_batch);
        let convert_for = Arc::new(move |device| {
            let to_batch = Arc::clone(&to_batch);
            Transfer::new(move |payload, valid, _| {
                let batch = to_batch(payload, valid, &device);
                Ok(|| Ok(batch))
            })
        });
        Ok(Self::idle(Ok(Idle { blueprint, convert_for }), None, epoch))
    }

    /// Makes the first `iter()` a pass over `epoch`, counted from 0. After burn's
    /// `checkpoint(n)`, that is `n`.
    #[must_use]
    pub fn starting_epoch(self, epoch: u64) -> Self {
        Self { devices: self.devices, ..Self::idle(self.source, self.device, epoch) }
    }

    /// Gives each of the `count` devices that burn splits this loader among the same number of
    /// rows, and so of steps, as its distributed strategy needs. Fewer than `count` rows, at the
    /// end of each epoch's order, then go to no device.
    #[must_use]
    pub fn devices(self, count: usize) -> Self {
        match count {
            0 => Self { source: Err(Error::config("`devices` must be at least 1")), ..self },
            _ => Self { devices: count, ..self },
        }
    }

    fn idle(source: Result<Idle>, device: Option<Device>, epoch: u64) -> Self {
        let turn = Mutex::new(Turn { next_epoch: epoch, running: None });
        Self { source, device, devices: 1, turn }
    }

    fn begin(&self, epoch: u64, running: Option<Loader<O>>) -> Result<(Iter<Batches<O>>, u64)> {
        let source = self.source.clone()?;
        let rows = source.rows(epoch)?;
        let start = || source.start(epoch, self.device.clone().unwrap_or_default());
        let loader = running.map_or_else(start, Ok)?;
        Ok((loader.into_batches().until_epoch(epoch.saturating_add(1)).into_iter(), rows))
    }
}

impl<O> BurnLoader<O> {
    fn turn(&self) -> MutexGuard<'_, Turn<O>> {
        self.turn.locked()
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
        Box::new(EpochIter { home: self, epoch, batches, processed: 0, total })
    }

    fn num_items(&self) -> usize {
        let epoch = self.turn().next_epoch;
        let rows = self.source.clone().and_then(|source| source.rows(epoch)).unwrap_or(0) as usize;
        rows - rows % self.devices
    }

    fn to_device(&self, device: &Device) -> Arc<dyn DataLoader<O>> {
        let moved = Self::idle(self.source.clone(), Some(device.clone()), self.turn().next_epoch);
        Arc::new(Self { devices: self.devices, ..moved })
    }

    fn slice(&self, start: usize, end: usize) -> Arc<dyn DataLoader<O>> {
        let (epoch, rows) = (self.turn().next_epoch, start as u64..end as u64);
        if let Ok(source) = &self.source
            && end == self.num_items()
        {
            source.warn_if_out_of_step(epoch, &rows);
        }
        let source = self.source.clone().and_then(|source| source.sliced(epoch, rows));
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

struct EpochIter<'a, O> {
    home: &'a BurnLoader<O>,
    epoch: u64,
    /// `None` once the failure to start has been reported.
    batches: Option<Result<Iter<Batches<O>>>>,
    processed: usize,
    total: usize,
}

impl<O: 'static> Iterator for EpochIter<'_, O> {
    type Item = Result<O, DatasetError>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = match self.batches.as_mut()? {
            Ok(batches) => batches.next()?,
            Err(_) => Err(self.batches.take()?.err()?),
        };
        Some(batch.map_err(DatasetError::new).map(|batch| {
            self.processed += batch.indices().len();
            batch.into_data()
        }))
    }
}

impl<O: 'static> DataLoaderIterator<O> for EpochIter<'_, O> {
    fn progress(&self) -> Progress {
        Progress::new(self.processed, self.total, Some("items".to_owned()))
    }
}

impl<O> Drop for EpochIter<'_, O> {
    fn drop(&mut self) {
        // Until it has been read, the loader has not moved on to the following epoch.
        if let (Some(Ok(batches)), 1..) = (self.batches.take(), self.processed) {
            let loader = batches.into_inner().into_loader();
            let mut turn = self.home.turn();
            if self.epoch.checked_add(1) == Some(turn.next_epoch) {
                turn.running = Some(loader);
            }
        }
    }
}
