//! A file of the cache: those chunks that have come of 8 MiB of one object.
//!
//! A table has an entry for each chunk: its place in the file, or 0, and a checksum for each of its
//! pages. Chunks are appended before their entries are written, and every read is checked, so a
//! crash or damage can only lose them.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use twox_hash::XxHash3_64;

use crate::sys::memory::{append_exact_at, is_cached, read_ahead, read_exact_at};

pub(crate) const CHUNK: u64 = 512 << 10;
pub(crate) const CHUNKS: usize = Chunks::BITS as usize;
pub(crate) const SEGMENT: u64 = CHUNK * CHUNKS as u64;
const PAGE: u64 = 4096;
const PAGES: usize = (CHUNK / PAGE) as usize;
const TABLE: u64 = (size_of::<[Entry; CHUNKS]>() as u64).next_multiple_of(PAGE);
const EXTENSION: &str = ".blcache";

/// A set of one segment's chunks, a bit for each.
pub(crate) type Chunks = u16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SegmentId {
    /// A hash of the object's URL and version.
    pub(crate) object: u128,
    /// The segment's bytes in the object.
    pub(crate) start: u64,
    pub(crate) len: u64,
}

impl SegmentId {
    pub(super) fn file_name(&self) -> String {
        format!("{:032x}-{}{EXTENSION}", self.object, self.start / SEGMENT)
    }

    pub(super) fn is_file_name(name: &str) -> bool {
        name.strip_suffix(EXTENSION).and_then(|stem| stem.split_once('-')).is_some_and(
            |(hash, at)| {
                hash.len() == 32
                    && u128::from_str_radix(hash, 16).is_ok()
                    && at.parse::<u64>().is_ok()
            },
        )
    }

    /// A chunk's bytes in the segment.
    pub(crate) fn chunk(&self, chunk: usize) -> Range<u64> {
        chunk as u64 * CHUNK..self.len.min((chunk as u64 + 1) * CHUNK)
    }

    /// It depends on the page's place, so that sound bytes in the wrong one fail too.
    fn checksum(&self, at: u64, page: &[u8]) -> u32 {
        let place = (self.object as u64 ^ (self.start + at)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        XxHash3_64::oneshot(page) as u32 ^ (place >> 32) as u32
    }
}

/// The chunks that hold a segment's bytes `range`, which is not empty.
pub(crate) fn chunks_of(range: &Range<u64>) -> Chunks {
    (range.start / CHUNK..range.end.div_ceil(CHUNK)).fold(0, |chunks, chunk| chunks | 1 << chunk)
}

pub(crate) fn members(chunks: Chunks) -> impl Iterator<Item = usize> {
    (0..CHUNKS).filter(move |chunk| chunks >> chunk & 1 == 1)
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Entry {
    place: u32,
    checksums: [u32; PAGES],
}

/// The file, with its table as it was when it was read.
pub(super) struct Segment {
    pub(super) file: File,
    id: SegmentId,
    table: Box<[Entry; CHUNKS]>,
}

impl Segment {
    pub(super) fn new(id: SegmentId, file: File) -> Self {
        let mut table = bytemuck::zeroed_box::<[Entry; CHUNKS]>();
        if read_exact_at(&file, bytemuck::bytes_of_mut(&mut *table), 0).is_err() {
            table.fill(Entry::zeroed());
        }
        Self { file, id, table }
    }

    pub(super) fn present(&self) -> Chunks {
        (0..CHUNKS).filter(|&chunk| self.table[chunk].place != 0).fold(0, |all, at| all | 1 << at)
    }

    /// The bytes `range`, of one chunk, if they are there and sound. They end `buffer`.
    pub(super) fn read(&self, range: Range<u64>, buffer: &mut Vec<u8>) -> Option<Range<usize>> {
        let entry = Some(&self.table[(range.start / CHUNK) as usize]).filter(|it| it.place != 0)?;
        let pages = range.start / PAGE * PAGE..range.end.next_multiple_of(PAGE).min(self.id.len);
        let first = buffer.len();
        let place = u64::from(entry.place) + pages.start % CHUNK;
        append_exact_at(&self.file, buffer, pages.clone().count(), place).ok()?;
        let mut read =
            pages.clone().step_by(PAGE as usize).zip(buffer[first..].chunks(PAGE as usize));
        let is_sound = read.all(|(at, page)| {
            self.id.checksum(at, page) == entry.checksums[(at % CHUNK / PAGE) as usize]
        });
        let index = |at: u64| first + (at - pages.start) as usize;
        buffer.truncate(index(range.end));
        is_sound.then(|| index(range.start)..index(range.end))
    }

    /// Asks the kernel to bring these chunks into memory.
    pub(super) fn warm(&self, chunks: Chunks) {
        for place in members(chunks & self.present()).map(|at| u64::from(self.table[at].place)) {
            if !is_cached(&self.file, place + CHUNK / 2) {
                read_ahead(&self.file, place..place + CHUNK);
            }
        }
    }

    /// Where a chunk goes: over its damaged self, or else at the end of a file of `size` bytes.
    pub(super) fn place_for(&self, chunk: usize, size: u64) -> u64 {
        let (old, end) =
            (u64::from(self.table[chunk].place), size.max(TABLE).next_multiple_of(PAGE));
        let len = self.id.chunk(chunk).count() as u64;
        let overlaps = |other: usize| {
            let start = u64::from(self.table[other].place);
            other != chunk && start < old + len && old < start + self.id.chunk(other).count() as u64
        };
        let is_own = old >= TABLE && old + len <= size && !members(self.present()).any(overlaps);
        if is_own { old } else { end }
    }

    /// The caller holds the file's lock.
    pub(super) fn write(&mut self, chunk: usize, place: u64, bytes: &[u8]) -> io::Result<()> {
        let mut entry =
            Entry { place: place.try_into().map_err(io::Error::other)?, ..Entry::zeroed() };
        let pages = self.id.chunk(chunk).step_by(PAGE as usize).zip(bytes.chunks(PAGE as usize));
        for (checksum, (at, page)) in entry.checksums.iter_mut().zip(pages) {
            *checksum = self.id.checksum(at, page);
        }
        let in_table = (chunk * size_of::<Entry>()) as u64;
        for (at, bytes) in [(place, bytes), (in_table, bytemuck::bytes_of(&entry))] {
            self.file.seek(SeekFrom::Start(at))?;
            self.file.write_all(bytes)?;
        }
        self.table[chunk] = entry;
        Ok(())
    }
}
