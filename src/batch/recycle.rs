//! Handing a used `Vec` of samples back to the worker that made it.
//!
//! A batch of decoded records is a thousand small allocations. Freed on the trainer's thread, each
//! takes the lock of an arena that a worker is allocating from, which costs as much as the
//! decoding did.

use std::any::Any;
use std::fmt;
use std::mem::{needs_drop, take};
use std::sync::{Arc, Mutex, Weak};

use crate::sys::lock::Lock;

/// What does not fit is dropped where it is.
const CAPACITY: usize = 32;
/// Payloads come back unevenly, so a few are kept for the batches that find none.
const SPARES: usize = 8;

/// The used payloads that wait for one worker.
#[derive(Default)]
pub(crate) struct ReturnQueue(Mutex<Vec<Box<dyn Any + Send>>>);

impl ReturnQueue {
    /// A vector with room for `len` samples, and used samples that the caller should free.
    pub(super) fn reuse<Item: 'static>(&self, len: usize) -> (Vec<Item>, Vec<Item>) {
        let mut payloads = self.0.locked();
        let (used, has_piled_up) = (payloads.pop(), payloads.len() > SPARES);
        let surplus = payloads.pop_if(|_| has_piled_up);
        // Freeing is slow, so it happens outside the lock.
        drop(payloads);
        drop(surplus);
        let used = used.and_then(|payload| payload.downcast().ok());
        let mut used: Vec<Item> = used.map_or_else(Vec::new, |items| *items);
        // Samples that own nothing are written over.
        let mut items = if needs_drop::<Item>() { Vec::new() } else { take(&mut used) };
        items.clear();
        items.reserve_exact(len);
        // The trainer may have grown it.
        items.shrink_to(2 * len);
        (items, used)
    }

    fn push<T: Send + 'static>(&self, payload: T) {
        // In a child of `fork`, a lock may be held for good.
        if let Ok(mut payloads) = self.0.try_lock()
            && payloads.len() < CAPACITY
        {
            payloads.push(Box::new(payload));
        }
    }
}

/// A payload that goes back to its worker, if it should, when it is dropped.
pub(crate) struct Returnable<T> {
    /// `None` only while this is being taken apart.
    payload: Option<T>,
    /// The function spares the code that holds this a `Send` bound.
    #[expect(clippy::type_complexity)]
    home: Option<(Weak<ReturnQueue>, fn(&ReturnQueue, T))>,
}

const PRESENT: &str = "a payload leaves only with its holder";

impl<T> Returnable<T> {
    /// A payload that is dropped where it is.
    pub(crate) fn new(payload: T) -> Self {
        Self { payload: Some(payload), home: None }
    }

    pub(crate) fn to(queue: &Arc<ReturnQueue>, payload: T) -> Self
    where
        T: Send + 'static,
    {
        Self { payload: Some(payload), home: Some((Arc::downgrade(queue), ReturnQueue::push)) }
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

impl<T> Drop for Returnable<T> {
    fn drop(&mut self) {
        if let Some((queue, push)) = &self.home
            && let (Some(queue), Some(payload)) = (queue.upgrade(), self.payload.take())
        {
            push(&queue, payload);
        }
    }
}

impl<T: Clone> Clone for Returnable<T> {
    fn clone(&self) -> Self {
        Self::new(self.get().clone())
    }
}

impl<T: PartialEq> PartialEq for Returnable<T> {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl<T: fmt::Debug> fmt::Debug for Returnable<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}
