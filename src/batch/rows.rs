//! A collator's view of one batch.

use std::fmt;
use std::sync::Mutex;

use super::array::Array;
use super::assembler::{Assembler, CollatorKeys, Counted, RowRunner};
use super::element::Element;
use super::stage::{Stage, StageCell};
use crate::dataset::Context;
use crate::rng::Key;
use crate::sys::lock::Lock;
use crate::{BoxError, Error, KeyedRng, Result};

pub(crate) type WriteRow<'a, Item> = dyn FnMut(Item, &mut Context) -> Result<(), BoxError> + 'a;

/// Loads the sample that the context names for a row, noting each stage that it enters, and passes
/// it on. Returning it instead would copy a large sample once for every layer.
pub(crate) type LoadRow<'a, Item> = dyn Fn(usize, &mut Context, &StageCell, &mut WriteRow<'_, Item>) -> Result<(), BoxError>
    + Send
    + Sync
    + 'a;

/// The samples of one batch, loaded as a [`Collator`](super::Collator) asks for them, and memory
/// to put them in.
///
/// When a closure given to a method here fails, the fault is that row's sample. If the loader
/// may skip bad samples, the closure is called again for the same row with a stand-in, so it
/// must then overwrite all that it wrote before.
pub struct Rows<'a, Item> {
    pub(super) assembler: &'a mut dyn Assembler,
    pub(super) load: &'a LoadRow<'a, Item>,
    pub(super) keys: CollatorKeys,
    pub(super) rng: KeyedRng,
    /// How many tuples of collators this is inside.
    pub(super) depth: u64,
}

impl<'a, Item> Rows<'a, Item> {
    pub(crate) fn new(assembler: &'a mut dyn Assembler, load: &'a LoadRow<'a, Item>) -> Self {
        let keys = assembler.keys();
        Self { assembler, load, keys, rng: keys.batch.rng(), depth: 0 }
    }
}

