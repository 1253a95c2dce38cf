//! The asynchronous step before a batch is decoded.

use std::any::Any;
use std::fmt;
use std::pin::Pin;

use crate::{BoxError, Error};

/// What a fetch left for one sample.
pub(crate) type Fetched = Option<Box<dyn Any + Send>>;

/// `None` where the fetch yields nothing per sample.
type FetchFuture = dyn Future<Output = Result<Option<Vec<Fetched>>, BoxError>> + Send;

/// Work that [`Dataset::fetch`](super::Dataset::fetch) wants done before a batch is read.
///
/// It runs on the loader's own tokio runtime, for many batches at once, however few workers
/// there are. It is dropped if its batch is no longer wanted.
pub struct Fetch(Pin<Box<FetchFuture>>);

impl Fetch {
    /// A future that gives one value per index, in order. Each reaches its sample through
    /// [`Context::take_fetched`](super::Context::take_fetched).
    pub fn samples<T: Send + 'static>(
        future: impl Future<Output = Result<Vec<T>, BoxError>> + Send + 'static,
    ) -> Self {
        Self::from_parts(async {
            Ok(future.await?.into_iter().map(|value| Some(Box::new(value) as _)).collect())
        })
    }

    /// Blocking work that only warms a cache, such as asking the kernel to read ahead. It runs on
    /// a thread of its own, and its batch waits for it, so such work cannot pile up.
    pub fn read_ahead(work: impl FnOnce() + Send + 'static) -> Self {
        Self(Box::pin(async {
            super::blocking::run(work).await?;
            Ok(None)
        }))
    }

    /// A future that only warms a cache.
    pub(crate) fn warming(
        future: impl Future<Output = crate::Result<()>> + Send + 'static,
    ) -> Self {
        Self(Box::pin(async { Ok(future.await.map(|()| None)?) }))
    }

    /// All of `fetches` at once. They yield nothing per sample.
    pub(crate) fn all(mut fetches: Vec<Self>) -> Option<Self> {
        if fetches.len() <= 1 {
            return fetches.pop();
        }
        let all = futures::future::try_join_all(fetches.into_iter().map(|fetch| fetch.0));
        Some(Self(Box::pin(async { all.await.map(|_| None) })))
    }

    pub(crate) fn from_parts(
        future: impl Future<Output = Result<Vec<Fetched>, BoxError>> + Send + 'static,
    ) -> Self {
        Self(Box::pin(async { future.await.map(Some) }))
    }

    /// Runs the fetch of `count` indices, and gives exactly that many values.
    pub(crate) async fn run(self, count: usize) -> Result<Vec<Fetched>, BoxError> {
        match self.0.await? {
            None => Ok((0..count).map(|_| None).collect()),
            Some(values) if values.len() == count => Ok(values),
            Some(values) => {
                let got = values.len();
                Err(Error::data(format!("it gave {got} values for {count} indices")).into())
            }
        }
    }
}

impl fmt::Debug for Fetch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fetch").finish_non_exhaustive()
    }
}
