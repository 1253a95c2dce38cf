//! Flat token files as a dataset of windows.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use futures::future::try_join_all;

use super::boundaries::Boundaries;
use super::packed_row::PackedRow;
use super::shards::{Shard, Shards};
use super::widen::{check_ids, widen};
use crate::batch::DType;
use crate::dataset::{
    Context, Fetch, Held, Link, Locality, Run, Stored, hash_words, out_of_range, split_runs,
};
use crate::storage::{Location, Storage, concurrently};
use crate::sys::blocking::block_on;
use crate::sys::memory::{is_cached, read_ahead};
use crate::{BoxError, Dataset, Error, Result};

/// Files of little-endian tokens, cut into windows of one length.
///
/// Windows follow each other without overlap, each has one more token for its last target, and
/// none spans two files. The header of a `.npy` or llm.c file is checked and skipped, and so is
/// the type in the `.idx` beside a Megatron `.bin`. Collate it with
/// [`Tokens`](super::Tokens) or [`Inputs`](super::Inputs).
#[derive(Clone)]
pub struct TokenWindows {
    files: Arc<TokenFiles>,
    /// The number of windows up to the end of each shard.
    ends: Arc<[u64]>,
    dtype: DType,
    window_len: usize,
}

/// All that a window needs to be read.
#[derive(Clone)]
pub(super) struct TokenFiles {
    pub(super) shards: Arc<Shards>,
    /// Present in a corpus.
    pub(super) boundaries: Option<Arc<Boundaries>>,
    pub(super) vocabulary: Option<u32>,
    /// `None` if all files are local.
    pub(super) link: Option<Arc<Link>>,
}

impl TokenFiles {
    pub(super) fn new(list: Vec<Shard>, link: Arc<Link>) -> Self {
        let link = list.iter().any(|shard| shard.object.is_some()).then_some(link);
        Self {
            shards: Shards::fitting(list.into()).into(),
            boundaries: None,
            vocabulary: None,
            link,
        }
    }
}

impl Storage {
    /// [`TokenWindows::open`] with these settings.
    pub fn token_windows(
        &self,
        paths: &[impl AsRef<Path>],
        dtype: DType,
        window_len: usize,
    ) -> Result<TokenWindows> {
        let locations =
            paths.iter().map(|path| self.expand(path.as_ref())).collect::<Result<Vec<_>>>()?;
        TokenWindows::at(locations.concat(), dtype, window_len)
    }
}

impl TokenWindows {
    /// Opens the shards at `paths`, in that order; each may be a URL, and may have braces
    /// or a glob. `dtype` is [`DType::U16`], [`DType::U32`],
    /// [`DType::I32`] or [`DType::I64`]. `U32` also reads a file that declares one of the last
    /// two. A token that is no `u32` makes its window a bad sample.
    ///
    /// Up to 16 GiB in 1,024 files are mapped. More than that, and whatever is on a network file
    /// system, is read with positioned reads, through a few descriptors.
    ///
    /// One file is `&[path]`. A bare path, which would iterate over its components, is refused:
    ///
    /// ```compile_fail,E0308
    /// # use batchline::{batch::DType, text::TokenWindows};
    /// TokenWindows::open(std::path::Path::new("data/train.bin"), DType::U16, 2048);
    /// ```
    pub fn open(paths: &[impl AsRef<Path>], dtype: DType, window_len: usize) -> Result<Self> {
        Storage::new().token_windows(paths, dtype, window_len)
    }

    fn at(locations: Vec<Location>, dtype: DType, window_len: usize) -> Result<Self> {
        if !matches!(dtype, DType::U16 | DType::U32 | DType::I32 | DType::I64) {
            return Err(Error::config(format!(
                "token files hold U16, U32, I32 or I64, not {dtype:?}"
            )));
        }
        if window_len == 0 {
            return Err(Error::config("a window needs at least 1 token"));
        }
        let (link, count) = (Location::new_link(&locations), locations.len());
        let inspected = locations.into_iter().map(|at| Shard::inspect(at, &link, dtype, count));
        let files = TokenFiles::new(block_on(concurrently(inspected))?, link);
        let windows = Self::new(files, dtype, window_len);
        if windows.is_empty() {
            return Err(Error::config(format!(
                "none of the {count} token files has the {window_len} tokens of a window and one more"
            )));
        }
        Ok(windows)
    }

