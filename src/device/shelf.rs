//! Reuse of a device's buffers.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use crate::Result;
use crate::batch::size_class;

/// Idle memory that is always kept, so that masks and labels never cause an allocation.
const SPARE_BYTES: usize = 64 << 10;

/// Keeps up to two batches' worth of idle buffers.
pub(super) struct Shelf<B>(Arc<Mutex<Stock<B>>>);

struct Stock<B> {
    /// Oldest first: the device is the most likely to have finished with that one.
    idle: VecDeque<(usize, B)>,
    idle_bytes: usize,
    this_batch: usize,
    largest_batch: usize,
}

fn lock<B>(stock: &Mutex<Stock<B>>) -> MutexGuard<'_, Stock<B>> {
    stock.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<B> Shelf<B> {
    pub(super) fn new() -> Self {
        let stock = Stock { idle: VecDeque::new(), idle_bytes: 0, this_batch: 0, largest_batch: 0 };
        Self(Arc::new(Mutex::new(stock)))
    }

    /// A buffer of at least `bytes` bytes. `allocate` is given the size to make, if none is idle.
    pub(super) fn take(
        &self,
        bytes: usize,
        allocate: impl Fn(usize) -> Result<B>,
    ) -> Result<Lent<B>> {
        let size = size_class(bytes)?;
        let mut stock = lock(&self.0);
        stock.this_batch = stock.this_batch.saturating_add(size);
        stock.largest_batch = stock.largest_batch.max(stock.this_batch);
        let found = stock.idle.iter().position(|&(idle_size, _)| idle_size == size);
        let buffer = match found.and_then(|at| stock.idle.remove(at)) {
            Some((_, buffer)) => {
                stock.idle_bytes -= size;
                buffer
            }
            None => {
                drop(stock);
                allocate(size).or_else(|_| {
                    self.clear();
                    allocate(size)
                })?
            }
        };
        Ok(Lent { buffer: Some(buffer), size, home: Arc::downgrade(&self.0) })
    }

    pub(super) fn end_batch(&self) {
        lock(&self.0).this_batch = 0;
    }

    fn clear(&self) {
        trim(lock(&self.0), 0);
    }
}

fn trim<B>(mut stock: MutexGuard<'_, Stock<B>>, allowance: usize) {
    let mut surplus = Vec::new();
    while stock.idle_bytes > allowance
        && let Some((size, buffer)) = stock.idle.pop_front()
    {
        stock.idle_bytes -= size;
        surplus.push(buffer);
    }
    // Freeing can be slow, so it happens outside the lock.
    drop(stock);
}

/// A buffer that goes back on its shelf, if that still exists, when dropped.
pub(super) struct Lent<B> {
    buffer: Option<B>,
    size: usize,
    home: Weak<Mutex<Stock<B>>>,
}

impl<B> Lent<B> {
    /// Keeps the buffer from going back.
    pub(super) fn retire(&mut self) {
        self.home = Weak::new();
    }
}

impl<B> Deref for Lent<B> {
    type Target = B;

    fn deref(&self) -> &B {
        self.buffer.as_ref().expect("present until dropped")
    }
}

impl<B> DerefMut for Lent<B> {
    fn deref_mut(&mut self) -> &mut B {
        self.buffer.as_mut().expect("present until dropped")
    }
}

impl<B> Drop for Lent<B> {
    fn drop(&mut self) {
        if let (Some(buffer), Some(home)) = (self.buffer.take(), self.home.upgrade()) {
            let mut stock = lock(&home);
            stock.idle_bytes += self.size;
            stock.idle.push_back((self.size, buffer));
            let allowance = stock.largest_batch.saturating_mul(2).max(SPARE_BYTES);
            trim(stock, allowance);
        }
    }
}
