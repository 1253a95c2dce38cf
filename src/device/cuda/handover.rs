//! A batch's copies, from when they are queued until they are done and the trainer has it.

use std::collections::VecDeque;
use std::mem;
use std::sync::{Arc, Mutex};

use cudarc::driver::CudaEvent;

use super::array::Delivered;
use super::capture::CaptureGuard;
use super::driver::{Streams, failed, warn_of_leak};
use crate::Result;
use crate::sys::lock::Lock;

/// One batch's copies, and the memory that they need until they are done.
pub(super) struct Copies {
    done: CudaEvent,
    in_use: Vec<Box<dyn Send>>,
    dropping: CaptureGuard,
}

impl Copies {
    pub(super) fn new(done: CudaEvent, in_use: Vec<Box<dyn Send>>) -> Self {
        Self { done, in_use, dropping: CaptureGuard::default() }
    }

    fn wait(&self) -> Result<()> {
        let failure = failed("waiting for a copy to the GPU");
        self.done.synchronize().map_err(failure)?; // wait: before a pinned buffer is refilled
        Ok(())
    }
}

impl Drop for Copies {
    fn drop(&mut self) {
        self.dropping = CaptureGuard::new();
        // After a failed wait a copy may still be reading, so the memory must not be refilled.
        warn_of_leak(self.wait().inspect_err(|_| mem::forget(mem::take(&mut self.in_use))));
    }
}

/// Copies that were still running when their batch left the loader, oldest first.
#[derive(Default)]
pub(super) struct Unfinished(Mutex<VecDeque<Copies>>);

impl Unfinished {
    /// Waits for all but the newest, which bounds the pinned memory that a trainer can tie up by
    /// running ahead of its GPU.
    pub(super) fn drain(&self) -> Result<()> {
        loop {
            let mut queue = self.0.locked();
            let is_backlog = queue.len() > 1;
            let Some(oldest) = queue.pop_front_if(|copies| is_backlog || copies.done.is_complete())
            else {
                return Ok(());
            };
            drop(queue);
            oldest.wait()?;
        }
    }
}

/// Makes the trainer's stream wait for a batch, when that is delivered or given up.
pub(super) struct Handover {
    pub(super) copies: Option<Copies>,
    pub(super) delivered: Delivered,
    pub(super) streams: Arc<Streams>,
    pub(super) unfinished: Arc<Unfinished>,
}

impl Handover {
    pub(super) fn run(&mut self) -> Result<()> {
        let Some(copies) = self.copies.take() else { return Ok(()) };
        let _guard = CaptureGuard::new();
        self.streams.order_trainer_after(&copies.done)?; // wait: before the trainer reads a batch
        let _ = self.delivered.set(());
        if !copies.done.try_is_complete().map_err(failed("copying to the GPU"))? {
            self.unfinished.0.locked().push_back(copies);
        }
        Ok(())
    }
}

impl Drop for Handover {
    fn drop(&mut self) {
        // The batch was given up, so nobody is left to tell of an error.
        let _ = self.run();
    }
}
