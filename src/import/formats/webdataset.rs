//! WebDataset: a tar file whose neighbouring members share a key.

use std::cell::Cell;
use std::collections::HashSet;
use std::io::{self, Read};
use std::path::Path;

use xxhash_rust::xxh3::xxh3_64;

use super::encoding;
use super::json::{LONG_INTEGER, transcode};
use crate::import::chunk::{Chunk, Image, JOB_SIZE};
use crate::import::encode;
use crate::import::feed::Feed;
use crate::import::folder::{has_image_extension, portable_name};
use crate::import::input::{Input, Stream, read_up_to, unreadable};
use crate::import::settings::{Settings, too_compressed};
use crate::{Error, Result};

/// The most bytes between two members. The tar crate holds long names and PAX records in memory.
const MOST_HEADER_BYTES: u64 = 16 << 20;

struct Sample {
    key: String,
    /// Each member's extension, in lower case, and its content.
    members: Vec<(String, Result<Vec<u8>>)>,
    size: u64,
}

pub(super) fn read(input: &Input, feed: &Feed) -> Result<()> {
    let mut shard = Shard::default();
    let outcome = shard.read(input, feed);
    // A sample that was open at a failure may lack members.
    if outcome.is_ok() {
        shard.whole.extend(shard.open.take());
    }
    shard.send(feed)?;
    if shard.passed_over > 0 {
        feed.note(format!("passed over {} members that belong to no sample", shard.passed_over))?;
    }
    outcome
}

#[derive(Default)]
struct Shard {
    open: Option<Sample>,
    whole: Vec<Sample>,
    whole_size: u64,
    /// Hashes of the keys so far.
    seen: HashSet<u64>,
    passed_over: u64,
}

impl Shard {
    fn read(&mut self, input: &Input, feed: &Feed) -> Result<()> {
        let (count, allowed) = (Cell::new(0), Cell::new(MOST_HEADER_BYTES));
        let stream = Metered { stream: feed.stream(input)?, count: &count, allowed: &allowed };
        let mut archive = tar::Archive::new(stream);
        // Reading on to the end takes in joined archives, and checks the compression's checksum.
        archive.set_ignore_zeros(true);
        let (mut place, mut end) = ("at its start".to_owned(), 0);
        for entry in archive.entries().map_err(unreadable)? {
            let mut entry = entry.map_err(|error| unreadable(error).context(&place))?;
            let name = entry.path().map(|path| portable_name(&path)).map_err(unreadable)?;
            end = entry.raw_file_position().saturating_add(entry.size());
            allowed.set(end.saturating_add(MOST_HEADER_BYTES));
            (self.take(&name, &mut entry, feed))
                .map_err(|error| error.context(format_args!("member {name}")))?;
            if entry.header().entry_type().is_gnu_sparse() {
                end = count.get();
            }
            place = format!("after member {name}");
        }
        match count.get() >= end.saturating_add(512) {
            true => Ok(()),
            false => Err(Error::data("the file is truncated: it has no end mark").context(place)),
        }
    }

    fn take(&mut self, name: &str, entry: &mut tar::Entry<impl Read>, feed: &Feed) -> Result<()> {
        let kind = entry.header().entry_type();
        if kind.is_dir() || kind.is_pax_global_extensions() {
            return Ok(());
        }
        let Some((key, extension)) = split_name(name) else {
            self.passed_over += 1;
            return Ok(());
        };
        if self.open.as_ref().is_none_or(|sample| sample.key != key) {
            self.close(feed)?;
            if !self.seen.insert(xxh3_64(key.as_bytes())) {
                return Err(Error::config(
                    "it is apart from the other members of its key; \
                     make the archive again with `tar --sort=name`",
                ));
            }
        }
        let new = || Sample { key: key.to_owned(), members: Vec::new(), size: 0 };
        let sample = self.open.get_or_insert_with(new);
        // Past the limit one more member is listed, to carry the error.
        if feed.settings.check_size(sample.size).is_err() {
            return Ok(());
        }
        let size = entry.size();
        sample.size = sample.size.saturating_add(size).saturating_add(extension.len() as u64);
        let content = if !(kind.is_file() || kind.is_contiguous() || kind.is_gnu_sparse()) {
            Err(Error::data(
                "it is not a file; `tar --dereference --hard-dereference` stores links as files",
            ))
        } else if let Err(error) = feed.settings.check_size(sample.size) {
            // Failing here saves reading through the member.
            Err(if feed.settings.skip_bad { error } else { return Err(error) })
        } else {
            let mut content = Vec::with_capacity(size.min(16 << 20) as usize);
            if read_up_to(entry, size, &mut content)? as u64 != size {
                return Err(Error::data("the file is truncated"));
            }
            Ok(content)
        };
        sample.members.push((extension.to_lowercase(), content));
        Ok(())
    }

