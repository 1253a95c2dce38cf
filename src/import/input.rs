//! One input, which can be read any number of times, decompressed on the way.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use xxhash_rust::xxh3::xxh3_64;

use super::folder::FolderScan;
use super::settings::{Settings, too_compressed};
use crate::dataset::Link;
use crate::storage::{Address, Location, Object, Opened, Reading};
use crate::sys::blocking::block_on;
use crate::sys::memory::{Stamp, read_exact_at};
use crate::{Error, ErrorKind, Result};

/// The bytes of an input.
pub(crate) type Stream = Box<dyn Read>;

/// So much of a shard's start goes into what a saved state knows it by.
pub(super) const HEAD_BYTES: u64 = 4096;

#[derive(Debug, Default)]
pub(crate) struct Input {
    pub path: PathBuf,
    /// In bytes as stored; for an image folder, those of its images.
    pub size: u64,
    /// Present for an image folder.
    pub scan: Option<FolderScan>,
    /// The folder that was given, if this is one of its shards.
    pub folder: Option<Arc<Path>>,
    /// The names and encoded values that its path gives to all its records.
    pub partitions: Vec<(String, Vec<u8>)>,
    /// Those on a folder of shards are with its first.
    pub remarks: Remarks,
    /// Present if the file is in a local copy of a remote folder.
    pub mirror: Option<Arc<Mirror>>,
    remote: Option<(Address, Object)>,
    /// Of what came with a remote file's first answer.
    head_hash: u64,
    /// What a pipe held, since most formats are read more than once.
    copy: Option<File>,
    stamp: Stamp,
}

/// A temporary copy of what is at `url`.
#[derive(Debug)]
pub(crate) struct Mirror {
    pub url: PathBuf,
    pub path: PathBuf,
    pub _folder: tempfile::TempDir,
}

/// What was noticed before an input is read.
#[derive(Debug, Default)]
pub(crate) struct Remarks {
    pub notes: Vec<String>,
    pub flaws: Vec<String>,
}

/// What the reader of an input and the thread that waits for it tell each other.
#[derive(Debug, Default)]
pub(crate) struct Gauge {
    /// How far the current input has been read.
    pub position: AtomicU64,
    pub stopped: AtomicBool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Compression {
    Gzip,
    Zstd,
}

impl Input {
    pub fn file(path: PathBuf) -> Result<Self> {
        let failed = |error| Error::io(format!("cannot read {}", path.display()), error);
        let mut pipe: Stream = if path.as_os_str() == "-" {
            Box::new(io::stdin())
        } else {
            let metadata = path.metadata().map_err(failed)?;
            if metadata.is_file() {
                let stamp = Stamp::of(&metadata);
                return Ok(Self { path, size: stamp.size, stamp, ..Self::default() });
            }
            #[cfg(unix)]
            if !std::os::unix::fs::FileTypeExt::is_fifo(&metadata.file_type())
                && path.as_os_str() != "/dev/stdin"
            {
                return Err(failed(io::Error::other("it is not a file, a folder or a pipe")));
            }
            Box::new(File::open(&path).map_err(failed)?)
        };
        let failed =
            |e| Error::io(format!("cannot copy {} to a temporary file", path.display()), e);
        let mut copy = tempfile::tempfile().map_err(failed)?;
        let size = io::copy(&mut pipe, &mut copy).map_err(failed)?;
        Ok(Self { path, size, copy: Some(copy), ..Self::default() })
    }

    pub fn object(address: Address, object: Object, head: &[u8]) -> Self {
        let (path, size, head_hash) = (object.url().into(), object.size(), xxh3_64(head));
        Self { path, size, remote: Some((address, object)), head_hash, ..Self::default() }
    }

    /// A hash of the first [`HEAD_BYTES`] as they are stored.
    pub fn head_hash(&self) -> Result<u64> {
        if self.remote.is_some() {
            return Ok(self.head_hash);
        }
        let mut head = vec![0; self.size.min(HEAD_BYTES) as usize];
        read_exact_at(&self.open()?, &mut head, 0).map_err(unreadable)?;
        Ok(xxh3_64(&head))
    }

    /// Unlike an import, a stream reads a file again and again, and it must stay as it is.
    pub fn check_unchanged(&self) -> Result<()> {
        let is_plain_file = self.remote.is_none() && self.copy.is_none();
        if is_plain_file { self.stamp.check(&self.open()?) } else { Ok(()) }
    }

    pub fn link(&self) -> Option<Arc<Link>> {
        self.remote.as_ref().map(|(_, object)| object.link())
    }