    pub(super) fn new(files: TokenFiles, dtype: DType, window_len: usize) -> Self {
        let mut total = 0;
        let count_windows = |shard: &Shard| {
            let tokens = (shard.bytes.end - shard.bytes.start) / shard.dtype.size() as u64;
            if tokens <= window_len as u64 {
                tracing::warn!(path = ?shard.path, tokens, "too short for one window");
            }
            total += tokens.saturating_sub(1).checked_div(window_len as u64).unwrap_or(0);
            total
        };
        let ends = files.shards.list.iter().map(count_windows).collect();
        Self { files: Arc::new(files), ends, dtype, window_len }
    }

    /// Makes a token of `size` or more an error of its window, which shows `u16` read as `u32`.
    #[must_use]
    pub fn vocabulary(mut self, size: u32) -> Self {
        Arc::make_mut(&mut self.files).vocabulary = Some(size);
        self
    }

    /// With `true`, never maps the files. A file that shrinks, or whose network file system fails,
    /// then gives an error where a mapping would give `SIGBUS`.
    #[must_use]
    pub fn positioned_reads(mut self, always: bool) -> Self {
        let list = Arc::clone(&self.files.shards.list);
        let shards = if always { Shards::unmapped(list) } else { Shards::new(list) };
        Arc::make_mut(&mut self.files).shards = Arc::new(shards);
        self
    }

    /// The shard and the bytes of a window.
    #[inline]
    fn locate(&self, index: u64) -> Result<(usize, Range<u64>)> {
        let shard = self.ends.partition_point(|&end| end <= index);
        self.files.shards.list.get(shard).ok_or_else(|| out_of_range(index, self.len()))?;
        let own = index - shard.checked_sub(1).map_or(0, |before| self.ends[before]);
        Ok((shard, self.bytes(shard, own..own + 1)))
    }

    /// The bytes of a shard's consecutive windows.
    #[inline]
    fn bytes(&self, shard: usize, windows: Range<u64>) -> Range<u64> {
        let file = &self.files.shards.list[shard];
        let byte = |token: u64| file.bytes.start + token * file.dtype.size() as u64;
        let len = self.window_len as u64;
        byte(windows.start * len)..byte(windows.end * len + 1)
    }

    /// Only by URL, since the kernel reads ahead of a local file's batches well enough.
    fn read_ahead(&self, runs: Vec<Run>) -> Option<Fetch> {
        let (link, mut wanted) = (self.files.link.clone()?, Vec::new());
        for (shard, runs) in split_runs(runs, &self.ends) {
            let Some(object) = &self.files.shards.list[shard].object else { continue };
            let bytes = |run: Run| (self.bytes(shard, run.soon), self.bytes(shard, 0..run.end).end);
            wanted.extend(runs.into_iter().map(|run| (object.clone(), bytes(run))));
        }
        Some(Fetch::warming(async move {
            link.after_first_batch().await;
            let all =
                wanted.iter().map(|(object, (soon, end))| object.read_ahead(soon.clone(), *end));
            try_join_all(Vec::from_iter(all)).await.map(drop)
        }))
    }

    #[inline]
    fn window(&self, index: u64, files: Arc<Held<TokenFiles>>) -> Result<Window, BoxError> {
        let (shard, bytes) = self.locate(index)?;
        let dtype = self.files.shards.list[shard].dtype;
        Ok(Window { files, shard, bytes, dtype, len: self.window_len })
    }
}

impl Dataset for TokenWindows {
    type Item = Window;

