//! Going through a tar file's members, in bounded memory.

use std::cell::Cell;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use crate::import::folder::portable_name;
use crate::import::input::unreadable;
use crate::{Error, Result};

/// The most bytes between two members. The tar crate holds long names and PAX records in memory.
const MOST_HEADER_BYTES: u64 = 16 << 20;

pub(super) struct Member<'a> {
    /// With no `./` in front.
    pub name: &'a str,
    pub size: u64,
    /// False for a link or a device.
    pub is_file: bool,
    /// Where its headers start in what is read, if that is known.
    pub start: Option<u64>,
    pub content: &'a mut dyn Read,
}

type Visit<'v> = dyn FnMut(Member) -> Result<()> + 'v;

/// Calls `visit` with each member that is no folder, and gives where the zeros after the last are.
pub(super) fn each(stream: &mut dyn Read, visit: &mut Visit) -> Result<Range<u64>> {
    let meter = Meter::new();
    let mut archive = meter.archive(stream);
    meter.walk(archive.entries().map_err(unreadable)?, visit)
}

/// [`each`], without reading the content that `visit` leaves.
pub(super) fn each_by_seeking(file: impl Read + Seek, visit: &mut Visit) -> Result<Range<u64>> {
    let meter = Meter::new();
    let mut archive = meter.archive(file);
    meter.walk(archive.entries_with_seek().map_err(unreadable)?, visit)
}

/// The key and the extension, which starts at the first dot of the file's name. `None` for a
/// member that belongs to no sample.
pub(super) fn split_name(name: &str) -> Option<(&str, &str)> {
    let (top, file) = (name.split('/').next()?, name.rsplit('/').next()?);
    let (stem, extension) = file.split_once('.')?;
    // webdataset keeps what is about the whole shard in folders such as `__meta__`.
    let is_reserved = top.starts_with("__") && top.ends_with("__") || top == "__MACOSX";
    let is_stray = stem.is_empty() || file == "Thumbs.db" || is_reserved;
    (!is_stray).then(|| (&name[..name.len() - extension.len() - 1], extension))
}

/// How far an archive has been read, and how far it may be.
struct Meter {
    position: Cell<u64>,
    allowed: Cell<u64>,
}

impl Meter {
    fn new() -> Self {
        Self { position: Cell::new(0), allowed: Cell::new(MOST_HEADER_BYTES) }
    }

    fn archive<R: Read>(&self, stream: R) -> tar::Archive<Metered<'_, R>> {
        let mut archive = tar::Archive::new(Metered { stream, meter: self });
        // Reading on to the end takes in joined archives, and checks the compression's checksum.
        archive.set_ignore_zeros(true);
        archive
    }

    fn walk(&self, entries: tar::Entries<impl Read>, visit: &mut Visit) -> Result<Range<u64>> {
        let (mut place, mut end) = ("at its start".to_owned(), 0);
        let mut start = Some(0);
        for entry in entries {
            let mut entry = entry.map_err(|error| unreadable(error).context(&place))?;
            let path = entry.path().map(|path| portable_name(&path)).map_err(unreadable)?;
            let (kind, size) = (entry.header().entry_type(), entry.size());
            end = entry.raw_file_position().saturating_add(size);
            self.allowed.set(end.saturating_add(MOST_HEADER_BYTES));
            if !kind.is_dir() && !kind.is_pax_global_extensions() {
                let name = path.strip_prefix("./").unwrap_or(&path);
                let is_file = kind.is_file() || kind.is_contiguous() || kind.is_gnu_sparse();
                visit(Member { name, size, is_file, start, content: &mut entry })
                    .map_err(|error| error.context(format_args!("member {path}")))?;
            }
            start = end.checked_next_multiple_of(512).filter(|_| !kind.is_gnu_sparse());
            if kind.is_gnu_sparse() {
                end = self.position.get();
            }
            place = format!("after member {path}");
        }
        match self.position.get() >= end.saturating_add(512) {
            true => Ok(end..self.position.get()),
            false => Err(Error::data("the file is truncated: it has no end mark").context(place)),
        }
    }
}

struct Metered<'a, R> {
    stream: R,
    meter: &'a Meter,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Meter { position, allowed } = self.meter;
        if position.get() > allowed.get() {
            return Err(io::Error::other("over 16 MiB of headers or padding lie between members"));
        }
        let count = self.stream.read(buffer)?;
        position.set(position.get() + count as u64);
        Ok(count)
    }
}

impl<R: Seek> Seek for Metered<'_, R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.stream.seek(to).inspect(|&position| self.meter.position.set(position))
    }
}
