//! An open list, whatever the type of its records.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::coldness::Coldness;
use super::format::{self, Kind, Layout, damaged};
use crate::dataset::out_of_range;
use crate::sys::memory::{Mapping, MemoryFile};
use crate::{Error, Result};

#[derive(Debug)]
pub(super) struct Store {
    pub file: File,
    pub path: Option<PathBuf>,
    pub mapping: Mapping,
    pub layout: Layout,
    pub records: Spans,
    pub sides: Option<Spans>,
    /// `None` for a list in memory.
    pub coldness: Option<Coldness>,
}

/// A section of bytes and the section of offsets that cuts it up.
#[derive(Debug)]
pub(super) struct Spans {
    pub data: Range<usize>,
    pub offsets: Range<usize>,
}

impl Spans {
    /// Where in `file` the bytes of `index` are, unless it is out of range or its offsets are.
    #[inline]
    pub fn locate(&self, file: &[u8], index: u64) -> Option<Range<usize>> {
        let span = format::span(&file[self.offsets.clone()], index)?;
        (span.start <= span.end && span.end <= self.data.len())
            .then(|| self.data.start + span.start..self.data.start + span.end)
    }
}

impl Store {
    pub fn new(file: File, path: Option<&Path>) -> Result<Self> {
        let mapping = Mapping::new(&file)
            .map_err(|error| named(path, Error::io("cannot map the list", error)))?;
        let layout = Layout::parse(&mapping).map_err(|error| named(path, error))?;
        let spans =
            |data, offsets| Spans { data: layout.range(data), offsets: layout.range(offsets) };
        Ok(Self {
            records: spans(Kind::Records, Kind::Offsets),
            sides: layout.section(Kind::Sides).map(|_| spans(Kind::Sides, Kind::SideOffsets)),
            coldness: (!MemoryFile::is_sealed(&file)).then(Coldness::default),
            path: path.map(Path::to_owned),
            file,
            mapping,
            layout,
        })
    }

    #[inline]
    pub fn record(&self, index: u64) -> Result<&[u8]> {
        match self.records.locate(&self.mapping, index) {
            Some(range) => Ok(&self.mapping[range]),
            None => Err(self.not_found(index)),
        }
    }

    #[cold]
    fn not_found(&self, index: u64) -> Error {
        match index < self.layout.len {
            true => self.record_error(index, damaged("the record's offsets are out of bounds")),
            false => self.error(out_of_range(index, self.layout.len)),
        }
    }

    pub fn metadata(&self) -> Result<Vec<(&str, &[u8])>> {
        let Some(section) = self.layout.section(Kind::Metadata) else { return Ok(Vec::new()) };
        section.check(&self.mapping).map_err(|error| self.error(error))?;
        format::metadata_entries(&self.mapping[section.range.clone()])
            .ok_or_else(|| self.error(damaged("its metadata is malformed")))
    }

    pub fn verify_record(&self, index: u64) -> Result<()> {
        let record = self.record(index)?;
        let checksums = self.mapping[self.layout.range(Kind::Checksums)].as_chunks::<4>().0;
        match checksums.get(index as usize) {
            Some(stored) if *stored != format::record_checksum(record) => {
                Err(self.record_error(index, damaged("the record fails its checksum")))
            }
            _ => Ok(()),
        }
    }

    pub fn verify(&self) -> Result<()> {
        for section in &self.layout.sections {
            if let Err(error) = section.check(&self.mapping) {
                if section.kind == Kind::Records as u32 {
                    (0..self.layout.len).try_for_each(|index| self.verify_record(index))?;
                }
                return Err(self.error(error));
            }
            let end = section.range.end;
            if self.mapping[end..end.next_multiple_of(format::ALIGNMENT)].iter().any(|&b| b != 0) {
                let why = format!("the padding after its {} section is not zero", section.name());
                return Err(self.error(damaged(why)));
            }
        }
        // Sound checksums do not rule out a faulty writer.
        for spans in std::iter::once(&self.records).chain(&self.sides) {
            if let Some(index) =
                (0..self.layout.len).find(|&index| spans.locate(&self.mapping, index).is_none())
            {
                return Err(self.not_found(index));
            }
        }
        self.metadata().map(drop)
    }

    /// Names the file, if the list is one.
    pub fn error(&self, error: Error) -> Error {
        named(self.path.as_deref(), error)
    }

    pub fn record_error(&self, index: u64, error: Error) -> Error {
        self.error(error.context(format_args!("record {index}"))).with_sample(index)
    }
}

fn named(path: Option<&Path>, error: Error) -> Error {
    match path {
        Some(path) => error.context(path.display()),
        None => error,
    }
}
