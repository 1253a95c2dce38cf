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
    let mut windows = rows.collect()?.into_iter().enumerate().peekable();
    let len = windows.peek().map_or(0, |(_, window)| window.len);
    let shape = [rows.len(), len];
    let mut arrays = (0..N).map(|_| rows.recycled(&shape)).collect::<Result<Vec<_>>>()?;
    while let Some((row, window)) = windows.next() {
        let next = windows.peek().map_or(&[][..], |(_, next)| next.mapped());
        rows.write(row, window, |window, context| {
            if window.len != len {
                let other = window.len;
                return Err(format!("windows of {len} and {other} tokens in one batch").into());
            }
            let bytes = window.read(&mut context.scratch::<ReadBuffer>().0)?;
            for (shift, array) in arrays.iter_mut().enumerate() {
                let (bytes, next) = (&bytes[shift * window.dtype.size()..], [next, &[]][shift]);
                widen(bytes, window.dtype, &mut array[row * len..][..len], next);
            }
            Ok(())
        })?;
    }
    arrays.try_into().map_err(|_| Error::config("wrong number of arrays"))
}
