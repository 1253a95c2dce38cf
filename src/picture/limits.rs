//! How large a picture may be.

use super::simd::LANES;
use crate::{Error, ErrorKind, Result};

pub(super) const DEFAULT_MAX_PIXELS: u64 = 1 << 28;

pub(super) fn check_size((width, height): (usize, usize), limit: u64) -> Result<()> {
    // Buffers are padded, so a thin image takes as much memory as one 32 pixels thick.
    let longest = limit.max(DEFAULT_MAX_PIXELS) / LANES as u64;
    let message = if (width as u64).saturating_mul(height as u64) > limit {
        format!("{width}×{height} is over the limit of {limit} pixels (max_pixels)")
    } else if width.max(height) as u64 > longest {
        format!(
            "{width}×{height} is over the limit of {longest} pixels a side (max_pixels / {LANES})"
        )
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::Limit, message))
}

/// Between its two passes a picture has the old width and the new height, which is vast if a very
/// wide one is made very tall. It is the other way round if the width changes first.
pub(super) fn check_midway(
    from: (usize, usize),
    to: (usize, usize),
    width_first: bool,
) -> Result<()> {
    let area = |(width, height): (usize, usize)| width as u64 * height as u64;
    let (midway, shape) =
        if width_first { ((to.0, from.1), "tall") } else { ((from.0, to.1), "wide") };
    if area(midway) <= DEFAULT_MAX_PIXELS.max(area(from)).max(area(to)) {
        return Ok(());
    }
    let problem = format!("{}×{} is too {shape} to resize to {}×{}", from.0, from.1, to.0, to.1);
    Err(Error::new(ErrorKind::Limit, problem))
}
