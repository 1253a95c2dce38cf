//! A class for each pixel, decoded without ever becoming a colour.

use std::fmt;
use std::io::Cursor;
use std::sync::Arc;

use ::png::{BitDepth, ColorType};

use super::formats::{Format, Opened};
use super::{limits, png};
use crate::{Bytes, Error, ErrorKind, Result};

/// A value for each pixel of a picture, such as its class.
///
/// From the bytes of a PNG it is the palette indices or grey values as they are stored, of up to
/// 16 bits; a grey TIFF does too. It is decoded only when it is collated.
#[derive(Clone)]
pub struct Mask(Content);

#[derive(Clone)]
enum Content {
    Encoded(Bytes),
    Values((usize, usize), Arc<[u16]>),
}

impl Mask {
    /// A mask of your own values, row by row, of which there must be `width` × `height`.
    pub fn new(width: u32, height: u32, values: Vec<u16>) -> Result<Self> {
        if values.len() as u64 != u64::from(width) * u64::from(height) {
            return Err(Error::config(format!(
                "{} values are no {width}×{height} mask",
                values.len()
            )));
        }
        Ok(Self(Content::Values((width as usize, height as usize), values.into())))
    }

    /// Replaces `out` with the values, which must be those of a picture of `size`.
    pub(crate) fn decode(&self, size: (usize, usize), out: &mut Vec<u16>) -> Result<()> {
        let check = |own: (usize, usize)| match own == size {
            true => Ok(()),
            false => Err(Error::data(format!(
                "its mask is {}×{}, but its picture is {}×{}",
                own.0, own.1, size.0, size.1
            ))),
        };
        out.clear();
        let file = match &self.0 {
            Content::Values(own, values) => {
                return check(*own).map(|()| out.extend_from_slice(values));
            }
            Content::Encoded(file) => file,
        };
        let in_mask = |error: Error| error.context("its mask");
        match Format::require(file).map_err(in_mask)? {
            Format::Png => {
                let file = png::with_end(file);
                let mut reader =
                    ::png::Decoder::new(Cursor::new(&*file)).read_info().map_err(damaged)?;
                check((reader.info().width as usize, reader.info().height as usize))?;
                let mut bytes = vec![0; reader.output_buffer_size().unwrap_or(0)];
                let frame = reader.next_frame(&mut bytes).map_err(damaged)?;
                let mut rows = bytes.chunks(frame.line_size).take(size.1);
                rows.try_for_each(|row| {
                    read_row(row, size.0, frame.color_type, frame.bit_depth, out)
                })?;
                // The first frame of an animation may be smaller.
                check((frame.width as usize, frame.height as usize))
            }
            Format::Tiff => {
                let opened =
                    Opened::new(file, Format::Tiff, limits::DEFAULT_MAX_PIXELS).map_err(in_mask)?;
                check(opened.size())?;
                opened.decode_grey(out).map_err(in_mask)
            }
            _ => Err(Error::new(
                ErrorKind::Unsupported,
                "its mask must be a PNG or a TIFF, which keep its values",
            )),
        }
    }
}

fn damaged(cause: ::png::DecodingError) -> Error {
    let words = png::in_words(&cause.to_string()).unwrap_or_else(|| cause.to_string());
    Error::data(format!("its mask is truncated or damaged: {words}"))
}

fn read_row(
    row: &[u8],
    width: usize,
    color: ColorType,
    depth: BitDepth,
    out: &mut Vec<u16>,
) -> Result<()> {
    let (bits, channels) = (depth as usize, color.samples());
    let sample = |at: usize| match row.get(at * bits / 8..) {
        Some(&[high, low, ..]) if bits == 16 => u16::from_be_bytes([high, low]),
        Some(&[byte, ..]) => {
            u16::from(byte) >> (8 - bits.min(8) - at * bits % 8) & ((1 << bits.min(8)) - 1)
        }
        _ => 0,
    };
    if (bits, channels) == (8, 1) {
        out.extend(row.iter().map(|&value| u16::from(value)));
        return Ok(());
    }
    let is_grey =
        |x: usize| (1..3).all(|channel| sample(x * channels + channel) == sample(x * channels));
    if channels >= 3 && !(0..width).all(is_grey) {
        return Err(Error::data(
            "its mask holds colours, and not classes; save it with a palette or as grey",
        ));
    }
    out.extend((0..width).map(|x| sample(x * channels)));
    Ok(())
}

impl From<Bytes> for Mask {
    fn from(file: Bytes) -> Self {
        Self(Content::Encoded(file))
    }
}

impl From<Vec<u8>> for Mask {
    fn from(file: Vec<u8>) -> Self {
        Bytes::from(file).into()
    }
}

impl fmt::Debug for Mask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mask").finish_non_exhaustive()
    }
}
