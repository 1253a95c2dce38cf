//! Writing Megatron's pair of files.

use std::fmt;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use super::corpus::Corpus;
use super::megatron::Layout;
use crate::batch::DType;
use crate::storage::{Location, Pending, Storage, unwritable};
use crate::{Error, ErrorKind, Result};

const BUFFER: usize = 1 << 20;

/// Writes documents as a [`Corpus`], in flat memory. Nothing appears before
/// [`finish`](Self::finish), and dropping it leaves older files as they were.
pub struct CorpusWriter {
    /// Of the `.bin` and the `.idx`.
    pub(super) locations: [Location; 2],
    pending: [Pending; 2],
    tokens: BufWriter<File>,
    /// The index has three tables, of which only the first can be written as the documents come.
    lengths: BufWriter<File>,
    vocabulary: u32,
    documents: u64,
    encoded: Vec<u8>,
    failure: Option<Error>,
}

impl CorpusWriter {
    /// Starts `PREFIX.bin` and `PREFIX.idx`, on a disk or in a bucket. Tokens are below
    /// `vocabulary`, and are stored as `u16` if that fits, or else as `i32`.
    pub fn create(storage: &Storage, prefix: impl AsRef<Path>, vocabulary: u32) -> Result<Self> {
        if !(1..=1 << 31).contains(&vocabulary) {
            return Err(Error::config(format!(
                "a corpus cannot have a vocabulary of {vocabulary}"
            )));
        }
        let prefix = storage.locate(prefix.as_ref())?;
        let name = prefix.name();
        if prefix.path().as_os_str().as_encoded_bytes().ends_with(b"/") || name.is_empty() {
            return Err(Error::config(format!(
                "{prefix} is a folder, and no prefix for two files in it"
            )));
        }
        let stem = name.strip_suffix(".bin").or(name.strip_suffix(".idx")).unwrap_or(&name);
        let locations = ["bin", "idx"].map(|end| prefix.sibling(&format!("{stem}.{end}")));
        let pending = [Pending::create(&locations[0])?, Pending::create(&locations[1])?];
        let failed = |cause| unwritable(locations[0].path(), cause);
        let tokens =
            BufWriter::with_capacity(BUFFER, pending[0].file().try_clone().map_err(failed)?);
        let lengths = BufWriter::new(tempfile::tempfile_in(pending[1].folder()).map_err(failed)?);
        let (encoded, failure) = (Vec::new(), None);
        Ok(Self { locations, pending, tokens, lengths, vocabulary, documents: 0, encoded, failure })
    }

    fn dtype(&self) -> DType {
        if self.vocabulary <= 1 << 16 { DType::U16 } else { DType::I32 }
    }

    /// Adds a document. One that is refused leaves the writer as it was.
    pub fn push(&mut self, tokens: &[u32]) -> Result<()> {
        let (number, size) = (self.documents, self.vocabulary);
        if let Some(token) = tokens.iter().max().filter(|&&token| token >= size) {
            let message = format!(
                "document {number} has the token {token}, which is past the vocabulary of {size}"
            );
            return Err(Error::data(message).with_sample(number));
        }
        let too_long =
            |_| Error::new(ErrorKind::Limit, format!("document {number} has over 2^31 tokens"));
        let len = i32::try_from(tokens.len()).map_err(too_long)?;
        self.encoded.clear();
        match self.dtype() {
            DType::U16 => {
                self.encoded.extend(tokens.iter().flat_map(|&it| (it as u16).to_le_bytes()))
            }
            _ => self.encoded.extend(tokens.iter().flat_map(|it| it.to_le_bytes())),
        }
        if self.failure.is_none() {
            let written = self
                .tokens
                .write_all(&self.encoded)
                .and_then(|()| self.lengths.write_all(&len.to_le_bytes()));
            self.failure = written.err().map(|cause| unwritable(self.locations[0].path(), cause));
        }
        self.documents += 1;
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn write_index(&mut self) -> io::Result<()> {
        let (count, dtype) = (self.documents, self.dtype());
        let mut out = BufWriter::with_capacity(BUFFER, self.pending[1].file());
        out.write_all(&Layout { sequences: count, boundaries: count + 1 }.header(dtype))?;
        self.lengths.rewind()?;
        io::copy(self.lengths.get_mut(), &mut out)?;
        self.lengths.rewind()?;
        let (mut lengths, mut len, mut offset) =
            (BufReader::new(self.lengths.get_ref()), [0; 4], 0u64);
        for _ in 0..count {
            out.write_all(&offset.to_le_bytes())?;
            lengths.read_exact(&mut len)?;
            offset += u64::from(u32::from_le_bytes(len)) * dtype.size() as u64;
        }
        (0..=count).try_for_each(|sequence| out.write_all(&sequence.to_le_bytes()))?;
        out.flush()
    }

    /// Puts both files in place, and opens them.
    pub fn finish(mut self) -> Result<Corpus> {
        self.failure.take().map_or(Ok(()), Err)?;
        let synced = self.tokens.flush().and_then(|()| self.tokens.get_ref().sync_all());
        synced.map_err(|cause| unwritable(self.locations[0].path(), cause))?;
        self.write_index().map_err(|cause| unwritable(self.locations[1].path(), cause))?;
        let ([tokens, index], [_, index_at]) = (self.pending, self.locations);
        // An old index must not stand beside the new tokens, but an upload may still fail.
        if index_at.address().is_none() {
            index_at.remove()?;
        }
        tokens.commit()?;
        index.commit()?;
        Corpus::at(&[index_at])
    }
}

impl fmt::Debug for CorpusWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("CorpusWriter").field("tokens", &self.locations[0].path()))
            .field("documents", &self.documents)
            .finish_non_exhaustive()
    }
}
