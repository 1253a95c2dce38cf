//! The bytes of format version 1, as `docs/list-format.md` describes them.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use super::Codec;
use crate::error::{GIT_LFS_ADVICE, GIT_LFS_POINTER};
use crate::{Error, ErrorKind, Result};

pub(crate) const MAGIC: [u8; 8] = *b"\x89BLIST\r\n";
pub(super) const HEADER_LEN: usize = 64;
/// Where the header's own hash is, which stands for every byte of the list.
pub(super) const HEADER_HASH: usize = 56;
pub(super) const ALIGNMENT: usize = 8;
const VERSION: u32 = 1;
const ENTRY_LEN: usize = 32;
const MAX_SECTIONS: usize = 1024;
/// The flag of a section that a reader may not skip.
const REQUIRED: u32 = 1;

/// The sections that this version knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Records = 1,
    Offsets = 2,
    Checksums = 3,
    Metadata = 4,
    Sides = 5,
    SideOffsets = 6,
    Shards = 7,
}

const KIND_NAMES: [&str; 7] =
    ["records", "offsets", "record checksums", "metadata", "side data", "side offsets", "shards"];

/// One entry of the section table.
#[derive(Clone, Debug)]
pub(super) struct Section {
    pub kind: u32,
    pub range: Range<usize>,
    pub checksum: u64,
}

impl Section {
    pub fn name(&self) -> String {
        let known = KIND_NAMES.get((self.kind as usize).wrapping_sub(1));
        known.map_or_else(|| format!("type {}", self.kind), |name| (*name).to_owned())
    }

    pub fn check(&self, hash: u64) -> Result<()> {
        match hash == self.checksum {
            true => Ok(()),
            false => Err(damaged(format!("its {} section fails its checksum", self.name()))),
        }
    }
}

/// What the header and the section table say. After `parse`, every range lies within the file.
#[derive(Debug)]
pub(super) struct Layout {
    pub codec: Codec,
    pub len: u64,
    pub fingerprint: u64,
    pub sections: Vec<Section>,
    pub table_start: usize,
}

impl Layout {
    pub fn new(codec: Codec, len: u64, sections: Vec<Section>, table_start: usize) -> Self {
        let mut layout = Self { codec, len, fingerprint: 0, sections, table_start };
        let checksum = |kind| layout.section(kind).map_or(0, |section| section.checksum);
        let parts = [codec.id().into(), checksum(Kind::Records), checksum(Kind::Offsets)];
        layout.fingerprint = xxh3_64(parts.map(u64::to_le_bytes).as_flattened());
        layout
    }

    pub fn section(&self, kind: Kind) -> Option<&Section> {
        self.sections.iter().find(|section| section.kind == kind as u32)
    }

    /// The place of a section; empty if there is none.
    pub fn range(&self, kind: Kind) -> Range<usize> {
        self.section(kind).map_or(0..0, |section| section.range.clone())
    }

    /// The header and the section table.
    pub fn encode(&self) -> (Vec<u8>, Vec<u8>) {
        let mut table = Vec::new();
        for Section { kind, range, checksum } in &self.sections {
            let is_required = *kind <= Kind::Offsets as u32 || *kind == Kind::Shards as u32;
            let flags = if is_required { REQUIRED } else { 0 };
            table.extend([*kind, flags].map(u32::to_le_bytes).as_flattened());
            let words = [range.start as u64, range.len() as u64, *checksum];
            table.extend(words.map(u64::to_le_bytes).as_flattened());
        }
        let mut header = MAGIC.to_vec();
        header.extend([VERSION, self.codec.id()].map(u32::to_le_bytes).as_flattened());
        let (start, count) = (self.table_start as u64, self.sections.len() as u64);
        let words = [self.len, self.fingerprint, start, count, xxh3_64(&table)];
        header.extend(words.map(u64::to_le_bytes).as_flattened());
        header.extend(xxh3_64(&header).to_le_bytes());
        (header, table)
    }