    /// What messages call it.
    pub fn name(&self) -> PathBuf {
        let mirrored = self.mirror.as_ref().and_then(|mirror| {
            let below = self.path.strip_prefix(&mirror.path).ok()?;
            Some(below.iter().fold(mirror.url.clone(), |url, part| url.join(part)))
        });
        mirrored.unwrap_or_else(|| self.path.clone())
    }

    pub fn location(&self) -> Location {
        match &self.remote {
            Some((address, _)) => Location::Remote(address.clone()),
            None => Location::Local(self.path.clone()),
        }
    }

    pub fn is_manifest(&self) -> bool {
        self.copy.is_none() && crate::list::is_manifest(self.location())
    }

    /// Up to `count` bytes of the file `name` beside it, if there is one.
    pub fn read_sibling(&self, name: &str, count: u64) -> Option<Vec<u8>> {
        let sibling = [self.location().sibling(name)];
        Some(
            block_on(Opened::new(sibling[0].clone(), &Location::new_link(&sibling), count))
                .ok()?
                .head,
        )
    }

    pub fn shard(path: PathBuf, folder: &Arc<Path>) -> Result<Self> {
        Ok(Self { folder: Some(Arc::clone(folder)), ..Self::file(path)? })
    }

    pub fn image_folder(path: PathBuf, scan: FolderScan) -> Self {
        let size = scan.files.iter().map(|file| file.stamp.size).sum();
        Self { path, size, scan: Some(scan), ..Self::default() }
    }

    /// The file as it is stored. Its position is shared, so read it by offset.
    fn open(&self) -> Result<File> {
        if let Some(copy) = &self.copy {
            return copy.try_clone().map_err(unreadable);
        }
        let file = File::open(&self.path).map_err(unreadable)?;
        // It may grow, as a log does; only what it first had is read.
        self.stamp.check_not_replaced(&file)?;
        Ok(file)
    }

    /// The bytes as they are stored, and how they are compressed.
    fn stored(&self, gauge: &Arc<Gauge>) -> Result<(Stored, Option<Compression>)> {
        let source = match &self.remote {
            Some((_, object)) => Source::Object(object.clone()),
            None => Source::File(Arc::new(self.open()?)),
        };
        let mut magic = [0; 4];
        if self.size >= 4 {
            source.read_exact_at(&mut magic, 0).map_err(unreadable)?;
        }
        let compression = match magic {
            [0x1f, 0x8b, ..] => Some(Compression::Gzip),
            // The second is a skippable frame, with which pzstd starts.
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => Some(Compression::Zstd),
            _ => None,
        };
        Ok((Stored { source, offset: 0, size: self.size, gauge: Arc::clone(gauge) }, compression))
    }

    /// The content from `offset` on, decompressed if it is gzip or zstd.
    pub fn stream(&self, offset: u64, settings: &Settings, gauge: &Arc<Gauge>) -> Result<Stream> {
        let (mut stored, compression) = self.stored(gauge)?;
        stored.offset = if compression.is_none() { offset } else { 0 };
        let stored = BufReader::with_capacity(128 << 10, stored);
        let inner: Stream = match compression {
            None => return Ok(Box::new(stored)),
            Some(Compression::Gzip) => Box::new(flate2::bufread::MultiGzDecoder::new(stored)),
            Some(Compression::Zstd) => {
                let mut decoder = zstd::Decoder::with_buffer(stored).map_err(unreadable)?;
                // Large text dumps are published with the largest window.
                let _ = decoder.window_log_max(31);
                Box::new(decoder)
            }
        };
        let limit = settings.decompressed_limit(self.size);
        let inner = BufReader::with_capacity(32 << 10, inner);
        skipped(Box::new(Decompressed { inner, limit, count: 0 }), offset)
    }

    /// The bytes as they are stored, whatever they start with.
    pub fn raw(&self) -> Result<Stream> {
        Ok(Box::new(BufReader::with_capacity(128 << 10, self.stored(&Arc::default())?.0)))
    }

    /// The content, unless it is compressed, for a reader that skips most of it.
    pub fn uncompressed(&self, gauge: &Arc<Gauge>) -> Result<Option<Stored>> {
        let (stored, compression) = self.stored(gauge)?;
        Ok(compression.is_none().then_some(stored))
    }

    /// The decompressed content as a file, for formats that are not read in order.
    pub fn seekable(&self, settings: &Settings, gauge: &Arc<Gauge>) -> Result<File> {
        if self.remote.is_none() && self.uncompressed(gauge)?.is_some() {
            return self.open();
        }
        let mut copy = tempfile::tempfile().map_err(unreadable)?;
        io::copy(&mut self.stream(0, settings, gauge)?, &mut copy).map_err(unreadable)?;
        Ok(copy)
    }

