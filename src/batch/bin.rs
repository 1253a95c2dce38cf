//! Handing a used payload back to the thread that made it.
//!
//! A batch of decoded records is a thousand small allocations. Freed on the trainer's thread, each
//! takes the lock of an arena that a loader actor is allocating from, which costs as much as the
//! decoding did.

use std::any::Any;
use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError, Weak};

/// What does not fit is dropped where it is.
const CAPACITY: usize = 8;
/// Payloads come back unevenly, so a few are kept for the batches that find none.
const SPARES: usize = 2;

/// The used payloads that wait for one loader actor.
#[derive(Default)]
pub(crate) struct Bin(Mutex<Vec<Box<dyn Any + Send>>>);

impl Bin {
    /// A payload to free or reuse. Any that have piled up are dropped.
    pub(crate) fn take(&self) -> Option<Box<dyn Any + Send>> {
        let mut payloads = self.lock();
        let (latest, surplus) = (payloads.pop(), payloads.len().saturating_sub(SPARES));
        let surplus = Vec::from_iter(payloads.drain(..surplus));
        // Freeing is slow, so it happens outside the lock.
        drop(payloads);
        drop(surplus);
        latest
    }

    pub(crate) fn put<T: Send + 'static>(&self, payload: T) {
        let mut payloads = self.lock();
        if payloads.len() < CAPACITY {
            payloads.push(Box::new(payload));
        }
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Box<dyn Any + Send>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// [`Bin::put`] for one type, which spares the code that holds it a `Send` bound.
pub(crate) type Put<T> = fn(&Bin, T);

type Home<T> = (Weak<Bin>, Put<T>);

/// A payload that goes to its bin, if it has one, when it is dropped.
pub(crate) struct Held<T> {
    /// `None` only while this is being taken apart.
    payload: Option<T>,
    home: Option<Home<T>>,
}

const PRESENT: &str = "a payload leaves only with its holder";

impl<T> Held<T> {
    pub(crate) fn new(payload: T) -> Self {
        Self { payload: Some(payload), home: None }
    }

    pub(crate) fn returning_to(payload: T, home: Option<Home<T>>) -> Self {
        Self { payload: Some(payload), home }
    }

    pub(crate) fn get(&self) -> &T {
        self.payload.as_ref().expect(PRESENT)
    }

    pub(crate) fn get_mut(&mut self) -> &mut T {
        self.payload.as_mut().expect(PRESENT)
    }

    pub(crate) fn into_inner(mut self) -> T {
        self.payload.take().expect(PRESENT)
    }
}

impl<T> Drop for Held<T> {
    fn drop(&mut self) {
        if let Some((bin, put)) = &self.home
            && let (Some(bin), Some(payload)) = (bin.upgrade(), self.payload.take())
        {
            put(&bin, payload);
        }
    }
}

impl<T: Clone> Clone for Held<T> {
    fn clone(&self) -> Self {
        Self::new(self.get().clone())
    }
}

impl<T: PartialEq> PartialEq for Held<T> {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl<T: fmt::Debug> fmt::Debug for Held<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}
