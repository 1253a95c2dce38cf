//! The trait that every dataset implements.

use std::sync::Arc;

use super::{Context, Fetch, Locality, MemoryHint};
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
///
/// # Wrapping a dataset
///
/// A wrapper that forwards every method loses nothing: not the fetches, the check on resume, the
/// names in errors, nor any speed.
///
/// ```
/// use batchline::dataset::{Context, Fetch, IntoDataset, Locality, MemoryHint};
/// use batchline::{BoxError, Dataset};
///
/// /// Gives each sample with its index.
/// struct Numbered<D>(D);
///
/// impl<D: Dataset> Dataset for Numbered<D> {
///     type Item = (u64, D::Item);
///
///     fn len(&self) -> u64 {
///         self.0.len()
///     }
///
///     fn get(&self, index: u64) -> Result<Self::Item, BoxError> {
///         Ok((index, self.0.get(index)?))
///     }
///
///     fn get_with(&self, index: u64, context: &mut Context) -> Result<Self::Item, BoxError> {
///         Ok((index, self.0.get_with(index, context)?))
///     }
///
///     fn fetch(&self, indices: &[u64]) -> Option<Fetch> {
///         self.0.fetch(indices)
///     }
///
///     fn fingerprint(&self) -> Option<u64> {
///         self.0.fingerprint()
///     }
///
///     fn digest(&self) -> Option<u64> {
///         self.0.digest()
///     }
///
///     fn name(&self, index: u64) -> Option<String> {
///         self.0.name(index)
///     }
///
///     fn memory_hints(&self, indices: &[u64], hints: &mut Vec<MemoryHint>) {
///         self.0.memory_hints(indices, hints);
///     }
///
///     fn locality(&self) -> Locality {
///         self.0.locality()
///     }
///
///     fn can_defer_drop(&self) -> bool {
///         self.0.can_defer_drop()
///     }
/// }
///
/// assert_eq!(Numbered(vec!['a', 'b'].into_dataset()).get(1)?, (1, 'b'));
/// # Ok::<(), BoxError>(())
/// ```
pub trait Dataset: Send + Sync + 'static {
    /// One sample. Hold [`Bytes`](super::Bytes) in it to put off copying until it is decoded.
    type Item: 'static;

    /// The number of samples. It may change only between
    /// [lazy epochs](crate::loader::Builder::lazy_epochs).
    fn len(&self) -> u64;

    /// The sample at `index`. Workers call this from several threads at once.
    fn get(&self, index: u64) -> Result<Self::Item, BoxError>;

    /// Whether there are no samples.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// [`get`](Self::get) as the loader calls it. Override it to use the sample's random
    /// generator, its fetched data or the worker's scratch space.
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

    /// A further hash, of content that the [`fingerprint`](Self::fingerprint) does not cover. It
    /// is checked on resume if the state has one too, so a dataset can gain it without refusing
    /// the states that were saved before.
    fn digest(&self) -> Option<u64> {
        None
    }

    /// What errors should call the sample at `index` besides its number, such as its file.
    fn name(&self, index: u64) -> Option<String> {
        let _ = index;
        None
    }

    /// Appends one hint for each of `indices`, one batch, or none at all. The loader then draws
    /// a sample into the processor's cache while it works on those before it. Hints change only
    /// the speed.
    fn memory_hints(&self, indices: &[u64], hints: &mut Vec<MemoryHint>) {
        let _ = (indices, hints);
    }

    /// Where the samples are stored. A wrapper that keeps the indices forwards it, and so keeps
    /// the default order, the reading ahead and the counts of downloads.
    fn locality(&self) -> Locality {
        Locality::default()
    }

    /// Whether dropping a sample only frees memory. The loader may then drop used samples later,
    /// on the thread that made them, which is faster. Leave it false if a sample holds something
    /// that another `get` could wait for, such as a permit.
    fn can_defer_drop(&self) -> bool {
        false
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

    fn memory_hints(&self, indices: &[u64], hints: &mut Vec<MemoryHint>) {
        D::memory_hints(self, indices, hints);
    }

    fn fingerprint(&self) -> Option<u64> {
        D::fingerprint(self)
    }

    fn digest(&self) -> Option<u64> {
        D::digest(self)
    }

    fn name(&self, index: u64) -> Option<String> {
        D::name(self, index)
    }

    fn locality(&self) -> Locality {
        D::locality(self)
    }

    fn can_defer_drop(&self) -> bool {
        D::can_defer_drop(self)
    }
}

/// A sample as a message should call it.
pub(crate) fn describe_sample(dataset: &(impl Dataset + ?Sized), index: u64) -> String {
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

/// The digest of a dataset that is made of parts with these digests.
pub(super) fn joint_digest(parts: &[Option<u64>]) -> Option<u64> {
    parts
        .iter()
        .any(Option::is_some)
        .then(|| hash_words(parts.iter().map(|part| part.unwrap_or(0))))
}

pub(crate) fn out_of_range(index: u64, len: u64) -> Error {
    Error::config(format!("index {index} is out of range for {len} samples"))
}
