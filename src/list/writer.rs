//! Builds a list, a record at a time.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::{fmt, mem};

use serde::Serialize;
use xxhash_rust::xxh3::Xxh3Default;

use super::format::{self, ALIGNMENT, HEADER_LEN, Kind, Layout, Section};
use super::spool::Spool;
use super::{Codec, SerializedList};
use crate::storage::{Location, Pending, Storage, is_url};
use crate::sys::memory::{MemoryFile, start_writeback};
use crate::{BoxError, Error, ErrorKind, Result};

const BUFFER: usize = 256 << 10;
const WRITEBACK: u64 = 8 << 20;

/// Streams records into a [`SerializedList`], in memory or on disk.
///
/// A file appears under its name only in [`finish`](Self::finish), whole and synced. Until then
/// an older file of that name is untouched, and dropping the writer leaves nothing behind.
///
/// ```
/// use batchline::list::{Codec, ListWriter};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("pets.bl");
/// let mut writer = ListWriter::create(&path, Codec::Postcard)?;
/// writer.set_metadata("classes", &["cat", "dog"])?;
/// writer.push(&("rex.jpg".to_owned(), 1))?;
/// let list = writer.finish()?;
/// assert_eq!(list.get(0)?.1, 1);
/// # Ok::<(), batchline::BoxError>(())
/// ```
pub struct ListWriter<T> {
    codec: Codec,
    path: Option<PathBuf>,
    body: Body,
    pub(super) metadata: BTreeMap<String, Vec<u8>>,
    encoded: Vec<u8>,
    /// After a failed write the output may hold part of a record, so nothing more can be added.
    failure: Option<Error>,
    record: PhantomData<fn(&T)>,
}

impl<T> ListWriter<T> {
    /// Starts a list in memory that the ranks of a machine can share.
    pub fn in_memory(codec: Codec) -> Result<Self> {
        let memory = MemoryFile::new("batchline-list").map_err(|e| write_error(None, e))?;
        Self::new(codec, None, Target::Memory(memory))
    }

    /// Starts a list that will be the file at `path`, by convention named `*.bl`. For the URL of
    /// a bucket it is written to a temporary file, which `finish` uploads and opens.
    pub fn create(path: impl AsRef<Path>, codec: Codec) -> Result<Self> {
        match path.as_ref() {
            url if is_url(url) => Self::create_at(&Storage::new().locate(url)?, codec),
            path => Self::create_at(&Location::Local(path.to_owned()), codec),
        }
    }

    pub(crate) fn create_at(location: &Location, codec: Codec) -> Result<Self> {
        Self::new(codec, Some(&location.path()), Target::Pending(Pending::create(location)?))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.body.len == 0
    }

    /// No less than the list would take, if it ended with one more record and its side data.
    pub(super) fn size_with(&self, more: usize) -> u64 {
        // With room for what the last shard is marked with.
        const TABLE_AND_PADDING: u64 = 320;
        let Body { output, len, sides, .. } = &self.body;
        let metadata = self.metadata.iter().map(|(key, value)| 16 + key.len() + value.len());
        let bytes = (output.buffer.len() + metadata.sum::<usize>() + more) as u64;
        output.written + bytes + sides.len() + 20 * (len + 2) + TABLE_AND_PADDING
    }

    fn new(codec: Codec, path: Option<&Path>, target: Target) -> Result<Self> {
        Ok(Self {
            codec,
            path: path.map(Path::to_owned),
            body: Body::new(target).map_err(|e| write_error(path, e))?,
            metadata: BTreeMap::new(),
            encoded: Vec::new(),
            failure: None,
            record: PhantomData,
        })
    }

    pub(crate) fn codec(&self) -> Codec {
        self.codec
    }

    /// Adds a record. One that cannot be encoded is left out, and the writer stays usable.
    pub fn push(&mut self, record: &T) -> Result<()>
    where
        T: Serialize,
    {
        let mut encoded = mem::take(&mut self.encoded);
        encoded.clear();
        let outcome = (self.codec.encode(record, &mut encoded))
            .map_err(|error| error.context(format_args!("record {}", self.body.len)))
            .and_then(|()| self.push_encoded(&encoded));
        self.encoded = encoded;
        outcome
    }

    /// Adds a record that is already in this writer's codec, from [`Codec::encode`] on another
    /// thread or from [`SerializedList::encoded`].
    pub fn push_encoded(&mut self, record: &[u8]) -> Result<()> {
        self.push_with_side(record, &[])
    }

