//! A loader actor: index batches in, payloads out.
//!
//! Jobs are taken in delivery order, so the oldest undelivered batch always has an actor.

use std::time::Instant;

use super::messages::{Inbox, Job};
use super::monitor::{Stage, Time};
use super::pipeline::Shared;
use super::rows::{Assembly, Desk, batch_failure};

pub(super) fn run(shared: &Shared, number: usize, inbox: &Inbox<Job>) {
    let activity = &shared.monitor.loaders[number];
    let mut desk = Desk::new();
    while let Ok(Job { serial, pass, step, batch, fetch, mut reply }) = inbox.0.recv_blocking() {
        let mut clock = Instant::now();
        let ticket = shared.budget.ticket(serial);
        let turn = ticket.wait_for_turn(shared.limits.prefetch as u64);
        activity.lap(Time::Ahead, &mut clock);
        if turn.is_err() {
            continue;
        }
        let started = clock;
        let _span = tracing::debug_span!("batch", epoch = pass.spec.epoch(), step).entered();
        activity.start_batch(serial);
        let fetched = fetch.map_or(Ok(Vec::new()), |fetch| {
            activity.start_sample(batch.indices[0]);
            activity.enter(Stage::Fetch);
            let fetched = fetch.wait(&mut reply);
            activity.lap(Time::Fetch, &mut clock);
            fetched.map_err(|cause| batch_failure(Stage::Fetch, &batch.indices, cause))
        });
        let mut loaded = fetched.and_then(|fetched| {
            Assembly::new(shared, activity, &mut desk, &pass, batch, fetched, ticket, &mut reply)
                .collate()
        });
        let starved = loaded.as_mut().map(|loaded| loaded.ticket.take_starved());
        activity.finish_batch(clock, starved.unwrap_or_default());
        let _ = reply.send(loaded);
        shared.doze.batch_finished(started.elapsed(), &shared.monitor);
    }
}
