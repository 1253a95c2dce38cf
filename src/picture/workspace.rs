//! The buffers that take a picture from bytes to resized pixels.

use std::ops::Range;

use super::jpeg::{self, IndexCache};
use super::limits::{DEFAULT_MAX_PIXELS, check_midway, check_size};
use super::offload::{Draft, Reason};
use super::planes::{Planes, Rect};
use super::resize::{Axis, Filter, Resampler, Resize};
use super::rgb::Picture;
use super::simd::Cpu;
use super::source::{Content, Source};
use crate::{Error, Result};

/// Enough for a 24-megapixel photo. Anything larger is not kept for the next picture.
const RETAINED_BYTES: usize = 160 << 20;

pub(crate) struct Workspace {
    pub(crate) cpu: Cpu,
    pub(super) jpeg: jpeg::Scratch,
    /// The result of the last call.
    pub(crate) planes: Planes,
    pub(super) spare: Planes,
    /// What several views are cut from, and where it is in the picture.
    shared: (Planes, Rect),
    columns: Resampler,
    pub(super) rows: Resampler,
    /// The picture, for a device to render.
    pub(crate) draft: Draft,
    /// For the caller's own use.
    pub(crate) bytes: Vec<u8>,
}

impl Workspace {
    pub(crate) fn new(cpu: Cpu) -> Self {
        Self {
            cpu,
            jpeg: jpeg::Scratch::default(),
            planes: Planes::default(),
            spare: Planes::default(),
            shared: (Planes::default(), Rect::whole((0, 0))),
            columns: Resampler::default(),
            rows: Resampler::default(),
            draft: Draft::default(),
            bytes: Vec::new(),
        }
    }

    pub(super) fn is_worth_keeping(&self) -> bool {
        let planes = [&self.planes, &self.spare, &self.shared.0].map(Planes::capacity);
        self.jpeg.capacity() + self.draft.capacity() + planes.iter().sum::<usize>()
            <= RETAINED_BYTES
    }

    /// Decodes `region` of the upright picture.
    pub(super) fn decode(
        &mut self,
        source: &Source<'_>,
        region: Rect,
        cache: Option<&IndexCache>,
    ) -> Result<()> {
        let Self { cpu, jpeg, planes, spare, .. } = self;
        let stored = source.orientation.stored_region(region, source.size());
        match &source.content {
            Content::Jpeg(file, index) => {
                file.decode(*cpu, stored, (index, cache), jpeg, planes)?
            }
            Content::Pixels(picture) => {
                planes.load(*cpu, picture.pixels(), picture.size().0, stored)
            }
        }
        source.orientation.make_upright(*cpu, planes, spare);
        Ok(())
    }

    /// Decodes just what `resize` needs of the upright picture, and resamples it.
    pub(crate) fn render(
        &mut self,
        source: &Source<'_>,
        resize: &Resize,
        cache: Option<&IndexCache>,
    ) -> Result<()> {
        let region = self.prepare(resize)?;
        self.decode(source, region, cache)?;
        self.resample(resize);
        Ok(())
    }

    /// [`render`](Self::render), left to a device; see [`Draft::defer`].
    pub(crate) fn defer(
        &mut self,
        source: &Source<'_>,
        resize: &Resize,
        cache: &IndexCache,
    ) -> Result<Option<Reason>, Reason> {
        self.draft.defer((self.cpu, &mut self.jpeg), source, resize, cache)
    }

    /// Makes a draft of the result of the last call.
    pub(crate) fn draft_as_rendered(&mut self) {
        self.planes.store(self.cpu, &mut self.bytes);
        self.draft.set_rendered(&self.bytes);
    }

