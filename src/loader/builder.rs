//! Describing a loader.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::actors::Transfer;
use super::assemble::{Collate, Payload};
#[cfg(feature = "burn")]
use super::blueprint::Blueprint;
use super::blueprint::Input;
use super::fetcher::Retries;
use super::handle::Loader;
use super::settings::Settings;
use super::source::BadSamples;
use crate::batch::{
    Assembler, Collect, Element, FromRows, LoadRow, MapBatch, Returnable, Rows, Stage,
};
use crate::dataset::{Context, IntoDataset};
use crate::sampler::Sampler;
use crate::{Array, BoxError, Collator, Dataset, KeyedRng, Result, State, Topology};

/// Batches stay in host memory. This is where a [`Builder`] sends them by default.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Host;

/// Describes a [`Loader`] of samples `Item`, collated by `C` and sent to `D`.
///
/// Settings may come in any order. The steps come in the order in which they run: any number of
/// maps and a stream's stages, then at most one collator, then any number of batch maps, then at most one device.
#[must_use = "a builder does nothing until `build` is called"]
pub struct Builder<Item, C = Collect, D = Host> {
    pub(super) settings: Settings,
    input: Input,
    load: Arc<LoadRow<'static, Item>>,
    /// Whether used payloads go back to the workers, to be freed or reused.
    recycles: bool,
    collator: C,
    destination: D,
}

impl Loader<()> {
    /// Starts describing a loader over a [`Dataset`], a `Vec` or a [`Mix`](super::Mix).
    pub fn builder<D: IntoBuilder>(dataset: D) -> Builder<D::Item> {
        dataset.into_builder()
    }
}

/// What a loader or a [`Mix`](super::Mix) can read: a [`Dataset`], a `Vec`, a mix, or a [`Builder`]
/// that has no collator yet.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no dataset",
    note = "implement `Dataset`, or give a `Vec` of clonable samples; `Loader::from_shards` and \
            `Loader::from_iterator` take what has no length"
)]
pub trait IntoBuilder: sealed::Sealed {
    /// One sample.
    type Item: 'static;

    #[doc(hidden)]
    fn into_builder(self) -> Builder<Self::Item>;
}

pub(super) mod sealed {
    pub trait Sealed {}

    impl<D: crate::dataset::IntoDataset> Sealed for D {}
    impl<Item> Sealed for super::Builder<Item> {}
}

impl<Item: 'static> IntoBuilder for Builder<Item> {
    type Item = Item;

    fn into_builder(self) -> Self {
        self
    }
}

impl<D: IntoDataset> IntoBuilder for D {
    type Item = D::Item;

    fn into_builder(self) -> Builder<D::Item> {
        let dataset = Arc::new(self.into_dataset());
        let (input, recycles) = (Input::Dataset(dataset.clone()), dataset.can_defer_drop());
        let load: Arc<LoadRow<'static, D::Item>> = Arc::new(move |_, context, stage, next| {
            stage.enter(Stage::Get);
            next(dataset.get_with(context.index, context)?, context)
        });
        Builder::new(input, load, recycles)
    }
}

impl<Item> Builder<Item> {
    pub(super) fn new(input: Input, load: Arc<LoadRow<'static, Item>>, recycles: bool) -> Self {
        let settings = Settings::default();
        Self { settings, input, load, recycles, collator: Collect, destination: Host }
    }

    pub(super) fn into_source(self) -> (Settings, Input, Arc<LoadRow<'static, Item>>) {
        (self.settings, self.input, self.load)
    }

    /// Swaps how a sample is loaded.
    pub(super) fn with_load<Loaded>(
        self,
        load: Arc<LoadRow<'static, Loaded>>,
    ) -> (Builder<Loaded>, Arc<LoadRow<'static, Item>>) {
        (Builder { settings: self.settings, ..Builder::new(self.input, load, false) }, self.load)
    }
}

