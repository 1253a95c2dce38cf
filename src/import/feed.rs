//! What a format's reader hands on: jobs for the workers, and slots that keep their order.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, SyncSender};

use serde::Serialize;

use super::Format;
use super::chunk::{Chunk, Entry};
use super::input::{Gauge, Input, Stream, stopped};
use super::settings::Settings;
use crate::error::catch;
use crate::list::Codec;
use crate::{Error, Result};

pub(super) type Job<'a> = (Box<dyn FnOnce(&mut Chunk) + Send + 'a>, SyncSender<Result<Chunk<'a>>>);

/// One place in the order of the output.
pub(super) enum Slot<'a> {
    Begin { input: &'a Input, format: Option<Format>, before: u64 },
    Job { reply: Receiver<Result<Chunk<'a>>>, position: u64 },
    Entry(Entry),
    Metadata(String, Vec<u8>),
    Failed(Error),
}

/// How a format's reader hands on its work. A method fails once nobody is listening.
pub(crate) struct Feed<'a> {
    pub settings: &'a Settings,
    pub gauge: Arc<Gauge>,
    slots: SyncSender<Slot<'a>>,
    jobs: async_channel::Sender<Job<'a>>,
}

impl<'a> Feed<'a> {
    pub(super) fn new(
        settings: &'a Settings,
        gauge: Arc<Gauge>,
        slots: SyncSender<Slot<'a>>,
        jobs: async_channel::Sender<Job<'a>>,
    ) -> Self {
        Self { settings, gauge, slots, jobs }
    }

    pub(super) fn send(&self, slot: Slot<'a>) -> Result<()> {
        self.slots.send(slot).map_err(|_| stopped())
    }

    /// Says which input the messages that follow are about, after `before` bytes of others.
    pub fn begin(&self, input: &'a Input, format: Option<Format>, before: u64) -> Result<()> {
        self.advance_to(0);
        self.send(Slot::Begin { input, format, before })
    }

    pub fn stream(&self, input: &Input) -> Result<Stream> {
        input.stream(self.settings, &self.gauge)
    }

    /// For readers that do not use a stream.
    pub fn advance_to(&self, position: u64) {
        self.gauge.position.store(position, Relaxed);
    }

    /// For readers that count records instead of bytes.
    pub fn advance_by_share(&self, input: &Input, done: u64, all: u64) {
        self.advance_to((input.size as f64 * done as f64 / all as f64) as u64);
    }

    pub fn job(&self, work: impl FnOnce(&mut Chunk) + Send + 'a) -> Result<()> {
        let (answer, reply) = mpsc::sync_channel(1);
        self.send(Slot::Job { reply, position: self.gauge.position.load(Relaxed) })?;
        self.jobs.send_blocking((Box::new(work), answer)).map_err(|_| stopped())
    }

    pub fn note(&self, note: impl Into<String>) -> Result<()> {
        self.send(Slot::Entry(Entry::Note(note.into())))
    }

    /// Reports what is kept, but would spoil a training run.
    pub fn flaw(&self, flaw: impl Into<String>) -> Result<()> {
        self.send(Slot::Entry(Entry::Flaw(flaw.into())))
    }

    pub fn bad(&self, error: Error) -> Result<()> {
        self.send(Slot::Entry(Entry::Bad(error)))
    }

    pub fn metadata(&self, key: &str, value: &impl Serialize) -> Result<()> {
        let mut encoded = Vec::new();
        Codec::MessagePack.encode(value, &mut encoded)?;
        self.encoded_metadata(key, encoded)
    }

    pub fn encoded_metadata(&self, key: &str, value: Vec<u8>) -> Result<()> {
        self.send(Slot::Metadata(key.to_owned(), value))
    }
}

/// Turns a panic into an error.
pub(crate) fn guarded<T>(run: impl FnOnce() -> Result<T>) -> Result<T> {
    catch(|| Ok(run())).map_err(|panic| Error::wrap("the reader failed", panic))?
}
