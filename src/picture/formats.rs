//! The formats that the `image` crate reads for us, and its JPEG encoder.

use std::io::Cursor;

use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader};

use super::orientation::Orientation;
use super::rgb::Picture;
use crate::{Error, ErrorKind, Result};

const PNG_COLOR_TYPE: usize = 25;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Jpeg,
    Png,
    WebP,
    Bmp,
    Gif,
}

impl Format {
    pub(super) fn of(bytes: &[u8]) -> Option<Self> {
        Some(match bytes {
            [0xff, 0xd8, 0xff, ..] => Self::Jpeg,
            [0x89, b'P', b'N', b'G', ..] => Self::Png,
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Self::WebP,
            [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Self::Gif,
            // Two letters alone would match too much, so the header's length must be a known one.
            [b'B', b'M', ..] => match bytes.get(14..18)? {
                [12 | 40 | 52 | 56 | 64 | 108 | 124, 0, 0, 0] => Self::Bmp,
                _ => return None,
            },
            _ => return None,
        })
    }

    /// Like [`of`](Self::of), with an error that says what the bytes are instead.
    pub(super) fn require(bytes: &[u8]) -> Result<Self> {
        Self::of(bytes).ok_or_else(|| match image::guess_format(bytes) {
            _ if bytes.is_empty() => Error::data("the image is empty"),
            Ok(other @ (ImageFormat::Tiff | ImageFormat::Avif)) => Error::new(
                ErrorKind::Unsupported,
                format!("{} is not supported", other.to_mime_type()),
            ),
            _ => Error::data(format!(
                "not a JPEG, PNG, WebP, BMP or GIF image: it starts with \"{}\"",
                bytes[..bytes.len().min(16)].escape_ascii(),
            )),
        })
    }

    fn failure(self, cause: ImageError) -> Error {
        let kind = match cause {
            ImageError::Limits(_) => ErrorKind::Limit,
            ImageError::Unsupported(_) => ErrorKind::Unsupported,
            _ => ErrorKind::Data,
        };
        let name = format!("{self:?}").to_uppercase();
        let problem =
            if kind == ErrorKind::Data { "is truncated or damaged" } else { "cannot be read" };
        Error::new(kind, format!("the {name} {problem}")).with_source(cause)
    }
}

/// A file whose header has been read.
pub(super) struct Opened<'a> {
    format: Format,
    /// A grey PNG, to which the decoder adds alpha if one shade is transparent.
    is_plain_grey: bool,
    decoder: Box<dyn ImageDecoder + 'a>,
}

impl<'a> Opened<'a> {
    pub(super) fn new(bytes: &'a [u8], format: Format, max_pixels: u64) -> Result<Self> {
        // The WebP decoder makes up pixels for a frame that is cut short.
        if let (Format::WebP, Some(&[_, _, _, _, a, b, c, d])) = (format, bytes.first_chunk())
            && u64::from(u32::from_le_bytes([a, b, c, d])) + 8 > bytes.len() as u64 + 1
        {
            return Err(Error::data("the WEBP is truncated: it is shorter than its header says"));
        }
        let mut reader = ImageReader::with_format(
            Cursor::new(bytes),
            match format {
                Format::Jpeg => ImageFormat::Jpeg,
                Format::Png => ImageFormat::Png,
                Format::WebP => ImageFormat::WebP,
                Format::Bmp => ImageFormat::Bmp,
                Format::Gif => ImageFormat::Gif,
            },
        );
        let mut limits = image::Limits::no_limits();
        limits.max_alloc = Some(max_pixels.saturating_mul(8).saturating_add(64 << 20));
        reader.limits(limits);
        let decoder = reader.into_decoder().map_err(|cause| format.failure(cause))?;
        let is_plain_grey = format == Format::Png && bytes.get(PNG_COLOR_TYPE) == Some(&0);
        Ok(Self { format, is_plain_grey, decoder: Box::new(decoder) })
    }

    pub(super) fn size(&self) -> (usize, usize) {
        let (width, height) = self.decoder.dimensions();
        (width as usize, height as usize)
    }

    pub(super) fn orientation(&mut self) -> Orientation {
        let exif = self.decoder.exif_metadata().ok().flatten();
        exif.map(|exif| Orientation::from_exif(&exif)).unwrap_or_default()
    }

    /// The first frame, without its alpha.
    pub(super) fn decode(self) -> Result<Picture> {
        let image = DynamicImage::from_decoder(self.decoder).map_err(|e| self.format.failure(e))?;
        let (width, height) = (image.width(), image.height());
        // Sixteen bits are narrowed as Pillow narrows them, but for plain grey, which it clips.
        let rounded = |sample: u16| ((u32::from(sample) + 128) / 257) as u8;
        let high_byte = |sample: u16| (sample >> 8) as u8;
        let pixels = match image {
            DynamicImage::ImageRgb8(image) => image.into_raw(),
            DynamicImage::ImageRgba8(image) => to_rgb::<_, 4>(&image, |sample| sample),
            DynamicImage::ImageLuma8(image) => to_rgb::<_, 1>(&image, |sample| sample),
            DynamicImage::ImageLumaA8(image) => to_rgb::<_, 2>(&image, |sample| sample),
            DynamicImage::ImageLuma16(image) => to_rgb::<_, 1>(&image, rounded),
            DynamicImage::ImageLumaA16(image) if self.is_plain_grey => {
                to_rgb::<_, 2>(&image, rounded)
            }
            DynamicImage::ImageLumaA16(image) => to_rgb::<_, 2>(&image, high_byte),
            DynamicImage::ImageRgb16(image) => to_rgb::<_, 3>(&image, high_byte),
            DynamicImage::ImageRgba16(image) => to_rgb::<_, 4>(&image, high_byte),
            other => other.into_rgb8().into_raw(),
        };
        Picture::new(width, height, pixels).map_err(|_| Error::data("the image has no pixels"))
    }
}

fn to_rgb<T: Copy, const CHANNELS: usize>(samples: &[T], narrow: impl Fn(T) -> u8) -> Vec<u8> {
    let pixels = samples.as_chunks::<CHANNELS>().0.iter().map(|pixel| {
        std::array::from_fn::<_, 3, _>(|at| narrow(pixel[if CHANNELS < 3 { 0 } else { at }]))
    });
    pixels.collect::<Vec<_>>().into_flattened()
}

/// A baseline JPEG of RGB or grey samples.
#[cfg(feature = "import")]
pub(super) fn encode_jpeg(samples: &[u8], (width, height): (usize, usize)) -> Result<Vec<u8>> {
    use image::ExtendedColorType;
    use image::codecs::jpeg::JpegEncoder;

    const QUALITY: u8 = 90;
    let is_grey = samples.len() == width * height;
    let color = if is_grey { ExtendedColorType::L8 } else { ExtendedColorType::Rgb8 };
    let mut file = Vec::new();
    JpegEncoder::new_with_quality(&mut file, QUALITY)
        .encode(samples, width as u32, height as u32, color)
        .map_err(|cause| Error::data("cannot write the image as JPEG").with_source(cause))?;
    Ok(file)
}
