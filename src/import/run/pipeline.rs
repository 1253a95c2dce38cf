//! One thread cuts the inputs into jobs, workers encode them, and the caller takes the records in
//! order. The queue of reply slots keeps the order and bounds the memory.

use std::ops::ControlFlow;
use std::panic::resume_unwind;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread;

use super::collector::{Collector, Output};
use super::event::Observer;
use crate::import::chunk::Chunk;
use crate::import::feed::{Feed, Sink, Slot, Work, guarded};
use crate::import::formats;
use crate::import::input::{Gauge, Input, stopped};
use crate::import::settings::Settings;
use crate::{Error, Result};

/// The parsers recurse once for each level of nesting.
const STACK: usize = 32 << 20;

type Job<'a> = (Work<'a>, mpsc::SyncSender<Result<Chunk<'a>>>);

struct Queues<'a> {
    slots: mpsc::SyncSender<Slot<'a>>,
    jobs: async_channel::Sender<Job<'a>>,
}

impl<'a> Sink<'a> for Queues<'a> {
    fn send(&self, slot: Slot<'a>) -> Result<()> {
        self.slots.send(slot).map_err(|_| stopped())
    }

    fn job(&self, work: Work<'a>, position: u64) -> Result<()> {
        let (answer, reply) = mpsc::sync_channel(1);
        self.send(Slot::Job { reply, position })?;
        self.jobs.send_blocking((work, answer)).map_err(|_| stopped())
    }
}

pub(super) fn run(
    inputs: &[Input],
    settings: &Settings,
    observer: &mut Observer,
    sink: impl FnMut(Output) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let workers = settings.workers();
    let gauge = Arc::new(Gauge::default());
    thread::scope(|scope| {
        let (slots, queue) = mpsc::sync_channel(workers.saturating_mul(2).min(1024) + 2);
        let (jobs, inbox) = async_channel::bounded::<Job>(workers.min(1024));
        let (queues, for_reader) = (Queues { slots, jobs }, Arc::clone(&gauge));
        let builder = |name: &str| thread::Builder::new().name(name.into()).stack_size(STACK);
        let read = move || {
            let feed = Feed::new(settings, for_reader, queues);
            if let Err(error) = guarded(|| formats::read_all(inputs, &feed)) {
                let _ = feed.send(Slot::Failed(error));
            }
        };
        let refused = |error| Error::io("cannot start a thread", error);
        let mut threads =
            vec![builder("import-reader").spawn_scoped(scope, read).map_err(refused)?];
        let start_worker = || {
            let (inbox, gauge) = (inbox.clone(), &*gauge);
            builder("import-worker").spawn_scoped(scope, move || work(&inbox, settings, gauge))
        };
        let started = start_worker().map(|worker| threads.push(worker)).map_err(refused);
        // Under a limit on threads, fewer workers give the same list.
        threads.extend((1..workers).map_while(|_| start_worker().ok()));
        drop(inbox);

        let total = inputs.iter().map(|input| input.size).sum();
        let collector = Collector::new(total, settings, observer, sink);
        let outcome = started.and_then(|()| collector.collect(&queue));
        gauge.stopped.store(true, Relaxed);
        drop(queue);
        // `sys::detach` says why the scope is not left to wait for them.
        for thread in threads {
            thread.join().unwrap_or_else(|panic| resume_unwind(panic));
        }
        outcome
    })
}

fn work<'a>(inbox: &async_channel::Receiver<Job<'a>>, settings: &'a Settings, gauge: &Gauge) {
    while let Ok((job, answer)) = inbox.recv_blocking()
        && !gauge.stopped.load(Relaxed)
    {
        let _ = answer.send(guarded(|| {
            let mut chunk = Chunk::new(settings);
            job(&mut chunk);
            Ok(chunk)
        }));
    }
}
