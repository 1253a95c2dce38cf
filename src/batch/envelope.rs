//! A payload and what is known about it.

use std::ops::{Deref, DerefMut};

use super::{Returnable, State};

/// One step's data. It dereferences to the collator's payload.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch<T> {
    pub(crate) data: Returnable<T>,
    pub(crate) indices: Vec<u64>,
    pub(crate) valid: Vec<bool>,
    pub(crate) epoch: u64,
    pub(crate) step: u64,
    pub(crate) ends_optimizer_step: bool,
    pub(crate) state: State,
}

impl<T> Batch<T> {
    /// The payload.
    pub fn data(&self) -> &T {
        self.data.get()
    }

    /// The payload alone.
    pub fn into_data(self) -> T {
        self.data.into_inner()
    }

    /// The same batch around another payload.
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Batch<U> {
        let Self { data, indices, valid, epoch, step, ends_optimizer_step, state } = self;
        let data = Returnable::new(convert(data.into_inner()));
        Batch { data, indices, valid, epoch, step, ends_optimizer_step, state }
    }

    /// The dataset index of the sample in each row. In a stream it says which record the row is
    /// from: `Shards::locate` reads it, and a live source counts from 0. In a mix, the top ten bits
    /// are the number of the source.
    pub fn indices(&self) -> &[u64] {
        &self.indices
    }

    /// The name of each row's source in a [`Mix`](crate::Mix); nothing for any other loader.
    pub fn sources(&self) -> impl Iterator<Item = &str> {
        let mix = self.state.stream.iter().filter_map(|stream| stream.mix.as_ref());
        mix.flat_map(|mix| self.indices.iter().map(|&index| mix.source_of(index)))
    }

    /// Whether each row counts. Evaluation padding and stand-ins for bad samples do not.
    pub fn valid(&self) -> &[bool] {
        &self.valid
    }

    /// The epoch, from 0.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// The batch's number within its epoch, from 0.
    pub fn step(&self) -> u64 {
        self.step
    }

    /// Whether the optimizer should step after this batch: always, unless the loader
    /// [accumulates](crate::loader::Builder::accumulate).
    pub fn ends_optimizer_step(&self) -> bool {
        self.ends_optimizer_step
    }

    /// The state that follows this batch. Save it once you have trained on the batch.
    pub fn state(&self) -> State {
        self.state.clone()
    }
}

impl<T> Deref for Batch<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.data.get()
    }
}

impl<T> DerefMut for Batch<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.data.get_mut()
    }
}
