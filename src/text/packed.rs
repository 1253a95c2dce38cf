//! Documents packed into rows of one length, as a dataset of rows.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::document::Document;
use super::packed_row::PackedRow;
use super::plan::{Piece, Plan};
use crate::dataset::{
    Context, Fetch, Fetched, IntoDataset, Locality, MemoryHint, describe_sample, out_of_range,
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

/// A dataset of rows, each holding whole [`Document`]s, packed by best fit, longest first.
///
/// The packing is fixed; a sampler shuffles the rows. Empty documents are left out. Collate it
/// with [`Packing`](super::Packing).
pub struct Packed<D> {
    documents: Arc<D>,
    plan: Plan,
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
                Piece { document, document_len, tokens }
            }));
            count += 1;
        }
        if count != documents.len() {
            let len = documents.len();
            return Err(Error::config(format!("{count} lengths for {len} documents")));
        }
        let plan = Plan::new(&documents, pieces, row_len as u32, overlong == Overlong::Truncate)?;
        Ok(Self { documents: Arc::new(documents), plan })
    }

    /// Writes the plan, which says what is in each row, as a list file.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.plan.save(path.as_ref())
    }

    /// Packs `documents` by a plan that was [saved](Self::save) for them. The file is mapped, so
    /// nothing is planned, and a machine's ranks hold it once.
    pub fn open(documents: impl IntoDataset<Dataset = D>, path: impl AsRef<Path>) -> Result<Self> {
        let documents = documents.into_dataset();
        Ok(Self { plan: Plan::open(&documents, path.as_ref())?, documents: Arc::new(documents) })
    }

    /// The tokens in a row, padding included.
    pub fn row_len(&self) -> usize {
        self.plan.header.row_len as usize
    }

    /// The share of the rows' tokens that is not padding.
    pub fn fill(&self) -> f64 {
        self.plan.header.tokens as f64 / (self.len().max(1) as f64 * self.row_len() as f64)
    }

    /// The indices of the documents in `row`, in the order of their segments.
    pub fn documents_in(&self, row: u64) -> impl Iterator<Item = u64> {
        self.plan.rows.get(row).unwrap_or_default().into_iter().map(|piece| piece.document)
    }

    fn assemble(
        &self,
        row: u64,
        mut get: impl FnMut(u64) -> Result<D::Item, BoxError>,
    ) -> Result<PackedRow, BoxError> {
        if row >= self.len() {
            return Err(out_of_range(row, self.len()).into());
        }
        let mut packed = PackedRow::new(self.row_len());
        for piece in self.plan.rows.get(row)? {
            let name =
                || format!("its document, {}", describe_sample(&self.documents, piece.document));
            let document = get(piece.document).map_err(|cause| Error::wrap(name(), cause))?;
            let (tokens, stated) = (document.tokens(), piece.document_len);
            if tokens.len() != stated {
                let message = format!("{} tokens, but it was packed as {stated}", tokens.len());
                return Err(Error::data(message).context(name()).into());
            }
            let room = packed.row_len - packed.tokens().len();
            if tokens.get(piece.tokens.clone()).is_none_or(|own| own.len() > room) {
                return Err(Error::data("the packing plan is damaged").into());
            }
            packed.push(&document, piece.tokens.clone(), self.plan.header.truncates);
        }
        Ok(packed)
    }
}

impl<D: Dataset<Item: Document>> Dataset for Packed<D> {
    type Item = PackedRow;

    fn len(&self) -> u64 {
        self.plan.rows.len()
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
        let counts: Vec<_> = indices.iter().map(|&row| self.documents_in(row).count()).collect();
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

    fn locality(&self) -> Locality {
        self.documents.locality().scattered().of_tokens(self.row_len() as u64)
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
        Some(self.plan.header.fingerprint)
    }

    fn digest(&self) -> Option<u64> {
        self.documents.digest()
    }
}

impl<D> Clone for Packed<D> {
    fn clone(&self) -> Self {
        Self { documents: Arc::clone(&self.documents), plan: self.plan.clone() }
    }
}

impl<D> fmt::Debug for Packed<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Packed").field("row_len", &self.plan.header.row_len).finish_non_exhaustive()
    }
}
