//! What the start of an array file says, in either format.

use std::io::Read;

use super::dtype::Dtype;
use crate::import::input::read_up_to;
use crate::{Error, Result};

pub(super) struct Header {
    pub dtype: Dtype,
    pub shape: Vec<u64>,
    pub fortran_order: bool,
    pub data_offset: u64,
}

impl Header {
    /// The number of slices along the first axis, and the shape of each.
    pub fn rows(&self) -> (u64, &[u64]) {
        self.shape.split_first().map_or((1, &[]), |(&len, shape)| (len, shape))
    }

    pub fn has_single_values(&self) -> bool {
        matches!(self.rows().1, [] | [1])
    }

    pub fn data_size(&self) -> u64 {
        product(&self.shape).saturating_mul(self.dtype.size as u64)
    }
}

/// Whether a word of an array's name says that it is what a model should predict.
pub(super) fn is_label_name(name: &str) -> bool {
    let known = ["y", "label", "labels", "target", "targets", "mask", "masks"];
    let mut words = name.split(|c: char| !c.is_ascii_alphabetic());
    words.any(|word| known.iter().any(|known| word.eq_ignore_ascii_case(known)))
}

pub(super) fn product(lengths: &[u64]) -> u64 {
    lengths.iter().fold(1, |product, &length| product.saturating_mul(length))
}

pub(super) fn read_exactly(stream: &mut dyn Read, count: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if read_up_to(stream, count, &mut bytes)? as u64 == count {
        Ok(bytes)
    } else {
        Err(truncated())
    }
}

pub(super) fn truncated() -> Error {
    Error::data("the file is truncated")
}

pub(super) fn trailing() -> Error {
    Error::data("more bytes follow the array that its header describes")
}
