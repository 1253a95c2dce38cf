//! An open list, whatever the type of its records.

use std::any::TypeId;
use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use bytemuck::{Pod, bytes_of_mut, pod_read_unaligned};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use super::coldness::Coldness;
use super::format::{self, HEADER_HASH, Kind, Layout, Section, Spans};
use crate::dataset::out_of_range;
use crate::sys::memory::{Mapping, MemoryFile, read_exact_at, warm_address};
use crate::{Error, Result};

/// How much of a section is held at once while it is verified.
const PIECE: usize = 1 << 20;

/// Where a read takes its bytes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Access {
    Mapped,
    /// From the file, which gives an error where the mapping would give `SIGBUS`.
    Positioned,
}

#[derive(Debug)]
pub(super) struct Store {
    /// `None` for a list in shared memory that is no file.
    pub file: Option<File>,
    pub path: Option<PathBuf>,
    pub mapping: Mapping,
    pub layout: Layout,
    pub records: Spans,
    pub sides: Option<Spans>,
    /// Where the records' checksums start, if the list has any.
    checksums: Option<usize>,
    /// As it was when the list was opened.
    pub header_hash: u64,
    /// `None` for a list in memory.
    pub coldness: Option<Coldness>,
    /// The record types whose fields have been looked for.
    pub matched_types: Mutex<Vec<TypeId>>,
}

impl Store {
    pub fn new(mapped: io::Result<(Mapping, Option<File>)>, path: Option<&Path>) -> Result<Self> {
        let (mapping, file) =
            mapped.map_err(|error| named(path, Error::io("cannot map the list", error)))?;
        let layout = Layout::parse(&mapping).map_err(|error| named(path, error))?;
        if layout.section(Kind::Shards).is_some() {
            let message = "it is the manifest of a sharded list; open it as a `ShardedList`";
            return Err(named(path, Error::config(message)));
        }
        Ok(Self {
            records: layout.spans(Kind::Records, Kind::Offsets).unwrap_or_default(),
            sides: layout.spans(Kind::Sides, Kind::SideOffsets),
            checksums: layout.section(Kind::Checksums).map(|section| section.range.start),
            header_hash: u64::from_le(pod_read_unaligned(&mapping[HEADER_HASH..][..8])),
            coldness: (!file.as_ref().is_none_or(MemoryFile::is_sealed)).then(Coldness::default),
            path: path.map(Path::to_owned),
            matched_types: Mutex::default(),
            file,
            mapping,
            layout,
        })
    }

