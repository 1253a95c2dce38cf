//! The collator for packed rows.

use super::extras::{cumulative_lengths, labels};
use super::{PackedRow, Token};
use crate::batch::Rows;
use crate::{Array, BoxError, Collator};

/// Packed rows. All arrays but the cumulative lengths have the shape `[rows, row length]`.
#[derive(Debug, PartialEq)]
#[non_exhaustive]
pub struct PackedBatch<T: Token> {
    /// The documents end to end, then the padding token.
    pub tokens: Array<T>,
    /// Each token's document within its row, from 1; 0 on padding.
    pub segment_ids: Array<T>,
    /// Each token's position within its document, from 0; 0 on padding.
    pub positions: Array<T>,
    /// 1 on the tokens that are [targets](super::Document::is_target), but for each document's
    /// first; all 0 in an invalid row.
    pub loss_mask: Array<u8>,
    /// Under [`Packing::labels`], the tokens where the loss mask is 1, and the ignore value elsewhere.
    pub labels: Option<Array<T>>,
    /// Under [`Packing::cumulative_lengths`], what FlashAttention calls `cu_seqlens`: 0, and where each
    /// document ends in the flattened batch. A row's padding counts as one.
    pub cumulative_lengths: Option<Array<T>>,
}

/// Collates the rows of a [`Packed`](super::Packed) dataset into a [`PackedBatch`] of `u32` or
/// `i64`.
#[derive(Clone, Debug)]
pub struct Packing<T> {
    pad_token: u32,
    ignore: Option<T>,
    cumulative_lengths: bool,
}

impl<T: Token> Packing<T> {
    /// Fills each row's end with `pad_token`.
    pub fn new(pad_token: u32) -> Self {
        Self { pad_token, ignore: None, cumulative_lengths: false }
    }

    /// See [`Padding::labels`](super::Padding::labels).
    #[must_use]
    pub fn labels(self, ignore: T) -> Self {
        Self { ignore: Some(ignore), ..self }
    }

    /// Sets whether batches have [`cumulative_lengths`](PackedBatch::cumulative_lengths).
    #[must_use]
    pub fn cumulative_lengths(self, make: bool) -> Self {
        Self { cumulative_lengths: make, ..self }
    }
}

impl<T: Token> Collator<PackedRow> for Packing<T> {
    type Output = PackedBatch<T>;

    fn collate(&self, rows: &mut Rows<'_, PackedRow>) -> Result<PackedBatch<T>, BoxError> {
        let packed = rows.map_shared(|row| row)?;
        let shape = [rows.len(), packed.iter().map(|row| row.row_len).fold(0, usize::max)];
        let mut batch = PackedBatch {
            tokens: rows.recycled(&shape)?,
            segment_ids: rows.recycled(&shape)?,
            positions: rows.recycled(&shape)?,
            loss_mask: rows.recycled(&shape)?,
            labels: None,
            cumulative_lengths: None,
        };
        for (row, (packed, &valid)) in packed.iter().zip(rows.valid()).enumerate() {
            let lens = || packed.segment_lens().iter().copied();
            let tokens = packed.tokens().iter().copied();
            let positions = lens().flat_map(|len| 0..len as u32);
            let targets = packed.targets.iter().map(|&target| target && valid);
            let segment_ids = (1..).zip(lens()).flat_map(|(id, len)| std::iter::repeat_n(id, len));
            fill(batch.tokens.row_mut(row), tokens, self.pad_token, T::from_id);
            fill(batch.segment_ids.row_mut(row), segment_ids, 0, T::from_id);
            fill(batch.positions.row_mut(row), positions, 0, T::from_id);
            fill(batch.loss_mask.row_mut(row), targets, false, u8::from);
        }
        for (row, packed) in packed.iter().enumerate() {
            packed.flaws.iter().for_each(|flaw| rows.count_flaw(flaw, rows.valid()[row].into()));
        }
        batch.labels =
            self.ignore.map(|it| labels(rows, &batch.tokens, &batch.loss_mask, it)).transpose()?;
        if self.cumulative_lengths {
            batch.cumulative_lengths = Some(cumulative_lengths(rows, &batch.segment_ids)?);
        }
        Ok(batch)
    }
}

/// Writes `values`, then `padding` to the row's end.
fn fill<T, V: Copy>(
    row: &mut [T],
    values: impl Iterator<Item = V>,
    padding: V,
    convert: impl Fn(V) -> T,
) {
    let padded = values.chain(std::iter::repeat(padding));
    row.iter_mut().zip(padded).for_each(|(out, value)| *out = convert(value));
}
