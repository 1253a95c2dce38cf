//! An iterator or a stream as a stream's origin.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::{Arc, Mutex};

use async_channel::Sender;
use futures::{FutureExt, Stream, StreamExt};
use tokio::runtime::Handle;

use super::block::{Block, Sample};
use super::origin::{Intake, Origin, Route};
use crate::batch::Mark;
use crate::error::catch;
use crate::loader::threads::STACK_BYTES;
use crate::sys::detach::spawn_detached;
use crate::sys::lock::Lock;
use crate::{BoxError, Error, Result};

/// A sample's size is not known. This puts few enough in a chore to share the work out.
const NOMINAL_BYTES: u32 = 4096;

/// Starts sending the samples, up to the first failure.
type Start<T> = Box<dyn FnOnce(Sender<Result<T>>, &Handle) -> Result<()> + Send>;

pub(crate) struct Live<T>(Mutex<Option<Start<T>>>);

impl<T: Send + 'static> Live<T> {
    /// `start` runs on the source's thread, so the iterator itself need not be `Send`.
    pub(crate) fn of_iterator<Samples: Iterator<Item = Result<T, impl Into<BoxError>>>>(
        start: impl FnOnce() -> Samples + Send + 'static,
    ) -> Self {
        Self::new(Box::new(|to, _| {
            let pull = move || {
                let outcome = catch(|| {
                    for sample in start() {
                        if to.send_blocking(Ok(sample.map_err(Into::into)?)).is_err() {
                            break;
                        }
                    }
                    Ok(())
                });
                if let Err(cause) = outcome {
                    let _ = to.send_blocking(Err(failure(cause)));
                }
            };
            // Nobody waits for this thread, since an iterator may block for good.
            let thread = std::thread::Builder::new().name("bl-live".into()).stack_size(STACK_BYTES);
            let failed = |cause| Error::io("starting the live source's thread", cause);
            spawn_detached(thread, pull).map_err(failed)
        }))
    }

    pub(crate) fn of_stream(
        samples: impl Stream<Item = Result<T, BoxError>> + Send + 'static,
    ) -> Self {
        Self::new(Box::new(|to, runtime| {
            runtime.spawn(async move {
                let mut samples = pin!(AssertUnwindSafe(samples).catch_unwind());
                while let Some(caught) = samples.next().await {
                    let sample = caught.unwrap_or_else(|it| Err(Error::from_panic(&*it).into()));
                    let is_last = sample.is_err();
                    if to.send(sample.map_err(failure)).await.is_err() || is_last {
                        break;
                    }
                }
            });
            Ok(())
        }))
    }

    fn new(start: Start<T>) -> Self {
        Self(Mutex::new(Some(start)))
    }
}

fn failure(cause: BoxError) -> Error {
    Error::wrap("the live source", cause)
}

impl<T: Send + Sync + 'static> Origin for Live<T> {
    fn describe(&self, index: u64) -> String {
        format!("sample {index} of the live source")
    }

    fn feed(&self, route: &Route, _: Mark, to: &mut dyn Intake) -> Result<()> {
        let start = self.0.locked().take();
        let start = start.ok_or_else(|| Error::config("a live source is read only once"))?;
        let ((sender, queue), mut first) = (async_channel::bounded(route.queued), 0);
        start(sender, &route.runtime)?;
        loop {
            let mut next = queue.try_recv().ok();
            if next.is_none() {
                // What has come must not wait for what may come much later.
                to.pause(async { next = queue.recv().await.ok() }.boxed())?;
            }
            let Some(next) = next else { return Ok(()) };
            let ready = std::iter::from_fn(|| queue.try_recv().ok());
            let (mut items, mut outcome) = (Vec::new(), Ok(()));
            for item in [next].into_iter().chain(ready).take(route.queued) {
                outcome = item.map(|item| items.push(item));
            }
            let sample =
                |(index, at)| Sample { index, holder: 0, at, units: 1, bytes: NOMINAL_BYTES };
            let samples = Vec::from_iter((first..).zip(0..items.len() as u32).map(sample));
            let block = Block::empty(first, Mark::default(), 0);
            first += samples.len() as u64;
            to.push(Block { holder: Arc::new(items), samples, ..block })?;
            outcome?;
        }
    }
}