    /// Decodes what any of `resizes` needs, for [`render_shared`](Self::render_shared).
    pub(crate) fn decode_shared<'r>(
        &mut self,
        source: &Source<'_>,
        resizes: impl Iterator<Item = &'r Resize>,
        cache: Option<&IndexCache>,
    ) -> Result<()> {
        let reaches = resizes.map(|resize| [resize.across.reach(), resize.down.reach()]);
        let join = |a: &Range<usize>, b: &Range<usize>| a.start.min(b.start)..a.end.max(b.end);
        let Some([x, y]) = reaches.reduce(|a, b| [join(&a[0], &b[0]), join(&a[1], &b[1])]) else {
            return Ok(());
        };
        self.shared.1 = Rect { x: x.start, y: y.start, width: x.len(), height: y.len() };
        self.decode(source, self.shared.1, cache)?;
        std::mem::swap(&mut self.planes, &mut self.shared.0);
        Ok(())
    }

    /// [`render`](Self::render), from what has been decoded already.
    pub(crate) fn render_shared(&mut self, resize: &Resize) -> Result<()> {
        let (region, (decoded, place)) = (self.prepare(resize)?, &self.shared);
        self.planes
            .copy_from(decoded, Rect { x: region.x - place.x, y: region.y - place.y, ..region });
        self.resample(resize);
        Ok(())
    }

    /// Resamples the result of the last call.
    pub(crate) fn resize(&mut self, resize: &Resize) -> Result<()> {
        let region = self.prepare(resize)?;
        if region != self.planes.whole() {
            self.spare.copy_from(&self.planes, region);
            std::mem::swap(&mut self.planes, &mut self.spare);
        }
        self.resample(resize);
        Ok(())
    }

    /// Gives the region that [`resample`](Self::resample) must then find in the planes.
    fn prepare(&mut self, resize: &Resize) -> Result<Rect> {
        let x = self.columns.prepare(&resize.across, resize.filter);
        let y = self.rows.prepare(&resize.down, resize.filter);
        check_midway((x.len(), y.len()), resize.output_size(), resize.filter == Filter::Bicubic)?;
        Ok(Rect { x: x.start, y: y.start, width: x.len(), height: y.len() })
    }

    fn resample(&mut self, Resize { across, down, filter }: &Resize) {
        let Self { cpu, planes, spare, columns, rows, .. } = self;
        if across.keeps_scale() && down.keeps_scale() {
            planes.mirror(*cpu, (across.reversed, down.reversed));
        } else if *filter == Filter::Bicubic {
            // It overshoots and is cut off after each axis, so the order must be Pillow's.
            for resampler in [columns, rows] {
                spare.transpose_from(*cpu, planes);
                resampler.apply(*cpu, spare, planes);
            }
        } else {
            for resampler in [rows, columns] {
                resampler.apply(*cpu, planes, spare);
                planes.transpose_from(*cpu, spare);
            }
        }
    }

    pub(super) fn transpose(&mut self) {
        self.spare.transpose_from(self.cpu, &self.planes);
        std::mem::swap(&mut self.planes, &mut self.spare);
    }

    /// The result of the last call, as a picture.
    pub(crate) fn picture(&mut self) -> Picture {
        let mut pixels = std::mem::take(&mut self.bytes);
        self.planes.store(self.cpu, &mut pixels);
        Picture { width: self.planes.width as u32, height: self.planes.height as u32, pixels }
    }

    /// Makes `picture` the result.
    pub(crate) fn set_picture(&mut self, picture: Picture) {
        self.planes.load(self.cpu, &picture.pixels, picture.size().0, Rect::whole(picture.size()));
        self.bytes = picture.pixels;
    }
}

impl Picture {
    /// A copy at another size, by antialiased bilinear resampling.
    pub fn resize(&self, width: u32, height: u32) -> Result<Self> {
        if width == 0 || height == 0 {
            return Err(Error::config(format!("cannot resize to {width}×{height}")));
        }
        check_size((width as usize, height as usize), DEFAULT_MAX_PIXELS)?;
        let across = Axis::new(0..self.size().0, width as usize);
        let down = Axis::new(0..self.size().1, height as usize);
        let mut workspace = Workspace::new(Cpu::detect());
        let resize = Resize { across, down, filter: Filter::Bilinear };
        workspace.render(&Source::from(self), &resize, None)?;
        Ok(workspace.picture())
    }
}