    /// Reads the header and the section table, and nothing else.
    pub fn parse(file: &[u8]) -> Result<Self> {
        let header = Header::parse(file, file.len() as u64)?;
        header.layout(&file[header.table_start..])
    }

    /// `None` if there are no such sections.
    pub fn spans(&self, data: Kind, offsets: Kind) -> Option<Spans> {
        Some(Spans { data: self.section(data)?.range.clone(), offsets: self.range(offsets) })
    }

    fn check_lengths(&self) -> Result<()> {
        let length = |kind| self.section(kind).map(|section| section.range.len() as u128);
        let len = u128::from(self.len);
        let fits = length(Kind::Records).is_some()
            && length(Kind::Offsets) == Some((len + 1) * 8)
            && length(Kind::Checksums).is_none_or(|length| length == len * 4)
            && length(Kind::SideOffsets) == length(Kind::Sides).map(|_| (len + 1) * 8);
        fits.then_some(()).ok_or_else(|| damaged("its sections do not fit its record count"))
    }
}

/// The first bytes of a list.
#[derive(Clone, Copy, Debug)]
pub(super) struct Header {
    pub codec: Codec,
    pub len: u64,
    pub fingerprint: u64,
    pub table_start: usize,
    table_hash: u64,
    /// It stands for every byte of the list.
    pub hash: u64,
}

impl Header {
    /// `file` is the start of a file of `size` bytes.
    pub fn parse(file: &[u8], size: u64) -> Result<Self> {
        if !file.starts_with(&MAGIC) {
            return Err(Error::data(match file.is_empty() {
                true => "the file is empty",
                false if file.starts_with(GIT_LFS_POINTER) => GIT_LFS_ADVICE,
                false => "not a batchline list; `batchline pack` makes one from other formats",
            }));
        }
        let header = file.get(..HEADER_LEN).ok_or_else(|| damaged("it ends within its header"))?;
        if xxh3_64(&header[..HEADER_HASH]) != u64_at(header, HEADER_HASH) {
            return Err(damaged("its header fails its checksum"));
        }
        let version = u32_at(header, 8);
        if version != VERSION {
            return Err(too_new(format!("format version {version}")));
        }
        let codec = u32_at(header, 12);
        let codec = Codec::from_id(codec).ok_or_else(|| too_new(format!("codec {codec}")))?;

        let (table_start, count) = (u64_at(header, 32), u64_at(header, 40));
        if count > MAX_SECTIONS as u64 {
            return Err(damaged(format!("it claims {count} sections")));
        }
        let expected = table_start.saturating_add(count * ENTRY_LEN as u64);
        if size != expected {
            let how = if size < expected { "truncated" } else { "too long" };
            return Err(damaged(format!("it is {how}: {size} bytes instead of {expected}")));
        }
        let too_large = |_| Error::new(ErrorKind::Limit, "the list is too large for this machine");
        usize::try_from(size).map_err(too_large)?;
        let [len, fingerprint, table_hash, hash] =
            [16, 24, 48, HEADER_HASH].map(|at| u64_at(header, at));
        Ok(Self { codec, len, fingerprint, table_start: table_start as usize, table_hash, hash })
    }

    /// `table` is the file from `table_start` on.
    pub fn layout(&self, table: &[u8]) -> Result<Layout> {
        let Self { codec, len, fingerprint, table_start, .. } = *self;
        if xxh3_64(table) != self.table_hash {
            return Err(damaged("its section table fails its checksum"));
        }
        let sections = parse_table(table, table_start)?;
        let layout = Layout { codec, len, fingerprint, sections, table_start };
        layout.check_lengths().map(|()| layout)
    }
}

/// A section of bytes and the section of offsets that cuts it up.
#[derive(Debug, Default)]
pub(super) struct Spans {
    data: Range<usize>,
    offsets: Range<usize>,
}

