//! Where the documents are in Megatron's token files, read from their indexes as it is needed.

use std::ops::Range;

use super::megatron::{Layout, word};
use super::shards::Shards;
use crate::dataset::out_of_range;
use crate::sys::memory::warm;
use crate::{Error, Result};

pub(super) struct Boundaries {
    pub(super) indexes: Shards,
    pub(super) pairs: Vec<Pair>,
    /// The documents up to the end of each pair.
    pub(super) ends: Vec<u64>,
}

#[derive(Clone, Copy)]
pub(super) struct Pair {
    pub(super) layout: Layout,
    /// The size of the `.bin`, and of one token.
    pub(super) bytes: u64,
    pub(super) width: u64,
}

impl Pair {
    /// A writer that never ended a document leaves each sequence to be one.
    fn has_documents(self) -> bool {
        self.layout.boundaries > 1
    }

    pub(super) fn documents(self) -> u64 {
        if self.has_documents() { self.layout.boundaries - 1 } else { self.layout.sequences }
    }
}

impl Boundaries {
    pub(super) fn len(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    /// The pair that has a document, and its number there.
    pub(super) fn locate(&self, index: u64) -> Result<(usize, u64)> {
        let pair = self.ends.partition_point(|&end| end <= index);
        let end = self.ends.get(pair).ok_or_else(|| out_of_range(index, self.len()))?;
        Ok((pair, index - (end - self.pairs[pair].documents())))
    }

    #[inline]
    fn word(&self, pair: usize, at: u64, width: u64) -> Result<u64> {
        self.indexes.read(pair, &(at..at + width), &mut Vec::new()).map(word)
    }

    fn damaged(&self, pair: usize, what: &str, number: u64) -> Error {
        let path = self.indexes.list[pair].path.display();
        Error::data(format!("{path} is damaged, or does not fit its .bin file, at {what} {number}"))
    }

    fn offset(&self, pair: usize, sequence: u64) -> Result<u64> {
        let Pair { layout, bytes, width } = self.pairs[pair];
        match sequence == layout.sequences {
            true => Ok(bytes),
            false => Some(self.word(pair, layout.offset_at(sequence), 8)?)
                .filter(|offset| *offset <= bytes && offset.is_multiple_of(width))
                .ok_or_else(|| self.damaged(pair, "sequence", sequence)),
        }
    }

    /// Draws a document's entries into the cache in one wait for memory, guessing that it is the
    /// sequence of its own number.
    #[inline]
    pub(super) fn warm(&self, pair: usize, document: u64) {
        let layout = self.pairs[pair].layout;
        for at in [Layout::length_at, Layout::offset_at, Layout::boundary_at] {
            let at = at(layout, document);
            self.indexes.mapped(pair, &(at..at + 1)).into_iter().flatten().for_each(warm);
        }
    }

    /// The sequences before a document, or before the end.
    fn boundary(&self, pair: usize, document: u64) -> Result<u64> {
        let Pair { layout, .. } = self.pairs[pair];
        self.warm(pair, document);
        match self.pairs[pair].has_documents() {
            false => Ok(document),
            true => Some(self.word(pair, layout.boundary_at(document), 8)?)
                .filter(|&sequence| sequence <= layout.sequences)
                .ok_or_else(|| self.damaged(pair, "document", document)),
        }
    }

    /// A document's bytes in its `.bin`. The index says so twice, and both must agree.
    pub(super) fn bytes(&self, pair: usize, document: u64) -> Result<Range<u64>> {
        let Pair { layout, width, .. } = self.pairs[pair];
        let sequences = self.boundary(pair, document)?..self.boundary(pair, document + 1)?;
        let start = self.offset(pair, sequences.start)?;
        let mut end = start;
        for sequence in sequences.clone() {
            end += self.word(pair, layout.length_at(sequence), 4)? * width;
            if end != self.offset(pair, sequence + 1)? {
                return Err(self.damaged(pair, "sequence", sequence));
            }
        }
        match sequences.start <= sequences.end {
            true => Ok(start..end),
            false => Err(self.damaged(pair, "document", document)),
        }
    }

    /// The document that has the byte at `offset`.
    fn document_at(&self, pair: usize, offset: u64) -> Result<u64> {
        let (mut low, mut high) = ((0, 0), (self.pairs[pair].documents(), self.pairs[pair].bytes));
        let mut halves = false;
        while high.0 - low.0 > 1 {
            // Guessing by the sizes touches few pages, and halving bounds the worst case.
            let span = high.0 - low.0;
            let guess = u128::from(span) * u128::from(offset - low.1) / u128::from(high.1 - low.1);
            let middle = low.0 + if halves { span / 2 } else { (guess as u64).clamp(1, span - 1) };
            let start = self.offset(pair, self.boundary(pair, middle)?)?;
            *if start <= offset { &mut low } else { &mut high } = (middle, start);
            halves = !halves && high.0 - low.0 > span / 2;
        }
        Ok(low.0)
    }

    /// Calls `part` with the tokens that each document has of these bytes.
    pub(super) fn split(
        &self,
        pair: usize,
        bytes: Range<u64>,
        mut part: impl FnMut(usize),
    ) -> Result<()> {
        let (mut at, mut document) = (bytes.start, self.document_at(pair, bytes.start)?);
        while at < bytes.end {
            let own = self.bytes(pair, document)?;
            if own.start > at || own.end < at {
                return Err(self.damaged(pair, "document", document));
            }
            let end = own.end.min(bytes.end);
            if end > at {
                part(((end - at) / self.pairs[pair].width) as usize);
            }
            (at, document) = (end, document + 1);
        }
        Ok(())
    }
}
