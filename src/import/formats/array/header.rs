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
