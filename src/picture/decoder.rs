//! Image files of any format, told apart by their content.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, Mutex};

use super::formats::{Format, Opened, guarded};
use super::jpeg::Jpeg;
use super::limits;
use super::orientation::Orientation;
use super::planes::Rect;
use super::rgb::Picture;
use super::simd::Cpu;
use super::source::{Content, Source};
use super::workspace::Workspace;
use crate::Result;
use crate::sys::lock::Lock;

/// Decodes JPEG, PNG, WebP, BMP and GIF to upright RGB, and TIFF with the feature `tiff`.
///
/// Alpha is dropped and the first frame is taken. A truncated image is an error. Clones share
/// their scratch buffers, so keep one decoder rather than making one for each image.
#[derive(Clone)]
pub struct Decoder {
    max_pixels: u64,
    ignore_orientation: bool,
    /// At most one for each thread that has been decoding at the same time.
    idle: Arc<Mutex<Vec<Workspace>>>,
}

impl Default for Decoder {
    fn default() -> Self {
        Self::new()
    }
}

impl Decoder {
    /// The default of [`max_pixels`](Self::max_pixels), above any camera's 200 million.
    pub const DEFAULT_MAX_PIXELS: u64 = limits::DEFAULT_MAX_PIXELS;

    /// A decoder with the default limit, which follows the orientation in EXIF or XMP.
    pub fn new() -> Self {
        Self {
            max_pixels: Self::DEFAULT_MAX_PIXELS,
            ignore_orientation: false,
            idle: Arc::default(),
        }
    }

    /// Refuses an image with more pixels than this, from its header alone.
    #[must_use]
    pub fn max_pixels(mut self, pixels: u64) -> Self {
        self.max_pixels = pixels;
        self
    }

    /// Leaves pictures as they are stored, for annotations that were made that way.
    #[must_use]
    pub fn ignore_orientation(mut self, ignore: bool) -> Self {
        self.ignore_orientation = ignore;
        self
    }

    /// Whether `bytes` begin as an image of a supported format does.
    pub fn recognizes(bytes: &[u8]) -> bool {
        Format::of(bytes).is_some()
    }

    /// The upright width and height, from the header alone.
    pub fn size(&self, image: &[u8]) -> Result<(u32, u32)> {
        let (width, height) = match Format::require(image)? {
            Format::Jpeg => self.open(image, &[])?.size(),
            format => guarded(|| {
                let (opened, orientation) = self.open_non_jpeg(image, format)?;
                Ok(orientation.upright_size(opened.size()))
            })?,
        };
        Ok((width as u32, height as u32))
    }

    /// Decodes a whole image.
    pub fn decode(&self, image: &[u8]) -> Result<Picture> {
        let source = match self.open(image, &[])? {
            Source { content: Content::Pixels(picture), orientation }
                if orientation.is_upright() =>
            {
                return Ok(picture.into_owned());
            }
            source => source,
        };
        self.with_workspace(|workspace| {
            workspace.decode(&source, Rect::whole(source.size()), None)?;
            Ok(workspace.picture())
        })
    }

    /// Checks a whole image, and returns its seek index if it is a JPEG that can have one.
    pub fn seek_index(&self, image: &[u8]) -> Result<Option<Vec<u8>>> {
        let source = self.open(image, &[])?;
        self.with_workspace(|workspace| match &source.content {
            Content::Jpeg(jpeg, _) if jpeg.is_seekable() => {
                jpeg.index(workspace.cpu, &mut workspace.jpeg).map(Some)
            }
            Content::Jpeg(jpeg, _) => jpeg.check(workspace.cpu, &mut workspace.jpeg).map(|()| None),
            Content::Pixels(_) => Ok(None),
        })
    }

    /// The image as an upright JPEG of quality 90 whose longer side is `max_side`; `None` if
    /// neither side is longer than that already.
    #[cfg(feature = "import")]
    pub(crate) fn shrink(&self, image: &[u8], max_side: u32) -> Result<Option<Vec<u8>>> {
        use super::formats::encode_jpeg;
        use super::resize::{Axis, Filter, Resize};

        let (width, height) = self.size(image)?;
        let longer = u64::from(width.max(height));
        if longer <= max_side.into() {
            return Ok(None);
        }
        let [across, down] = [width, height].map(|side| {
            let shrunk = (u64::from(side) * u64::from(max_side) + longer / 2) / longer;
            Axis::new(0..side as usize, shrunk.max(1) as usize)
        });
        let source = self.open(image, &[])?;
        self.with_workspace(|workspace| {
            workspace.render(&source, &Resize { across, down, filter: Filter::Bilinear }, None)?;
            let Workspace { cpu, planes, bytes, .. } = workspace;
            let size = (planes.width, planes.height);
            if planes.count == 1 {
                return encode_jpeg(planes.channel(0, bytes), size).map(Some);
            }
            planes.store(*cpu, bytes);
            encode_jpeg(bytes, size).map(Some)
        })
    }

    /// Reads the header of a JPEG, and all of any other format.
    pub(crate) fn open<'a>(&self, image: &'a [u8], seek_index: &'a [u8]) -> Result<Source<'a>> {
        let format = Format::require(image)?;
        if format != Format::Jpeg {
            return guarded(|| {
                let (opened, orientation) = self.open_non_jpeg(image, format)?;
                Ok(Source { content: Content::Pixels(Cow::Owned(opened.decode()?)), orientation })
            });
        }
        let jpeg = Jpeg::open(image)?;
        self.check_size(jpeg.size())?;
        jpeg.check_length()?;
        let orientation =
            if self.ignore_orientation { Orientation::default() } else { jpeg.orientation() };
        Ok(Source { content: Content::Jpeg(jpeg, seek_index), orientation })
    }

    fn open_non_jpeg<'a>(
        &self,
        image: &'a [u8],
        format: Format,
    ) -> Result<(Opened<'a>, Orientation)> {
        let mut opened = Opened::new(image, format, self.max_pixels)?;
        self.check_size(opened.size())?;
        let orientation =
            if self.ignore_orientation { Orientation::default() } else { opened.orientation() };
        Ok((opened, orientation))
    }

    pub(crate) fn check_size(&self, size: (usize, usize)) -> Result<()> {
        limits::check_size(size, self.max_pixels)
    }

    pub(crate) fn with_workspace<R>(&self, work: impl FnOnce(&mut Workspace) -> R) -> R {
        let idle = || self.idle.locked();
        let recycled = idle().pop();
        let mut workspace = recycled.unwrap_or_else(|| Workspace::new(Cpu::detect()));
        let result = work(&mut workspace);
        if workspace.is_worth_keeping() {
            idle().push(workspace);
        }
        result
    }
}

impl fmt::Debug for Decoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Decoder").field("max_pixels", &self.max_pixels))
            .field("ignore_orientation", &self.ignore_orientation)
            .finish_non_exhaustive()
    }
}
