//! A picture that has been opened, and not yet rendered.

use std::borrow::Cow;

use super::jpeg::Jpeg;
use super::orientation::Orientation;
use super::rgb::Picture;

/// A picture whose size is known, and whose pixels can be had by region.
pub(crate) struct Source<'a> {
    pub(super) content: Content<'a>,
    pub(super) orientation: Orientation,
}

#[expect(clippy::large_enum_variant, reason = "it lives on the stack, for one picture")]
pub(super) enum Content<'a> {
    /// With its stored seek index, which may be empty.
    Jpeg(Jpeg<'a>, &'a [u8]),
    Pixels(Cow<'a, Picture>),
}

impl Source<'_> {
    /// The upright width and height.
    pub(crate) fn size(&self) -> (usize, usize) {
        self.orientation.upright_size(match &self.content {
            Content::Jpeg(jpeg, _) => jpeg.size(),
            Content::Pixels(picture) => picture.size(),
        })
    }
}

impl<'a> From<&'a Picture> for Source<'a> {
    fn from(picture: &'a Picture) -> Self {
        Self {
            content: Content::Pixels(Cow::Borrowed(picture)),
            orientation: Orientation::default(),
        }
    }
}
