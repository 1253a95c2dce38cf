//! The collators of tokens, whose arrays are int64.

use batchline::text::{self, Window};
use pyo3::prelude::*;

use super::erased::AnyCollator;
use crate::arguments::Rust;
use crate::chain::chain;
use crate::items::{Packable, Text};
use crate::manner::Manner;
use crate::payload::IntoPayload;

/// Collates windows into `inputs`, and `targets` that are one token ahead.
#[derive(Clone)]
#[pyclass(frozen, module = "batchline")]
pub struct Tokens {
    inner: text::Tokens<i64>,
}

chain! {
    Tokens(text::Tokens<i64>)
    constructors {}
    setters {
        /// Adds `segment_ids`, `positions` and `cumulative_lengths`, from a corpus's documents.
        segments(make: bool);
    }

    #[new]
    fn new() -> Self {
        Self { inner: text::Tokens::new() }
    }
}

impl Tokens {
    pub fn erase(&self, manner: &Manner) -> AnyCollator {
        AnyCollator::on_host::<Window, _>(self.inner, manner)
    }
}

/// Pads documents to the batch's longest: `tokens`, `attention_mask` and `loss_mask`.
#[derive(Clone)]
#[pyclass(frozen, module = "batchline")]
pub struct Padding {
    inner: text::Padding<i64>,
}

chain! {
    Padding(text::Padding<i64>)
    constructors {}
    setters {
        /// Adds `labels`: the tokens, not shifted, with `ignore` where the loss mask is 0.
        labels(ignore: i64);
        /// Whether the padding goes before the tokens.
        left(left: bool);
        /// Rounds the batch's length up to a multiple of this.
        multiple_of(multiple: usize);
    }

    #[new]
    fn new(pad_token: u32) -> Self {
        Self { inner: text::Padding::new(pad_token) }
    }
}

impl Padding {
    pub fn erase(&self, manner: &Manner) -> AnyCollator {
        AnyCollator::on_host::<Text, _>(self.inner.clone(), manner)
    }
}

/// Collates packed rows, and a corpus's windows: `tokens`, `segment_ids`, `positions`, `loss_mask`.
#[derive(Clone)]
#[pyclass(frozen, module = "batchline")]
pub struct Packing {
    inner: text::Packing<i64>,
}

chain! {
    Packing(text::Packing<i64>)
    constructors {}
    setters {
        /// Adds `labels`: the tokens, not shifted, with `ignore` where the loss mask is 0.
        labels(ignore: i64);
        /// Adds `cumulative_lengths`, FlashAttention's `cu_seqlens` for the flattened batch.
        cumulative_lengths(make: bool);
    }

    #[new]
    fn new(pad_token: u32) -> Self {
        Self { inner: text::Packing::new(pad_token) }
    }
}

impl Packing {
    pub fn erase(&self, manner: &Manner) -> AnyCollator {
        let row = |given| match given {
            Packable::Row(row) => Ok(row),
            Packable::Window(window) => window.to_row(),
        };
        AnyCollator::adapted(self.inner.clone(), manner, row, IntoPayload::into_payload)
    }
}
