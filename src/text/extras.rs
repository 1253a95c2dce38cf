//! The arrays that collators make on request, from those that they always make.

use super::Token;
use crate::batch::Rows;
use crate::{Array, Error, ErrorKind, Result};

/// The tokens where the mask is 1, and `ignore` elsewhere.
pub(super) fn labels<T: Token, Item>(
    rows: &mut Rows<'_, Item>,
    tokens: &Array<T>,
    mask: &[u8],
    ignore: T,
) -> Result<Array<T>> {
    let mut labels = rows.recycled(tokens.shape())?;
    for ((label, token), &is_target) in labels.iter_mut().zip(tokens.iter()).zip(mask) {
        *label = if is_target == 1 { *token } else { ignore };
    }
    Ok(labels)
}

/// Where each run of one segment id starts in the flattened batch, and where the last ends.
pub(super) fn cumulative_lengths<T: Token, Item>(
    rows: &mut Rows<'_, Item>,
    segment_ids: &Array<T>,
) -> Result<Array<T>> {
    // Attention kernels read them as i32.
    if i32::try_from(segment_ids.len()).is_err() {
        return Err(Error::new(
            ErrorKind::Limit,
            "cumulative lengths need a batch of under 2^31 tokens",
        ));
    }
    let segments = (0..rows.len()).flat_map(|row| segment_ids.row(row).chunk_by(T::eq));
    let ends = segments.scan(0, |end, segment| {
        *end += segment.len() as u32;
        Some(*end)
    });
    let ends = Vec::from_iter([0].into_iter().chain(ends).map(T::from_id));
    let mut array = rows.recycled(&[ends.len()])?;
    array.copy_from_slice(&ends);
    Ok(array)
}
