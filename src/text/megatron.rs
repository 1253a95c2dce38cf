//! The index beside a Megatron `.bin` file, which has no header of its own.
//!
//! After its header come each sequence's length as an `i32`, each one's offset in the `.bin` as an
//! `i64`, and as `i64`s the number of sequences before each document and after the last.

use std::sync::Arc;

use crate::batch::DType;
use crate::dataset::Link;
use crate::error::{GIT_LFS_ADVICE, GIT_LFS_POINTER};
use crate::storage::{Location, Opened, Reading, is_denied, is_missing};
use crate::{Error, ErrorKind, Result};

const MAGIC: &[u8; 9] = b"MMIDIDX\0\0";
const HEADER_BYTES: u64 = 34;

/// Where the tables of an index are.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub(super) sequences: u64,
    pub(super) boundaries: u64,
}

impl Layout {
    pub(super) fn header(self, dtype: DType) -> Vec<u8> {
        let code = if dtype == DType::U16 { 8 } else { 4 };
        let [sequences, boundaries] = [self.sequences, self.boundaries].map(u64::to_le_bytes);
        [&MAGIC[..], &1u64.to_le_bytes(), &[code], &sequences, &boundaries].concat()
    }

    pub(super) fn length_at(self, sequence: u64) -> u64 {
        HEADER_BYTES + 4 * sequence
    }

    pub(super) fn offset_at(self, sequence: u64) -> u64 {
        self.length_at(self.sequences) + 8 * sequence
    }

    pub(super) fn boundary_at(self, document: u64) -> u64 {
        self.offset_at(self.sequences) + 8 * document
    }
}

pub(super) struct Index {
    pub(super) file: Opened,
    pub(super) dtype: DType,
}

impl Index {
    /// `None` if the file is something else.
    pub(super) fn new(file: Opened) -> Result<Option<Self>> {
        let wrong = |fault: String| Err(Error::data(fault).context(&file.location));
        let dtype = match file.head.get(17).filter(|_| file.head.starts_with(MAGIC)) {
            Some(1) => DType::U8,
            // int16 holds the same ids as uint16 does. 9 and 10 are fairseq's.
            Some(3 | 8) => DType::U16,
            Some(4) => DType::I32,
            Some(5 | 10) => DType::I64,
            Some(9) => DType::U32,
            Some(code) => {
                return wrong(format!("its type {code} is no integer that token ids fit"));
            }
            None if file.head.starts_with(GIT_LFS_POINTER) => return wrong(GIT_LFS_ADVICE.into()),
            None => return Ok(None),
        };
        Ok(Some(Self { file, dtype }))
    }

    pub(super) async fn beside(tokens: &Location, link: &Arc<Link>) -> Result<Option<Self>> {
        let name = tokens.name();
        let Some(stem) = name.strip_suffix(".bin") else { return Ok(None) };
        match Opened::new(tokens.sibling(&format!("{stem}.idx")), link, 64).await {
            Err(error) if is_missing(&error) || error.kind() == ErrorKind::Config => Ok(None),
            // Only those who may list a bucket are told what is not in it.
            Err(error) if is_denied(&error) && tokens.address().is_some() => Ok(None),
            file => Self::new(file?),
        }
    }

    pub(super) fn layout(&self) -> Result<Layout> {
        let Opened { head, size, .. } = &self.file;
        let word = |at: usize| Some(u64::from_le_bytes(*head.get(at..)?.first_chunk()?));
        let ((Some(version), Some(sequences)), Some(boundaries)) = ((word(9), word(18)), word(26))
        else {
            return Err(Error::data("the file is truncated"));
        };
        let [many, ends] = [sequences, boundaries].map(u128::from);
        // A multimodal index ends with a byte for each sequence.
        let sizes = [12, 13].map(|each| u128::from(HEADER_BYTES) + each * many + 8 * ends);
        match version {
            1 if sizes.contains(&u128::from(*size)) => Ok(Layout { sequences, boundaries }),
            1 => Err(Error::data(format!(
                "it has {size} bytes, where its header asks for {}: it is cut or damaged, or is \
                 fairseq's, which has no documents",
                sizes[0]
            ))),
            _ => {
                Err(Error::new(ErrorKind::Unsupported, format!("its version is {version}, not 1")))
            }
        }
    }

    pub(super) async fn word(&self, at: u64, width: u64) -> Result<u64> {
        Ok(word(&self.file.read(at..at + width, Reading::Direct).await?))
    }

    /// Where the last sequence ends in the `.bin` file.
    pub(super) async fn end(&self) -> Result<u64> {
        let layout = self.layout()?;
        let Some(last) = layout.sequences.checked_sub(1) else { return Ok(0) };
        let bytes = self.word(layout.length_at(last), 4).await? * self.dtype.size() as u64;
        Ok(self.word(layout.offset_at(last), 8).await?.saturating_add(bytes))
    }
}

/// A little-endian number of up to 8 bytes.
#[inline]
pub(super) fn word(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte))
}
