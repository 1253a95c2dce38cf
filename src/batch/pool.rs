//! Reuse of buffers: the host memory of arrays, and a device's memory.
//!
//! Buffers come in size classes, and idle ones are freed coldest first once they pass an
//! allowance. A loader's pool and a device's differ in that allowance and in which one they pick.

use std::any::Any;
use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::panic::RefUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::thread::{self, ThreadId};

use super::block::{Block, Heap, HostMemory, size_class};
use super::{Budget, Ticket};
use crate::Result;
use crate::sys::fork::Owner;
use crate::sys::lock::Lock;

/// Idle memory that a device's pool always keeps, so that masks and labels allocate nothing.
const SPARE_BYTES: usize = 64 << 10;

pub(crate) struct Pool<B = Box<dyn Block>> {
    allocate: Box<dyn Fn(usize) -> Result<B> + Send + Sync>,
    /// A loader's pool keeps enough for all that its budget has seen in flight.
    budget: Option<Arc<Budget>>,
    idle: Mutex<Idle<B>>,
    owner: Owner,
}

// A panic in `allocate` leaves nothing half changed.
impl<B> RefUnwindSafe for Pool<B> {}

struct Idle<B> {
    /// The most recently used, and so the warmest, is last.
    buffers: VecDeque<Buffer<B>>,
    bytes: usize,
    /// What a device's pool has handed out since its last batch ended.
    #[cfg(any(feature = "cuda", feature = "wgpu"))]
    this_batch: usize,
    largest_batch: usize,
    allocations: u64,
}

struct Buffer<B> {
    memory: B,
    size: usize,
    /// The thread in whose cache it may still be.
    writer: Option<ThreadId>,
}

impl Pool {
    /// A loader's pool of blocks, from `memory` or else the heap.
    pub(crate) fn new(memory: Option<Arc<dyn HostMemory>>, budget: Arc<Budget>) -> Arc<Self> {
        let memory = memory.unwrap_or_else(|| Arc::new(Heap));
        Self::empty(move |size| memory.allocate(size), Some(budget))
    }

    /// A block of at least `bytes` bytes, holding whatever it last held.
    pub(crate) fn lease(self: &Arc<Self>, bytes: usize, ticket: &mut Ticket) -> Result<Lease> {
        let needed = size_class(bytes)?;
        // Freeing pinned memory stalls a GPU, so a roomy block is better than a new one.
        let size = (self.idle.locked().buffers.iter().map(|buffer| buffer.size))
            .filter(|size| (needed..=needed * 2).contains(size))
            .min()
            .unwrap_or(needed);
        ticket.reserve(size)?;
        self.check_out(size, ticket.bytes(), Some(thread::current().id()))
    }

    /// How many blocks were ever allocated.
    pub(crate) fn allocations(&self) -> u64 {
        self.idle.locked().allocations
    }
}

#[cfg(any(feature = "cuda", feature = "wgpu"))]
impl<B> Pool<B> {
    /// A pool for one thread's uploads. `allocate` is given the size to make.
    pub(crate) fn for_device(
        allocate: impl Fn(usize) -> Result<B> + Send + Sync + 'static,
    ) -> Arc<Self> {
        Self::empty(allocate, None)
    }

    /// A buffer of at least `bytes` bytes for the current batch, which the uploader has paid for.
    pub(crate) fn take(self: &Arc<Self>, bytes: usize) -> Result<Lease<B>> {
        let size = size_class(bytes)?;
        let batch_bytes = {
            let mut idle = self.idle.locked();
            idle.this_batch = idle.this_batch.saturating_add(size);
            idle.this_batch
        };
        self.check_out(size, batch_bytes, None)
    }

    pub(crate) fn end_batch(&self) {
        self.idle.locked().this_batch = 0;
    }
}

impl<B> Pool<B> {
    fn empty(
        allocate: impl Fn(usize) -> Result<B> + Send + Sync + 'static,
        budget: Option<Arc<Budget>>,
    ) -> Arc<Self> {
        let idle = Idle {
            buffers: VecDeque::new(),
            bytes: 0,
            #[cfg(any(feature = "cuda", feature = "wgpu"))]
            this_batch: 0,
            largest_batch: 0,
            allocations: 0,
        };
        Arc::new(Self {
            allocate: Box::new(allocate),
            budget,
            idle: Mutex::new(idle),
            owner: Owner::new(),
        })
    }

    /// A buffer of exactly `size` bytes, for a batch that has `batch_bytes` with it.
    fn check_out(
        self: &Arc<Self>,
        size: usize,
        batch_bytes: usize,
        writer: Option<ThreadId>,
    ) -> Result<Lease<B>> {
        let mut idle = self.idle.locked();
        idle.largest_batch = idle.largest_batch.max(batch_bytes);
        let memory = match idle.remove(size, writer) {
            Some(memory) => memory,
            None => {
                idle.allocations += 1;
                self.trim(idle);
                (self.allocate)(size).or_else(|_| {
                    Idle::shrink_to(self.idle.locked(), 0);
                    (self.allocate)(size)
                })?
            }
        };
        Ok(Lease { buffer: Some(Buffer { memory, size, writer }), home: Arc::downgrade(self) })
    }

    /// Keeps two batches for the trainer's hands. A loader's pool also keeps so much that idle and
    /// reserved memory together are what the pipeline has needed at its fullest.
    fn trim(&self, idle: MutexGuard<'_, Idle<B>>) {
        let two_batches = idle.largest_batch.saturating_mul(2);
        let allowance = match self.budget.as_ref().map(|budget| budget.usage()) {
            Some((reserved, peak)) => (peak - reserved).saturating_add(two_batches),
            None => two_batches.max(SPARE_BYTES),
        };
        Idle::shrink_to(idle, allowance);
    }
}