    /// [`seekable`](Self::seekable) that leaves a remote file where it is.
    #[cfg(any(feature = "parquet", feature = "arrow"))]
    pub fn random_access(&self, settings: &Settings, gauge: &Arc<Gauge>) -> Result<Stored> {
        if let Some(stored) = self.uncompressed(gauge)? {
            return Ok(stored);
        }
        let file = self.seekable(settings, gauge)?;
        let size = file.metadata().map_err(unreadable)?.len();
        Ok(Stored::new(file, size, gauge))
    }
}

/// `stream` without its first `count` bytes.
pub(super) fn skipped(mut stream: Stream, count: u64) -> Result<Stream> {
    io::copy(&mut stream.by_ref().take(count), &mut io::sink()).map_err(unreadable)?;
    Ok(stream)
}

pub(super) fn stopped() -> Error {
    Error::new(ErrorKind::Disconnected, "the import was stopped")
}

/// Turns a failed read into our error; the streams here wrap theirs in `io::Error`.
pub(crate) fn unreadable(error: io::Error) -> Error {
    match error.downcast::<Error>() {
        Ok(ours) => ours,
        Err(error) if encoding_rs_rw::MalformedError::wrapped_in(&error).is_some() => {
            Error::data("it is not valid in its encoding; --encoding names another")
        }
        Err(error) if error.raw_os_error().is_some() => Error::io("cannot be read", error),
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
            Error::data("the file is truncated")
        }
        Err(error) => Error::data("the file is damaged").with_source(error),
    }
}

/// Appends up to `count` bytes to `buffer`, fewer only at the end, and says how many.
pub(crate) fn read_up_to(stream: &mut dyn Read, count: u64, buffer: &mut Vec<u8>) -> Result<usize> {
    stream.take(count).read_to_end(buffer).map_err(unreadable)
}

/// A file with a position of this value's own.
#[derive(Clone)]
pub(crate) struct Stored {
    source: Source,
    offset: u64,
    size: u64,
    gauge: Arc<Gauge>,
}

#[derive(Clone)]
enum Source {
    File(Arc<File>),
    Object(Object),
}

impl Source {
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        match self {
            Self::File(file) => read_exact_at(file, buffer, offset),
            Self::Object(_) if buffer.is_empty() => Ok(()),
            Self::Object(object) => {
                let read =
                    block_on(object.read(offset..offset + buffer.len() as u64, Reading::InOrder));
                read.map(|bytes| buffer.copy_from_slice(&bytes)).map_err(io::Error::other)
            }
        }
    }
}

impl Stored {
    pub fn new(file: File, size: u64, gauge: &Arc<Gauge>) -> Self {
        Self { source: Source::File(Arc::new(file)), offset: 0, size, gauge: Arc::clone(gauge) }
    }
}

#[cfg(feature = "parquet")]
impl Stored {
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The bytes from `offset` on, whose reading tells the gauge nothing.
    pub fn at(&self, offset: u64) -> Self {
        Self { source: self.source.clone(), offset, size: self.size, gauge: Arc::default() }
    }
}

impl Seek for Stored {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let offset = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(step) => self.size.checked_add_signed(step),
            SeekFrom::Current(step) => self.offset.checked_add_signed(step),
        };
        self.offset = offset.ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(self.offset)
    }
}

impl Read for Stored {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.gauge.stopped.load(Relaxed) {
            return Err(io::Error::other(stopped()));
        }
        let count = self.size.saturating_sub(self.offset).min(buffer.len() as u64) as usize;
        self.source.read_exact_at(&mut buffer[..count], self.offset)?;
        self.offset += count as u64;
        self.gauge.position.store(self.offset, Relaxed);
        Ok(count)
    }
}

struct Decompressed {
    /// A read that meets damage gives nothing, so all are of one size: whoever reads, and from
    /// wherever, gets the same bytes before the error.
    inner: BufReader<Stream>,
    limit: u64,
    count: u64,
}

impl Read for Decompressed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // A checksum is at the end, and damage can decompress to something until then.
        let is_damage = |error: &io::Error| {
            matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData)
                && error.raw_os_error().is_none()
        };
        let doubt = || Error::data("the file is damaged, and what was read from it may be wrong");
        let filled = self.inner.fill_buf().map_err(|error| match is_damage(&error) {
            true => io::Error::other(doubt().with_source(error)),
            false => error,
        });
        let count = filled?.read(buffer)?;
        self.inner.consume(count);
        self.count += count as u64;
        match self.count <= self.limit {
            true => Ok(count),
            false => Err(io::Error::other(too_compressed(self.limit))),
        }
    }
}
