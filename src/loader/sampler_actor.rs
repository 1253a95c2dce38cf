//! The sampler actor: index batches, epoch after epoch, each with its fetch started.

use std::sync::Arc;
use std::time::Instant;

use async_channel::Sender;
use tokio::sync::oneshot;

use super::messages::{Inbox, Job, Restart, Run, RunningFetch, Slot, Upload};
use super::monitor::{Stage, Time};
use super::pipeline::Shared;
use super::rows::batch_failure;
use crate::error::catch;
use crate::sampler::Pass;
use crate::{Error, Result};

/// The most slots in one run.
pub(super) const MAX_RUN: usize = 16;
/// A run also ends at this many rows, which bounds the memory of queued indices.
const MAX_RUN_ROWS: usize = 4096;

pub(super) struct SamplerActor<'a> {
    pub(super) shared: &'a Shared,
    pub(super) jobs: Sender<Job>,
    pub(super) uploads: Option<Sender<Upload>>,
}

impl SamplerActor<'_> {
    pub(super) fn run(&self, inbox: &Inbox<Restart>) {
        // A dataset's `fetch` may call tokio before it returns its future.
        let _runtime = self.shared.runtime.enter();
        while let Ok(restart) = inbox.0.recv_blocking() {
            let mut run = Run::default();
            if let Err(error) = self.produce(&restart, &mut run) {
                // The error takes the failed batch's place, after all that came before it.
                let (reply, slot) = oneshot::channel();
                let _ = reply.send(Err(error));
                run.slots.push_back(slot);
                self.shared.monitor.sampler.enter(Stage::Idle);
                let _ = restart.slots.send_blocking(run);
            }
        }
    }

    /// Returns when the trainer closes the queue of slots.
    fn produce(&self, restart: &Restart, run: &mut Run) -> Result<()> {
        let activity = &self.shared.monitor.sampler;
        let (mut from, mut serial) = (restart.from, restart.first_serial);
        let (mut clock, mut rows) = (Instant::now(), 0);
        while !restart.slots.is_closed() {
            activity.start_batch(serial);
            activity.enter(Stage::Sampler);
            let pass = self.shared.schedule.pass(from)?;
            run.starts = Some(Arc::clone(&pass));
            for step in pass.plan.remaining() {
                let (job, slot) = self.make_job(&pass, step, serial)?;
                // One run per fetch makes the queue's bound a bound on fetches.
                rows += if job.fetch.is_some() { MAX_RUN_ROWS } else { job.batch.indices.len() };
                activity.enter(Stage::Idle);
                run.slots.push_back(self.dispatch(job, slot));
                serial += 1;
                if run.slots.len() == MAX_RUN
                    || rows >= MAX_RUN_ROWS
                    || step + 1 == pass.plan.steps()
                {
                    activity.lap(Time::Busy, &mut clock);
                    if restart.slots.send_blocking(std::mem::take(run)).is_err() {
                        return Ok(());
                    }
                    activity.lap(Time::Ahead, &mut clock);
                    rows = 0;
                }
            }
            // A pass with no step left is announced all the same.
            if run.starts.is_some() && restart.slots.send_blocking(std::mem::take(run)).is_err() {
                break;
            }
            if self.shared.limits.single_pass {
                break;
            }
            from = from.next_epoch();
        }
        activity.enter(Stage::Idle);
        Ok(())
    }

    fn make_job(&self, pass: &Arc<Pass>, step: u64, serial: u64) -> Result<(Job, Slot)> {
        let Shared { catalog, monitor, runtime, .. } = self.shared;
        let epoch = pass.spec.epoch();
        monitor.sampler.start_batch(serial);
        monitor.sampler.enter(Stage::Sampler);
        let batch = catch(|| Ok(pass.plan.batch(step)?)).map_err(|cause| {
            Error::wrap(format!("the sampler failed at step {step} of epoch {epoch}"), cause)
        })?;
        if step == pass.plan.remaining().start {
            let indices = &batch.indices[..batch.indices.len().min(16)];
            tracing::debug!(epoch, step, steps = pass.plan.steps(), ?indices, "first indices");
        }
        monitor.sampler.start_sample(batch.indices[0]);
        monitor.sampler.enter(Stage::Fetch);
        let fetch = catch(|| Ok(catalog.fetch(&batch.indices)))
            .map_err(|cause| batch_failure(Stage::Fetch, &batch.indices, cause))?
            .map(|fetch| RunningFetch::spawn(runtime, fetch, batch.indices.len()));
        let (reply, slot) = oneshot::channel();
        Ok((Job { serial, pass: Arc::clone(pass), step, batch, fetch, reply }, slot))
    }

    /// Gives the slot that the trainer reads. A message that cannot be sent drops its reply,
    /// which is how the trainer learns of a dead actor.
    fn dispatch(&self, job: Job, host: Slot) -> Slot {
        let serial = job.serial;
        let _ = self.jobs.send_blocking(job);
        let Some(uploads) = &self.uploads else { return host };
        let (reply, slot) = oneshot::channel();
        let _ = uploads.send_blocking(Upload { serial, host, reply });
        slot
    }
}
