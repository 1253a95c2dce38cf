//! A tokenized text.

use serde::{Deserialize, Serialize};

pub(super) const NO_TARGET: &str =
    "documents with no target, as when the prompt is as long as the document or longer";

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

/// Turns, of which some are trained on, such as the assistant's.
///
/// ```
/// use batchline::text::{Conversation, Document};
///
/// let chat = Conversation::new().turn(&[1, 2, 3], false).turn(&[4, 5], true);
/// assert!(!chat.is_target(2) && chat.is_target(3));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conversation {
    pub(super) tokens: Vec<u32>,
    pub(super) targets: Vec<bool>,
}

impl Conversation {
    /// One without a turn.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends a turn's tokens, and says whether they are targets.
    #[must_use]
    pub fn turn(mut self, tokens: &[u32], is_target: bool) -> Self {
        self.tokens.extend(tokens);
        self.targets.resize(self.tokens.len(), is_target);
        self
    }

    /// A copy that can go from one worker to another, whatever the document's own type is.
    pub(crate) fn of(document: impl Document) -> Self {
        let tokens = document.tokens().to_vec();
        Self { targets: (0..tokens.len()).map(|at| document.is_target(at)).collect(), tokens }
    }
}

impl Document for Conversation {
    fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    fn is_target(&self, position: usize) -> bool {
        self.targets.get(position) == Some(&true)
    }
}
