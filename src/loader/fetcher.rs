//! Running fetches on the loader's runtime, with retries.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{Either, select};
use tokio::runtime::Handle;
use tokio::sync::watch;

use super::source::Samples;
use crate::batch::{Budget, Stage};
use crate::dataset::{Fetch, Fetched};
use crate::error::catch;
use crate::rng::jittered;
use crate::{BoxError, Error, ErrorKind, Result};

const LONGEST_PAUSE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Retries {
    pub(crate) count: u32,
    pub(crate) first_pause: Duration,
}

impl Retries {
    /// Doubles each time.
    fn pause(self, retry: u32) -> Duration {
        let longest = self.first_pause.max(LONGEST_PAUSE);
        jittered(self.first_pause.saturating_mul(1 << retry.min(31)).min(longest))
    }
}

pub(super) struct Fetcher {
    runtime: Handle,
    retries: Retries,
    /// Fetches for batches before this one are dropped.
    first_wanted: watch::Sender<u64>,
}

/// A fetch under way.
pub(super) struct Fetching(async_channel::Receiver<Result<Vec<Fetched>, BoxError>>);

impl Fetcher {
    pub(super) fn new(runtime: Handle, retries: Retries) -> Self {
        Self { runtime, retries, first_wanted: watch::Sender::new(0) }
    }

    /// Starts the fetch of `indices` for the batch `serial`, if they need one.
    pub(super) fn start(
        &self,
        samples: &Arc<dyn Samples>,
        indices: &[u64],
        serial: u64,
    ) -> Result<Option<Fetching>> {
        // A dataset's `fetch` may call tokio before it returns its future.
        let _runtime = self.runtime.enter();
        let fetch = catch(|| Ok(samples.fetch(indices)));
        let Some(fetch) = fetch.map_err(|cause| Stage::Fetch.failed_on(indices, cause))? else {
            return Ok(None);
        };
        let fetch = with_retries(fetch, Arc::clone(samples), indices.to_vec(), self.retries);
        let (mut first_wanted, (reply, result)) =
            (self.first_wanted.subscribe(), async_channel::bounded(1));
        self.runtime.spawn(async move {
            let unwanted = pin!(first_wanted.wait_for(|&first| serial < first).map(drop));
            let fetched = match select(unwanted, pin!(AssertUnwindSafe(fetch).catch_unwind())).await
            {
                Either::Left(_) => Err(Budget::unwanted().into()),
                Either::Right((Err(panic), _)) => Err(Error::from_panic(&*panic).into()),
                Either::Right((Ok(fetched), _)) => fetched,
            };
            let _ = reply.try_send(fetched);
        });
        Ok(Some(Fetching(result)))
    }

    /// Starts reading ahead along with the batch `serial`. A failure is left for the batches to find.
    pub(super) fn start_ahead(&self, fetch: Fetch, serial: u64) {
        let mut first_wanted = self.first_wanted.subscribe();
        self.runtime.spawn(async move {
            let unwanted = pin!(first_wanted.wait_for(|&first| serial < first).map(drop));
            select(unwanted, pin!(fetch.run(0))).await;
        });
    }

    /// Gives each new first serial that is wanted.
    pub(super) fn first_wanted(&self) -> watch::Receiver<u64> {
        self.first_wanted.subscribe()
    }

    pub(super) fn cancel_before(&self, serial: u64) {
        self.first_wanted.send_replace(serial);
    }
}

impl Fetching {
    /// One value for each of the `indices` that were asked for.
    pub(super) fn wait(self, indices: &[u64]) -> Result<Vec<Fetched>> {
        let died = |_| Error::new(ErrorKind::Disconnected, "the loader's I/O actor has died");
        self.0
            .recv_blocking()
            .map_err(died)?
            .map_err(|cause| Stage::Fetch.failed_on(indices, cause))
    }
}

async fn with_retries(
    mut fetch: Fetch,
    samples: Arc<dyn Samples>,
    indices: Vec<u64>,
    retries: Retries,
) -> Result<Vec<Fetched>, BoxError> {
    for retry in 0..retries.count {
        let failure = match fetch.run(indices.len()).await {
            Ok(fetched) => return Ok(fetched),
            Err(cause) => Stage::Fetch.failed_on(&indices[..1], cause),
        };
        let pause = retries.pause(retry);
        tracing::warn!("trying a batch's fetch again in {pause:.0?}: {failure}");
        tokio::time::sleep(pause).await;
        match samples.fetch(&indices) {
            Some(again) => fetch = again,
            None => return Ok(Vec::new()),
        }
    }
    fetch.run(indices.len()).await.map_err(|cause| match retries.count {
        0 => cause,
        count => Error::wrap(format!("after {count} retries"), cause).into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_a_limit() {
        let retries = Retries { count: u32::MAX, first_pause: Duration::from_millis(100) };
        for (retry, full) in [(0, 100), (1, 200), (4, 1600), (9, 30_000), (u32::MAX, 30_000)] {
            assert!((full / 2..=full).contains(&retries.pause(retry).as_millis()));
        }
    }
}