    /// Adds an encoded record with side data, which a reader can do without. Empty means none.
    pub(crate) fn push_with_side(&mut self, record: &[u8], side: &[u8]) -> Result<()> {
        if self.failure.is_none() {
            let outcome = self.body.push(record, side);
            self.failure = outcome.err().map(|error| write_error(self.path.as_deref(), error));
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Stores a value that describes the whole list, such as its class names. Keys that start
    /// with `batchline.` are reserved, and are an error.
    pub fn set_metadata<V: Serialize + ?Sized>(&mut self, key: &str, value: &V) -> Result<()> {
        if key.starts_with("batchline.") {
            let problem =
                format!("metadata `{key}`: keys that start with `batchline.` are reserved");
            return Err(Error::config(problem));
        }
        let mut encoded = Vec::new();
        (Codec::MessagePack.encode(value, &mut encoded))
            .map_err(|error| error.context(format_args!("metadata `{key}`")))?;
        self.set_encoded_metadata(key, encoded);
        Ok(())
    }

    pub(crate) fn set_encoded_metadata(&mut self, key: &str, message_pack: Vec<u8>) {
        self.metadata.insert(key.to_owned(), message_pack);
    }

    /// Completes the list and opens it.
    pub fn finish(self) -> Result<SerializedList<T>> {
        let path = self.path.clone();
        SerializedList::from_file(self.finish_with(None)?, path.as_deref())
    }

    /// With the section of `shards`, the list is their manifest.
    pub(super) fn finish_with(self, shards: Option<&[u8]>) -> Result<File> {
        if let Some(failure) = self.failure {
            return Err(failure);
        }
        let mut metadata = Vec::new();
        for (key, value) in &self.metadata {
            format::push_metadata_entry(&mut metadata, key, value);
        }
        let failed = |error| write_error(self.path.as_deref(), error);
        match self.body.finish(self.codec, &metadata, shards).map_err(failed)? {
            Target::Memory(memory) => memory.seal().map_err(failed),
            Target::Pending(file) => file.commit(),
        }
    }
}

impl<T: Serialize> SerializedList<T> {
    /// Builds a list in memory with the default codec, taking one record at a time.
    pub fn from_records(records: impl IntoIterator<Item = T>) -> Result<Self> {
        Self::try_from_records(records.into_iter().map(Ok::<T, Error>))
    }

    /// Like [`from_records`](Self::from_records), but stops at the first `Err`.
    pub fn try_from_records<E: Into<BoxError>>(
        records: impl IntoIterator<Item = Result<T, E>>,
    ) -> Result<Self> {
        let mut writer = ListWriter::in_memory(Codec::default())?;
        for (index, record) in (0u64..).zip(records) {
            let failed = |e: E| Error::wrap(format!("record {index}"), e.into()).with_sample(index);
            writer.push(&record.map_err(failed)?)?;
        }
        writer.finish()
    }
}

impl<T> fmt::Debug for ListWriter<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("ListWriter").field("path", &self.path).field("codec", &self.codec))
            .field("len", &self.body.len)
            .finish_non_exhaustive()
    }
}

fn write_error(path: Option<&Path>, cause: io::Error) -> Error {
    let message = match path {
        Some(path) => format!("cannot write {}", path.display()),
        None => "cannot build a list in memory".to_owned(),
    };
    Error::new(ErrorKind::Io, message).with_source(cause)
}

/// The records go straight to the output; the sections that follow them wait in spools.
struct Body {
    output: Output,
    len: u64,
    offsets: Spool,
    checksums: Spool,
    sides: Spool,
    /// Empty until a record has side data.
    side_offsets: Spool,
}

impl Body {
    fn new(target: Target) -> io::Result<Self> {
        let folder = match &target {
            Target::Memory(_) => None,
            Target::Pending(file) => Some(file.folder()),
        };
        let [mut offsets, checksums, sides, side_offsets] = [folder.as_deref(); 4].map(Spool::new);
        offsets.push(&0u64.to_le_bytes())?;
        Ok(Self { output: Output::new(target)?, len: 0, offsets, checksums, sides, side_offsets })
    }

    fn push(&mut self, record: &[u8], side: &[u8]) -> io::Result<()> {
        self.output.write(record)?;
        self.offsets.push(&self.output.section_len().to_le_bytes())?;
        self.checksums.push(&format::record_checksum(record).to_le_bytes())?;
        if !side.is_empty() {
            if self.sides.len() == 0 {
                (0..=self.len).try_for_each(|_| self.side_offsets.push(&0u64.to_le_bytes()))?;
            }
            self.sides.push(side)?;
        }
        if self.sides.len() > 0 {
            self.side_offsets.push(&self.sides.len().to_le_bytes())?;
        }
        self.len += 1;
        Ok(())
    }

