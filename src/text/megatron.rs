//! The index beside a Megatron `.bin` file, which has no header of its own.

use std::sync::Arc;

use crate::batch::DType;
use crate::dataset::Link;
use crate::error::{GIT_LFS_ADVICE, GIT_LFS_POINTER};
use crate::storage::{Location, Opened, Reading, is_denied, is_missing};
use crate::{Error, ErrorKind, Result};

const HEADER_BYTES: u64 = 34;

pub(super) struct Index {
    file: Opened,
    pub(super) dtype: DType,
}

impl Index {
    pub(super) async fn beside(tokens: &Location, link: &Arc<Link>) -> Result<Option<Self>> {
        let name = tokens.name();
        let Some(stem) = name.strip_suffix(".bin") else { return Ok(None) };
        let file = match Opened::new(tokens.sibling(&format!("{stem}.idx")), link, 64).await {
            Err(error) if is_missing(&error) || error.kind() == ErrorKind::Config => {
                return Ok(None);
            }
            // Only those who may list a bucket are told what is not in it.
            Err(error) if is_denied(&error) && tokens.address().is_some() => return Ok(None),
            file => file?,
        };
        let wrong = |fault: String| Err(Error::data(fault).context(&file.location));
        let dtype = match file.head.get(17).filter(|_| file.head.starts_with(b"MMIDIDX\0\0")) {
            // int16 holds the same ids as uint16 does. 9 and 10 are fairseq's.
            Some(3 | 8) => DType::U16,
            Some(4) => DType::I32,
            Some(5 | 10) => DType::I64,
            Some(9) => DType::U32,
            Some(code) => {
                return wrong(format!("its type {code} is no integer of 16, 32 or 64 bits"));
            }
            None if file.head.starts_with(GIT_LFS_POINTER) => return wrong(GIT_LFS_ADVICE.into()),
            None => return Ok(None),
        };
        Ok(Some(Self { file, dtype }))
    }

    /// Where the last sequence ends in the `.bin` file.
    pub(super) async fn end(&self) -> Option<u64> {
        let Opened { head, size, .. } = &self.file;
        let count = |at: usize| {
            Some(u64::from_le_bytes(*head.get(at..)?.first_chunk()?)).filter(|n| n < size)
        };
        let (sequences, documents) = (count(18).filter(|&n| n > 0)?, count(26)?);
        // fairseq's index starts alike, and has no documents.
        if u128::from(*size)
            != u128::from(HEADER_BYTES) + 12 * u128::from(sequences) + 8 * u128::from(documents)
        {
            return None;
        }
        let before = |end: u64, width| {
            self.file.read(HEADER_BYTES + end - width..HEADER_BYTES + end, Reading::Direct)
        };
        let length = u32::from_le_bytes(*before(4 * sequences, 4).await.ok()?.first_chunk()?);
        let start = u64::from_le_bytes(*before(12 * sequences, 8).await.ok()?.first_chunk()?);
        start.checked_add(u64::from(length) * self.dtype.size() as u64)
    }
}