impl Spans {
    /// Where in the file the two offsets of `index` are, unless it is out of range.
    #[inline]
    pub fn entry(&self, index: u64) -> Option<Range<usize>> {
        let records = (self.offsets.len() / 8).saturating_sub(1);
        let start = self.offsets.start + usize::try_from(index).ok().filter(|&i| i < records)? * 8;
        Some(start..start + 16)
    }

    /// Where in the file the bytes between two stored offsets are, unless those are out of bounds.
    #[inline(always)]
    pub fn between(&self, pair: [u64; 2]) -> Option<Range<usize>> {
        let [start, end] = pair.map(u64::from_le);
        let is_sound = start <= end && end <= self.data.len() as u64;
        is_sound.then(|| self.data.start + start as usize..self.data.start + end as usize)
    }
}

fn parse_table(table: &[u8], table_start: usize) -> Result<Vec<Section>> {
    let mut sections = Vec::new();
    let mut next = HEADER_LEN;
    for entry in table.chunks_exact(ENTRY_LEN) {
        let (kind, start, length) = (u32_at(entry, 0), u64_at(entry, 8), u64_at(entry, 16));
        if u32_at(entry, 4) & REQUIRED != 0 && !(1..=KIND_NAMES.len()).contains(&(kind as usize)) {
            return Err(too_new(format!("a section of type {kind}")));
        }
        if start != next as u64 || start.saturating_add(length) > table_start as u64 {
            return Err(damaged("a section is out of place"));
        }
        let range = next..next + length as usize;
        next = range.end.next_multiple_of(ALIGNMENT);
        sections.push(Section { kind, range, checksum: u64_at(entry, 24) });
    }
    if next != table_start {
        return Err(damaged("its section table is out of place"));
    }
    Ok(sections)
}

/// Every read pays for this. twox-hash picks AVX2 at run time, which saves a third.
#[inline]
pub(super) fn record_checksum(record: &[u8]) -> u32 {
    twox_hash::XxHash3_64::oneshot(record) as u32
}

pub(super) fn push_metadata_entry(section: &mut Vec<u8>, key: &str, value: &[u8]) {
    for part in [key.as_bytes(), value] {
        section.extend((part.len() as u64).to_le_bytes());
        section.extend(part);
    }
}

/// Each key with its value in MessagePack.
pub(super) fn metadata_entries(mut section: &[u8]) -> Result<Vec<(&str, &[u8])>> {
    fn take<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
        let length = usize::try_from(u64_at(rest.split_off(..8)?, 0)).ok()?;
        rest.split_off(..length)
    }
    let mut entries = Vec::new();
    while !section.is_empty() {
        let key = take(&mut section).and_then(|key| str::from_utf8(key).ok());
        let entry = key.zip(take(&mut section));
        entries.push(entry.ok_or_else(|| damaged("its metadata is malformed"))?);
    }
    Ok(entries)
}

pub(super) fn check_padding(section: &Section, padding: &[u8]) -> Result<()> {
    let why = || damaged(format!("the padding after its {} section is not zero", section.name()));
    padding.iter().all(|&byte| byte == 0).then_some(()).ok_or_else(why)
}

#[cold]
pub(super) fn bad_checksum() -> Error {
    damaged("the record fails its checksum")
}

#[cold]
pub(super) fn bad_offsets() -> Error {
    damaged("the record's offsets are out of bounds")
}

pub(super) fn damaged(why: impl std::fmt::Display) -> Error {
    Error::data(format!("the list is damaged: {why}"))
}

fn too_new(what: String) -> Error {
    Error::new(
        ErrorKind::Unsupported,
        format!("the list has {what}, which needs a newer batchline"),
    )
}

#[inline]
fn u32_at(bytes: &[u8], at: usize) -> u32 {
    u32::from_le(bytemuck::pod_read_unaligned(&bytes[at..at + 4]))
}

#[inline]
fn u64_at(bytes: &[u8], at: usize) -> u64 {
    u64::from_le(bytemuck::pod_read_unaligned(&bytes[at..at + 8]))
}
