//! Documents packed into rows of one length, as a dataset of rows.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::Document;
use crate::dataset::{
    Context, Fetch, Fetched, IntoDataset, MemoryHint, describe_sample, hash_words, out_of_range,
};
use crate::{BoxError, Dataset, Error, Result};

/// What to do with a document that is longer than a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Overlong {
    /// Refuse to pack.
    Error,
    /// Keep one row's worth of its start.
    Truncate,
    /// Cut it into rows; each piece then counts as a document.
    Split,
}

#[derive(Clone, Debug)]
struct Piece {
    row: u64,
    document: u64,
    document_len: usize,
    tokens: Range<usize>,
}

/// A dataset of rows, each holding whole [`Document`]s, packed by best fit, longest first.
///
/// The packing is fixed; a sampler shuffles the rows. Empty documents are left out. Collate it
/// with [`Packing`](super::Packing).
pub struct Packed<D> {
    documents: Arc<D>,
    /// Sorted by row.
    pieces: Arc<Vec<Piece>>,
    row_len: usize,
}

impl<D: Dataset<Item: Document>> Packed<D> {
    /// Packs `documents`, given each one's number of tokens, into rows of `row_len` tokens.
    pub fn new(
        documents: impl IntoDataset<Dataset = D>,
        lengths: impl IntoIterator<Item = usize>,
        row_len: usize,
        overlong: Overlong,
    ) -> Result<Self> {
        let documents = documents.into_dataset();
        if row_len == 0 || u32::try_from(row_len).is_err() {
            return Err(Error::config(format!("a row cannot hold {row_len} tokens")));
        }
        let (mut pieces, mut count) = (Vec::new(), 0);
        for (document, document_len) in (0..).zip(lengths) {
            let kept = match overlong {
                Overlong::Error if document_len > row_len => {
                    let sample = describe_sample(&documents, document);
                    let message = format!(
                        "{sample} has {document_len} tokens, more than a row of {row_len}: use \
                         `Overlong::Truncate` or `Overlong::Split`"
                    );
                    return Err(Error::data(message).with_sample(document));
                }
                Overlong::Truncate => document_len.min(row_len),
                _ => document_len,
            };
            pieces.extend((0..kept).step_by(row_len).map(|start| {
                let tokens = start..kept.min(start.saturating_add(row_len));
                Piece { row: 0, document, document_len, tokens }
            }));
            count += 1;
        }
        if count != documents.len() {
            let len = documents.len();
            return Err(Error::config(format!("{count} lengths for {len} documents")));
        }
        assign_rows(&mut pieces, row_len);
        Ok(Self { documents: Arc::new(documents), pieces: Arc::new(pieces), row_len })
    }

    /// The share of the rows' tokens that is not padding.
    pub fn fill(&self) -> f64 {
        let tokens: usize = self.pieces.iter().map(|piece| piece.tokens.len()).sum();
        tokens as f64 / (self.len().max(1) as f64 * self.row_len as f64)
    }

    /// The indices of the documents in `row`, in the order of their segments.
    pub fn documents_in(&self, row: u64) -> impl Iterator<Item = u64> {
        self.pieces_in(row).iter().map(|piece| piece.document)
    }

    fn pieces_in(&self, row: u64) -> &[Piece] {
        let from = &self.pieces[self.pieces.partition_point(|piece| piece.row < row)..];
        &from[..from.partition_point(|piece| piece.row == row)]
    }

    fn assemble(
        &self,
        row: u64,
        mut get: impl FnMut(u64) -> Result<D::Item, BoxError>,
    ) -> Result<PackedRow, BoxError> {
        if row >= self.len() {
            return Err(out_of_range(row, self.len()).into());
        }
        let mut packed = PackedRow::new(self.row_len);
        for piece in self.pieces_in(row) {
            let name =
                || format!("its document, {}", describe_sample(&self.documents, piece.document));
            let document = get(piece.document).map_err(|cause| Error::wrap(name(), cause))?;
            let (tokens, stated) = (document.tokens(), piece.document_len);
            if tokens.len() != stated {
                let message = format!("{} tokens, but it was packed as {stated}", tokens.len());
                return Err(Error::data(message).context(name()).into());
            }
            packed.push(&document, piece.tokens.clone());
        }
        Ok(packed)
    }
}

