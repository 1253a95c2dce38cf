//! The buffers that take a picture from bytes to resized pixels.

use super::jpeg::{self, IndexCache};
use super::limits::{DEFAULT_MAX_PIXELS, check_midway, check_size};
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
    spare: Planes,
    columns: Resampler,
    rows: Resampler,
    /// For the caller's own use.
    pub(crate) bytes: Vec<u8>,
}

impl Workspace {
    pub(super) fn new(cpu: Cpu) -> Self {
        Self {
            cpu,
            jpeg: jpeg::Scratch::default(),
            planes: Planes::default(),
            spare: Planes::default(),
            columns: Resampler::default(),
            rows: Resampler::default(),
            bytes: Vec::new(),
        }
    }

    pub(super) fn is_worth_keeping(&self) -> bool {
        self.jpeg.capacity() + self.planes.capacity() + self.spare.capacity() <= RETAINED_BYTES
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
        let x = self.columns.prepare(&resize.across, resize.filter);
        let y = self.rows.prepare(&resize.down, resize.filter);
        let region = Rect { x: x.start, y: y.start, width: x.len(), height: y.len() };
        check_midway((x.len(), y.len()), resize.output_size())?;
        self.decode(source, region, cache)?;
        let Self { cpu, planes, spare, columns, rows, .. } = self;
        for resampler in [rows, columns] {
            resampler.apply(*cpu, planes, spare);
            planes.transpose_from(*cpu, spare);
        }
        Ok(())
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
