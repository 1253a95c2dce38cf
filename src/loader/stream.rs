//! The ways to read a loader.

use std::iter::FusedIterator;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures::{FutureExt, Stream, StreamExt};

use super::handle::Loader;
use super::wakeup::Wakeup;
use crate::{Batch, Result};

impl<T> Loader<T> {
    /// A pass over the next epoch, even if the last was dropped early or ended in an error. The
    /// first call after a resume finishes the saved epoch.
    pub fn epoch(&mut self) -> Epoch<'_, T> {
        self.delivery.begin(None);
        Epoch::new(self)
    }

    /// A pass over epoch number `epoch`; [`epoch`](Self::epoch) then goes on after it. As the
    /// first call after a resume, with the saved epoch's number, it finishes that epoch.
    pub fn epoch_at(&mut self, epoch: u64) -> Epoch<'_, T> {
        self.delivery.begin(Some(epoch));
        Epoch::new(self)
    }

    /// Turns the loader into one stream over epoch after epoch, for training by steps.
    pub fn into_batches(self) -> Batches<T> {
        Batches::new(self)
    }
}

/// One pass over an epoch: a [`Stream`], and something to loop over with `for`.
///
/// It ends after the epoch's last batch or after an error, never otherwise. It works on any
/// executor. It is cancel-safe: dropping a pending `next()` loses no batch. Dropping the epoch
/// itself discards the rest of the pass, with any errors in it.
#[derive(Debug)]
#[must_use = "dropping an epoch skips it"]
pub struct Epoch<'a, T> {
    loader: &'a mut Loader<T>,
    number: u64,
}

impl<'a, T> Epoch<'a, T> {
    fn new(loader: &'a mut Loader<T>) -> Self {
        Self { number: loader.delivery.next_epoch().wrapping_sub(1), loader }
    }

    /// The epoch's number, from 0.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The batches still to come, the same on every rank. If the sampler is still planning the
    /// epoch, this blocks until it is done. It counts down from [`Loader::steps`].
    pub fn remaining(&self) -> u64 {
        let left = self.loader.delivery.steps_left();
        left.end - left.start
    }

    /// The loader, for its statistics and state.
    pub fn loader(&self) -> &Loader<T> {
        self.loader
    }
}

impl<T: 'static> Epoch<'_, T> {
    /// The next batch, or `None` after the last.
    pub async fn try_next(&mut self) -> Result<Option<Batch<T>>> {
        self.next().await.transpose()
    }
}

impl<T: 'static> Stream for Epoch<'_, T> {
    type Item = Result<Batch<T>>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.loader.delivery.poll_next(cx)
    }
}

impl<T> Drop for Epoch<'_, T> {
    fn drop(&mut self) {
        self.loader.delivery.abandon();
    }
}

/// A loader as one owned stream over many epochs; see [`Loader::into_batches`].
///
/// It is endless, unless [`until_epoch`](Self::until_epoch), an error or a live source ends it. Like an
/// [`Epoch`], it is a cancel-safe [`Stream`] that also works with `for`.
#[derive(Debug)]
#[must_use = "a stream does nothing unless it is read"]
pub struct Batches<T> {
    loader: Loader<T>,
    end_epoch: u64,
    failed: bool,
}

impl<T> Batches<T> {
    fn new(loader: Loader<T>) -> Self {
        Self { loader, end_epoch: u64::MAX, failed: false }
    }

    /// Ends the stream before epoch number `epoch`, so that a resumed run ends where an unbroken
    /// one would.
    pub fn until_epoch(self, epoch: u64) -> Self {
        Self { end_epoch: epoch, ..self }
    }

    /// The loader, for its statistics and state.
    pub fn loader(&self) -> &Loader<T> {
        &self.loader
    }

    /// See [`Loader::reset_stats`].
    pub fn reset_stats(&mut self) {
        self.loader.reset_stats();
    }

    /// Gives the loader back. Its next pass is over the epoch after the one under way.
    pub fn into_loader(mut self) -> Loader<T> {
        self.loader.delivery.abandon();
        self.loader
    }
}

impl<T: 'static> Batches<T> {
    /// The next batch, or `None` after the last.
    pub async fn try_next(&mut self) -> Result<Option<Batch<T>>> {
        self.next().await.transpose()
    }
}

impl<T: 'static> Stream for Batches<T> {
    type Item = Result<Batch<T>>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            if let Some(batch) = ready!(self.loader.delivery.poll_next(cx)) {
                self.failed = batch.is_err();
                return Poll::Ready(Some(batch));
            }
            if self.failed
                || self.loader.delivery.is_exhausted
                || self.loader.delivery.next_epoch() >= self.end_epoch
            {
                return Poll::Ready(None);
            }
            self.loader.delivery.begin(None);
        }
    }
}

fn next_blocking<S: Stream + Unpin>(wakeup: &Wakeup, stream: &mut S) -> Option<S::Item> {
    // A surrounding tokio task's cooperative budget would never be refilled while we block it.
    let mut next = tokio::task::unconstrained(stream.next());
    wakeup.block_on(|cx| next.poll_unpin(cx))
}

/// An [`Epoch`] or [`Batches`] as an iterator, which blocks its thread while it waits.
#[derive(Debug)]
#[must_use = "an iterator does nothing unless it is read"]
pub struct Iter<S>(S);

impl<S> Iter<S> {
    /// The stream inside.
    pub fn get_ref(&self) -> &S {
        &self.0
    }

    #[cfg(feature = "burn")]
    pub(crate) fn into_inner(self) -> S {
        self.0
    }

    /// The stream inside, to change.
    pub fn get_mut(&mut self) -> &mut S {
        &mut self.0
    }
}

impl<T: 'static> Iterator for Iter<Epoch<'_, T>> {
    type Item = Result<Batch<T>>;

    fn next(&mut self) -> Option<Self::Item> {
        next_blocking(&self.0.loader.delivery.wakeup(), &mut self.0)
    }
}

impl<T: 'static> Iterator for Iter<Batches<T>> {
    type Item = Result<Batch<T>>;

    fn next(&mut self) -> Option<Self::Item> {
        next_blocking(&self.0.loader.delivery.wakeup(), &mut self.0)
    }
}

impl<T: 'static> FusedIterator for Iter<Epoch<'_, T>> {}

impl<T: 'static> FusedIterator for Iter<Batches<T>> {}

impl<T: 'static> IntoIterator for Epoch<'_, T> {
    type Item = Result<Batch<T>>;
    type IntoIter = Iter<Self>;

    fn into_iter(self) -> Iter<Self> {
        Iter(self)
    }
}

impl<T: 'static> IntoIterator for Batches<T> {
    type Item = Result<Batch<T>>;
    type IntoIter = Iter<Self>;

    fn into_iter(self) -> Iter<Self> {
        Iter(self)
    }
}
