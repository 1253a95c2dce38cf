//! A tokenized text.

use serde::{Deserialize, Serialize};

/// A sample that [`Padding`](super::Padding) and [`Packed`](super::Packed) can take.
pub trait Document {
    /// The token ids.
    fn tokens(&self) -> &[u32];

    /// Whether the model should be trained to predict the token at `position`.
    fn is_target(&self, position: usize) -> bool {
        let _ = position;
        true
    }
}

impl Document for Vec<u32> {
    fn tokens(&self) -> &[u32] {
        self
    }
}

/// A prompt and its answer, of which only the answer is trained on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prompted {
    tokens: Vec<u32>,
    prompt_len: usize,
}

impl Prompted {
    /// The tokens of both, of which the first `prompt_len` are the prompt.
    pub fn new(tokens: Vec<u32>, prompt_len: usize) -> Self {
        Self { tokens, prompt_len }
    }
}

impl Document for Prompted {
    fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    fn is_target(&self, position: usize) -> bool {
        position >= self.prompt_len
    }
}

/// A document that can go from one worker to another, whatever its own type is.
pub(crate) struct Copied(Vec<u32>, Vec<bool>);

impl Copied {
    pub(crate) fn new(document: impl Document) -> Self {
        let tokens = document.tokens();
        Self(tokens.to_vec(), (0..tokens.len()).map(|at| document.is_target(at)).collect())
    }
}

impl Document for Copied {
    fn tokens(&self) -> &[u32] {
        &self.0
    }

    fn is_target(&self, position: usize) -> bool {
        self.1[position]
    }
}
