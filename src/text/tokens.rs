//! Collators for token windows.

use std::marker::PhantomData;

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
}

/// Collates windows into a [`TokenBatch`] of `u32` or `i64`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tokens<T>(PhantomData<T>);

impl<T: Token> Tokens<T> {
    /// The collator.
    pub fn new() -> Self {
        Self(PhantomData)
    }
}

impl<T: Token> Collator<Window> for Tokens<T> {
    type Output = TokenBatch<T>;

    fn collate(&self, rows: &mut Rows<'_, Window>) -> Result<TokenBatch<T>, BoxError> {
        let [inputs, targets] = shifted(rows)?;
        Ok(TokenBatch { inputs, targets })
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
        let [inputs] = shifted(rows)?;
        Ok(inputs)
    }
}

#[derive(Default)]
struct ReadBuffer(Vec<u8>);

/// One or two arrays, each a token further on than the one before.
fn shifted<T: Token, const N: usize>(rows: &mut Rows<'_, Window>) -> Result<[Array<T>; N]> {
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
            for (shift, output) in outputs.iter_mut().enumerate() {
                let (bytes, next) = (&bytes[shift * window.dtype.size()..], [next, &[]][shift]);
                widen(bytes, window.dtype, output, next);
            }
            Ok(())
        })
    })?;
    drop(outputs);
    Ok(arrays)
}
