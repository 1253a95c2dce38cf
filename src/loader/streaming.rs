//! Describing a loader over a stream: its origins, its stages and its settings.

use std::sync::Arc;

use futures::{Stream, StreamExt};

use super::blueprint::Input;
use super::builder::Builder;
use super::handle::Loader;
use super::source::{Collective, CountStage, Live, Ranks, load_kept, load_packed};
use crate::batch::LoadRow;
use crate::text::{Conversation, Document, PackedRow};
use crate::{BoxError, KeyedRng};

impl Loader<()> {
    /// Starts describing a loader over [`Shards`](crate::Shards), whose length need not be known.
    ///
    /// On one rank an epoch is one pass over them. Several ranks need
    /// [`steps_per_epoch`](Builder::steps_per_epoch) or [`single_pass`](Builder::single_pass).
    #[cfg(feature = "import")]
    pub fn from_shards<T: 'static>(shards: impl Into<crate::Shards<T>>) -> Builder<T> {
        let crate::Shards { set, decode, can_defer_drop } = shards.into();
        let load: Arc<LoadRow<'static, T>> = Arc::new(move |row, context, stage, next| {
            stage.enter(crate::batch::Stage::Get);
            let (records, at) = super::source::sample_in_hand(context, row)?;
            next(decode(records, at)?, context)
        });
        Builder::new(Input::Stream(set), load, can_defer_drop)
    }

    /// Starts describing a loader over a live source, such as a channel or a generator.
    ///
    /// A thread of the loader's reads it in order, a bounded way ahead, and its end is the last
    /// epoch's end. Each rank reads its own. It cannot be resumed.
    pub fn from_iterator<T: Clone + Send + Sync + 'static>(
        samples: impl IntoIterator<Item = T> + Send + 'static,
    ) -> Builder<T> {
        live(Live::of_iterator(|| samples.into_iter().map(Ok::<_, BoxError>)))
    }

    /// [`from_iterator`](Self::from_iterator) for a source that can break, such as a socket. The
    /// loader gives its first error after the samples before it, whatever the skip budget.
    pub fn try_from_iterator<T: Clone + Send + Sync + 'static, E: Into<BoxError>>(
        samples: impl IntoIterator<Item = Result<T, E>> + Send + 'static,
    ) -> Builder<T> {
        live(Live::of_iterator(|| samples.into_iter()))
    }

    /// [`from_iterator`](Self::from_iterator) for a [`Stream`], which runs on the loader's tokio
    /// runtime.
    pub fn from_stream<T: Clone + Send + Sync + 'static>(
        samples: impl Stream<Item = T> + Send + 'static,
    ) -> Builder<T> {
        live(Live::of_stream(samples.map(Ok)))
    }

    /// [`try_from_iterator`](Self::try_from_iterator) for a [`Stream`].
    pub fn try_from_stream<T: Clone + Send + Sync + 'static, E: Into<BoxError>>(
        samples: impl Stream<Item = Result<T, E>> + Send + 'static,
    ) -> Builder<T> {
        live(Live::of_stream(samples.map(|sample| sample.map_err(Into::into))))
    }
}

fn live<T: Clone + Send + Sync + 'static>(origin: Live<T>) -> Builder<T> {
    Builder::new(Input::Stream(Arc::new(origin)), load_kept(), false)
}

