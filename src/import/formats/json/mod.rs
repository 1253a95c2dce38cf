//! JSON Lines, JSON arrays, and objects one after another.

mod object;
pub(super) mod scan;
pub(super) mod transcode;

pub(super) use object::read_columns;
pub(super) use transcode::LONG_INTEGER;

use std::fmt::Display;

use super::{encoding, lines};
use crate::import::Format;
use crate::import::chunk::{Chunk, Image, JOB_SIZE};
use crate::import::feed::Feed;
use crate::import::input::Input;
use crate::{Error, Result};
use object::{KEY, Members};
use scan::Scanner;

/// Tells the kinds of JSON apart, by the first value and by whether anything follows it.
pub(super) fn detect(input: &Input, named: Option<Format>, feed: &Feed) -> Result<Format> {
    let mut scanner = Scanner::open(input, feed)?;
    let first = scanner.peek()?;
    if feed.settings.records_in.is_some() {
        return Ok(Format::Json);
    }
    if first != Some(b'{') {
        let is_array = first == Some(b'[')
            && (named != Some(Format::JsonLines)
                || scanner.value(None).and_then(|()| scanner.end()).is_ok());
        return Ok(if is_array { Format::Json } else { named.unwrap_or(Format::JsonLines) });
    }
    if named == Some(Format::JsonLines) {
        scanner.allowance = feed.settings.max_record_size;
    }
    let (first_line, mut tables, mut arrays) = (scanner.line, Vec::new(), Vec::new());
    let mut members = Members::default();
    let scanned = scanner.members(|scanner, key| {
        members.add(key, scanner.peek()?);
        if scanner.peek()? != Some(b'[') || arrays.len() > 1000 {
            return scanner.value(None);
        }
        let mut has_objects = false;
        let scanned = scanner.items(|scanner| {
            has_objects |= scanner.peek()? == Some(b'{');
            scanner.value(None)
        });
        arrays.push(key.to_owned());
        tables.extend(has_objects.then(|| key.to_owned()));
        scanned
    });
    let on_one_line = scanner.line == first_line;
    let has = |keys: &[String], key: &str| keys.iter().any(|found| found == key);
    if scanned.is_err() {
        // Read as one record, a broken COCO file would be called too large, or no COCO file.
        let is_coco =
            named == Some(Format::Json) && (has(&tables, "images") || has(&tables, "annotations"));
        return Ok(if is_coco { Format::Coco } else { named.unwrap_or(Format::JsonLines) });
    }
    let alone = scanner.end().is_ok() && !(named == Some(Format::JsonLines) && on_one_line);
    if alone
        && has(&arrays, "images")
        && (has(&arrays, "annotations") || has(&arrays, "categories"))
    {
        return Ok(Format::Coco);
    }
    match tables.first().filter(|_| alone) {
        Some(key) => Err(Error::config(format!(
            "it is one object, with an array of objects in {key:?}; take those as the records \
             with --records-in {key}, or the whole object as one with --format json"
        ))),
        None => {
            members.describe().filter(|_| alone).map_or(Ok(()), |note| feed.note(note))?;
            Ok(if on_one_line { Format::JsonLines } else { Format::Json })
        }
    }
}

pub(super) fn read_lines(input: &Input, feed: &Feed) -> Result<()> {
    let stream = encoding::open(input, encoding::of_json(input, feed)?, feed)?;
    lines::read(stream, feed, |chunk, number, line| {
        // Joining files leaves byte-order marks in the middle.
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        if !matches!(line.trim_ascii(), [] | [0x1a]) {
            record(chunk, format_args!("line {number}"), line);
        }
    })
}

fn record(chunk: &mut Chunk, place: impl Display, json: &[u8]) {
    let (max_depth, mut long_integer) = (chunk.settings.max_depth, false);
    chunk.record(place, Image::None, |out| {
        long_integer = transcode::object(json, out, 0, max_depth)?.long_integer;
        Ok(())
    });
    if long_integer {
        chunk.note(LONG_INTEGER);
    }
}

pub(super) fn read_document(input: &Input, format: Format, feed: &Feed) -> Result<()> {
    let mut scanner = Scanner::open(input, feed)?;
    let (mut batch, mut holds_values) = (Batch::default(), None);
    let outcome = if format == Format::JsonEntries {
        scanner
            .members(|scanner, key| batch.take_entry(scanner, key, feed))
            .and_then(|()| scanner.end())
    } else {
        scan_records(&mut scanner, feed, |scanner| {
            let is_value =
                feed.settings.records_in.is_some() && !matches!(scanner.peek()?, Some(b'{' | b'n'));
            batch.take(scanner, *holds_values.get_or_insert(is_value), feed)
        })
    };
    batch.send(feed)?;
    outcome
}

fn scan_records(
    scanner: &mut Scanner,
    feed: &Feed,
    mut take: impl FnMut(&mut Scanner) -> Result<()>,
) -> Result<()> {
    if let Some(wanted) = &feed.settings.records_in {
        let mut found = false;
        scanner.members(|scanner, key| {
            found |= key == wanted;
            if key == wanted { scanner.items(&mut take) } else { scanner.value(None) }
        })?;
        let missing = || Error::config(format!("--records-in: the object has no {wanted:?}"));
        return if found { scanner.end() } else { Err(missing()) };
    }
    while let Some(first) = scanner.peek()? {
        match first {
            b'[' => scanner.items(&mut take)?,
            b'{' => take(scanner)?,
            _ => return Err(scanner.expected("an object or an array of objects")),
        }
    }
    Ok(())
}

/// The text of the records for one job.
#[derive(Default)]
struct Batch {
    json: Vec<u8>,
    /// Each record's first line, and where it ends in `json`.
    records: Vec<(u64, usize)>,
    first_index: u64,
}

impl Batch {
    /// With `wraps`, the record has the next value as its field `value`.
    fn take(&mut self, scanner: &mut Scanner, wraps: bool, feed: &Feed) -> Result<()> {
        let line = scanner.line;
        self.json.extend_from_slice(if wraps { b"{\"value\":" } else { b"" });
        scanner.value(Some(&mut self.json))?;
        self.json.extend(wraps.then_some(b'}'));
        self.close(line, feed)
    }

    /// The record has the member's name, and then its own fields or else `value`.
    fn take_entry(&mut self, scanner: &mut Scanner, key: &str, feed: &Feed) -> Result<()> {
        let (line, mut value) = (scanner.line, Vec::new());
        scanner.value(Some(&mut value))?;
        self.json.extend(format!("{{\"{KEY}\":{}", serde_json::Value::from(key)).bytes());
        self.json.extend(match value.strip_prefix(b"{") {
            Some(rest) if rest.trim_ascii() == b"}" => rest.to_vec(),
            Some(rest) => [b",", rest].concat(),
            None => [b",\"value\":", &value[..], b"}"].concat(),
        });
        self.close(line, feed)
    }

    fn close(&mut self, line: u64, feed: &Feed) -> Result<()> {
        self.records.push((line, self.json.len()));
        if self.json.len() >= JOB_SIZE { self.send(feed) } else { Ok(()) }
    }

    fn send(&mut self, feed: &Feed) -> Result<()> {
        let next =
            Self { first_index: self.first_index + self.records.len() as u64, ..Self::default() };
        let Self { json, records, first_index } = std::mem::replace(self, next);
        feed.job(move |chunk| {
            let mut start = 0;
            for (index, (line, end)) in (first_index..).zip(records) {
                record(chunk, format_args!("line {line}, item {index}"), &json[start..end]);
                start = end;
            }
        })
    }
}
