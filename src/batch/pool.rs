//! Reuse of batch buffers.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread::{self, ThreadId};

use super::{Budget, Ticket};
use crate::sys::pages;
use crate::{Error, ErrorKind, Result};

/// Every block starts on a cache line.
pub(crate) const ALIGNMENT: usize = 64;

/// Initialised memory, aligned to [`ALIGNMENT`].
pub(crate) trait Block: Any + Send + Sync {
    fn bytes(&self) -> &[u8];
    fn bytes_mut(&mut self) -> &mut [u8];
}

/// Where a pool gets new blocks: the heap, or a device's pinned memory.
pub(crate) trait HostMemory: Send + Sync {
    /// A block of exactly `bytes` bytes, which is a positive multiple of [`ALIGNMENT`].
    fn allocate(&self, bytes: usize) -> Result<Box<dyn Block>>;
}

struct Heap;

struct HeapBlock {
    storage: Vec<u8>,
    start: usize,
}

impl HostMemory for Heap {
    fn allocate(&self, bytes: usize) -> Result<Box<dyn Block>> {
        if bytes >= pages::HUGE_PAGE {
            return Ok(Box::new(pages::allocate(bytes).map_err(|_| out_of_memory(bytes))?));
        }
        let mut storage: Vec<u8> = bytemuck::allocation::try_zeroed_vec(bytes + ALIGNMENT)
            .map_err(|()| out_of_memory(bytes))?;
        let start = storage.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        storage.truncate(start + bytes);
        Ok(Box::new(HeapBlock { storage, start }))
    }
}

impl Block for HeapBlock {
    #[inline]
    fn bytes(&self) -> &[u8] {
        &self.storage[self.start..]
    }

    #[inline]
    fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.storage[self.start..]
    }
}

impl Block for pages::Pages {
    #[inline]
    fn bytes(&self) -> &[u8] {
        self
    }

    #[inline]
    fn bytes_mut(&mut self) -> &mut [u8] {
        self
    }
}

fn out_of_memory(bytes: usize) -> Error {
    Error::new(ErrorKind::Limit, format!("no memory for a batch buffer of {bytes} bytes"))
}

/// Rounds up by at most an eighth, so that batches of changing shape can share blocks.
pub(crate) fn size_class(bytes: usize) -> Result<usize> {
    if bytes > isize::MAX as usize / 2 {
        return Err(out_of_memory(bytes));
    }
    Ok(bytes.max(1).next_multiple_of((bytes.next_power_of_two() / 16).max(ALIGNMENT)))
}

pub(crate) struct Pool {
    memory: Arc<dyn HostMemory>,
    budget: Arc<Budget>,
    idle: Mutex<Idle>,
}

#[derive(Default)]
struct Idle {
    /// Each with the thread that wrote it. The most recently used, and so the warmest, is last.
    blocks: VecDeque<(Box<dyn Block>, ThreadId)>,
    bytes: usize,
    largest_batch: usize,
    allocations: u64,
}

impl Pool {
    pub(crate) fn new(memory: Option<Arc<dyn HostMemory>>, budget: Arc<Budget>) -> Arc<Self> {
        let memory = memory.unwrap_or_else(|| Arc::new(Heap));
        Arc::new(Self { memory, budget, idle: Mutex::default() })
    }

    /// A block of at least `bytes` bytes, holding whatever it last held.
    pub(crate) fn lease(self: &Arc<Self>, bytes: usize, ticket: &mut Ticket) -> Result<Lease> {
        let needed = size_class(bytes)?;
        // Freeing pinned memory stalls a GPU, so a roomy block is better than a new one.
        let size = (self.lock().blocks.iter().map(|(block, _)| block.bytes().len()))
            .filter(|size| (needed..=needed * 2).contains(size))
            .min()
            .unwrap_or(needed);
        ticket.reserve(size)?;
        let mut idle = self.lock();
        idle.largest_batch = idle.largest_batch.max(ticket.bytes());
        let writer = thread::current().id();
        let fitting =
            || idle.blocks.iter().enumerate().filter(|(_, (block, _))| block.bytes().len() == size);
        // Lines that are in another core's cache can be slower to take over than those in none.
        let own = fitting().rfind(|(_, (_, last_writer))| *last_writer == writer);
        let chosen = own.or_else(|| fitting().next()).map(|(at, _)| at);
        let block = match chosen.and_then(|at| idle.blocks.remove(at)) {
            Some((block, _)) => {
                idle.bytes -= size;
                block
            }
            None => {
                idle.allocations += 1;
                self.trim(idle);
                self.memory.allocate(size)?
            }
        };
        Ok(Lease { block: Some(block), home: Some((Arc::downgrade(self), writer)) })
    }

    /// How many blocks were ever allocated.
    pub(crate) fn allocations(&self) -> u64 {
        self.lock().allocations
    }

    /// Frees the coldest blocks until idle and reserved memory together are what the pipeline
    /// has needed at its fullest, plus two batches for the trainer's hands.
    fn trim(&self, mut idle: MutexGuard<'_, Idle>) {
        let (reserved, peak) = self.budget.usage();
        let allowance = (peak - reserved).saturating_add(idle.largest_batch.saturating_mul(2));
        let mut surplus = Vec::new();
        while idle.bytes > allowance
            && let Some((block, _)) = idle.blocks.pop_front()
        {
            idle.bytes -= block.bytes().len();
            surplus.push(block);
        }
        // Freeing can be slow, so it happens outside the lock.
        drop(idle);
    }

    fn lock(&self) -> MutexGuard<'_, Idle> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A block that goes back to its pool, if that still exists, when dropped.
pub(crate) struct Lease {
    block: Option<Box<dyn Block>>,
    home: Option<(Weak<Pool>, ThreadId)>,
}

impl Lease {
    /// A zeroed heap block that belongs to no pool.
    pub(crate) fn unpooled(bytes: usize) -> Result<Self> {
        Ok(Self { block: Some(Heap.allocate(size_class(bytes)?)?), home: None })
    }

    /// The block, if it is of type `B`.
    #[cfg_attr(not(feature = "cuda"), allow(dead_code))]
    pub(crate) fn block<B: Block>(&self) -> Option<&B> {
        (self.block.as_deref()? as &dyn Any).downcast_ref()
    }

    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        self.block.as_deref().map_or(&[], Block::bytes)
    }

    #[inline]
    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        self.block.as_deref_mut().map_or(&mut [], Block::bytes_mut)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let (Some(block), Some((pool, writer))) = (self.block.take(), &self.home)
            && let Some(pool) = pool.upgrade()
        {
            let mut idle = pool.lock();
            idle.bytes += block.bytes().len();
            idle.blocks.push_back((block, *writer));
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
}
