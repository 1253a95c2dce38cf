//! A dataset that is nothing but its fetch.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::{Context, Dataset, Fetch};
use crate::{BoxError, Error, ErrorKind};

/// Samples that come from an async function, such as a database query or an HTTP request.
///
/// Only a loader or [`iter`](super::iter) can read it. To fail one sample and not its whole
/// batch, fetch `Result`s and unwrap them in [`try_map`](crate::loader::Builder::try_map).
pub struct Remote<Item> {
    len: u64,
    fetch: Arc<dyn Fn(Vec<u64>) -> Fetch + Send + Sync>,
    item: PhantomData<fn() -> Item>,
}

impl<Item: Send + 'static> Remote<Item> {
    /// `len` samples, where `fetch` gives those of one batch, in the order of their indices. Its
    /// futures run on the loader's tokio runtime.
    pub fn new<F>(len: u64, fetch: impl Fn(Vec<u64>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Vec<Item>, BoxError>> + Send + 'static,
    {
        let fetch = Arc::new(move |indices| Fetch::samples(fetch(indices)));
        Self { len, fetch, item: PhantomData }
    }
}

impl<Item: 'static> Dataset for Remote<Item> {
    type Item = Item;

    fn len(&self) -> u64 {
        self.len
    }

    fn get(&self, _: u64) -> Result<Item, BoxError> {
        let message = "a `Remote` dataset gives each sample once, after a loader's fetch; a \
                       dataset that wraps one must forward `fetch` and `get_with`";
        Err(Error::new(ErrorKind::Unsupported, message).into())
    }

    fn get_with(&self, index: u64, context: &mut Context) -> Result<Item, BoxError> {
        context.take_fetched().map_or_else(|| self.get(index), Ok)
    }

    fn fetch(&self, indices: &[u64]) -> Option<Fetch> {
        Some((self.fetch)(indices.to_vec()))
    }
}

impl<Item> Clone for Remote<Item> {
    fn clone(&self) -> Self {
        Self { fetch: Arc::clone(&self.fetch), ..*self }
    }
}

impl<Item> fmt::Debug for Remote<Item> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Remote").field("len", &self.len).finish_non_exhaustive()
    }
}
