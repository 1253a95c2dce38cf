//! Documents, or parts of them, end to end.

use std::ops::Range;

use super::document::{Document, NO_TARGET};

const MOST_RESERVED: usize = 1 << 16;
const TRUNCATED: &str = "documents that `Overlong::Truncate` left with no target";
const PARTED: &str = "answers that were split from their prompts";

/// One row of a [`Packed`](super::Packed) dataset or of a packed stream, before it is padded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PackedRow {
    tokens: Vec<u32>,
    pub(super) targets: Vec<bool>,
    segment_lens: Vec<usize>,
    pub(super) row_len: usize,
    /// What will not be trained on as its user meant it to be.
    pub(super) flaws: Vec<&'static str>,
}

impl PackedRow {
    pub(crate) fn new(row_len: usize) -> Self {
        // A plan's file can name any length, and a reservation that fails ends the process.
        let room = row_len.min(MOST_RESERVED);
        let (tokens, targets) = (Vec::with_capacity(room), Vec::with_capacity(room));
        Self { tokens, targets, segment_lens: Vec::new(), row_len, flaws: Vec::new() }
    }

    /// Adds a part of `document` as a segment. `is_last` says that no row has what follows it.
    pub(crate) fn push(&mut self, document: &impl Document, tokens: Range<usize>, is_last: bool) {
        let (first, len) = (self.tokens.len(), document.tokens().len());
        self.tokens.extend(&document.tokens()[tokens.clone()]);
        // A segment's first token would be predicted from another document.
        self.targets.extend(tokens.clone().map(|at| at > tokens.start && document.is_target(at)));
        self.segment_lens.push(tokens.len());
        // Only a document that starts with a prompt can lose its answer.
        if !document.is_target(0) {
            let has_later_target = || (tokens.end..len).any(|at| document.is_target(at));
            self.flaws.extend(match (tokens.start, self.targets[first..].contains(&true)) {
                (0, false) if !has_later_target() => Some(NO_TARGET),
                (0, false) if is_last => Some(TRUNCATED),
                (1.., true) => Some(PARTED),
                _ => None,
            });
        }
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
