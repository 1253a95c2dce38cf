//! The ways in which a file is no whole JPEG.

use crate::Error;

/// An unknown Huffman code, or data that ends too soon. Which of the two is noticed first depends
/// on where the checkpoints are, so they are one error.
#[derive(Clone, Copy, Debug)]
pub(super) struct Fault;

impl From<Fault> for Error {
    fn from(_: Fault) -> Self {
        Self::data("the JPEG is truncated or damaged: its data does not make a whole picture")
    }
}

pub(super) fn damaged(why: &str) -> Error {
    Error::data(format!("the JPEG is damaged: {why}"))
}

pub(super) fn truncated() -> Error {
    Error::data("the JPEG is truncated: its data ends before the picture does")
}
