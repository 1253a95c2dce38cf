//! What an import tells its caller.

use std::path::Path;

use crate::import::Format;
use crate::{BoxError, Error};

/// Something that happened during an [`Import`](crate::import::Import).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The records that follow come from this file or folder.
    #[non_exhaustive]
    Input {
        /// Its path.
        path: &'a Path,
        /// The format that it is read as.
        format: Format,
    },
    /// The name of each label, which a list keeps as its `classes` metadata.
    Classes(&'a [String]),
    /// Sent at least ten times a second.
    #[non_exhaustive]
    Progress {
        /// Records so far.
        records: u64,
        /// Bytes of input that they came from, as stored.
        bytes_done: u64,
        /// Bytes of all the inputs, as stored.
        bytes_total: u64,
    },
    /// A guess, or something passed over, that a person should hear of. It has no control codes.
    Note(&'a str),
    /// A bad record or file was left out.
    Skipped(&'a Error),
    /// Follows a [`Note`](Self::Note) of the same text, if that is about records that are kept but
    /// would fail or mislead in training, such as a picture without its label. `verify` counts it.
    Flaw(&'a str),
}

pub(crate) type Observer = dyn FnMut(Event<'_>) -> Result<(), BoxError> + Send;

pub(crate) fn tell(observer: &mut Observer, event: Event) -> crate::Result<()> {
    observer(event).map_err(|cause| crate::import::input::stopped().with_source(cause))
}