impl<Item: 'static> Builder<Item> {
    /// Changes each sample, on the workers. The generator is keyed by seed, epoch and the
    /// sample's position.
    pub fn map<Mapped>(
        self,
        map: impl Fn(Item, &mut KeyedRng) -> Mapped + Send + Sync + 'static,
    ) -> Builder<Mapped> {
        self.try_map(move |item, context| Ok(map(item, context.rng())))
    }

    /// [`map`](Self::map) for a step that can fail, or that needs more of its [`Context`].
    pub fn try_map<Mapped>(
        self,
        map: impl Fn(Item, &mut Context) -> Result<Mapped, BoxError> + Send + Sync + 'static,
    ) -> Builder<Mapped> {
        let load = Arc::clone(&self.load);
        let load: Arc<LoadRow<'static, Mapped>> = Arc::new(move |row, context, stage, next| {
            load(row, context, stage, &mut |item, context| {
                stage.enter(Stage::Map);
                next(map(item, context)?, context)
            })
        });
        self.with_load(load).0
    }

    /// Sets what makes a payload of each batch's samples: a ready-made [`Collator`], a function
    /// that takes a `Vec<Item>`, or a tuple of those. By default the payload is that `Vec`.
    pub fn collate<C: Collator<Item>>(self, collator: C) -> Builder<Item, C> {
        self.with_collator(|_| collator)
    }

    /// Collates with a closure that reads the [`Rows`] itself, so that it can fill pooled arrays
    /// and can fail.
    pub fn collate_with<Output: Send + 'static, F>(
        self,
        collate: F,
    ) -> Builder<Item, impl Collator<Item, Output = Output> + use<Item, Output, F>>
    where
        F: Fn(&mut Rows<'_, Item>) -> Result<Output, BoxError> + Send + Sync + 'static,
    {
        self.collate(FromRows(collate))
    }

    /// Collates into one pooled array, where `write` decodes each sample straight into its row.
    /// A row has the shape `row_shape`, and starts as zeros.
    pub fn collate_array<T: Element, F>(
        self,
        row_shape: &[usize],
        write: F,
    ) -> Builder<Item, impl Collator<Item, Output = Array<T>> + use<Item, T, F>>
    where
        F: Fn(Item, &mut [T]) -> Result<(), BoxError> + Send + Sync + 'static,
    {
        let row_shape = row_shape.to_vec();
        self.collate_with(move |rows| {
            let mut array = rows.recycled(&[&[rows.len()], &row_shape[..]].concat())?;
            rows.fill(array.rows_mut(), |row, item, _| {
                row.fill(T::default());
                write(item, row)
            })?;
            Ok(array)
        })
    }
}

impl<Item, C, D> Builder<Item, C, D> {
    /// Sets the rows in each of this rank's batches; 1 by default.
    pub fn batch_size(mut self, batch_size: usize) -> Self {
        self.settings.batch_size = batch_size;
        self
    }

    /// Sets whether an epoch's last batch is dropped when it is short; by default it is kept.
    pub fn drop_last(mut self, drop_last: bool) -> Self {
        self.settings.drop_last = drop_last;
        self
    }

    /// Makes every `batches` batches one optimizer step, and an epoch whole such steps;
    /// [`Batch::ends_optimizer_step`](crate::Batch::ends_optimizer_step) marks them. At one batch
    /// size, jobs with the same product of ranks and `batches` have the same samples in each step.
    pub fn accumulate(mut self, batches: usize) -> Self {
        self.settings.accumulate = Some(batches);
        self
    }

    /// Sets the seed of the order and of every generator; 0 by default. All ranks need the same.
    pub fn seed(mut self, seed: u64) -> Self {
        self.settings.seed = seed;
        self
    }

    /// Sets the order; by default [`Global::train`](crate::sampler::Global::train), or
    /// [`Lanes::fitted`](crate::sampler::Lanes::fitted) for a list of several shards.
    pub fn sampler(mut self, sampler: impl Sampler) -> Self {
        self.settings.sampler = Some(Arc::new(sampler));
        self
    }

    /// Sets this rank's place in the job; by default [`Topology::from_env`].
    pub fn topology(mut self, topology: Topology) -> Self {
        self.settings.topology = Some(topology);
        self
    }

    /// Deals the order to `size` groups of ranks, of which this rank's is number `rank`. The ranks
    /// of a group, such as those that split one model, get the same batches. CPUs are still shared
    /// out by the [`topology`](Self::topology).
    pub fn data_parallel(mut self, rank: u32, size: u32) -> Self {
        self.settings.data_parallel = Some((rank, size));
        self
    }

    /// Sets whether an epoch is left alone until it is asked for, so that the dataset may change
    /// between epochs, even in length. By default prefetching runs on into the next epoch.
    pub fn lazy_epochs(mut self, lazy: bool) -> Self {
        self.settings.lazy_epochs = lazy;
        self
    }

    /// Goes on from a saved state, if there is one.
    pub fn resume(mut self, state: impl Into<Option<State>>) -> Self {
        self.settings.resume = state.into();
        self
    }

    /// Sets the number of workers, each a thread. By default it starts at this rank's share of
    /// the CPUs, and follows the measured waits.
    pub fn workers(mut self, workers: usize) -> Self {
        self.settings.workers = Some(workers);
        self
    }

    /// Sets how many batches may be in the making or waiting for the trainer; by default that
    /// follows the workers, the batches' size and the measured waits.
    pub fn prefetch(mut self, batches: usize) -> Self {
        self.settings.prefetch = Some(batches);
        self
    }

    /// Sets for how many batches beyond those the dataset's [`fetch`](Dataset::fetch) may run;
    /// by default 8, and more while workers wait for fetches. For data by URL it follows the cache's size.
    pub fn fetch_ahead(mut self, batches: usize) -> Self {
        self.settings.fetch_ahead = Some(batches);
        self
    }

