//! The eight ways that EXIF says a picture may be stored.

use super::planes::{Planes, Rect};
use super::simd::Cpu;

/// What makes a stored picture upright: a transposition, and then mirroring.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Orientation {
    transposed: bool,
    /// Left with right, and top with bottom.
    mirrored: (bool, bool),
}

impl Orientation {
    /// Reads an EXIF block. One that is damaged or has no such tag means upright.
    pub(super) fn from_exif(exif: &[u8]) -> Self {
        let tiff = exif.strip_prefix(b"Exif\0\0").unwrap_or(exif);
        let tag =
            image::metadata::Orientation::from_exif_chunk(tiff).map_or(1, |tag| tag.to_exif());
        let mirrored = (matches!(tag, 2 | 3 | 6 | 7), matches!(tag, 3 | 4 | 7 | 8));
        Self { transposed: tag >= 5, mirrored }
    }

    pub(super) fn is_upright(self) -> bool {
        !self.transposed && self.mirrored == (false, false)
    }

    pub(super) fn upright_size(self, (width, height): (usize, usize)) -> (usize, usize) {
        if self.transposed { (height, width) } else { (width, height) }
    }

    /// Where `region` of the upright picture, whose size is given, lies in the stored one.
    pub(super) fn stored_region(self, region: Rect, upright: (usize, usize)) -> Rect {
        let Rect { x, y, width, height } = region;
        let x = if self.mirrored.0 { upright.0 - x - width } else { x };
        let y = if self.mirrored.1 { upright.1 - y - height } else { y };
        match self.transposed {
            true => Rect { x: y, y: x, width: height, height: width },
            false => Rect { x, y, width, height },
        }
    }

    pub(super) fn make_upright(self, cpu: Cpu, planes: &mut Planes, spare: &mut Planes) {
        if self.transposed {
            spare.transpose_from(cpu, planes);
            std::mem::swap(planes, spare);
        }
        planes.mirror(cpu, self.mirrored);
    }
}