    #[inline(always)]
    pub fn bytes(&self, range: Range<usize>, access: Access) -> Result<Cow<'_, [u8]>> {
        match access {
            Access::Mapped => Ok(Cow::Borrowed(&self.mapping[range])),
            Access::Positioned => self.copy(range).map(Cow::Owned),
        }
    }

    fn copy(&self, range: Range<usize>) -> Result<Vec<u8>> {
        let mut bytes = bytemuck::allocation::try_zeroed_vec(range.len())
            .map_err(|()| unreadable(io::ErrorKind::OutOfMemory.into()))?;
        self.read_at(&mut bytes, range.start).map(|()| bytes)
    }

    fn read_at(&self, bytes: &mut [u8], start: usize) -> Result<()> {
        match &self.file {
            Some(file) => read_exact_at(file, bytes, start as u64).map_err(unreadable)?,
            None => bytes.copy_from_slice(&self.mapping[start..start + bytes.len()]),
        }
        Ok(())
    }

    #[inline(always)]
    fn value<T: Pod>(&self, start: usize, access: Access) -> Result<T> {
        if access == Access::Mapped {
            return Ok(pod_read_unaligned(&self.mapping[start..start + size_of::<T>()]));
        }
        let mut value = T::zeroed();
        self.read_at(bytes_of_mut(&mut value), start)?;
        Ok(value)
    }

    /// Where in the file the bytes of `index` are, unless it is out of range or its offsets are.
    #[inline(always)]
    pub fn locate(
        &self,
        spans: &Spans,
        index: u64,
        access: Access,
    ) -> Result<Option<Range<usize>>> {
        let Some(entry) = spans.entry(index) else { return Ok(None) };
        Ok(spans.between(self.value(entry.start, access)?))
    }

    /// Where the checksum of `index` is, if it is in range and has one.
    #[inline]
    pub fn checksum_entry(&self, index: u64) -> Option<Range<usize>> {
        let start = self.checksums.filter(|_| index < self.layout.len)? + 4 * index as usize;
        Some(start..start + 4)
    }

    #[inline]
    pub fn mapped_record(&self, index: u64, checked: bool) -> Result<&[u8]> {
        self.record(index, Access::Mapped, checked, |range| Ok(&self.mapping[range]))
    }

    pub fn copied_record(&self, index: u64, checked: bool) -> Result<Vec<u8>> {
        self.record(index, Access::Positioned, checked, |range| self.copy(range))
    }

    #[inline(always)]
    fn record<R: AsRef<[u8]>>(
        &self,
        index: u64,
        access: Access,
        checked: bool,
        read: impl FnOnce(Range<usize>) -> Result<R>,
    ) -> Result<R> {
        let failed = |error| self.record_error(index, error);
        let range = self.locate(&self.records, index, access).map_err(failed)?;
        let record = read(range.ok_or_else(|| self.not_found(index))?).map_err(failed)?;
        if checked {
            self.check(index, record.as_ref(), access).map_err(failed)?;
        }
        Ok(record)
    }

    #[inline(always)]
    fn check(&self, index: u64, record: &[u8], access: Access) -> Result<()> {
        let is_sound = match self.checksum_entry(index) {
            Some(entry) => {
                // The table's cache line arrives while the record is hashed.
                warm_address(self.mapping.as_ptr().addr() + entry.start);
                format::record_checksum(record) == u32::from_le(self.value(entry.start, access)?)
            }
            None => true,
        };
        // A list of the same shape that is copied over this one brings its own checksums along.
        if u64::from_le(self.value(HEADER_HASH, access)?) != self.header_hash {
            return Err(changed("overwritten"));
        }
        if is_sound { Ok(()) } else { Err(format::bad_checksum()) }
    }

    #[cold]
    fn not_found(&self, index: u64) -> Error {
        match index < self.layout.len {
            true => self.record_error(index, format::bad_offsets()),
            false => self.error(out_of_range(index, self.layout.len)),
        }
    }

    /// The metadata section, checked; empty if there is none.
    pub fn metadata(&self, access: Access) -> Result<Cow<'_, [u8]>> {
        let Some(section) = self.layout.section(Kind::Metadata) else { return Ok(Cow::default()) };
        let bytes = self.bytes(section.range.clone(), access).map_err(|error| self.error(error))?;
        section.check(xxh3_64(&bytes)).map_err(|error| self.error(error))?;
        Ok(bytes)
    }

    /// Each key with its value in MessagePack.
    pub fn entries<'a>(&self, metadata: &'a [u8]) -> Result<Vec<(&'a str, &'a [u8])>> {
        format::metadata_entries(metadata).map_err(|error| self.error(error))
    }

    pub fn verify_record(&self, index: u64, access: Access) -> Result<()> {
        self.record(index, access, true, |range| self.bytes(range, access)).map(drop)
    }

    pub fn verify(&self, access: Access) -> Result<()> {
        let failed = |error| self.error(error);
        for section in &self.layout.sections {
            if let Err(error) = section.check(self.hash(section, access).map_err(failed)?) {
                if section.kind == Kind::Records as u32 {
                    (0..self.layout.len).try_for_each(|index| self.verify_record(index, access))?;
                }
                return Err(self.error(error));
            }
            let padding = section.range.end..section.range.end.next_multiple_of(format::ALIGNMENT);
            format::check_padding(section, &self.bytes(padding, access).map_err(failed)?)
                .map_err(failed)?;
        }
        // Sound checksums do not rule out a faulty writer.
        for spans in std::iter::once(&self.records).chain(&self.sides) {
            for index in 0..self.layout.len {
                let range = self.locate(spans, index, access).map_err(failed)?;
                range.ok_or_else(|| self.not_found(index))?;
            }
        }
        self.entries(&self.metadata(access)?).map(drop)
    }

    fn hash(&self, section: &Section, access: Access) -> Result<u64> {
        let mut hasher = Xxh3Default::new();
        for start in section.range.clone().step_by(PIECE) {
            hasher.update(&self.bytes(start..section.range.end.min(start + PIECE), access)?);
        }
        Ok(hasher.digest())
    }

    /// Names the file, if the list is one.
    pub fn error(&self, error: Error) -> Error {
        named(self.path.as_deref(), error)
    }

    #[cold]
    pub fn record_error(&self, index: u64, error: Error) -> Error {
        self.error(error.context(format_args!("record {index}"))).with_sample(index)
    }
}

#[cold]
fn unreadable(cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::UnexpectedEof => changed("truncated"),
        _ => Error::io("cannot read the list", cause),
    }
}

#[cold]
fn changed(how: &str) -> Error {
    Error::data(format!("the list has been {how} since it was opened"))
}

fn named(path: Option<&Path>, error: Error) -> Error {
    match path {
        Some(path) => error.context(path.display()),
        None => error,
    }
}
