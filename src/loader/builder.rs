//! Describing a loader.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::Loader;
use super::messages::Payload;
use super::prefetch_actor::Transfer;
use super::recipe::{BadSamples, Recipe, Settings};
use super::rows::{Assembly, Typed};
use super::source::{self, Catalog, Load};
use crate::batch::{Collect, Element, Rows};
use crate::dataset::Context;
use crate::sampler::Sampler;
use crate::{Array, BoxError, Collator, Dataset, KeyedRng, Result, State, Topology};

/// Batches stay in host memory. This is where a [`Builder`] sends them by default.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Host;

/// Describes a [`Loader`] of samples `Item`, collated by `C` and sent to `D`.
///
/// Settings may come in any order. The steps come in the order in which they run: any number of
/// maps, then at most one collator, then at most one device.
#[must_use = "a builder does nothing until `build` is called"]
pub struct Builder<Item, C = Collect, D = Host> {
    pub(super) settings: Settings,
    catalog: Arc<dyn Catalog>,
    load: Load<Item>,
    collator: C,
    destination: D,
}

impl<Item: 'static> Builder<Item> {
    pub(super) fn new(dataset: impl Dataset<Item = Item>) -> Self {
        let dataset = Arc::new(dataset);
        Self {
            settings: Settings { uses_bins: dataset.can_defer_drop(), ..Settings::default() },
            load: source::from_dataset(Arc::clone(&dataset)),
            catalog: dataset,
            collator: Collect,
            destination: Host,
        }
    }

    /// Changes each sample, on the loader actors. The generator is keyed by seed, epoch and the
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
        let Self { settings, catalog, load, collator, destination } = self;
        let settings = Settings { uses_bins: false, ..settings };
        Builder { settings, catalog, load: source::then_map(load, map), collator, destination }
    }

    /// Sets what makes a payload of each batch's samples: a ready-made [`Collator`], or a
    /// function that takes a `Vec<Item>`. By default the payload is that `Vec`.
    pub fn collate<C: Collator<Item>>(self, collator: C) -> Builder<Item, C> {
        let Self { settings, catalog, load, collator: _, destination } = self;
        let settings = Settings { uses_bins: false, ..settings };
        Builder { settings, catalog, load, collator, destination }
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
            let (width, values) = (array.len() / rows.len(), &mut *array);
            rows.for_each(|row, item, _| {
                let row = &mut values[row * width..][..width];
                row.fill(T::default());
                write(item, row)
            })?;
            Ok(array)
        })
    }
}

struct FromRows<F>(F);

impl<Item, Output: Send + 'static, F> Collator<Item> for FromRows<F>
where
    F: Fn(&mut Rows<'_, Item>) -> Result<Output, BoxError> + Send + Sync + 'static,
{
    type Output = Output;

    fn collate(&self, rows: &mut Rows<'_, Item>) -> Result<Output, BoxError> {
        (self.0)(rows)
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

    /// Sets the seed of the order and of every generator; 0 by default. All ranks need the same.
    pub fn seed(mut self, seed: u64) -> Self {
        self.settings.seed = seed;
        self
    }

    /// Sets the order; by default [`Global::train`](crate::sampler::Global::train).
    pub fn sampler(mut self, sampler: impl Sampler) -> Self {
        self.settings.sampler = Arc::new(sampler);
        self
    }

    /// Sets this rank's place in the job; by default [`Topology::from_env`].
    pub fn topology(mut self, topology: Topology) -> Self {
        self.settings.topology = Some(topology);
        self
    }

    /// Goes on from a saved state, if there is one.
    pub fn resume(mut self, state: impl Into<Option<State>>) -> Self {
        self.settings.resume = state.into();
        self
    }

    /// Sets the number of loader actors, each a thread. By default it is this rank's share of
    /// the CPUs, less a few for the trainer when there are more than four, and at most 32.
    pub fn workers(mut self, workers: usize) -> Self {
        self.settings.workers = Some(workers);
        self
    }

    /// Sets how many batches may be in the making or waiting for the trainer; by default two a
    /// worker, and two more.
    pub fn prefetch(mut self, batches: usize) -> Self {
        self.settings.prefetch = Some(batches);
        self
    }

    /// Sets for how many batches beyond those the dataset's [`fetch`](Dataset::fetch) may run;
    /// 8 by default.
    pub fn fetch_ahead(mut self, batches: usize) -> Self {
        self.settings.fetch_ahead = batches;
        self
    }

    /// Limits the bytes of pooled arrays in undelivered batches; by default 512 MiB a worker.
    /// The oldest such batch always gets its memory, so the peak is the limit plus one batch.
    pub fn memory_limit(mut self, bytes: usize) -> Self {
        self.settings.memory_limit = Some(bytes);
        self
    }

    /// Makes it an error to wait longer than this for one batch. The error names the sample
    /// that is stuck. By default there is only a warning, after 30 seconds.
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
        let Self { settings, catalog, load, collator, destination: old } = self;
        (Builder { settings, catalog, load, collator, destination }, old)
    }
}

impl<Item: 'static, C: Collator<Item>> Builder<Item, C> {
    /// Checks the settings and starts loading.
    pub fn build(self) -> Result<Loader<C::Output>> {
        self.into_recipe()?.start()
    }

    /// Starts a loader whose payloads `transfer` turns into `T`.
    pub(super) fn build_through<T>(self, transfer: Transfer) -> Result<Loader<T>> {
        self.into_recipe()?.launch(Some(transfer))
    }

    pub(crate) fn into_recipe(self) -> Result<Recipe<C::Output>> {
        let Self { settings, catalog, load, collator, destination: Host } = self;
        collator.check()?;
        let collate = move |assembly: &mut Assembly<'_>| {
            let mut source = Typed { assembly, load: &load };
            Ok(Box::new(collator.collate(&mut Rows { source: &mut source })?) as Payload)
        };
        Recipe::new(settings, catalog, Arc::new(collate))
    }
}

impl<Item, C, D> fmt::Debug for Builder<Item, C, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Builder").field(&self.settings).finish()
    }
}