fn assign_rows(pieces: &mut [Piece], row_len: usize) {
    pieces.sort_by_key(|piece| Reverse(piece.tokens.len()));
    let (mut room, mut rows) = (BTreeSet::new(), 0);
    for piece in pieces.iter_mut() {
        let tightest = room.range((piece.tokens.len(), 0)..).next().copied();
        let (free, row) = tightest.unwrap_or((row_len, rows));
        room.remove(&(free, row));
        if free > piece.tokens.len() {
            room.insert((free - piece.tokens.len(), row));
        }
        (piece.row, rows) = (row, rows.max(row + 1));
    }
    pieces.sort_by_key(|piece| piece.row);
}

impl<D: Dataset<Item: Document>> Dataset for Packed<D> {
    type Item = PackedRow;

    fn len(&self) -> u64 {
        self.pieces.last().map_or(0, |piece| piece.row + 1)
    }

    fn get(&self, index: u64) -> Result<PackedRow, BoxError> {
        self.assemble(index, |document| self.documents.get(document))
    }

    fn get_with(&self, index: u64, context: &mut Context) -> Result<PackedRow, BoxError> {
        let mut fetched = context.take_fetched::<Vec<Fetched>>().unwrap_or_default().into_iter();
        self.assemble(index, |document| {
            context.fetched = fetched.next().flatten();
            self.documents.get_with(document, context)
        })
    }

    fn fetch(&self, indices: &[u64]) -> Option<Fetch> {
        let documents: Vec<_> = indices.iter().flat_map(|&row| self.documents_in(row)).collect();
        let fetch = self.documents.fetch(&documents)?.run(documents.len());
        let counts: Vec<_> = indices.iter().map(|&row| self.pieces_in(row).len()).collect();
        Some(Fetch::samples(async move {
            let mut fetched = fetch.await?.into_iter();
            Ok(counts.iter().map(|&count| Vec::from_iter(fetched.by_ref().take(count))).collect())
        }))
    }

    fn memory_hints(&self, indices: &[u64], hints: &mut Vec<MemoryHint>) {
        let firsts = indices.iter().map(|&row| self.documents_in(row).next());
        if let Some(firsts) = firsts.collect::<Option<Vec<_>>>() {
            self.documents.memory_hints(&firsts, hints);
        }
    }

    fn can_defer_drop(&self) -> bool {
        true
    }

    fn name(&self, index: u64) -> Option<String> {
        let mut documents = self.documents_in(index);
        let first = self.documents.name(documents.next()?)?;
        Some(match documents.count() {
            0 => first,
            more => format!("{first} and {more} more"),
        })
    }

    fn fingerprint(&self) -> Option<u64> {
        let pieces = self.pieces.iter().flat_map(|p| [p.row, p.document, p.tokens.end as u64]);
        let whole = [self.row_len as u64, self.documents.fingerprint().unwrap_or(0)];
        Some(hash_words(pieces.chain(whole)))
    }

    fn digest(&self) -> Option<u64> {
        self.documents.digest()
    }
}

impl<D> Clone for Packed<D> {
    fn clone(&self) -> Self {
        Self { documents: Arc::clone(&self.documents), pieces: Arc::clone(&self.pieces), ..*self }
    }
}

impl<D> fmt::Debug for Packed<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Packed").field("row_len", &self.row_len).finish_non_exhaustive()
    }
}

/// One row of a [`Packed`] dataset or of a packed stream, before it is padded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PackedRow {
    tokens: Vec<u32>,
    pub(super) targets: Vec<bool>,
    segment_lens: Vec<usize>,
    pub(super) row_len: usize,
}

impl PackedRow {
    pub(crate) fn new(row_len: usize) -> Self {
        let (tokens, targets) = (Vec::with_capacity(row_len), Vec::with_capacity(row_len));
        Self { tokens, targets, segment_lens: Vec::new(), row_len }
    }

    /// Adds a part of `document` as a segment.
    pub(crate) fn push(&mut self, document: &impl Document, tokens: Range<usize>) {
        self.tokens.extend(&document.tokens()[tokens.clone()]);
        // A segment's first token would be predicted from another document.
        self.targets.extend(tokens.clone().map(|at| at > tokens.start && document.is_target(at)));
        self.segment_lens.push(tokens.len());
    }

    /// The documents' tokens, end to end.
    pub fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    /// How many of them each document has.
    pub fn segment_lens(&self) -> &[usize] {
        &self.segment_lens
    }
}