impl<B> Idle<B> {
    /// The buffer that `writer` wrote last, or else the oldest: lines in another core's cache can
    /// be slower to take over than those in none, and a device is likeliest to be done with it.
    fn remove(&mut self, size: usize, writer: Option<ThreadId>) -> Option<B> {
        let fitting = || self.buffers.iter().enumerate().filter(|(_, buffer)| buffer.size == size);
        let own = writer.and_then(|_| fitting().rfind(|(_, buffer)| buffer.writer == writer));
        let (at, _) = own.or_else(|| fitting().next())?;
        self.bytes -= size;
        self.buffers.remove(at).map(|buffer| buffer.memory)
    }

    fn shrink_to(mut idle: MutexGuard<'_, Self>, allowance: usize) {
        let mut surplus = Vec::new();
        while idle.bytes > allowance
            && let Some(buffer) = idle.buffers.pop_front()
        {
            idle.bytes -= buffer.size;
            surplus.push(buffer);
        }
        // Freeing can be slow, so it happens outside the lock.
        drop(idle);
    }
}

/// A buffer that goes back to its pool, if that still exists, when dropped.
pub(crate) struct Lease<B = Box<dyn Block>> {
    /// `None` only while it is being dropped.
    buffer: Option<Buffer<B>>,
    home: Weak<Pool<B>>,
}

impl Lease {
    /// A zeroed heap block that belongs to no pool.
    pub(crate) fn unpooled(bytes: usize) -> Result<Self> {
        let size = size_class(bytes)?;
        let buffer = Buffer { memory: Heap.allocate(size)?, size, writer: None };
        Ok(Self { buffer: Some(buffer), home: Weak::new() })
    }

    /// The block, if it is of type `B`.
    #[cfg_attr(not(feature = "cuda"), allow(dead_code))]
    pub(crate) fn block<B: Block>(&self) -> Option<&B> {
        (self.as_ref() as &dyn Any).downcast_ref()
    }

    /// Whether the block came from a pool that still exists.
    #[cfg(feature = "cuda")]
    pub(crate) fn is_pooled(&self) -> bool {
        self.home.strong_count() > 0
    }

    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        self.as_ref().bytes()
    }

    #[inline]
    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        self.as_mut().bytes_mut()
    }
}

#[cfg(any(feature = "cuda", feature = "wgpu"))]
impl<B> Lease<B> {
    /// Keeps the buffer from going back.
    pub(crate) fn retire(&mut self) {
        self.home = Weak::new();
    }
}

impl<B> Deref for Lease<B> {
    type Target = B;

    #[inline]
    fn deref(&self) -> &B {
        &self.buffer.as_ref().expect("present until dropped").memory
    }
}

impl<B> DerefMut for Lease<B> {
    #[inline]
    fn deref_mut(&mut self) -> &mut B {
        &mut self.buffer.as_mut().expect("present until dropped").memory
    }
}

impl<B> Drop for Lease<B> {
    fn drop(&mut self) {
        if let (Some(buffer), Some(pool)) = (self.buffer.take(), self.home.upgrade()) {
            // In a child of `fork`, the lock may be held for good, and a driver is out of reach.
            if pool.owner.is_forked() {
                return std::mem::forget(buffer);
            }
            let mut idle = pool.idle.locked();
            idle.bytes += buffer.size;
            idle.buffers.push_back(buffer);
            pool.trim(idle);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_gets_the_block_that_it_wrote_last() {
        let budget = Budget::new(usize::MAX);
        let pool = Pool::new(None, Arc::clone(&budget));
        let marked = |mark| {
            let mut lease = pool.lease(64, &mut budget.ticket(0)).unwrap();
            lease.bytes_mut()[0] = mark;
            lease
        };
        for ours_returns_first in [false, true] {
            let ours = marked(1);
            let theirs = thread::scope(|scope| scope.spawn(|| marked(2)).join().unwrap());
            drop(if ours_returns_first { [ours, theirs] } else { [theirs, ours] });
            assert_eq!(pool.lease(64, &mut budget.ticket(0)).unwrap().bytes()[0], 1);
        }
    }

    /// A pool whose buffers are clones of the counter that it returns, and that makes `most`.
    #[cfg(any(feature = "cuda", feature = "wgpu"))]
    fn counted(most: usize) -> (Arc<Pool<Arc<()>>>, impl Fn() -> usize) {
        let counter = Arc::new(());
        let seen = Arc::downgrade(&counter);
        let pool = Pool::for_device(move |_| match Arc::strong_count(&counter) <= most {
            true => Ok(Arc::clone(&counter)),
            false => Err(crate::Error::config("full")),
        });
        (pool, move || seen.strong_count() - 1)
    }

    #[test]
    #[cfg(any(feature = "cuda", feature = "wgpu"))]
    fn a_device_keeps_two_batches_and_gives_them_up_for_one_that_needs_the_room() {
        let (pool, live) = counted(5);
        let batch = |bytes| {
            let lease = pool.take(bytes);
            pool.end_batch();
            lease
        };
        let held: Vec<_> = (0..5).map(|_| batch(SPARE_BYTES).unwrap()).collect();
        assert!(batch(SPARE_BYTES).is_err());
        drop(held);
        assert_eq!(live(), 2);
        let small: Vec<_> = (0..5).map(|_| batch(64).unwrap()).collect();
        assert_eq!(live(), small.len());
    }
}
