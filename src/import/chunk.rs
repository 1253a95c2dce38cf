//! The records that one job encodes.

use std::fmt::Display;
use std::ops::Range;

use super::settings::Settings;
use crate::{Error, Result};

/// About how many bytes of input go into one job.
pub(crate) const JOB_SIZE: usize = 512 << 10;

/// What to do about the image in a record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Image {
    /// The record has none.
    None,
    /// It must decode.
    Required,
    /// It must decode if it is empty or starts like a known format; other bytes are just bytes.
    IfRecognized,
}

pub(super) enum Entry {
    Record { range: Range<usize>, side: Vec<u8> },
    Bad(Error),
    Note(String),
}

pub(crate) struct Chunk<'a> {
    pub settings: &'a Settings,
    pub(super) bytes: Vec<u8>,
    pub(super) entries: Vec<Entry>,
}

impl<'a> Chunk<'a> {
    pub(super) fn new(settings: &'a Settings) -> Self {
        Self { settings, bytes: Vec::with_capacity(2 * JOB_SIZE), entries: Vec::new() }
    }

    /// Adds the MessagePack that `encode` appends, or its failure at `place`.
    #[inline]
    pub fn record(
        &mut self,
        place: impl Display,
        image: Image,
        encode: impl FnOnce(&mut Vec<u8>) -> Result<()>,
    ) {
        let start = self.bytes.len();
        let outcome = encode(&mut self.bytes)
            .and_then(|()| self.settings.check_size((self.bytes.len() - start) as u64))
            .and_then(|()| self.prepare_image(start, image));
        match outcome {
            Ok(side) => self.entries.push(Entry::Record { range: start..self.bytes.len(), side }),
            Err(error) => {
                self.bytes.truncate(start);
                self.entries.push(Entry::Bad(error.context(place)));
            }
        }
    }

    /// Reports a guess. Repeats within a file are dropped.
    pub fn note(&mut self, note: impl Into<String>) {
        self.entries.push(Entry::Note(note.into()));
    }

    /// Shrinks and checks the image of the record at `start`, and gives its seek index.
    #[cfg(feature = "image")]
    fn prepare_image(&mut self, start: usize, image: Image) -> Result<Vec<u8>> {
        use super::encode;
        use crate::picture::{Decoder, find_image};

        let Settings { decoder, check_images, max_side, .. } = self.settings;
        let wanted = image != Image::None && (*check_images || max_side.is_some());
        let Some(found) = wanted.then(|| find_image(&self.bytes[start..])).flatten() else {
            return Ok(Vec::new());
        };
        let mut found = start + found.start..start + found.end;
        if image == Image::IfRecognized
            && !found.is_empty()
            && !Decoder::recognizes(&self.bytes[found.clone()])
        {
            return Ok(Vec::new());
        }
        if let Some(side) = *max_side
            && let Some(smaller) = decoder.shrink(&self.bytes[found.clone()], side)?
        {
            found = encode::replace_bytes(&mut self.bytes, found, &smaller)?;
        }
        Ok(decoder.seek_index(&self.bytes[found])?.unwrap_or_default())
    }

    #[cfg(not(feature = "image"))]
    fn prepare_image(&mut self, _: usize, _: Image) -> Result<Vec<u8>> {
        let _ = self.settings.check_images;
        Ok(Vec::new())
    }
}
