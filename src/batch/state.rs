//! Where a loader stands, in a form that can be saved.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::stored::{Extras, Stored, too_new};
use super::stream_state::StreamState;
use crate::{Error, ErrorKind, Result};

const DIGEST: &str = "digest";

/// A point between two batches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Cursor {
    pub(crate) epoch: u64,
    /// Positions delivered over all ranks; steps, for a plan that is made of whole batches.
    pub(crate) position: u64,
}

impl Cursor {
    pub(crate) fn start_of(epoch: u64) -> Self {
        Self { epoch, position: 0 }
    }

    pub(crate) fn next_epoch(self) -> Self {
        Self::start_of(self.epoch.wrapping_add(1))
    }
}

/// What a dataset says of its content.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Hashes {
    pub(crate) fingerprint: Option<u64>,
    pub(crate) digest: Option<u64>,
}

/// What gives a cursor its meaning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Identity {
    pub(crate) seed: u64,
    pub(crate) len: u64,
    pub(crate) hashes: Hashes,
    pub(crate) sampler: String,
    /// The rank and batch layout, where the order depends on it.
    pub(crate) layout: Option<String>,
    /// What the sampler carries from one run to the next.
    pub(crate) carry: Vec<u64>,
}

impl Identity {
    /// Refuses a state that was saved with other data, another sampler or another seed.
    pub(crate) fn check_resumes(&self, saved: &Self) -> Result<()> {
        let mut differences = Vec::new();
        let mut compare = |what: &str, then: String, now: String| {
            if then != now {
                differences.push(format!("the {what} was {then} and is now {now}"));
            }
        };
        compare("dataset's length", saved.len.to_string(), self.len.to_string());
        if let (Some(then), Some(now)) = (saved.hashes.fingerprint, self.hashes.fingerprint) {
            compare("dataset's fingerprint", hex(then), hex(now));
        }
        if let (Some(then), Some(now)) = (saved.hashes.digest, self.hashes.digest) {
            compare("digest of the dataset's content", hex(then), hex(now));
        }
        compare("sampler", saved.sampler.clone(), self.sampler.clone());
        compare("seed", saved.seed.to_string(), self.seed.to_string());
        if differences.is_empty() {
            return Ok(());
        }
        let message = format!(
            "cannot resume from this state: {}. Undo that change, or start without the state",
            differences.join("; ")
        );
        Err(Error::new(ErrorKind::Mismatch, message))
    }
}

/// The point to resume from: small, the same on every rank, and readable by every later release.
///
/// Take it from [`Batch::state`](super::Batch::state), store it with any serde format beside
/// your checkpoint, and give it to [`Builder::resume`](crate::loader::Builder::resume).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct State {
    pub(crate) cursor: Cursor,
    pub(crate) identity: Arc<Identity>,
    pub(crate) stream: Option<Arc<StreamState>>,
}

impl State {
    /// The epoch that the next batch belongs to.
    pub fn epoch(&self) -> u64 {
        self.cursor.epoch
    }

    /// Whether the next batch is the first of its epoch.
    pub fn is_epoch_start(&self) -> bool {
        self.cursor.position == 0
    }

    /// One state of those that all ranks have after the same step.
    ///
    /// They are equal, but a stream's state has hints for its own rank's lanes only, and a lane
    /// without one is read again from its start. It is an error if they are not equal.
    pub fn merge(states: impl IntoIterator<Item = Self>) -> Result<Self> {
        let (mut states, mut hints) = (states.into_iter(), Vec::new());
        let mut merged =
            states.next().ok_or_else(|| Error::config("there is no state to merge"))?;
        for (number, state) in (1..).zip(states) {
            if state != merged {
                let message = format!("state {number} is of another loader or step than state 0");
                return Err(Error::new(ErrorKind::Mismatch, message));
            }
            hints.extend(state.stream.iter().flat_map(|stream| &stream.hints));
        }
        merged.stream.iter_mut().for_each(|stream| Arc::make_mut(stream).add_hints(&hints));
        Ok(merged)
    }
}

pub(super) fn hex(word: u64) -> String {
    format!("{word:016x}")
}

impl Serialize for State {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Identity { seed, len, hashes: Hashes { fingerprint, digest }, sampler, layout, carry } =
            (*self.identity).clone();
        let Cursor { epoch, position } = self.cursor;
        let (seed, fingerprint) = (seed.to_string(), fingerprint.map(hex));
        let mut extras = Extras::from_iter(digest.map(|digest| (DIGEST.to_owned(), hex(digest))));
        self.stream.iter().for_each(|stream| stream.write(&mut extras));
        // Without extras, an earlier release can read it too.
        let version = if extras.is_empty() { 1 } else { 2 };
        Stored { version, epoch, position, seed, len, fingerprint, sampler, layout, carry, extras }
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for State {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Stored {
            epoch,
            position,
            seed,
            len,
            fingerprint,
            sampler,
            layout,
            carry,
            mut extras,
            ..
        } = Stored::read(deserializer)?;
        let number = |field: &str, text: &str, radix| {
            u64::from_str_radix(text, radix)
                .map_err(|_| de::Error::custom(format_args!("the state's {field} is {text:?}")))
        };
        let seed = number("seed", &seed, 10)?;
        let fingerprint = fingerprint.map(|text| number("fingerprint", &text, 16)).transpose()?;
        let digest = extras.remove(DIGEST).map(|text| number(DIGEST, &text, 16)).transpose()?;
        let stream = StreamState::take(&mut extras)
            .map_err(|name| de::Error::custom(format_args!("the state's {name:?} is damaged")))?;
        if let Some(unknown) = extras.keys().next() {
            return Err(too_new(format_args!("{unknown:?}")));
        }
        let hashes = Hashes { fingerprint, digest };
        let identity = Identity { seed, len, hashes, sampler, layout, carry };
        Ok(Self {
            cursor: Cursor { epoch, position },
            identity: Arc::new(identity),
            stream: stream.map(Arc::new),
        })
    }
}
