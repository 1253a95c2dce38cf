//! Megatron's pairs of `.bin` and `.idx` files as documents.

use std::collections::HashSet;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::boundaries::{Boundaries, Pair};
use super::header::HEAD_BYTES;
use super::megatron::Index;
use super::packed::{Overlong, Packed};
use super::shards::{Shard, Shards};
use super::widen::{check_ids, widen};
use super::windows::{TokenFiles, TokenWindows};
use crate::batch::DType;
use crate::dataset::{Fetch, Link, Locality, MemoryHint, Stored, hash_words};
use crate::storage::{Location, Opened, Storage, concurrently};
use crate::sys::blocking::block_on;
use crate::{BoxError, Dataset, Error, Result};

/// Tokenized documents in Megatron's format: a `.bin` file of tokens and an `.idx` file that says
/// where each document is. As a dataset it gives each document's tokens.
///
/// Opening reads a few blocks of each file, and keeps nothing for each document.
#[derive(Clone)]
pub struct Corpus {
    files: TokenFiles,
    boundaries: Arc<Boundaries>,
}

impl Storage {
    /// [`Corpus::open`] with these settings, for any number of patterns.
    pub fn corpus(&self, patterns: &[impl AsRef<Path>]) -> Result<Corpus> {
        let (mut indexes, mut seen) = (Vec::new(), HashSet::new());
        for pattern in patterns {
            for location in self.expand(pattern.as_ref())? {
                indexes.extend(
                    indexes_of(&location)?.into_iter().filter(|it| seen.insert(it.identity())),
                );
            }
        }
        Corpus::at(&indexes)
    }
}

/// The `.idx` files that a path stands for.
fn indexes_of(location: &Location) -> Result<Vec<Location>> {
    let name = location.name();
    let prefix = name.strip_suffix(".bin").or(name.strip_suffix(".idx")).unwrap_or(&name);
    let index = location.sibling(&format!("{prefix}.idx"));
    if !location.is_folder() || location.address().is_none() && index.path().is_file() {
        return Ok(vec![index]);
    }
    let mut files = location.files()?;
    files.retain(|file| file.name().ends_with(".idx") && !file.name().starts_with('.'));
    match files.is_empty() {
        true => Err(Error::config(format!("{location} is a folder with no .idx files"))),
        false => Ok(files),
    }
}

/// The tokens and the index of one of `count` pairs.
async fn open_pair(
    index: &Location,
    link: &Arc<Link>,
    count: usize,
) -> Result<(Shard, Shard, Pair)> {
    let other = || Error::config(format!("{index} is no Megatron index"));
    let file =
        Index::new(Opened::new(index.clone(), link, HEAD_BYTES).await?)?.ok_or_else(other)?;
    let layout = file.layout().map_err(|error| error.context(index))?;
    let name = Path::new(&index.name()).with_extension("bin");
    let tokens = Opened::new(index.sibling(&name.to_string_lossy()), link, HEAD_BYTES).await?;
    let (end, bytes, dtype) = (file.end().await?, tokens.size, file.dtype);
    if end != bytes {
        return Err(Error::data(format!(
            "{index} does not fit {}, which has {bytes} bytes, where its {dtype:?} tokens end at {end}",
            tokens.location
        )));
    }
    let mut edges = vec![(layout.offset_at(0), 0); layout.sequences.min(1) as usize];
    if let last @ 1.. = layout.boundaries.saturating_sub(1) {
        edges.extend([(layout.boundary_at(0), 0), (layout.boundary_at(last), layout.sequences)]);
    }
    for (at, wanted) in edges {
        if file.word(at, 8).await? != wanted {
            return Err(Error::data(format!(
                "{index} is damaged: its documents do not cover its tokens"
            )));
        }
    }
    let pair = Pair { layout, bytes, width: dtype.size() as u64 };
    Ok((
        Shard::new(tokens, 0, dtype, Some(count))?,
        Shard::new(file.file, 0, DType::U8, None)?,
        pair,
    ))
}

impl Corpus {
    /// Opens the pairs that a path or URL names: a prefix such as `web` for `web.bin` and
    /// `web.idx`, either of those files, braces, a glob, or a folder of pairs.
    pub fn open(pattern: impl AsRef<Path>) -> Result<Self> {
        Storage::new().corpus(&[pattern])
    }

    pub(super) fn at(indexes: &[Location]) -> Result<Self> {
        let link = Location::new_link(indexes);
        let opened = indexes.iter().map(|index| open_pair(index, &link, indexes.len()));
        let (tokens, indexes, pairs): (Vec<_>, Vec<_>, Vec<_>) =
            block_on(concurrently(opened))?.into_iter().collect();
        let ends = pairs.iter().scan(0, |end, pair: &Pair| {
            *end += pair.documents();
            Some(*end)
        });
        let boundaries = Arc::new(Boundaries {
            indexes: Shards::fitting(indexes.into()),
            ends: ends.collect(),
            pairs,
        });
        let files = TokenFiles {
            boundaries: Some(Arc::clone(&boundaries)),
            ..TokenFiles::new(tokens, link)
        };
        Ok(Self { files, boundaries })
    }

    /// Makes a token of `size` or more an error of its sample.
    #[must_use]
    pub fn vocabulary(self, size: u32) -> Self {
        Self { files: TokenFiles { vocabulary: Some(size), ..self.files }, ..self }
    }

