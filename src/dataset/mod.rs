//! The trait that your data implements, and ways to cut and join datasets.

mod blocking;
mod bytes;
mod concat;
mod context;
mod fetch;
mod remote;
mod subset;

pub use bytes::Bytes;
pub use concat::Concat;
pub use context::Context;
pub use fetch::Fetch;
pub use remote::Remote;
pub use subset::Subset;

pub(crate) use fetch::{Fetched, Task};
pub(crate) use sealed::{Internal, Place};

use std::sync::Arc;

use crate::{BoxError, Error};

/// A length and a fallible `get`.
///
/// ```
/// use batchline::{BoxError, Dataset};
///
/// struct Squares;
///
/// impl Dataset for Squares {
///     type Item = u64;
///
///     fn len(&self) -> u64 {
///         1000
///     }
///
///     fn get(&self, index: u64) -> Result<u64, BoxError> {
///         Ok(index * index)
///     }
/// }
/// ```
pub trait Dataset: Send + Sync + 'static {
    /// One sample. Hold [`Bytes`] in it to put off copying until it is decoded.
    type Item: 'static;

    /// The number of samples. It must not change while a loader reads the dataset.
    fn len(&self) -> u64;

    /// The sample at `index`. Loader actors call this from several threads at once.
    fn get(&self, index: u64) -> Result<Self::Item, BoxError>;

    /// Whether there are no samples.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// [`get`](Self::get) as the loader calls it. Override it to use the sample's random
    /// generator, its fetched data or the actor's scratch space.
    #[inline]
    fn get_with(&self, index: u64, context: &mut Context) -> Result<Self::Item, BoxError> {
        let _ = context;
        self.get(index)
    }

    /// Asynchronous work to finish before the samples at `indices`, one batch, are read.
    ///
    /// This is called by the sampler actor, so it must not block; the waiting belongs in
    /// the [`Fetch`].
    fn fetch(&self, indices: &[u64]) -> Option<Fetch> {
        let _ = indices;
        None
    }

    /// A hash that tells this data from other data, checked on resume. Make it of content, or of
    /// relative names and sizes, never of absolute paths or times. Without one, only the length
    /// is checked.
    fn fingerprint(&self) -> Option<u64> {
        None
    }

    /// What errors should call the sample at `index` besides its number, such as its file.
    fn name(&self, index: u64) -> Option<String> {
        let _ = index;
        None
    }

    /// Whether dropping a sample only frees memory, so that it can be put off and done on
    /// another thread.
    #[doc(hidden)]
    fn is_plain_data(&self, _: Internal) -> bool {
        false
    }

    /// Appends where in memory each of `indices` is read from, or nothing at all, so that the
    /// loader can draw a sample into the processor's cache while it works on those before it.
    #[doc(hidden)]
    fn places(&self, _indices: &[u64], _found: &mut Vec<Place>, _: Internal) {}
}

mod sealed {
    /// Cannot be named outside the crate, so a method that takes it can be neither called nor
    /// overridden there.
    #[derive(Clone, Copy, Debug)]
    pub struct Internal;

    /// Where a sample is in memory. The addresses are only ever prefetched.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct Place {
        /// The table entry through which the sample is found.
        pub(crate) entry: usize,
        pub(crate) start: usize,
        pub(crate) len: usize,
    }

    impl Place {
        #[inline]
        pub(crate) fn of<T>(items: &[T]) -> Self {
            let start = items.as_ptr().addr();
            Self { entry: start, start, len: size_of_val(items) }
        }
    }
}

/// A sample as a message should call it.
pub(crate) fn describe_sample(dataset: &impl Dataset, index: u64) -> String {
    match crate::error::catch(|| Ok(dataset.name(index))) {
        Ok(Some(name)) => format!("sample {index} ({name})"),
        _ => format!("sample {index}"),
    }
}

/// The hash that fingerprints are made with. Saved states hold it, so it may never change.
pub(crate) fn hash_words(words: impl IntoIterator<Item = u64>) -> u64 {
    let mut hasher = xxhash_rust::xxh3::Xxh3::new();
    words.into_iter().for_each(|word| hasher.update(&word.to_le_bytes()));
    hasher.digest()
}

pub(crate) fn out_of_range(index: u64, len: u64) -> Error {
    Error::config(format!("index {index} is out of range for {len} samples"))
}

/// A [`Dataset`], or a `Vec` of samples.
///
/// `Vec` is not itself a `Dataset`, because the trait's `get` would then hide the slice's `get`
/// on every vector in your program.
pub trait IntoDataset {
    /// One sample.
    type Item: 'static;
    /// The dataset that this becomes.
    type Dataset: Dataset<Item = Self::Item>;

    /// Converts, without copying any sample.
    fn into_dataset(self) -> Self::Dataset;
}

impl<D: Dataset> IntoDataset for D {
    type Item = D::Item;
    type Dataset = D;

    fn into_dataset(self) -> D {
        self
    }
}

impl<T: Clone + Send + Sync + 'static> IntoDataset for Vec<T> {
    type Item = T;
    type Dataset = InMemory<T>;

    fn into_dataset(self) -> InMemory<T> {
        InMemory(Arc::new(self))
    }
}

/// A `Vec` as a dataset; `get` clones the sample. Clones of the dataset share the vector.
#[derive(Clone, Debug)]
pub struct InMemory<T>(Arc<Vec<T>>);

impl<T: Clone + Send + Sync + 'static> Dataset for InMemory<T> {
    type Item = T;

    fn len(&self) -> u64 {
        self.0.len() as u64
    }

    #[inline]
    fn get(&self, index: u64) -> Result<T, BoxError> {
        match usize::try_from(index).ok().and_then(|index| self.0.get(index)) {
            Some(item) => Ok(item.clone()),
            None => Err(out_of_range(index, self.len()).into()),
        }
    }

    fn places(&self, indices: &[u64], found: &mut Vec<Place>, _: Internal) {
        let sample = |index| self.0.get(index as usize).map(std::slice::from_ref);
        found.extend(indices.iter().map(|&index| Place::of(sample(index).unwrap_or_default())));
    }

    fn is_plain_data(&self, _: Internal) -> bool {
        !std::mem::needs_drop::<T>()
    }
}

impl<D: Dataset + ?Sized> Dataset for Arc<D> {
    type Item = D::Item;

    fn len(&self) -> u64 {
        D::len(self)
    }

    #[inline]
    fn get(&self, index: u64) -> Result<D::Item, BoxError> {
        D::get(self, index)
    }

    #[inline]
    fn get_with(&self, index: u64, context: &mut Context) -> Result<D::Item, BoxError> {
        D::get_with(self, index, context)
    }

    fn fetch(&self, indices: &[u64]) -> Option<Fetch> {
        D::fetch(self, indices)
    }

    fn places(&self, indices: &[u64], found: &mut Vec<Place>, internal: Internal) {
        D::places(self, indices, found, internal);
    }

    fn fingerprint(&self) -> Option<u64> {
        D::fingerprint(self)
    }

    fn name(&self, index: u64) -> Option<String> {
        D::name(self, index)
    }

    fn is_plain_data(&self, internal: Internal) -> bool {
        D::is_plain_data(self, internal)
    }
}
