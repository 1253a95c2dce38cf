//! What user code knows about the sample in hand.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use super::fetch::Fetched;
use crate::rng::{Key, KeyedRng, Purpose};

/// Samples of a stream, which come with the work, as no dataset can give them.
pub(crate) type InHand = Arc<dyn Any + Send + Sync>;

/// The surroundings of one sample: its generator, its place in the epoch, its fetched data and
/// the scratch space of the actor that loads it.
pub struct Context {
    key: Key,
    /// Seeded on first use, since many samples draw nothing.
    rng: Option<KeyedRng>,
    pub(crate) index: u64,
    pub(crate) position: u64,
    pub(crate) epoch: u64,
    pub(crate) reference: Option<u64>,
    pub(crate) fetched: Fetched,
    pub(crate) in_hand: Option<InHand>,
    scratch: Vec<Box<dyn Any>>,
}

impl Context {
    pub(crate) fn new() -> Self {
        Self {
            key: Key::new(Purpose::Sample, 0),
            rng: None,
            index: 0,
            position: 0,
            epoch: 0,
            reference: None,
            fetched: None,
            in_hand: None,
            scratch: Vec::new(),
        }
    }

    /// Starts the generator afresh from `key` and the position.
    #[inline]
    pub(crate) fn rekey(&mut self, key: Key) {
        self.key = key;
        self.rng = None;
    }

    pub(crate) fn clear_scratch(&mut self) {
        self.scratch.clear();
    }

    /// The sample's generator, keyed by seed, epoch and position.
    #[inline]
    pub fn rng(&mut self) -> &mut KeyedRng {
        self.rng.get_or_insert_with(|| self.key.with(self.position).rng())
    }

    /// The sample's index, as [`Batch::indices`](crate::Batch::indices) has it.
    pub fn index(&self) -> u64 {
        self.index
    }

    /// The sample's position in the epoch, counted over all ranks. The group and bucket
    /// samplers count in the dataset's own order.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The epoch, from 0.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// The index of the reference sample of this sample's group, under the group sampler.
    pub fn reference(&self) -> Option<u64> {
        self.reference
    }

    /// Takes what [`Fetch::samples`](super::Fetch::samples) gave for this sample; `None` if
    /// there is nothing of that type.
    pub fn take_fetched<T: 'static>(&mut self) -> Option<T> {
        let fetched = self.fetched.take_if(|fetched| (**fetched).is::<T>())?;
        fetched.downcast().ok().map(|fetched| *fetched)
    }

    /// This actor's value of type `T`, made on first use and kept until a sample fails.
    ///
    /// Which samples an actor gets depends on timing, so what is left here must not change any
    /// result.
    pub fn scratch<T: Default + 'static>(&mut self) -> &mut T {
        let slot = self.scratch.iter().position(|value| (**value).is::<T>()).unwrap_or_else(|| {
            self.scratch.push(Box::<T>::default());
            self.scratch.len() - 1
        });
        self.scratch[slot].downcast_mut().expect("the slot was chosen by its type")
    }

    /// A hold on `shared` for a sample. It has a reference count of this worker's own, so that
    /// workers do not fight over the first.
    #[inline]
    pub(crate) fn hold<T: 'static>(&mut self, shared: &Arc<T>) -> Arc<Held<T>> {
        let holds: &mut Vec<Arc<Held<T>>> = self.scratch();
        let own = holds.iter().position(|held| Arc::ptr_eq(&held.0, shared)).unwrap_or_else(|| {
            holds.push(Held::new(shared));
            holds.len() - 1
        });
        Arc::clone(&holds[own])
    }
}

pub(crate) struct Held<T>(pub(crate) Arc<T>);

impl<T> Held<T> {
    pub(crate) fn new(shared: &Arc<T>) -> Arc<Self> {
        Arc::new(Self(Arc::clone(shared)))
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Context").field("index", &self.index))
            .field("position", &self.position)
            .field("epoch", &self.epoch)
            .finish_non_exhaustive()
    }
}