    fn close(&mut self, feed: &Feed) -> Result<()> {
        if let Some(sample) = self.open.take() {
            // A compressed member counts for more, since it grows.
            let packed = sample.members.iter().any(|member| member.0.ends_with("gz"));
            let weight = sample.size.saturating_add(if packed { JOB_SIZE as u64 / 8 } else { 256 });
            self.whole_size = self.whole_size.saturating_add(weight);
            self.whole.push(sample);
        }
        if self.whole_size >= JOB_SIZE as u64 { self.send(feed) } else { Ok(()) }
    }

    fn send(&mut self, feed: &Feed) -> Result<()> {
        self.whole_size = 0;
        let samples = std::mem::take(&mut self.whole);
        feed.job(|chunk| samples.into_iter().for_each(|sample| sample.encode(chunk)))
    }
}

/// The key and the extension, which starts at the first dot of the file's name.
fn split_name(name: &str) -> Option<(&str, &str)> {
    let name = name.strip_prefix("./").unwrap_or(name);
    let file = name.rsplit('/').next()?;
    let (stem, extension) = file.split_once('.')?;
    let is_stray = stem.is_empty() || file == "Thumbs.db" || name.starts_with("__MACOSX/");
    (!is_stray).then(|| (&name[..name.len() - extension.len() - 1], extension))
}

fn field_name(extension: &str) -> &str {
    extension.strip_suffix(".gz").unwrap_or(extension)
}

impl Sample {
    fn encode(self, chunk: &mut Chunk) {
        let (Self { key, members, .. }, settings) = (self, chunk.settings);
        let is_image = |name| has_image_extension(Path::new(&format!("_.{}", field_name(name))));
        let (place, image) = match members.iter().find(|member| is_image(&member.0)) {
            Some((extension, _)) => {
                (format!("sample {key} (image {key}.{extension})"), Image::Required)
            }
            None => (format!("sample {key}"), Image::IfRecognized),
        };
        let mut long_integer = false;
        chunk.record(place, image, |out| {
            let (start, mut names) = (out.len(), HashSet::from(["__key__"]));
            encode::map(out, members.len() + 1);
            encode::text(out, "__key__");
            encode::text(out, &key);
            for (extension, content) in &members {
                let outcome = match content {
                    _ if !names.insert(field_name(extension)) => Err(Error::data("it comes twice")),
                    Ok(content) => encode_member(extension, content, settings, out),
                    Err(error) => Err(error.clone()),
                };
                long_integer |=
                    outcome.map_err(|e| e.context(format_args!("{key}.{extension}")))?;
                settings.check_size((out.len() - start) as u64)?;
            }
            Ok(())
        });
        if long_integer {
            chunk.note(LONG_INTEGER);
        }
    }
}

/// Appends a field, and says whether it has a JSON integer beyond 64 bits.
fn encode_member(
    extension: &str,
    content: &[u8],
    settings: &Settings,
    out: &mut Vec<u8>,
) -> Result<bool> {
    let name = field_name(extension);
    let mut unpacked = Vec::new();
    let content = if name != extension {
        let mut decoder = flate2::bufread::MultiGzDecoder::new(content);
        let limit = settings.decompressed_limit(content.len() as u64);
        let size =
            read_up_to(&mut decoder, settings.max_record_size.min(limit) + 1, &mut unpacked)?;
        settings.check_size(size as u64)?;
        if size as u64 > limit {
            return Err(too_compressed(limit));
        }
        &unpacked
    } else {
        content
    };
    let text = content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(content);
    encode::text(out, name);
    match name.rsplit('.').next() {
        Some("cls" | "cls2") => {
            let class = encoding::utf8(text).ok().and_then(|text| text.trim().parse().ok());
            encode::signed(out, class.ok_or_else(|| Error::data("it does not hold an integer"))?);
        }
        Some("txt" | "text") => {
            encode::text(out, str::from_utf8(text).map_err(|_| Error::data("it is not UTF-8"))?);
        }
        Some("json") => return Ok(transcode::value(text, out, 1, settings.max_depth)?.long_integer),
        _ => encode::bytes(out, content),
    }
    Ok(false)
}

/// Counts the bytes read, and fails past an allowance.
struct Metered<'a> {
    stream: Stream,
    count: &'a Cell<u64>,
    allowed: &'a Cell<u64>,
}

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.count.get() > self.allowed.get() {
            return Err(io::Error::other("over 16 MiB of headers or padding lie between members"));
        }
        let count = self.stream.read(buffer)?;
        self.count.set(self.count.get() + count as u64);
        Ok(count)
    }
}
