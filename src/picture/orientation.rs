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
    /// Takes the tag from EXIF or else from XMP, as Pillow does. Without one, it is upright.
    pub(super) fn from_metadata(exif: Option<&[u8]>, xmp: Option<&[u8]>) -> Self {
        Self::from_tag(exif.and_then(exif_tag).or_else(|| xmp_tag(xmp?)).unwrap_or(1))
    }

    pub(super) fn from_tag(tag: u32) -> Self {
        let mirrored = (matches!(tag, 2 | 3 | 6 | 7), matches!(tag, 3 | 4 | 7 | 8));
        Self { transposed: matches!(tag, 5..=8), mirrored }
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

    /// The steps in the stored picture that go right and down in the upright one.
    pub(super) fn stored_steps(self) -> [[i32; 2]; 2] {
        let [right, down] = [self.mirrored.0, self.mirrored.1].map(|is| if is { -1 } else { 1 });
        if self.transposed { [[0, right], [down, 0]] } else { [[right, 0], [0, down]] }
    }

    pub(super) fn make_upright(self, cpu: Cpu, planes: &mut Planes, spare: &mut Planes) {
        if self.transposed {
            spare.transpose_from(cpu, planes);
            std::mem::swap(planes, spare);
        }
        planes.mirror(cpu, self.mirrored);
    }
}

/// The `image` crate takes the tag only as the SHORT that it should be; some cameras write a LONG.
fn exif_tag(exif: &[u8]) -> Option<u32> {
    const ORIENTATION: u32 = 0x112;
    let tiff = exif.strip_prefix(b"Exif\0\0").unwrap_or(exif);
    let number = |at: usize, width: usize| {
        let bytes = tiff.get(at..)?.get(..width)?.iter();
        let shift_in = |sum: u32, &byte: &u8| sum << 8 | u32::from(byte);
        match tiff.first_chunk()? {
            b"MM\0*" => Some(bytes.fold(0, shift_in)),
            b"II*\0" => Some(bytes.rfold(0, shift_in)),
            _ => None,
        }
    };
    let directory = number(4, 4)? as usize;
    let mut entries = (0..number(directory, 2)? as usize).map(|entry| directory + 2 + 12 * entry);
    let entry = entries.find(|&entry| number(entry, 2) == Some(ORIENTATION))?;
    match number(entry + 2, 2)? {
        3 | 8 => number(entry + 8, 2),
        4 | 9 => number(entry + 8, 4),
        _ => None,
    }
}

fn xmp_tag(xmp: &[u8]) -> Option<u32> {
    let mut values =
        xmp.utf8_chunks().flat_map(|chunk| chunk.valid().split("tiff:Orientation").skip(1));
    values.find_map(|value| {
        value.trim_start_matches(['=', '"', '\'', '>']).chars().next()?.to_digit(10)
    })
}
