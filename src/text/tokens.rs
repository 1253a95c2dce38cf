//! Collators for token windows.

use std::marker::PhantomData;

use super::extras::cumulative_lengths;
use super::widen::widen;
use super::{Token, Window};
use crate::batch::Rows;
use crate::{Array, BoxError, Collator, Error, Result};

/// Inputs and next-token targets, both of shape `[rows, window]`.
#[derive(Debug, PartialEq)]
#[non_exhaustive]
pub struct TokenBatch<T: Token> {
    /// Each row's window.
    pub inputs: Array<T>,
    /// The same, one token further on.
    pub targets: Array<T>,
    /// Under [`Tokens::segments`], each input's document within its row, from 1.
    pub segment_ids: Option<Array<T>>,
    /// Likewise each input's position, from 0 at the start of a row and of a document.
    pub positions: Option<Array<T>>,
    /// Likewise what FlashAttention calls `cu_seqlens`: 0, and where each segment ends in the
    /// flattened batch.
    pub cumulative_lengths: Option<Array<T>>,
}

/// Collates windows into a [`TokenBatch`] of `u32` or `i64`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tokens<T> {
    segments: bool,
    token: PhantomData<T>,
}

impl<T: Token> Tokens<T> {
    /// The collator.
    pub fn new() -> Self {
        Self { segments: false, token: PhantomData }
    }

    /// Sets whether batches say where the documents of a [`Corpus`](super::Corpus) are, for attention
    /// that stops at a document's end.
    #[must_use]
    pub fn segments(self, make: bool) -> Self {
        Self { segments: make, ..self }
    }
}

impl<T: Token> Collator<Window> for Tokens<T> {
    type Output = TokenBatch<T>;

    fn collate(&self, rows: &mut Rows<'_, Window>) -> Result<TokenBatch<T>, BoxError> {
        if !self.segments {
            let [inputs, targets] = arrays(rows)?;
            let (segment_ids, positions, cumulative_lengths) = (None, None, None);
            return Ok(TokenBatch { inputs, targets, segment_ids, positions, cumulative_lengths });
        }
        let [inputs, targets, segment_ids, positions] = arrays(rows)?;
        let cumulative_lengths = Some(cumulative_lengths(rows, &segment_ids)?);
        let (segment_ids, positions) = (Some(segment_ids), Some(positions));
        Ok(TokenBatch { inputs, targets, segment_ids, positions, cumulative_lengths })
    }
}

/// Collates windows into their inputs alone, for a model that shifts its own targets.
#[derive(Clone, Copy, Debug, Default)]
pub struct Inputs<T>(PhantomData<T>);

impl<T: Token> Inputs<T> {
    /// The collator.
    pub fn new() -> Self {
        Self(PhantomData)
    }
}

impl<T: Token> Collator<Window> for Inputs<T> {
    type Output = Array<T>;

    fn collate(&self, rows: &mut Rows<'_, Window>) -> Result<Array<T>, BoxError> {
        let [inputs] = arrays(rows)?;
        Ok(inputs)
    }
}

#[derive(Default)]
struct ReadBuffer(Vec<u8>);

/// The first `N` of the inputs, the targets, the segment ids and the positions.
fn arrays<T: Token, const N: usize>(rows: &mut Rows<'_, Window>) -> Result<[Array<T>; N]> {
    let windows = rows.map_shared(|window| window)?;
    let len = windows.first().map_or(0, |window| window.len);
    let shape = [rows.len(), len];
    let arrays = (0..N).map(|_| rows.recycled(&shape)).collect::<Result<Vec<_>>>()?;
    let mut arrays: [_; N] =
        arrays.try_into().map_err(|_| Error::config("wrong number of arrays"))?;
    let mut outputs = arrays.each_mut().map(Array::rows_mut);
    let slots = windows.iter().enumerate().map(|(row, window)| {
        let next = windows.get(row + 1).map_or(&[][..], Window::mapped);
        (window, next, outputs.each_mut().map(|rows| rows.next().unwrap_or_default()))
    });
    rows.share_out(slots, |writer, (window, next, mut outputs)| {
        writer.write(Some(window.clone()), |window, context| {
            if window.len != len {
                let other = window.len;
                return Err(format!("windows of {len} and {other} tokens in one batch").into());
            }
            let bytes = window.read(&mut context.scratch::<ReadBuffer>().0)?;
            for (shift, output) in outputs.iter_mut().take(2).enumerate() {
                let (bytes, next) = (&bytes[shift * window.dtype.size()..], [next, &[]][shift]);
                widen(bytes, window.dtype, output, next);
            }
            if let [_, _, segment_ids, positions] = &mut outputs[..] {
                let (mut start, mut id) = (0, 0);
                window.segments(|len| {
                    let (segment, position) = (start..start + len, (0..).map(T::from_id));
                    (start, id) = (segment.end, id + 1);
                    segment_ids[segment.clone()].fill(T::from_id(id));
                    positions[segment].iter_mut().zip(position).for_each(|(out, it)| *out = it);
                })?;
            }
            Ok(())
        })
    })?;
    drop(outputs);
    Ok(arrays)
}