    fn len(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    fn get(&self, index: u64) -> Result<Window, BoxError> {
        self.window(index, Held::new(&self.files))
    }

    #[inline]
    fn get_with(&self, index: u64, context: &mut Context) -> Result<Window, BoxError> {
        self.window(index, context.hold(&self.files))
    }

    fn fetch(&self, indices: &[u64]) -> Option<Fetch> {
        // One window speaks for the batch.
        let (shard, bytes) = self.locate(*indices.last()?).ok()?;
        if self.files.link.is_none()
            && is_cached(&*self.files.shards.file(shard).ok()?, bytes.end - 1)
        {
            return None;
        }
        let windows: Vec<_> = indices.iter().filter_map(|&index| self.locate(index).ok()).collect();
        let shards = Arc::clone(&self.files.shards);
        if let Some(link) = self.files.link.clone() {
            return Some(Fetch::warming(async move {
                let fetch = |(shard, bytes): (usize, _)| {
                    Some(shards.list[shard].object.as_ref()?.fetch(bytes))
                };
                link.fetch_batch(Vec::from_iter(windows.into_iter().filter_map(fetch)).into_iter())
                    .await
            }));
        }
        Some(Fetch::read_ahead(move || {
            for (shard, bytes) in windows {
                if let Ok(file) = shards.file(shard) {
                    read_ahead(&file, bytes);
                }
            }
        }))
    }

    fn fingerprint(&self) -> Option<u64> {
        let shards = self.files.shards.list.iter().map(|shard| shard.fingerprint);
        Some(hash_words(shards.chain([self.window_len as u64, self.dtype.size() as u64])))
    }

    fn digest(&self) -> Option<u64> {
        self.files.shards.digest()
    }

    fn locality(&self) -> Locality {
        let (this, bytes) =
            (self.clone(), self.files.shards.list.iter().map(|shard| shard.bytes.end).sum());
        let read_ahead = Box::new(move |runs| this.read_ahead(runs));
        let stored = Stored {
            len: self.len(),
            bytes,
            is_sharded: false,
            link: self.files.link.clone(),
            read_ahead,
        };
        Locality::from(stored).of_tokens(self.window_len as u64)
    }

    fn name(&self, index: u64) -> Option<String> {
        let (shard, bytes) = self.locate(index).ok()?;
        Some(format!("{} at byte {}", self.files.shards.list[shard].path.display(), bytes.start))
    }
}

impl fmt::Debug for TokenWindows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("TokenWindows").field("shards", &self.ends.len()))
            .field("windows", &self.len())
            .finish_non_exhaustive()
    }
}

/// One window of a token file. Nothing is read until it is collated.
#[derive(Clone)]
pub struct Window {
    files: Arc<Held<TokenFiles>>,
    shard: usize,
    bytes: Range<u64>,
    pub(super) dtype: DType,
    pub(super) len: usize,
}

impl Window {
    /// Reads the window's tokens, and the one after them.
    pub fn to_vec(&self) -> Result<Vec<u32>> {
        let mut tokens = vec![0; self.len + 1];
        widen(self.read(&mut Vec::new())?, self.dtype, &mut tokens, &[]);
        Ok(tokens)
    }

    /// Reads a [`Corpus`](super::Corpus)'s window as a row for [`Packing`](super::Packing), so that it
    /// can be mixed with packed documents.
    pub fn to_row(&self) -> Result<PackedRow> {
        let (tokens, mut row) = (self.to_vec()?, PackedRow::new(self.len));
        self.segments(|len| {
            row.push(&tokens, row.tokens().len()..row.tokens().len() + len, false)
        })?;
        Ok(row)
    }

    /// Calls `segment` with the tokens that each document has in the window.
    pub(super) fn segments(&self, segment: impl FnMut(usize)) -> Result<()> {
        let unknown =
            || Error::config("token files do not tell their documents; open them as a `Corpus`");
        let inputs = self.bytes.start..self.bytes.end - self.dtype.size() as u64;
        self.files.0.boundaries.as_ref().ok_or_else(unknown)?.split(self.shard, inputs, segment)
    }

    #[inline]
    pub(super) fn read<'a>(&'a self, buffer: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        let bytes = self.files.0.shards.read(self.shard, &self.bytes, buffer)?;
        check_ids(bytes, self.dtype, self.files.0.vocabulary).map(|()| bytes)
    }

    /// The window's bytes if they are mapped, and else none.
    #[inline]
    pub(super) fn mapped(&self) -> &[u8] {
        self.files.0.shards.mapped(self.shard, &self.bytes).unwrap_or_default()
    }
}

impl fmt::Debug for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Window").field("shard", &self.shard).field("bytes", &self.bytes).finish()
    }
}
