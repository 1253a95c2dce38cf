//! The IDX format of MNIST.

use std::io::Read;

use super::dtype::Dtype;
use super::header::{Header, read_exactly};
use crate::{Error, Result};

fn element_type(magic: &[u8]) -> Option<&'static str> {
    Some(match magic {
        [0, 0, 0x08, ..] => ">u1",
        [0, 0, 0x09, ..] => ">i1",
        [0, 0, 0x0b, ..] => ">i2",
        [0, 0, 0x0c, ..] => ">i4",
        [0, 0, 0x0d, ..] => ">f4",
        [0, 0, 0x0e, ..] => ">f8",
        _ => return None,
    })
}

pub(crate) fn looks_like_idx(head: &[u8]) -> bool {
    element_type(head).is_some() && matches!(head.get(3), Some(1..=8))
}

pub(super) fn header(stream: &mut dyn Read) -> Result<Header> {
    let magic = read_exactly(stream, 4)?;
    let code = element_type(&magic).ok_or_else(|| Error::data("it is not an IDX file"))?;
    let lengths = read_exactly(stream, 4 * u64::from(magic[3]))?;
    let shape = lengths.as_chunks().0.iter().map(|&bytes| u32::from_be_bytes(bytes).into());
    let data_offset = 4 + lengths.len() as u64;
    Ok(Header {
        dtype: Dtype::parse(code)?,
        shape: shape.collect(),
        fortran_order: false,
        data_offset,
    })
}
