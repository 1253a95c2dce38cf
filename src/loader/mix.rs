//! Describing a mix of named sources.

use std::fmt;
use std::sync::Arc;

use super::blueprint::Input;
use super::builder::{Builder, IntoBuilder, sealed::Sealed};
use super::settings::Settings;
use super::source::{Change, Content, Ingredient};
use crate::batch::{LoadRow, SOURCE_SHIFT};
use crate::{Error, Result};

/// Named sources, drawn from by weight without an end, for [`Loader::builder`](super::Loader::builder).
///
/// Each source goes through its own shuffled epochs. At a resume sources may be added, dropped or
/// given other weights, and every other one goes on where it was.
///
/// ```
/// use batchline::{Loader, Mix};
///
/// let mix = Mix::new().source("few", vec![1; 10], 0.25).source("many", vec![2; 1000], 0.75);
/// let mut loader = Loader::builder(mix).batch_size(256).build()?;
/// let batch = loader.epoch().into_iter().next().unwrap()?;
/// assert_eq!(batch.sources().filter(|&name| name == "few").count(), 64);
/// # Ok::<(), batchline::Error>(())
/// ```
#[must_use]
pub struct Mix<Item> {
    /// The first fault is told when the loader is built.
    ingredients: Result<Vec<Ingredient>>,
    loads: Vec<(Arc<LoadRow<'static, Item>>, bool)>,
    schedule: Vec<Change>,
}

impl<Item: 'static> Mix<Item> {
    /// One without a source.
    pub fn new() -> Self {
        Self { ingredients: Ok(Vec::new()), loads: Vec::new(), schedule: Vec::new() }
    }

    /// Adds a source, which gets `weight` over the sum of all weights of the samples. A saved state
    /// knows it by `name`.
    ///
    /// It is a dataset, or a [`Builder`] over a dataset or over shards, with its maps and stages, and
    /// its `sampler` or its shuffle's settings.
    pub fn source(
        mut self,
        name: impl Into<String>,
        source: impl IntoBuilder<Item = Item>,
        weight: f64,
    ) -> Self {
        let (name, (settings, input, load)) = (name.into(), source.into_builder().into_source());
        self.loads.push((load, matches!(input, Input::Dataset(_))));
        self.ingredients = self.ingredients.and_then(|mut all| {
            let content = content(settings, input)
                .map_err(|it| it.context(format_args!("the source {name:?}")))?;
            all.push(Ingredient { name, weight, content });
            Ok(all)
        });
        self
    }

    /// Gives some sources other weights once the mix has given `samples` samples, over all ranks
    /// and epochs. Call it for each step of a schedule.
    pub fn weights_from(
        mut self,
        samples: u64,
        weights: impl IntoIterator<Item = (impl Into<String>, f64)>,
    ) -> Self {
        let weights = weights.into_iter().map(|(name, weight)| (name.into(), weight));
        self.schedule.push((samples, weights.collect()));
        self
    }
}

fn content(settings: Settings, input: Input) -> Result<Content> {
    if let Some(name) = settings.of_whole_loader() {
        let advice = format!("`{name}` is for the whole loader; give it to the mix's builder");
        return Err(Error::config(advice));
    }
    let Settings { sampler, stream, .. } = settings;
    match input {
        Input::Dataset(dataset) => stream.refuse().map(|()| Content::Dataset(dataset, sampler)),
        Input::Stream(origin) if sampler.is_none() => Ok(Content::Stream(origin, stream)),
        Input::Stream(_) => Err(Error::config("a stream takes no `sampler`")),
        Input::Mix(_) => Err(Error::config("a mix cannot hold another; add that one's sources")),
    }
}

impl<Item: 'static> Default for Mix<Item> {
    fn default() -> Self {
        Self::new()
    }
}

impl<Item> Sealed for Mix<Item> {}

impl<Item: 'static> IntoBuilder for Mix<Item> {
    type Item = Item;

    fn into_builder(self) -> Builder<Item> {
        let Self { ingredients, loads, schedule } = self;
        let load: Arc<LoadRow<'static, Item>> = Arc::new(move |row, context, stage, next| {
            let index = context.index;
            let (load, is_dataset) = &loads[(index >> SOURCE_SHIFT) as usize];
            if *is_dataset {
                context.index %= 1 << SOURCE_SHIFT;
            }
            load(row, context, stage, &mut |item, context| {
                context.index = index;
                next(item, context)
            })
        });
        Builder::new(Input::Mix(ingredients.map(|all| (all, schedule))), load, false)
    }
}

impl<Item> fmt::Debug for Mix<Item> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sources = self.ingredients.iter().flatten().map(|it| (&it.name, it.weight));
        f.debug_map().entries(sources).finish()
    }
}
