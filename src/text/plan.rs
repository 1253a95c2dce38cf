//! Which documents share a row: by best fit, longest first, and kept as a list that can be saved.
//!
//! The list has a postcard record of [`Piece`]s for each row, and a [`Header`] as metadata.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::dataset::hash_words;
use crate::list::{Codec, ListWriter};
use crate::{Dataset, Error, ErrorKind, Result, SerializedList};

const KEY: &str = "batchline.packing";
const VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Piece {
    pub(super) document: u64,
    pub(super) document_len: usize,
    pub(super) tokens: Range<usize>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Header {
    version: u32,
    pub(super) row_len: u32,
    pub(super) truncates: bool,
    pub(super) tokens: u64,
    pub(super) fingerprint: u64,
    documents: u64,
    documents_fingerprint: Option<u64>,
    documents_digest: Option<u64>,
}

#[derive(Clone)]
pub(super) struct Plan {
    pub(super) header: Header,
    pub(super) rows: SerializedList<Vec<Piece>>,
}

// `Packed` has promised these, and its list is only ever read.
impl UnwindSafe for Plan {}
impl RefUnwindSafe for Plan {}

impl Plan {
    pub(super) fn new(
        documents: &impl Dataset,
        pieces: Vec<Piece>,
        row_len: u32,
        truncates: bool,
    ) -> Result<Self> {
        let (placed, documents_fingerprint) =
            (assign_rows(pieces, row_len as usize), documents.fingerprint());
        let words = placed.iter().flat_map(|(row, it)| [*row, it.document, it.tokens.end as u64]);
        let header = Header {
            version: VERSION,
            row_len,
            truncates,
            tokens: placed.iter().map(|(_, piece)| piece.tokens.len() as u64).sum(),
            fingerprint: hash_words(
                words.chain([row_len.into(), documents_fingerprint.unwrap_or(0)]),
            ),
            documents: documents.len(),
            documents_fingerprint,
            documents_digest: documents.digest(),
        };
        let mut writer = ListWriter::in_memory(Codec::Postcard)?;
        for row in placed.chunk_by(|a, b| a.0 == b.0) {
            writer.push(&Vec::from_iter(row.iter().map(|(_, piece)| piece.clone())))?;
        }
        Ok(Self { header, rows: finish(writer, header)? })
    }

    pub(super) fn save(&self, path: &Path) -> Result<()> {
        let mut writer = ListWriter::create(path, Codec::Postcard)?;
        (0..self.rows.len()).try_for_each(|row| writer.push_encoded(self.rows.encoded(row)?))?;
        finish(writer, self.header).map(drop)
    }

    pub(super) fn open(documents: &impl Dataset, path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let rows =
            SerializedList::open(path).map_err(|error| error.context("opening a packing plan"))?;
        let refused = |kind, why: &str| Error::new(kind, why).context(path.display());
        let header: Option<Header> = match rows.metadata(KEY)? {
            Some(Versioned { version: VERSION }) => rows.metadata(KEY)?,
            Some(_) => {
                return Err(refused(ErrorKind::Unsupported, "this plan needs a newer batchline"));
            }
            None => None,
        };
        let header =
            header.ok_or_else(|| refused(ErrorKind::Config, "this list is no packing plan"))?;
        let differ =
            |then: Option<u64>, now: Option<u64>| then.zip(now).is_some_and(|(a, b)| a != b);
        if header.documents != documents.len()
            || differ(header.documents_fingerprint, documents.fingerprint())
            || differ(header.documents_digest, documents.digest())
        {
            return Err(refused(
                ErrorKind::Mismatch,
                "this plan was made for other documents; pack them again",
            ));
        }
        Ok(Self { header, rows })
    }
}

fn finish(
    mut writer: ListWriter<Vec<Piece>>,
    header: Header,
) -> Result<SerializedList<Vec<Piece>>> {
    let mut encoded = Vec::new();
    Codec::MessagePack.encode(&header, &mut encoded)?;
    writer.set_encoded_metadata(KEY, encoded);
    writer.finish()
}

/// Each piece with its row, in the order of those.
fn assign_rows(mut pieces: Vec<Piece>, row_len: usize) -> Vec<(u64, Piece)> {
    pieces.sort_by_key(|piece| Reverse(piece.tokens.len()));
    let (mut room, mut rows) = (BTreeSet::new(), 0);
    let mut placed = Vec::from_iter(pieces.into_iter().map(|piece| {
        let tightest = room.range((piece.tokens.len(), 0)..).next().copied();
        let (free, row) = tightest.unwrap_or((row_len, rows));
        room.remove(&(free, row));
        if free > piece.tokens.len() {
            room.insert((free - piece.tokens.len(), row));
        }
        rows = rows.max(row + 1);
        (row, piece)
    }));
    placed.sort_by_key(|&(row, _)| row);
    placed
}
