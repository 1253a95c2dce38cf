//! The records that one job encodes.

use std::fmt::Display;
use std::ops::Range;

pub(crate) use super::settings::JOB_SIZE;
use super::settings::Settings;
use crate::list::{Token, field, token};
use crate::{Error, Result};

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
    /// `has_image` is `None` if nobody looked.
    Record {
        range: Range<usize>,
        side: Vec<u8>,
        has_image: Option<bool>,
    },
    Bad(Error),
    Note(String),
    /// A note on something that would spoil a training run.
    Flaw(String),
}

pub(crate) struct Chunk<'a> {
    pub settings: &'a Settings,
    /// The field of the picture, if the user or the input has named it.
    pub image_field: Option<String>,
    pub(super) bytes: Vec<u8>,
    pub(super) entries: Vec<Entry>,
}

impl<'a> Chunk<'a> {
    pub(super) fn new(settings: &'a Settings) -> Self {
        Self {
            settings,
            image_field: settings.image_field.clone(),
            bytes: Vec::with_capacity(2 * settings.job_size()),
            entries: Vec::new(),
        }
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
            .and_then(|()| check_text(&self.bytes[start..], self.settings))
            .and_then(|()| self.prepare_image(start, image));
        match outcome {
            Ok((side, has_image)) => {
                self.entries.push(Entry::Record { range: start..self.bytes.len(), side, has_image })
            }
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

    /// Reports what is kept, but would spoil a training run.
    pub fn flaw(&mut self, flaw: String) {
        self.entries.push(Entry::Flaw(flaw));
    }

    /// Gives the seek index of the record at `start`, and whether it has an image.
    #[cfg(feature = "image")]
    fn prepare_image(&mut self, start: usize, image: Image) -> Result<(Vec<u8>, Option<bool>)> {
        let (field, Settings { check_images, max_side, .. }) =
            (self.image_field.as_deref(), self.settings);
        if image == Image::None || !(*check_images || max_side.is_some() || field.is_some()) {
            return Ok((Vec::new(), None));
        }
        let is_required = image == Image::Required;
        let prepared =
            super::pictures::prepare(&mut self.bytes, start, is_required, field, self.settings)?;
        if let Some(name) = self
            .settings
            .image_field
            .as_deref()
            .filter(|_| self.settings.skip_bad && !prepared.has_image)
            && crate::list::fields(&self.bytes[start..])
                .all(|(own, value)| own != name || value == [0xc0])
        {
            return Err(Error::data(format!("it has no image in {name:?}")));
        }
        self.entries.extend(prepared.note.map(Entry::Note));
        self.entries.extend(prepared.flaw.map(Entry::Flaw));
        Ok((prepared.seek_index, Some(prepared.has_image)))
    }

    #[cfg(not(feature = "image"))]
    fn prepare_image(&mut self, _: usize, _: Image) -> Result<(Vec<u8>, Option<bool>)> {
        let _ = self.settings.check_images;
        Ok((Vec::new(), None))
    }
}

#[inline]
fn check_text(record: &[u8], settings: &Settings) -> Result<()> {
    let Some(name) = &settings.text_field else { return Ok(()) };
    let advice = |error: Error| Error::data(format!("{error}; --field names another"));
    match token(&mut field(record, name).map_err(advice)?) {
        Ok(Token::Text(_)) => Ok(()),
        Ok(Token::Null) => Err(Error::data(format!("`{name}` is null; --skip-bad leaves it out"))),
        _ => Err(Error::data(format!("`{name}` is no text"))),
    }
}
