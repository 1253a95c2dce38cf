//! Running an importer's reader over one shard, with its jobs done on the same thread.

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use super::records::{Records, Start, Take};
use crate::import::chunk::{Chunk, Entry};
use crate::import::feed::{Feed, SeekPoint, Sink, Slot, Work, guarded};
use crate::import::input::Input;
use crate::import::run::{Observer, add_partitions, tell};
use crate::import::settings::Settings;
use crate::import::{Event, formats};
use crate::list::Codec;
use crate::sys::lock::Lock;
use crate::{Error, ErrorKind, Result};

const MOST_NOTES: usize = 100;

/// What the shards have said so far.
pub(super) struct Heard(Mutex<Said>);

struct Said {
    observer: Box<Observer>,
    notes: HashSet<String>,
    /// With the first shard that had them.
    classes: Option<(Vec<u8>, String)>,
}

impl Heard {
    pub(super) fn new(observer: Box<Observer>) -> Self {
        Self(Mutex::new(Said { observer, notes: HashSet::new(), classes: None }))
    }

    /// Tells it once, though each shard may give it, and again in each epoch.
    pub(super) fn note(&self, input: &Input, note: &str) -> Result<()> {
        let said = &mut *self.0.locked();
        if said.notes.len() == MOST_NOTES || !said.notes.insert(note.to_owned()) {
            return Ok(());
        }
        // An error's text escapes control codes.
        let note = Error::data(note).context(input.name().display()).to_string();
        tell(&mut *said.observer, Event::Note(&note))
    }

    fn classes(&self, input: &Input, classes: Vec<u8>) -> Result<()> {
        let said = &mut *self.0.locked();
        let new = || (classes.clone(), input.name().display().to_string());
        match said.classes.get_or_insert_with(new) {
            (first, _) if *first == classes => Ok(()),
            (_, other) => Err(Error::new(
                ErrorKind::Mismatch,
                format!("its `classes` differ from those of {other}"),
            )),
        }
    }
}

pub(super) fn read(
    input: &Input,
    settings: &Settings,
    heard: &Heard,
    records: Records,
    take: &mut Take<'_>,
) -> Result<()> {
    let from = records.start.point;
    let sink = Inline { input, settings, heard, next: records.into(), take: RefCell::new(take) };
    let mut feed = Feed::new(settings, Arc::default(), sink);
    feed.from = from;
    guarded(|| formats::read_shard(input, &feed))
}

struct Inline<'a, 't> {
    input: &'a Input,
    settings: &'a Settings,
    heard: &'a Heard,
    next: RefCell<Records>,
    take: RefCell<&'a mut Take<'t>>,
}

impl Inline<'_, '_> {
    fn pass_on(&self, encoded: Vec<u8>, entries: Vec<Entry>) -> Result<()> {
        let (mut bytes, mut extended, columns) = (Vec::new(), Vec::new(), &self.input.partitions);
        let mut records = Vec::with_capacity(entries.len());
        for entry in entries {
            match entry {
                Entry::Record { range, .. } if columns.is_empty() => records.push(Ok(range)),
                Entry::Record { range, .. } => {
                    add_partitions(&encoded[range], columns, &mut extended);
                    records.push(Ok(bytes.len()..bytes.len() + extended.len()));
                    bytes.extend_from_slice(&extended);
                }
                Entry::Bad(error) if error.kind() == ErrorKind::Config => return Err(error),
                Entry::Bad(error) => records.push(Err(error)),
                Entry::Note(note) | Entry::Flaw(note) => self.heard.note(self.input, &note)?,
            }
        }
        let bytes = if columns.is_empty() { encoded } else { bytes };
        (self.take.borrow_mut())(self.next.borrow_mut().next(bytes, records))
    }
}

impl<'a> Sink<'a> for Inline<'a, '_> {
    fn send(&self, slot: Slot<'a>) -> Result<()> {
        match slot {
            Slot::Entry(entry) => self.pass_on(Vec::new(), vec![entry]),
            Slot::Metadata(key, value) if key == "classes" => self.heard.classes(self.input, value),
            Slot::Metadata(key, value) if key == "batchline.label_field" => {
                self.next.borrow_mut().label_field = Codec::MessagePack.decode(&value).ok();
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn job(&self, work: Work<'a>, _: u64) -> Result<()> {
        let mut chunk = Chunk::new(self.settings);
        work(&mut chunk);
        self.pass_on(chunk.bytes, chunk.entries)
    }

    fn seek_point(&self, point: SeekPoint) {
        let next = &mut *self.next.borrow_mut();
        next.start = Start { record: next.first, point };
    }
}
