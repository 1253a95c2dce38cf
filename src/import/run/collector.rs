//! Takes the encoded records in order, on the calling thread, and tells the observer.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use super::event::{Event, Observer, tell};
use super::fields::Fields;
use super::partitions;
use crate::import::Format;
use crate::import::chunk::{Chunk, Entry};
use crate::import::feed::Slot;
use crate::import::input::{Input, stopped};
use crate::import::settings::Settings;
use crate::list::Codec;
use crate::{Error, ErrorKind, Result};

const HEARTBEAT: Duration = Duration::from_millis(100);

pub(super) enum Output<'a> {
    Record {
        bytes: &'a [u8],
        side: &'a [u8],
        #[cfg_attr(not(feature = "tokenize"), expect(dead_code))]
        input: Option<&'a Input>,
    },
    Metadata {
        key: &'a str,
        value: &'a [u8],
    },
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
    images: Images,
    /// A record with its partitions' columns.
    extended: Vec<u8>,
    metadata: HashMap<String, Vec<u8>>,
}

/// Which of an input's records have an image.
#[derive(Default)]
struct Images {
    with: u64,
    without: u64,
    first_without: Option<u64>,
    /// A tar file's reader says more about what its samples lack.
    is_reported: bool,
}

impl Tally<'_> {
    /// Gives a list's bad record its index.
    fn numbered(&mut self, entry: Entry) -> Entry {
        let Some(next) = &mut self.next_in_list else { return entry };
        let index = *next;
        *next += u64::from(!matches!(entry, Entry::Note(_) | Entry::Flaw(_)));
        match entry {
            Entry::Bad(error) => Entry::Bad(error.with_sample(index)),
            other => other,
        }
    }
}

pub(super) struct Collector<'a, S> {
    settings: &'a Settings,
    observer: &'a mut Observer,
    sink: S,
    tally: Tally<'a>,
}

impl<'a, S: FnMut(Output) -> Result<ControlFlow<()>>> Collector<'a, S> {
    /// `total` is the size of all the inputs.
    pub fn new(total: u64, settings: &'a Settings, observer: &'a mut Observer, sink: S) -> Self {
        Self { settings, observer, sink, tally: Tally { total, ..Tally::default() } }
    }

    pub fn collect(mut self, queue: &Receiver<Slot<'a>>) -> Result<()> {
        while let Some(slot) = self.wait(queue)? {
            match slot {
                Slot::Begin { input, format, before } => {
                    self.end_input()?;
                    self.tally.awaited = format;
                    (self.tally.input, self.tally.before) = (Some(input), before);
                    self.tally.notes.clear();
                    self.tally.images.is_reported = format == Some(Format::WebDataset);
                    self.tally.next_in_list = (format == Some(Format::List)).then_some(0);
                    if let Some(format) = format {
                        self.tell(Event::Input { path: &input.name(), format })?;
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
        match (std::mem::take(&mut self.tally.images), &self.settings.image_field) {
            (Images { with: 0, without: 1.., .. }, Some(name))
                if self.tally.next_in_list.is_none() =>
            {
                let fault = format!(
                    "--image-field: no record has an image in {name:?}; `inspect` lists the fields"
                );
                return Err(self.named(Error::config(fault)));
            }
            (
                Images {
                    with: with @ 1..,
                    without,
                    first_without: Some(first),
                    is_reported: false,
                },
                _,
            ) => {
                let all = with + without;
                let flaw = format!(
                    "{without} of {all} records have no image, of which record {first} is the first; \
                     --image-field NAME with --skip-bad leaves them out"
                );
                let _ = self.take(Entry::Flaw(flaw), &[])?;
            }
            _ => {}
        }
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
            Entry::Record { range, side, has_image } => {
                return self.record(&bytes[range], &side, has_image);
            }
            // A question that a flag must settle is not the record's fault.
            Entry::Bad(error) if self.settings.skip_bad && error.kind() != ErrorKind::Config => {
                let error = self.named(error);
                self.tell(Event::Skipped(&error))?;
                self.tally.first_skipped.get_or_insert(error);
            }
            Entry::Bad(error) => return Err(self.named(error)),
            Entry::Note(ref note) | Entry::Flaw(ref note) => {
                if self.tally.notes.insert(note.clone()) {
                    // An error's text escapes control codes.
                    let note = self.named(Error::data(note)).to_string();
                    self.tell(Event::Note(&note))?;
                    if let Entry::Flaw(_) = entry {
                        self.tell(Event::Flaw(&note))?;
                    }
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn record(
        &mut self,
        bytes: &[u8],
        side: &[u8],
        has_image: Option<bool>,
    ) -> Result<ControlFlow<()>> {
        let images = &mut self.tally.images;
        if has_image == Some(false) {
            images.first_without.get_or_insert(images.with + images.without);
        }
        images.with += u64::from(has_image == Some(true));
        images.without += u64::from(has_image == Some(false));
        self.tally.records += 1;
        let mut extended = std::mem::take(&mut self.tally.extended);
        let bytes = match self.tally.input.map_or(&[][..], |input| &input.partitions) {
            [] => bytes,
            columns => {
                partitions::extend(bytes, columns, &mut extended);
                &extended
            }
        };
        if let Some(format) = self.tally.awaited.take() {
            self.first_record(format, bytes)?;
        }
        let outcome = (self.sink)(Output::Record { bytes, side, input: self.tally.input });
        self.tally.extended = extended;
        outcome
    }

    fn first_record(&mut self, format: Format, record: &[u8]) -> Result<()> {
        let Some(input) = self.tally.input else { return Ok(()) };
        #[cfg(feature = "image")]
        if let Some(note) =
            crate::import::pictures::describe_label(record).filter(|_| self.tally.records == 1)
        {
            let _ = self.take(Entry::Note(note), &[])?;
        }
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
        tell(self.observer, event)
    }

    fn named(&self, error: Error) -> Error {
        match self.tally.input {
            Some(input) => error.context(input.name().display()),
            None => error,
        }
    }
}
