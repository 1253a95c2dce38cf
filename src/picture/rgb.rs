//! A decoded picture.

use std::fmt;

use crate::{Error, Result};

/// An RGB picture: three bytes a pixel, row by row from the top left. It has at least one pixel.
#[derive(Clone, PartialEq, Eq)]
pub struct Picture {
    pub(super) width: u32,
    pub(super) height: u32,
    pub(super) pixels: Vec<u8>,
}

impl Picture {
    /// A picture of your own pixels, of which there must be `width` × `height` × 3 bytes.
    pub fn new(width: u32, height: u32, pixels: Vec<u8>) -> Result<Self> {
        let len = pixels.len();
        if len == 0 || len as u128 != 3 * u128::from(width) * u128::from(height) {
            return Err(Error::config(format!("{len} bytes are no {width}×{height} RGB picture")));
        }
        Ok(Self { width, height, pixels })
    }

    /// The width in pixels.
    pub fn width(&self) -> u32 {
        self.width
    }

    /// The height in pixels.
    pub fn height(&self) -> u32 {
        self.height
    }

    /// The pixels.
    pub fn pixels(&self) -> &[u8] {
        &self.pixels
    }

    /// The pixels, to change.
    pub fn pixels_mut(&mut self) -> &mut [u8] {
        &mut self.pixels
    }

    /// The pixels, without copying them.
    pub fn into_pixels(self) -> Vec<u8> {
        self.pixels
    }

    /// A copy of the part whose top left pixel is (`x`, `y`).
    pub fn crop(&self, x: u32, y: u32, width: u32, height: u32) -> Result<Self> {
        if x.checked_add(width).is_none_or(|end| end > self.width)
            || y.checked_add(height).is_none_or(|end| end > self.height)
        {
            return Err(Error::config(format!(
                "{width}×{height} at ({x}, {y}) is outside {self:?}"
            )));
        }
        let rows = self.pixels.chunks(3 * self.size().0).skip(y as usize).take(height as usize);
        let parts: Vec<_> = rows.map(|row| &row[3 * x as usize..][..3 * width as usize]).collect();
        Self::new(width, height, parts.concat())
    }

    /// Swaps left and right.
    pub fn flip(&mut self) {
        let width = self.size().0;
        self.pixels.as_chunks_mut::<3>().0.chunks_mut(width).for_each(<[_]>::reverse);
    }

    pub(crate) fn size(&self) -> (usize, usize) {
        (self.width as usize, self.height as usize)
    }
}

impl fmt::Debug for Picture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Picture({}×{})", self.width, self.height)
    }
}
