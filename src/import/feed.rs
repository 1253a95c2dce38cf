//! What a format's reader hands on: jobs for the workers, and slots that keep their order.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Receiver;

use serde::Serialize;

use super::Format;
use super::chunk::{Chunk, Entry};
use super::input::{Gauge, Input, Stream};
use super::settings::Settings;
use crate::error::catch;
use crate::list::Codec;
use crate::{Error, Result};

pub(super) type Work<'a> = Box<dyn FnOnce(&mut Chunk) + Send + 'a>;

/// Where a reader can start again, in the format's own terms. Saved states hold these.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct SeekPoint {
    pub offset: u64,
    /// The lines or rows before it.
    pub number: u64,
}

/// Who takes a reader's work: an import's threads, or a stream's lane.
pub(super) trait Sink<'a> {
    fn send(&self, slot: Slot<'a>) -> Result<()>;

    /// `position` is how far the input has been read.
    fn job(&self, work: Work<'a>, position: u64) -> Result<()>;

    fn seek_point(&self, _: SeekPoint) {}
}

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
    /// Where to start: the default, or what the reader once gave to [`Self::seek_point`].
    pub from: SeekPoint,
    sink: Box<dyn Sink<'a> + 'a>,
}

impl<'a> Feed<'a> {
    pub(super) fn new(settings: &'a Settings, gauge: Arc<Gauge>, sink: impl Sink<'a> + 'a) -> Self {
        Self { settings, gauge, from: SeekPoint::default(), sink: Box::new(sink) }
    }

    pub(super) fn send(&self, slot: Slot<'a>) -> Result<()> {
        self.sink.send(slot)
    }

    /// Says which input the messages that follow are about, after `before` bytes of others.
    pub fn begin(&self, input: &'a Input, format: Option<Format>, before: u64) -> Result<()> {
        self.advance_to(0);
        self.send(Slot::Begin { input, format, before })
    }

    pub fn stream(&self, input: &Input) -> Result<Stream> {
        self.stream_from(input, 0)
    }

    pub fn stream_from(&self, input: &Input, offset: u64) -> Result<Stream> {
        input.stream(offset, self.settings, &self.gauge)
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
        self.sink.job(Box::new(work), self.gauge.position.load(Relaxed))
    }

    /// Says that the reader could start again with the next record.
    pub fn seek_point(&self, point: SeekPoint) {
        self.sink.seek_point(point);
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
