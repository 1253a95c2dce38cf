//! A list's column of token ids as documents.

use serde::de::DeserializeOwned;

use super::document::Conversation;
use crate::dataset::{Fetch, Locality, MemoryHint};
use crate::list::{Codec, ShardedList, Token, field, token};
use crate::{BoxError, Dataset, Error, Result};

/// The documents in a list whose records have their token ids in a field, as data that was
/// tokenized elsewhere has. By default every token is a target.
#[derive(Clone, Debug)]
pub struct TokenColumn {
    list: ShardedList<()>,
    name: String,
    targets: Option<(String, Marks)>,
}

#[derive(Clone, Copy, Debug)]
enum Marks {
    Mask,
    Labels,
}

/// Masks are stored as either.
#[derive(serde::Deserialize)]
#[serde(untagged, expecting = "it holds something other than 0, 1 and booleans")]
enum Flag {
    Number(u8),
    Bool(bool),
}

impl TokenColumn {
    /// The field `name`, such as `input_ids`, of a [`SerializedList`](crate::SerializedList) or a
    /// [`ShardedList`].
    pub fn new<T>(list: impl Into<ShardedList<T>>, name: impl Into<String>) -> Result<Self> {
        let (list, name) = (list.into().cast(), name.into());
        if list.codec() != Codec::MessagePack {
            return Err(Error::config(format!("a list of {} has no field names", list.codec())));
        }
        Ok(Self { list, name, targets: None })
    }

    /// Takes the targets from a field that is 1 or true at each, such as `assistant_masks`.
    #[must_use]
    pub fn mask_field(self, name: impl Into<String>) -> Self {
        Self { targets: Some((name.into(), Marks::Mask)), ..self }
    }

    /// Takes the targets from a field that repeats the ids, and is negative at the other tokens.
    #[must_use]
    pub fn labels_field(self, name: impl Into<String>) -> Self {
        Self { targets: Some((name.into(), Marks::Labels)), ..self }
    }

    /// Every document's number of tokens, without decoding them.
    pub fn lengths(&self) -> Result<Vec<usize>> {
        let len_of = |record: &[u8]| match token(&mut field(record, &self.name)?) {
            Ok(Token::Array(len)) => Ok(len),
            _ => Err(Error::data(format!("`{}` is no array", self.name))),
        };
        let named =
            |index, error: Error| error.context(format_args!("record {index}")).with_sample(index);
        let records = (0..).zip(self.list.iter_encoded());
        records
            .map(|(index, record)| len_of(&record?).map_err(|error| named(index, error)))
            .collect()
    }

    fn read(&self, record: &[u8]) -> Result<Conversation> {
        let tokens: Vec<u32> = array(record, &self.name)?;
        let Some((name, marks)) = &self.targets else {
            return Ok(Conversation::new().turn(&tokens, true));
        };
        let targets: Option<Vec<bool>> = match marks {
            Marks::Mask => (array(record, name)?.into_iter())
                .map(|flag| match flag {
                    Flag::Number(number) => (number <= 1).then_some(number == 1),
                    Flag::Bool(truth) => Some(truth),
                })
                .collect(),
            // Labels that are shifted already would be trained on as something else.
            Marks::Labels => (array::<i64>(record, name)?.into_iter().enumerate())
                .map(|(at, label)| {
                    (label < 0 || tokens.get(at).is_none_or(|&id| label == i64::from(id)))
                        .then_some(label >= 0)
                })
                .collect(),
        };
        let (len, ids) = (tokens.len(), &self.name);
        match (targets, marks) {
            (Some(targets), _) if targets.len() == len => Ok(Conversation { tokens, targets }),
            (Some(targets), _) => {
                Err(Error::data(format!("`{name}` has {} values for {len} tokens", targets.len())))
            }
            (None, Marks::Mask) => Err(Error::data(format!("`{name}` is no mask of 0 and 1"))),
            (None, Marks::Labels) => Err(Error::data(format!(
                "`{name}` differs from `{ids}` where it is not negative; is it shifted?"
            ))),
        }
    }
}

fn array<T: DeserializeOwned>(record: &[u8], name: &str) -> Result<Vec<T>> {
    Codec::MessagePack
        .decode(field(record, name)?)
        .map_err(|cause| Error::wrap(format!("`{name}`"), cause))
}

impl Dataset for TokenColumn {
    type Item = Conversation;

    fn len(&self) -> u64 {
        self.list.len()
    }

    fn get(&self, index: u64) -> Result<Conversation, BoxError> {
        Ok(self.read(&self.list.encoded(index)?)?)
    }

    fn fetch(&self, indices: &[u64]) -> Option<Fetch> {
        self.list.fetch(indices)
    }

    fn memory_hints(&self, indices: &[u64], hints: &mut Vec<MemoryHint>) {
        self.list.memory_hints(indices, hints);
    }

    fn locality(&self) -> Locality {
        self.list.locality()
    }

    fn can_defer_drop(&self) -> bool {
        true
    }

    fn fingerprint(&self) -> Option<u64> {
        self.list.fingerprint()
    }

    fn name(&self, index: u64) -> Option<String> {
        self.list.place(index)
    }
}
