//! Telling a token file's header from its tokens.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use crate::batch::DType;
use crate::error::{GIT_LFS_ADVICE, GIT_LFS_POINTER};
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

/// The offset and the type of the tokens in a file of `size` bytes that starts with `head`.
pub(super) fn read(path: &Path, head: &[u8], size: u64, asked: DType) -> Result<(u64, DType)> {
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
            let dtype = megatron_type(path)?.unwrap_or(asked);
            if let Some(end) = megatron_end(path, dtype).filter(|&end| end > size) {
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

/// The type in the index beside a `.bin` file, which has no header of its own.
fn megatron_type(path: &Path) -> Result<Option<DType>> {
    let (index, mut head) = (path.with_extension("idx"), Vec::new());
    if path.extension().is_none_or(|end| end != "bin") || !index.is_file() {
        return Ok(None);
    }
    (File::open(&index).and_then(|file| file.take(64).read_to_end(&mut head)))
        .map_err(|cause| Error::io(format!("reading {}", index.display()), cause))?;
    let fault = match head.get(17).filter(|_| head.starts_with(b"MMIDIDX\0\0")) {
        // int16 holds the same ids as uint16 does. 9 and 10 are fairseq's.
        Some(3 | 8) => return Ok(Some(DType::U16)),
        Some(4) => return Ok(Some(DType::I32)),
        Some(5 | 10) => return Ok(Some(DType::I64)),
        Some(9) => return Ok(Some(DType::U32)),
        Some(code) => format!("its type {code} is no integer of 16, 32 or 64 bits"),
        None if head.starts_with(GIT_LFS_POINTER) => GIT_LFS_ADVICE.to_owned(),
        None => return Ok(None),
    };
    Err(Error::data(fault).context(index.display()))
}

/// Where the last sequence of a Megatron index ends in its `.bin` file.
fn megatron_end(path: &Path, dtype: DType) -> Option<u64> {
    const HEADER_BYTES: u64 = 34;
    let mut index = File::open(path.with_extension("idx")).ok()?;
    let len = index.metadata().ok()?.len();
    let mut number = |at: u64, width: usize| {
        let mut bytes = [0; 8];
        index.seek(SeekFrom::Start(at)).and_then(|_| index.read_exact(&mut bytes[..width])).ok()?;
        Some(u64::from_le_bytes(bytes))
    };
    let (sequences, documents) =
        (number(18, 8).filter(|&n| n > 0 && n < len)?, number(26, 8).filter(|&n| n < len)?);
    // fairseq's index starts alike, and has no documents.
    if len != HEADER_BYTES + 12 * sequences + 8 * documents {
        return None;
    }
    let length = number(HEADER_BYTES + 4 * sequences - 4, 4)?;
    number(HEADER_BYTES + 12 * sequences - 8, 8)?.checked_add(length * dtype.size() as u64)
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