    /// The tokens in all documents.
    pub fn token_count(&self) -> u64 {
        self.boundaries.pairs.iter().map(|pair| pair.bytes / pair.width).sum()
    }

    /// The type that the tokens are stored as; the widest, if the files differ.
    pub fn dtype(&self) -> DType {
        let all = self.files.shards.list.iter().map(|shard| shard.dtype);
        all.max_by_key(|dtype| dtype.size()).unwrap_or(DType::U16)
    }

    /// The bytes of all files.
    pub fn size(&self) -> u64 {
        let files = self.files.shards.list.iter().chain(&*self.boundaries.indexes.list);
        files.map(|file| file.bytes.end).sum()
    }

    /// A document's number of tokens, from the index alone.
    pub fn document_len(&self, index: u64) -> Result<usize> {
        let (pair, document) = self.boundaries.locate(index)?;
        let bytes = self.boundaries.bytes(pair, document)?;
        Ok(((bytes.end - bytes.start) / self.boundaries.pairs[pair].width) as usize)
    }

    /// Every document's, as [`LengthBuckets`](crate::sampler::LengthBuckets) takes them.
    pub fn lengths(&self) -> Result<Vec<usize>> {
        (0..self.len()).map(|index| self.document_len(index)).collect()
    }

    /// All tokens in windows of `len`, which run across documents but not from one file into the
    /// next. [`Tokens::segments`](super::Tokens::segments) tells their documents apart.
    pub fn windows(&self, len: usize) -> TokenWindows {
        let dtype = if self.dtype() == DType::I64 { DType::U32 } else { self.dtype() };
        TokenWindows::new(self.files.clone(), dtype, len)
    }

    /// Whole documents in rows of `row_len` tokens; see [`Packed`].
    pub fn packed(&self, row_len: usize, overlong: Overlong) -> Result<Packed<Self>> {
        Packed::new(self.clone(), self.lengths()?, row_len, overlong)
    }

    fn read(&self, index: u64) -> Result<Vec<u32>> {
        let (pair, document) = self.boundaries.locate(index)?;
        let (range, mut buffer) = (self.boundaries.bytes(pair, document)?, Vec::new());
        let TokenFiles { shards, vocabulary, .. } = &self.files;
        let (bytes, dtype) = (shards.read(pair, &range, &mut buffer)?, shards.list[pair].dtype);
        check_ids(bytes, dtype, *vocabulary)?;
        let mut tokens = vec![0; bytes.len() / dtype.size()];
        widen(bytes, dtype, &mut tokens, &[]);
        Ok(tokens)
    }
}

impl Dataset for Corpus {
    type Item = Vec<u32>;

    fn len(&self) -> u64 {
        self.boundaries.len()
    }

    fn get(&self, index: u64) -> Result<Vec<u32>, BoxError> {
        Ok(self.read(index)?)
    }

    /// By URL, where the index must come before the tokens can be asked for.
    fn fetch(&self, indices: &[u64]) -> Option<Fetch> {
        self.files.link.as_ref()?;
        let (this, indices) = (self.clone(), indices.to_vec());
        Some(Fetch::read_ahead(move || {
            let fetch = |&index: &u64| {
                let (pair, document) = this.boundaries.locate(index).ok()?;
                let object = this.files.shards.list[pair].object.as_ref()?;
                Some(object.fetch(this.boundaries.bytes(pair, document).ok()?))
            };
            // A failure is left for `get` to find.
            block_on(futures::future::join_all(indices.iter().map_while(fetch)));
        }))
    }

    fn memory_hints(&self, indices: &[u64], hints: &mut Vec<MemoryHint>) {
        let Self { files, boundaries } = self;
        if !boundaries.indexes.are_mapped() {
            return;
        }
        let places = indices.iter().map(|&index| boundaries.locate(index).ok());
        // In a loop of their own, the misses on the index overlap.
        places.clone().flatten().for_each(|(pair, document)| boundaries.warm(pair, document));
        let tokens =
            |(pair, document)| files.shards.mapped(pair, &boundaries.bytes(pair, document).ok()?);
        hints.extend(places.map(|it| it.and_then(tokens).map(MemoryHint::of).unwrap_or_default()));
    }

    fn fingerprint(&self) -> Option<u64> {
        let files = self.files.shards.list.iter().chain(&*self.boundaries.indexes.list);
        Some(hash_words(files.map(|file| file.fingerprint)))
    }

    fn digest(&self) -> Option<u64> {
        self.files.shards.digest()
    }

    fn locality(&self) -> Locality {
        let (len, bytes, link) = (self.len(), self.size(), self.files.link.clone());
        Stored { len, bytes, is_sharded: false, link, read_ahead: Box::new(|_| None) }.into()
    }

    fn can_defer_drop(&self) -> bool {
        true
    }

    fn name(&self, index: u64) -> Option<String> {
        let (pair, document) = self.boundaries.locate(index).ok()?;
        Some(format!("{}: document {document}", self.files.shards.list[pair].path.display()))
    }
}

impl fmt::Debug for Corpus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Corpus").field("documents", &self.len()))
            .field("tokens", &self.token_count())
            .finish_non_exhaustive()
    }
}
