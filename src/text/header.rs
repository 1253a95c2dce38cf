//! Telling a token file's header from its tokens.

use std::sync::Arc;

use super::megatron::Index;
use crate::batch::DType;
use crate::dataset::Link;
use crate::error::{GIT_LFS_ADVICE, GIT_LFS_POINTER};
use crate::storage::Opened;
use crate::{Error, Result};

/// Enough of a file's start for any header that is recognised.
pub(super) const HEAD_BYTES: u64 = 4096;

const LLM_C_BYTES: u64 = 1024;
const LLM_C_MAGIC: [(u32, DType); 2] = [(20240520, DType::U16), (20240801, DType::U32)];

/// Starts of files that are sometimes taken for token files.
const OTHER_FORMATS: [(&[u8], &str); 7] = [
    (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
    (b"PK\x03\x04", "a zip archive, such as .npz or .pt"),
    (b"PAR1", "Parquet"),
    (b"ARROW1", "an Arrow file"),
    (b"MMIDIDX", "a Megatron index; its .bin file has the tokens"),
    (&20240522u32.to_le_bytes(), "an llm.c evaluation file"),
    (&crate::list::MAGIC, "a batchline list"),
];

/// The offset and the type of the tokens in a file.
pub(super) async fn read(file: &Opened, link: &Arc<Link>, asked: DType) -> Result<(u64, DType)> {
    let (path, head, size) = (file.location.path(), &file.head[..], file.size);
    if head.starts_with(GIT_LFS_POINTER) {
        return Err(Error::data(GIT_LFS_ADVICE));
    }
    let named_gzip = path.extension().is_some_and(|end| end.eq_ignore_ascii_case("gz"));
    let other = OTHER_FORMATS.iter().find(|(magic, _)| head.starts_with(magic));
    // Two bytes of magic are too few: they are also a token.
    let gzip = (named_gzip && head.starts_with(b"\x1f\x8b")).then_some("compressed with gzip");
    if let Some(format) = other.map(|(_, format)| *format).or(gzip) {
        return Err(Error::data(format!("this is no flat token file: it is {format}")));
    }
    let llm_c = LLM_C_MAGIC.iter().find(|(magic, _)| word(head, 0) == Some(*magic));
    let (offset, dtype, count) = match llm_c {
        Some(&(_, stored)) => (LLM_C_BYTES, stored, word(head, 8).map_or(0, u64::from)),
        None if head.starts_with(b"\x93NUMPY") => npy(head)?,
        None => {
            let index = Index::beside(&file.location, link).await?;
            if let Some(Index { file, dtype: DType::U8 }) = &index {
                let fault = "its type 1 is no integer of 16, 32 or 64 bits; a `Corpus` reads it";
                return Err(Error::data(fault).context(&file.location));
            }
            let dtype = index.as_ref().map_or(asked, |index| index.dtype);
            if let Some(index) = index
                && let Some(end) = index.end().await.ok().filter(|&end| end > size)
            {
                tracing::warn!(
                    "{} is cut short: it has {size} bytes, and its .idx file says {end}",
                    path.display()
                );
            }
            (0, dtype, size / dtype.size() as u64)
        }
    };
    if dtype != asked && (asked != DType::U32 || dtype == DType::U16) {
        let source = if offset == 0 { "the .idx file beside it" } else { "its header" };
        return Err(Error::config(format!("{source} says {dtype:?} tokens, not {asked:?}")));
    }
    if count.checked_mul(dtype.size() as u64).and_then(|b| b.checked_add(offset)) != Some(size) {
        return Err(Error::data(match offset {
            0 => format!("its {size} bytes are no whole number of {dtype:?} tokens"),
            _ => format!("its header says {count} tokens, which its {size} bytes do not match"),
        }));
    }
    Ok((offset, dtype))
}

fn word(head: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*head.get(at..)?.first_chunk()?))
}

/// The offset, type and count of a NumPy array's elements.
fn npy(head: &[u8]) -> Result<(u64, DType, u64)> {
    let damaged = || Error::data("its .npy header is damaged");
    let (start, len) = match (head.get(6), word(head, 8)) {
        (Some(1), Some(len)) => (10, len as usize & 0xffff),
        (Some(2 | 3), Some(len)) => (12, len as usize),
        _ => return Err(damaged()),
    };
    let text = head[start..].get(..len).and_then(|text| str::from_utf8(text).ok());
    let text = text.ok_or_else(damaged)?.replace(' ', "").replace('"', "'");
    let between = |open: &str, close: char| Some(text.split_once(open)?.1.split_once(close)?.0);
    let dtype = match between("'descr':'", '\'').unwrap_or("structured") {
        "<u2" => DType::U16,
        "<u4" => DType::U32,
        "<i4" => DType::I32,
        "<i8" => DType::I64,
        other => {
            return Err(Error::data(format!(
                "its elements are {other}; save tokens as little-endian uint16, uint32, int32 or int64"
            )));
        }
    };
    let sides = between("'shape':(", ')').ok_or_else(damaged)?.split_terminator(',');
    let sides: Vec<u64> = sides.map(str::parse).collect::<Result<_, _>>().map_err(|_| damaged())?;
    if text.contains("'fortran_order':True") && sides.len() > 1 {
        return Err(Error::data("it is in Fortran order, so its rows are not contiguous"));
    }
    let count = sides.into_iter().try_fold(1, u64::checked_mul).ok_or_else(damaged)?;
    Ok(((start + len) as u64, dtype, count))
}
