//! Padding documents to the longest in their batch.

use super::Token;
use super::document::{Conversation, Document, NO_TARGET};
use super::extras::labels;
use crate::batch::Rows;
use crate::{Array, BoxError, Collator, Error, Result};

/// Documents padded to one length. Every array has the shape `[rows, length]`.
#[derive(Debug, PartialEq)]
#[non_exhaustive]
pub struct PaddedBatch<T: Token> {
    /// The documents, and the padding token around them.
    pub tokens: Array<T>,
    /// 1 on a document's tokens, 0 on padding.
    pub attention_mask: Array<u8>,
    /// 1 on the tokens that are [targets](Document::is_target); all 0 in an invalid row.
    pub loss_mask: Array<u8>,
    /// Under [`Padding::labels`], the tokens where the loss mask is 1, and the ignore value elsewhere.
    pub labels: Option<Array<T>>,
}

/// Collates [`Document`]s into a [`PaddedBatch`] of `u32` or `i64`.
#[derive(Clone, Debug)]
pub struct Padding<T> {
    pad_token: u32,
    multiple: usize,
    left: bool,
    ignore: Option<T>,
}

impl<T: Token> Padding<T> {
    /// Pads on the right with `pad_token`, to the batch's longest document.
    pub fn new(pad_token: u32) -> Self {
        Self { pad_token, multiple: 1, left: false, ignore: None }
    }

    /// Rounds the length up to a multiple. To keep a token budget, give
    /// [`LengthBuckets::multiple_of`](crate::sampler::LengthBuckets::multiple_of) the same.
    #[must_use]
    pub fn multiple_of(self, multiple: usize) -> Self {
        Self { multiple, ..self }
    }

    /// Sets whether the padding goes on the left, as generation needs.
    #[must_use]
    pub fn left(self, left: bool) -> Self {
        Self { left, ..self }
    }

    /// Also makes `labels`, with `ignore` where there is no target. They are not shifted, as Hugging
    /// Face's models expect, which take -100.
    #[must_use]
    pub fn labels(self, ignore: T) -> Self {
        Self { ignore: Some(ignore), ..self }
    }
}

impl<T: Token, D: Document> Collator<D> for Padding<T> {
    type Output = PaddedBatch<T>;

    fn collate(&self, rows: &mut Rows<'_, D>) -> Result<PaddedBatch<T>, BoxError> {
        // A collator that wraps this one may not have passed the check on.
        Collator::<D>::check(self)?;
        match rows.is_worth_sharing() {
            true => self.pad(&rows.map_shared(Conversation::of)?, rows),
            false => self.pad(&rows.collect()?, rows),
        }
    }

    fn check(&self) -> Result<()> {
        match self.multiple {
            0 => Err(Error::config("cannot pad to a multiple of 0")),
            _ => Ok(()),
        }
    }
}

impl<T: Token> Padding<T> {
    fn pad<Item>(
        &self,
        documents: &[impl Document],
        rows: &mut Rows<'_, Item>,
    ) -> Result<PaddedBatch<T>, BoxError> {
        let longest = documents.iter().map(|document| document.tokens().len()).fold(1, usize::max);
        let len = longest.checked_next_multiple_of(self.multiple).ok_or("the padding overflows")?;
        let shape = [rows.len(), len];
        let mut batch = PaddedBatch {
            tokens: rows.recycled(&shape)?,
            attention_mask: rows.zeros(&shape)?,
            loss_mask: rows.zeros(&shape)?,
            labels: None,
        };
        let mut without_target = 0;
        batch.tokens.fill(T::from_id(self.pad_token));
        for (row, (document, &valid)) in documents.iter().zip(rows.valid()).enumerate() {
            let tokens = document.tokens();
            let start = row * len + if self.left { len - tokens.len() } else { 0 };
            let place = start..start + tokens.len();
            batch.attention_mask[place.clone()].fill(1);
            for (out, &token) in batch.tokens[place.clone()].iter_mut().zip(tokens) {
                *out = T::from_id(token);
            }
            for (position, out) in batch.loss_mask[place.clone()].iter_mut().enumerate() {
                *out = (valid && document.is_target(position)).into();
            }
            without_target +=
                u64::from(valid && !tokens.is_empty() && !batch.loss_mask[place].contains(&1));
        }
        rows.count_flaw(NO_TARGET, without_target);
        batch.labels =
            self.ignore.map(|it| labels(rows, &batch.tokens, &batch.loss_mask, it)).transpose()?;
        Ok(batch)
    }
}
