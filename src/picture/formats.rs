//! The formats that the `image` crate reads for us, and its JPEG encoder.

use std::borrow::Cow;
use std::io::Cursor;

use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader};

use super::orientation::Orientation;
use super::png;
use super::rgb::Picture;
use crate::error::{GIT_LFS_ADVICE, GIT_LFS_POINTER, catch};
use crate::{Error, ErrorKind, Result};

const PNG_COLOR_TYPE: usize = 25;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Jpeg,
    Png,
    WebP,
    Bmp,
    Gif,
    Tiff,
}

impl Format {
    pub(super) fn of(bytes: &[u8]) -> Option<Self> {
        Some(match bytes {
            [0xff, 0xd8, 0xff, ..] => Self::Jpeg,
            [0x89, b'P', b'N', b'G', ..] => Self::Png,
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Self::WebP,
            [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Self::Gif,
            [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..]
                if cfg!(feature = "tiff") =>
            {
                Self::Tiff
            }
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
            _ if bytes.starts_with(GIT_LFS_POINTER) => Error::data(format!(
                "the image starts with \"{}\": {GIT_LFS_ADVICE}",
                GIT_LFS_POINTER.escape_ascii(),
            )),
            Ok(ImageFormat::Tiff) => Error::new(
                ErrorKind::Unsupported,
                "image/tiff is not supported without the `tiff` feature",
            ),
            Ok(ImageFormat::Avif) => {
                Error::new(ErrorKind::Unsupported, "image/avif is not supported")
            }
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
        let problem = match (kind, self) {
            // Its decoder takes much that is merely unusual for damage.
            (ErrorKind::Data, Self::Tiff) => {
                "is truncated or damaged, or its kind of image/tiff is not supported"
            }
            (ErrorKind::Data, _) => "is truncated or damaged",
            _ => "cannot be read",
        };
        let error = Error::new(kind, format!("the {name} {problem}"));
        match png::in_words(&cause.to_string()).filter(|_| self == Self::Png) {
            Some(words) => error.with_source(words),
            None => error.with_source(cause),
        }
    }
}

/// Whether a file that is named like a TIFF holds what no decoder here reads, such as floats, many
/// bands or no picture at all. A file that is merely damaged does not.
#[cfg(feature = "tiff")]
pub(crate) fn is_foreign_tiff(path: &std::path::Path) -> bool {
    use image::ColorType::{Rgb32F, Rgba32F};
    use std::io::{BufRead, BufReader};

    let Ok(mut file) = std::fs::File::open(path).map(BufReader::new) else { return false };
    let head = file.fill_buf().unwrap_or_default();
    match Format::of(head) {
        Some(Format::Tiff) => {}
        format => {
            return format.is_none() && !head.is_empty() && !head.starts_with(GIT_LFS_POINTER);
        }
    }
    let color = || {
        ImageReader::with_format(file, ImageFormat::Tiff)
            .into_decoder()
            .map(|tiff| tiff.color_type())
    };
    matches!(catch(|| Ok(color())), Ok(Ok(Rgb32F | Rgba32F) | Err(ImageError::Unsupported(_))))
}

/// A file whose header has been read.
pub(super) struct Opened<'a> {
    format: Format,
    /// A grey PNG, to which the decoder adds alpha if one shade is transparent.
    is_plain_grey: bool,
    /// A PNG with too few bytes for its size, whatever they hold.
    is_too_short: bool,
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
            Cursor::new(if format == Format::Png {
                png::with_end(bytes)
            } else {
                Cow::from(bytes)
            }),
            match format {
                Format::Jpeg => ImageFormat::Jpeg,
                Format::Png => ImageFormat::Png,
                Format::WebP => ImageFormat::WebP,
                Format::Bmp => ImageFormat::Bmp,
                Format::Gif => ImageFormat::Gif,
                Format::Tiff => ImageFormat::Tiff,
            },
        );
        let mut limits = image::Limits::no_limits();
        limits.max_alloc = Some(max_pixels.saturating_mul(8).saturating_add(64 << 20));
        reader.limits(limits);
        let decoder = reader.into_decoder().map_err(|cause| format.failure(cause))?;
        let is_plain_grey = format == Format::Png && bytes.get(PNG_COLOR_TYPE) == Some(&0);
        let is_too_short = format == Format::Png && png::is_too_short(bytes);
        Ok(Self { format, is_plain_grey, is_too_short, decoder: Box::new(decoder) })
    }

    pub(super) fn size(&self) -> (usize, usize) {
        let (width, height) = self.decoder.dimensions();
        (width as usize, height as usize)
    }

    pub(super) fn orientation(&mut self) -> Orientation {
        if self.format == Format::Tiff {
            return Orientation::from_tag(
                self.decoder.orientation().map_or(1, |tag| tag.to_exif().into()),
            );
        }
        let [exif, xmp] = [self.decoder.exif_metadata(), self.decoder.xmp_metadata()]
            .map(|found| found.ok().flatten());
        Orientation::from_metadata(exif.as_deref(), xmp.as_deref())
    }

    /// The decoders allocate what the header asks for, and end the process if they cannot.
    fn check_memory(&self) -> Result<()> {
        const USUAL: u64 = 64 << 20;
        let (width, height) = self.size();
        if self.is_too_short {
            return Err(Error::data(format!(
                "the PNG is truncated: it is too short for {width}×{height} pixels"
            )));
        }
        // A decoder's own frame, its output, and ours.
        let bytes = self
            .decoder
            .total_bytes()
            .saturating_mul(2)
            .saturating_add(3 * (width * height) as u64);
        let mut trial = Vec::<u8>::new();
        if bytes > USUAL && trial.try_reserve_exact(bytes.try_into().unwrap_or(usize::MAX)).is_err()
        {
            let problem = format!(
                "there is no memory for the {bytes} bytes that {width}×{height} pixels take"
            );
            return Err(Error::new(ErrorKind::Limit, problem));
        }
        drop(std::hint::black_box(trial));
        Ok(())
    }

    /// Appends the samples of a grey picture as they are.
    pub(super) fn decode_grey(self, out: &mut Vec<u16>) -> Result<()> {
        match guarded(|| {
            DynamicImage::from_decoder(self.decoder).map_err(|e| self.format.failure(e))
        })? {
            DynamicImage::ImageLuma8(grey) => {
                out.extend(grey.iter().map(|&value| u16::from(value)))
            }
            DynamicImage::ImageLuma16(grey) => out.extend_from_slice(&grey),
            _ => return Err(Error::data("it holds colours, and not classes")),
        }
        Ok(())
    }

    /// The first frame, without its alpha.
    pub(super) fn decode(self) -> Result<Picture> {
        self.check_memory()?;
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
            _ => {
                let problem = "the image holds floats, whose range is not known";
                return Err(Error::new(ErrorKind::Unsupported, problem));
            }
        };
        Picture::new(width, height, pixels).map_err(|_| Error::data("the image has no pixels"))
    }
}

/// Turns a panic of another crate's decoder into the bad image that it is.
pub(super) fn guarded<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    catch(|| Ok(decode()))
        .map_err(|panic| Error::data("the image is damaged").with_source(panic))?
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
