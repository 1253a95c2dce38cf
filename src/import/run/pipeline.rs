//! One thread cuts the inputs into jobs, workers encode them, and the caller takes the records in
//! order. The queue of reply slots keeps the order and bounds the memory.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::Duration;

use serde::Serialize;

use super::chunk::{Chunk, Entry};
use super::fields::Fields;
use super::input::{Gauge, Input, Stream};
use super::settings::Settings;
use crate::error::catch;
use crate::import::{Format, formats};
use crate::list::Codec;
use crate::{BoxError, Error, ErrorKind, Result};

/// The parsers recurse once for each level of nesting.
const STACK: usize = 32 << 20;
const HEARTBEAT: Duration = Duration::from_millis(100);

/// Something that happened during an [`Import`](crate::import::Import).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The records that follow come from this file or folder.
    #[non_exhaustive]
    Input {
        /// Its path.
        path: &'a Path,
        /// The format that it is read as.
        format: Format,
    },
    /// The name of each label, which a list keeps as its `classes` metadata.
    Classes(&'a [String]),
    /// Sent at least ten times a second.
    #[non_exhaustive]
    Progress {
        /// Records so far.
        records: u64,
        /// Bytes of input that they came from, as stored.
        bytes_done: u64,
        /// Bytes of all the inputs, as stored.
        bytes_total: u64,
    },
    /// A guess, or something passed over, that a person should hear of. It has no control codes.
    Note(&'a str),
    /// A bad record or file was left out.
    Skipped(&'a Error),
}

pub(super) type Observer = dyn FnMut(Event<'_>) -> Result<(), BoxError> + Send;

pub(super) enum Output<'a> {
    Record { bytes: &'a [u8], side: &'a [u8] },
    Metadata { key: &'a str, value: &'a [u8] },
}

type Job<'a> = (Box<dyn FnOnce(&mut Chunk) + Send + 'a>, SyncSender<Result<Chunk<'a>>>);

enum Slot<'a> {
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
    fn send(&self, slot: Slot<'a>) -> Result<()> {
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

    pub fn job(&self, work: impl FnOnce(&mut Chunk) + Send + 'a) -> Result<()> {
        let (answer, reply) = mpsc::sync_channel(1);
        self.send(Slot::Job { reply, position: self.gauge.position.load(Relaxed) })?;
        self.jobs.send_blocking((Box::new(work), answer)).map_err(|_| stopped())
    }

    pub fn note(&self, note: impl Into<String>) -> Result<()> {
        self.send(Slot::Entry(Entry::Note(note.into())))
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

pub(super) fn stopped() -> Error {
    Error::new(ErrorKind::Disconnected, "the import was stopped")
}

pub(super) fn run(
    inputs: &[Input],
    settings: &Settings,
    observer: &mut Observer,
    sink: impl FnMut(Output) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let cores = || thread::available_parallelism().map_or(1, usize::from);
    let workers = settings.workers.unwrap_or_else(cores);
    let gauge = Arc::new(Gauge::default());
    thread::scope(|scope| {
        let (slots, queue) = mpsc::sync_channel(workers.saturating_mul(2).min(1024) + 2);
        let (jobs, inbox) = async_channel::bounded::<Job>(workers.min(1024));
        let feed = Feed { settings, gauge: Arc::clone(&gauge), slots, jobs };
        let builder = |name: &str| thread::Builder::new().name(name.into()).stack_size(STACK);
        let refused = |error| Error::io("cannot start a thread", error);
        for _ in 0..workers {
            let (inbox, gauge) = (inbox.clone(), &*gauge);
            let work = move || work(&inbox, settings, gauge);
            builder("import-worker").spawn_scoped(scope, work).map_err(refused)?;
        }
        drop(inbox);
        let read = move || {
            if let Err(error) = guarded(|| formats::read_all(inputs, &feed)) {
                let _ = feed.send(Slot::Failed(error));
            }
        };
        builder("import-reader").spawn_scoped(scope, read).map_err(refused)?;

        let total = inputs.iter().map(|input| input.size).sum();
        let tally = Tally { total, ..Tally::default() };
        let outcome = Collector { settings, observer, sink, tally }.collect(&queue);
        gauge.stopped.store(true, Relaxed);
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

/// Turns a panic into an error.
pub(crate) fn guarded<T>(run: impl FnOnce() -> Result<T>) -> Result<T> {
    catch(|| Ok(run())).map_err(|panic| Error::wrap("the reader failed", panic))?
}

#[derive(Default)]
struct Tally<'a> {
    input: Option<&'a Input>,
    /// The input's format, while it is being read and has given no record yet.
    awaited: Option<Format>,
    fields: Fields<'a>,
    /// The index of the next record, if the input is a list.
    next_in_list: Option<u64>,
    before: u64,
    done: u64,
    total: u64,
    records: u64,
    first_skipped: Option<Error>,
    notes: HashSet<String>,
    metadata: HashMap<String, Vec<u8>>,
}

impl Tally<'_> {
    /// Gives a list's bad record its index.
    fn numbered(&mut self, entry: Entry) -> Entry {
        let Some(next) = &mut self.next_in_list else { return entry };
        let index = *next;
        *next += u64::from(!matches!(entry, Entry::Note(_)));
        match entry {
            Entry::Bad(error) => Entry::Bad(error.with_sample(index)),
            other => other,
        }
    }
}

struct Collector<'a, S> {
    settings: &'a Settings,
    observer: &'a mut Observer,
    sink: S,
    tally: Tally<'a>,
}

impl<'a, S: FnMut(Output) -> Result<ControlFlow<()>>> Collector<'a, S> {
    fn collect(mut self, queue: &Receiver<Slot<'a>>) -> Result<()> {
        while let Some(slot) = self.wait(queue)? {
            match slot {
                Slot::Begin { input, format, before } => {
                    self.end_input()?;
                    self.tally.awaited = format;
                    (self.tally.input, self.tally.before) = (Some(input), before);
                    self.tally.notes.clear();
                    self.tally.next_in_list = (format == Some(Format::List)).then_some(0);
                    if let Some(format) = format {
                        self.tell(Event::Input { path: &input.path, format })?;
                    }
                }
                Slot::Job { reply, position } => {
                    let chunk = self.wait(&reply)?.unwrap_or_else(|| Err(stopped()));
                    let Chunk { bytes, entries, .. } = chunk.map_err(|e| self.named(e))?;
                    for entry in entries {
                        let entry = self.tally.numbered(entry);
                        if self.take(entry, &bytes)?.is_break() {
                            return Ok(());
                        }
                    }
                    self.tally.done = self.tally.done.max(self.tally.before + position);
                    self.progress()?;
                }
                Slot::Entry(entry) => drop(self.take(entry, &[])?),
                Slot::Metadata(key, value) => self.metadata(key, value)?,
                Slot::Failed(error) => return Err(self.named(error)),
            }
        }
        self.end_input()?;
        self.tally.done = self.tally.total;
        self.progress()?;
        match self.tally.first_skipped {
            Some(error) if self.tally.records == 0 => Err(error.context("no record is good")),
            _ => Ok(()),
        }
    }

    /// A failed export leaves an empty file, which should not pass unremarked.
    fn end_input(&mut self) -> Result<()> {
        match self.tally.awaited.is_some() {
            true => self.take(Entry::Note("it gave no records".to_owned()), &[]).map(drop),
            false => Ok(()),
        }
    }

    /// The next message, if the sender lives. Meanwhile the observer can end the import.
    fn wait<T>(&mut self, receiver: &Receiver<T>) -> Result<Option<T>> {
        loop {
            match receiver.recv_timeout(HEARTBEAT) {
                Ok(message) => return Ok(Some(message)),
                Err(RecvTimeoutError::Disconnected) => return Ok(None),
                Err(RecvTimeoutError::Timeout) => self.progress()?,
            }
        }
    }

    fn take(&mut self, entry: Entry, bytes: &[u8]) -> Result<ControlFlow<()>> {
        match entry {
            Entry::Record { range, side } => {
                self.tally.records += 1;
                if let Some(format) = self.tally.awaited.take() {
                    self.first_record(format, &bytes[range.clone()])?;
                }
                return (self.sink)(Output::Record { bytes: &bytes[range], side: &side });
            }
            Entry::Bad(error) if self.settings.skip_bad => {
                let error = self.named(error);
                self.tell(Event::Skipped(&error))?;
                self.tally.first_skipped.get_or_insert(error);
            }
            Entry::Bad(error) => return Err(self.named(error)),
            Entry::Note(note) if self.tally.notes.insert(note.clone()) => {
                // An error's text escapes control codes.
                let note = self.named(Error::data(note)).to_string();
                self.tell(Event::Note(&note))?;
            }
            Entry::Note(_) => {}
        }
        Ok(ControlFlow::Continue(()))
    }

    fn first_record(&mut self, format: Format, record: &[u8]) -> Result<()> {
        let Some(input) = self.tally.input else { return Ok(()) };
        match self.tally.fields.compare(input, format, record).map_err(|e| self.named(e))? {
            Some(note) => self.take(Entry::Note(note), &[]).map(drop),
            None => Ok(()),
        }
    }

    fn metadata(&mut self, key: String, value: Vec<u8>) -> Result<()> {
        match self.tally.metadata.get(&key) {
            Some(earlier) if *earlier == value => return Ok(()),
            Some(_) => {
                let message = format!("its `{key}` differ from those of an earlier input");
                return Err(self.named(Error::new(ErrorKind::Mismatch, message)));
            }
            None => {}
        }
        if key == "classes"
            && let Ok(classes) = Codec::MessagePack.decode::<Vec<String>>(&value)
        {
            self.tell(Event::Classes(&classes))?;
        }
        let _ = (self.sink)(Output::Metadata { key: &key, value: &value })?;
        self.tally.metadata.insert(key, value);
        Ok(())
    }

    fn progress(&mut self) -> Result<()> {
        let Tally { records, done, total, .. } = self.tally;
        self.tell(Event::Progress { records, bytes_done: done.min(total), bytes_total: total })
    }

    fn tell(&mut self, event: Event) -> Result<()> {
        (self.observer)(event).map_err(|cause| stopped().with_source(cause))
    }

    fn named(&self, error: Error) -> Error {
        match self.tally.input {
            Some(input) => error.context(input.path.display()),
            None => error,
        }
    }
}