impl<Item> Rows<'_, Item> {
    /// The number of rows, at least 1.
    #[expect(clippy::len_without_is_empty, reason = "no batch is empty")]
    pub fn len(&self) -> usize {
        self.assembler.indices().len()
    }

    /// The dataset index that the sampler chose for each row.
    pub fn indices(&self) -> &[u64] {
        self.assembler.indices()
    }

    /// Whether each row counts. A row not read yet may still turn invalid.
    pub fn valid(&self) -> &[bool] {
        self.assembler.valid()
    }

    /// The index of the group's reference sample, under the group sampler.
    pub fn reference(&self) -> Option<u64> {
        self.assembler.reference()
    }

    /// The epoch, from 0.
    pub fn epoch(&self) -> u64 {
        self.assembler.place().epoch
    }

    /// How far the epoch has come before this step, the same on every rank: in samples over all
    /// ranks, or in steps under a sampler that makes whole batches.
    pub fn position(&self) -> u64 {
        self.assembler.place().position
    }

    /// A generator for the batch as a whole, as MixUp needs.
    pub fn rng(&mut self) -> &mut KeyedRng {
        &mut self.rng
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
        Array::new(shape, |bytes| self.assembler.lease(bytes))
    }

    /// Loads each sample and hands it to `write` with its row's slot, such as a row from
    /// [`Array::rows_mut`]. If samples are costly, several workers do so at once, in any order.
    ///
    /// ```
    /// # let builder = batchline::Loader::builder(vec![([0.5f32; 4], 1i64); 64]);
    /// builder.collate_with(|rows| {
    ///     let mut features = rows.recycled::<f32>(&[rows.len(), 4])?;
    ///     let mut labels = rows.recycled::<i64>(&[rows.len()])?;
    ///     rows.fill(features.rows_mut().zip(labels.iter_mut()), |(row, label), sample, _| {
    ///         row.copy_from_slice(&sample.0);
    ///         **label = sample.1;
    ///         Ok(())
    ///     })?;
    ///     Ok((features, labels))
    /// })
    /// # ;
    /// ```
    pub fn fill<Slot>(
        &mut self,
        slots: impl IntoIterator<Item = Slot, IntoIter: Send>,
        write: impl Fn(&mut Slot, Item, &mut Context) -> Result<(), BoxError> + Sync,
    ) -> Result<()> {
        self.share_out(slots.into_iter(), |writer, mut slot| {
            writer.write(None, |item, context| write(&mut slot, item, context))
        })
    }

    /// Loads each sample in turn and hands it to `write` with its row number.
    pub fn for_each(
        &mut self,
        mut write: impl FnMut(usize, Item, &mut Context) -> Result<(), BoxError>,
    ) -> Result<()> {
        (0..self.len()).try_for_each(|row| {
            self.writer(row).write(None, |item, context| write(row, item, context))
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
        write: impl FnMut(Item, &mut Context) -> Result<(), BoxError>,
    ) -> Result<()> {
        if row >= self.len() {
            return Err(Error::config(format!("no row {row} in a batch of {}", self.len())));
        }
        self.writer(row).write(Some(item), write)
    }

    /// Runs `collate` on these rows with each sample converted as it is loaded, so that a collator
    /// can hand its work to one for other samples. A sample that `convert` refuses is a bad one.
    ///
    /// ```
    /// use batchline::batch::Stack;
    /// use batchline::{Collator, Loader};
    ///
    /// let mut loader = Loader::builder(vec!["7"])
    ///     .collate_with(|rows| {
    ///         rows.convert(|text| Ok(text.parse::<i64>()?), |rows| Stack::new().collate(rows))
    ///     })
    ///     .build()?;
    /// assert_eq!(loader.epoch().into_iter().next().unwrap()?[..], [7]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn convert<U, R>(
        &mut self,
        convert: impl Fn(Item) -> Result<U, BoxError> + Send + Sync,
        collate: impl FnOnce(&mut Rows<'_, U>) -> R,
    ) -> R {
        let Self { load: load_own, keys, depth, .. } = *self;
        let load = |row, context: &mut Context, stage: &StageCell, write: &mut WriteRow<'_, U>| {
            load_own(row, context, stage, &mut |item, context| write(convert(item)?, context))
        };
        let mut rows =
            Rows { assembler: self.assembler, load: &load, keys, rng: self.rng.clone(), depth };
        let output = collate(&mut rows);
        self.rng = rows.rng;
        output
    }

    /// What `make` gives, and how many bytes of arrays it took.
    #[cfg(feature = "image")]
    pub(crate) fn metered<R>(
        &mut self,
        make: impl FnOnce(&mut Self) -> Result<R>,
    ) -> Result<(R, usize)> {
        let before = self.assembler.ticket().bytes();
        let made = make(self)?;
        Ok((made, self.assembler.ticket().bytes() - before))
    }

    /// Drops what [`metered`](Self::metered) gave, and takes it off the batch's memory.
    #[cfg(feature = "image")]
    pub(crate) fn give_back<R>(&mut self, (made, bytes): (R, usize)) {
        drop(made);
        self.assembler.ticket().release(bytes);
    }

    /// Notes for the statistics that the host worked on rows that were meant for a device.
    #[cfg(feature = "image")]
    pub(crate) fn count_on_host(&mut self, reason: &'static str, rows: usize) {
        *self.assembler.counts().entry(Counted::OnHost(reason)).or_default() += rows as u64;
    }

    pub(crate) fn count_flaw(&mut self, flaw: &'static str, count: u64) {
        if count > 0 {
            *self.assembler.counts().entry(Counted::Flaw(flaw)).or_default() += count;
        }
    }

    pub(crate) fn is_worth_sharing(&self) -> bool {
        self.assembler.is_worth_sharing()
    }

    /// [`map`](Self::map) that other workers may help with.
    pub(crate) fn map_shared<U: Send>(
        &mut self,
        convert: impl Fn(Item) -> U + Sync,
    ) -> Result<Vec<U>> {
        if !self.is_worth_sharing() {
            return self.map(|item, _| Ok(convert(item)));
        }
        let mut slots = Vec::from_iter((0..self.len()).map(|_| None));
        self.fill(&mut slots, |slot, item, _| {
            **slot = Some(convert(item));
            Ok(())
        })?;
        let mut converted = Vec::with_capacity(slots.len());
        converted.extend(slots.into_iter().flatten());
        Ok(converted)
    }

    #[inline]
    pub(crate) fn writer(&mut self, row: usize) -> RowWriter<'_, Item> {
        RowWriter { runner: self.assembler, load: self.load, key: self.keys.row, row }
    }

    /// Runs `work` on each row with its slot. Its only errors must be the writer's.
    pub(crate) fn share_out<Slot>(
        &mut self,
        slots: impl Iterator<Item = Slot> + Send,
        work: impl Fn(RowWriter<'_, Item>, Slot) -> Result<()> + Sync,
    ) -> Result<()> {
        let (len, mut started) = (self.len(), 0);
        let mut left = slots.take(len).enumerate().inspect(|_| started += 1);
        if self.is_worth_sharing() {
            let (left, load, key) = (Mutex::new(Some(left)), self.load, self.keys.row);
            let left = || left.locked();
            let next = || left().as_mut()?.next();
            self.assembler.share(&|runner| {
                while let Some((row, slot)) = next() {
                    // Rows start in order, so the first bad one is still found.
                    if work(RowWriter { runner, load, key, row }, slot).is_err() {
                        *left() = None;
                    }
                }
            })?;
        } else {
            left.try_for_each(|(row, slot)| work(self.writer(row), slot))?;
            drop(left);
        }
        if started < len {
            return Err(Error::config(format!("`fill` was given {started} slots for {len} rows")));
        }
        Ok(())
    }
}

/// The means to write one row.
pub(crate) struct RowWriter<'a, Item> {
    runner: &'a mut dyn RowRunner,
    load: &'a LoadRow<'a, Item>,
    key: Key,
    row: usize,
}

impl<Item> RowWriter<'_, Item> {
    /// Passes `loaded`, or else the row's own sample, to `write`, then stand-ins while that fails.
    #[inline]
    pub(crate) fn write(
        self,
        mut loaded: Option<Item>,
        mut write: impl FnMut(Item, &mut Context) -> Result<(), BoxError>,
    ) -> Result<()> {
        let Self { runner, load, key, row } = self;
        runner.run(row, &mut |context, stage| {
            let mut write = |item, context: &mut Context| {
                context.rekey(key);
                stage.enter(Stage::Row);
                write(item, context)
            };
            match loaded.take() {
                Some(item) => write(item, context),
                None => load(row, context, stage, &mut write),
            }
        })
    }
}

impl<Item> fmt::Debug for Rows<'_, Item> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").field("indices", &self.indices()).finish_non_exhaustive()
    }
}