    /// Makes a fetch that fails again, up to `retries` times. The pause before a retry starts at
    /// `first_pause` and doubles, up to 30 seconds. By default the first failure is an error.
    pub fn retry_fetches(mut self, retries: u32, first_pause: Duration) -> Self {
        self.settings.retries = Retries { count: retries, first_pause };
        self
    }

    /// Limits the bytes of pooled arrays in undelivered batches; by default 512 MiB for each
    /// worker that the loader starts with.
    /// The oldest such batch always gets its memory, so the peak is the limit plus one batch.
    pub fn memory_limit(mut self, bytes: usize) -> Self {
        self.settings.memory_limit = Some(bytes);
        self
    }

    /// Makes it an error to wait longer than this for one batch. The error names the sample
    /// that is stuck. By default there is only a warning, after 30 seconds. Time for which the
    /// process is suspended does not count.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = Some(timeout);
        self
    }

    /// Lets up to `count` samples fail, per rank and epoch. A good sample stands in for each, in
    /// a row marked invalid. By default the first bad sample is an error.
    pub fn skip_bad_samples(mut self, count: u64) -> Self {
        self.settings.bad_samples = BadSamples::Count(count);
        self
    }

    /// [`skip_bad_samples`](Self::skip_bad_samples) as a share, from 0 to 1, of this rank's
    /// samples in an epoch, rounded down. Of the two, the one set last counts.
    pub fn skip_bad_share(mut self, share: f64) -> Self {
        self.settings.bad_samples = BadSamples::Share(share);
        self
    }

    /// Swaps where batches go.
    pub(super) fn with_destination<E>(self, destination: E) -> (Builder<Item, C, E>, D) {
        let Self { settings, input, load, recycles, collator, destination: old } = self;
        (Builder { settings, input, load, recycles, collator, destination }, old)
    }

    fn with_collator<E>(self, change: impl FnOnce(C) -> E) -> Builder<Item, E, D> {
        let Self { settings, input, load, recycles: _, collator, destination } = self;
        Builder { settings, input, load, recycles: false, collator: change(collator), destination }
    }
}

impl<Item: 'static, C: Collator<Item>> Builder<Item, C> {
    /// Changes each payload after the collator, on the workers. The generator is the
    /// [batch's](Rows::rng), where the collator left it.
    pub fn map_batch<Mapped: Send + 'static, F>(
        self,
        map: F,
    ) -> Builder<Item, impl Collator<Item, Output = Mapped> + use<Item, C, Mapped, F>>
    where
        F: Fn(C::Output, &mut KeyedRng) -> Mapped + Send + Sync + 'static,
    {
        self.try_map_batch(move |payload, rows| Ok(map(payload, rows.rng())))
    }

    /// [`map_batch`](Self::map_batch) for a step that can fail, or that needs the batch's mask, its
    /// place in the job or pooled arrays. The rows have all been read.
    pub fn try_map_batch<Mapped: Send + 'static, F>(
        self,
        map: F,
    ) -> Builder<Item, impl Collator<Item, Output = Mapped> + use<Item, C, Mapped, F>>
    where
        F: Fn(C::Output, &mut Rows<'_, Item>) -> Result<Mapped, BoxError> + Send + Sync + 'static,
    {
        self.with_collator(|collator| MapBatch(collator, map))
    }

    /// Checks the settings and starts loading.
    pub fn build(self) -> Result<Loader<C::Output>> {
        self.start(None)
    }

    /// `T` must be the collator's output, or else what `transfer` makes of it.
    pub(super) fn start<T>(self, transfer: Option<Transfer>) -> Result<Loader<T>> {
        let (settings, input, collate) = self.into_parts()?;
        input.start(&settings, collate, transfer)
    }

    #[cfg(feature = "burn")]
    pub(crate) fn into_blueprint(self) -> Result<Blueprint> {
        let (settings, Input::Dataset(dataset), collate) = self.into_parts()? else {
            let message = "burn's trainer needs a dataset's length; read a stream or a mix in a loop of your own";
            return Err(crate::Error::config(message));
        };
        Blueprint::new(&settings, dataset, collate)
    }

    fn into_parts(self) -> Result<(Settings, Input, Arc<Collate>)> {
        let Self { settings, input, load, recycles, collator, destination: Host } = self;
        collator.check()?;
        let collate = move |assembler: &mut dyn Assembler| {
            let payload = collator.collate(&mut Rows::new(assembler, &*load))?;
            Ok(Box::new(match recycles {
                true => Returnable::to(assembler.returns(), payload),
                false => Returnable::new(payload),
            }) as Payload)
        };
        Ok((settings, input, Arc::new(collate)))
    }
}

impl<Item, C, D> fmt::Debug for Builder<Item, C, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Builder").field(&self.settings).finish()
    }
}