    fn finish(self, codec: Codec, metadata: &[u8], shards: Option<&[u8]>) -> io::Result<Target> {
        let mut output = self.output;
        let mut sections = vec![output.end_section(Kind::Records)?];
        for (kind, spool) in [
            (Kind::Offsets, self.offsets),
            (Kind::Checksums, self.checksums),
            (Kind::Sides, self.sides),
            (Kind::SideOffsets, self.side_offsets),
        ] {
            if spool.len() > 0 {
                spool.drain(|bytes| output.write(bytes))?;
                sections.push(output.end_section(kind)?);
            }
        }
        output.write(metadata)?;
        sections.push(output.end_section(Kind::Metadata)?);
        if let Some(shards) = shards {
            output.write(shards)?;
            sections.push(output.end_section(Kind::Shards)?);
        }

        let layout = Layout::new(codec, self.len, sections, addressable(output.written)?);
        let (header, table) = layout.encode();
        let mut file = output.target.file();
        file.write_all(&table)?;
        file.rewind()?;
        file.write_all(&header)?;
        Ok(output.target)
    }
}

enum Target {
    Memory(MemoryFile),
    Pending(Pending),
}

impl Target {
    fn file(&self) -> &File {
        match self {
            Self::Memory(memory) => memory.file(),
            Self::Pending(file) => file.file(),
        }
    }
}

/// Buffers and hashes one section after another.
struct Output {
    target: Target,
    buffer: Vec<u8>,
    hash: Box<Xxh3Default>,
    section_start: u64,
    written: u64,
    written_back: u64,
}

impl Output {
    fn new(target: Target) -> io::Result<Self> {
        target.file().write_all(&[0; HEADER_LEN])?;
        let (buffer, hash, start) = (Vec::new(), Box::default(), HEADER_LEN as u64);
        Ok(Self { target, buffer, hash, section_start: start, written: start, written_back: 0 })
    }

    fn section_len(&self) -> u64 {
        self.written + self.buffer.len() as u64 - self.section_start
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.buffer.len() + bytes.len() > BUFFER {
            self.flush()?;
            if bytes.len() > BUFFER / 2 {
                return self.write_through(bytes);
            }
        }
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        let mut buffer = mem::take(&mut self.buffer);
        self.write_through(&buffer)?;
        buffer.clear();
        self.buffer = buffer;
        Ok(())
    }

    fn write_through(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.hash.update(bytes);
        self.target.file().write_all(bytes)?;
        self.written += bytes.len() as u64;
        let whole_chunks = self.written - self.written % WRITEBACK;
        if let Target::Pending(Pending::Disk(file, _)) = &self.target
            && whole_chunks > self.written_back
        {
            start_writeback(file.file(), self.written_back..whole_chunks);
            self.written_back = whole_chunks;
        }
        Ok(())
    }

    fn end_section(&mut self, kind: Kind) -> io::Result<Section> {
        self.flush()?;
        let range = addressable(self.section_start)?..addressable(self.written)?;
        let section = Section { kind: kind as u32, range, checksum: self.hash.digest() };
        let padding = self.written.next_multiple_of(ALIGNMENT as u64) - self.written;
        self.write_through(&[0; ALIGNMENT][..padding as usize])?;
        self.hash.reset();
        self.section_start = self.written;
        Ok(section)
    }
}

fn addressable(offset: u64) -> io::Result<usize> {
    usize::try_from(offset).map_err(|_| io::ErrorKind::FileTooLarge.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn side_data_stays_with_its_record_however_late_it_starts() {
        let folder = tempfile::tempdir().unwrap();
        let on_disk = ListWriter::<()>::create(folder.path().join("a.bl"), Codec::Raw);
        // Long enough to spill from the spool.
        let sides: [&[u8]; 5] = [b"", b"", &[7; 300_000], b"", b"last"];
        for mut writer in [on_disk.unwrap(), ListWriter::in_memory(Codec::Raw).unwrap()] {
            sides.iter().for_each(|side| writer.push_with_side(b"record", side).unwrap());
            let list = writer.finish().unwrap();
            list.verify().unwrap();
            for (index, side) in (0..).zip(sides) {
                assert_eq!(list.side(index).as_deref(), Some(side).filter(|side| !side.is_empty()));
            }
            assert_eq!(list.side(5), None);
        }
    }
}