/// Steps that change the number of a stream's samples.
///
/// They run on the workers before the shuffle, together with the maps before them. There a
/// sample's generator is keyed by the seed, the round through the shards and its record, and its
/// position is its index. A resume runs them again, so they must give the same each time.
impl<Item: 'static> Builder<Item> {
    /// Keeps the samples of a stream for which `keep` is true.
    pub fn filter(self, keep: impl Fn(&Item, &mut KeyedRng) -> bool + Send + Sync + 'static) -> Self
    where
        Item: Clone + Send + Sync,
    {
        let expand = move |item, rng: &mut _, kept: &mut Vec<_>| {
            kept.extend(keep(&item, rng).then_some(item))
        };
        self.with_stage("filter", expand, |_| 1, load_kept())
    }

    /// Turns each sample of a stream into any number of others.
    pub fn flat_map<Many: IntoIterator<Item: Clone + Send + Sync + 'static>>(
        self,
        map: impl Fn(Item, &mut KeyedRng) -> Many + Send + Sync + 'static,
    ) -> Builder<Many::Item> {
        let expand = move |item, rng: &mut _, kept: &mut Vec<_>| kept.extend(map(item, rng));
        self.with_stage("flat_map", expand, |_| 1, load_kept())
    }

    /// Lays each lane's shuffled documents end to end, and cuts rows of `row_len` tokens, for
    /// [`Packing`](crate::text::Packing). A document that a row's end cuts goes on in the lane's
    /// next row, so only a lane's last row is short.
    pub fn pack_tokens(mut self, row_len: usize) -> Builder<PackedRow>
    where
        Item: Document,
    {
        self.settings.stream.row_len = Some(row_len);
        let expand = |document: Item, _: &mut _, kept: &mut Vec<_>| {
            kept.extend((!document.tokens().is_empty()).then(|| Conversation::of(document)));
        };
        self.with_stage(
            "pack_tokens",
            expand,
            |document| document.tokens().len(),
            load_packed(row_len),
        )
    }

    fn with_stage<Kept: Send + Sync + 'static, Loaded>(
        self,
        name: &'static str,
        expand: impl Fn(Item, &mut KeyedRng, &mut Vec<Kept>) + Send + Sync + 'static,
        units: fn(&Kept) -> usize,
        load: Arc<LoadRow<'static, Loaded>>,
    ) -> Builder<Loaded> {
        let (mut builder, before) = self.with_load(load);
        builder.settings.stream.stages.push(Arc::new(CountStage::new(name, before, expand, units)));
        builder
    }
}

/// The order and the end of a stream.
impl<Item, C, D> Builder<Item, C, D> {
    /// Sets how many shards are read side by side, over all ranks. By default that is the largest
    /// power of two up to 16 and up to the number of shards. Make it a multiple of every number of
    /// ranks that the run will have, or several ranks read the same shards.
    ///
    /// In a [`Mix`](crate::Mix) it holds for all sources, and datasets are then read in
    /// [`Lanes`](crate::sampler::Lanes).
    pub fn lanes(mut self, lanes: u64) -> Self {
        self.settings.stream.lanes = Some(lanes);
        self
    }

    /// Sets how many of a lane's samples are shuffled together; 1,000 by default. With 1 only the
    /// shards are shuffled, and with 0 nothing is.
    pub fn shuffle_window(mut self, samples: usize) -> Self {
        self.settings.stream.window = Some(samples);
        self
    }

    /// Ends a lane's window early, once its records have this many bytes. By default that is 8 KiB
    /// for each sample of the [window](Self::shuffle_window), and at least 8 MiB.
    pub fn shuffle_bytes(mut self, bytes: u64) -> Self {
        self.settings.stream.window_bytes = Some(bytes);
        self
    }

    /// Makes the shards an endless stream, and each epoch the next `batches` batches of that, or of a
    /// [`Mix`](crate::Mix), on every rank.
    pub fn steps_per_epoch(mut self, batches: u64) -> Self {
        self.settings.stream.steps = Some(batches);
        self
    }

    /// Makes an epoch one pass over a stream, in which each sample is valid exactly once. A rank
    /// that runs dry gets invalid rows until all have; under [`drop_last`](Self::drop_last) the
    /// first to run dry ends the pass for all.
    ///
    /// Asking for a batch is then a collective of `ranks`.
    pub fn single_pass(mut self, ranks: &impl Collective) -> Self {
        self.settings.stream.ranks = Some(Ranks::of(ranks));
        self
    }
}
