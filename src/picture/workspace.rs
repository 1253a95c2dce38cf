//! The buffers that take a picture from bytes to resized pixels.

use super::cache::IndexCache;
use super::decoder::{Content, Decoder, Source};
use super::jpeg;
use super::planes::{Planes, Rect};
use super::resize::{Resampler, Resize};
use super::simd::Cpu;
use crate::{Error, ErrorKind, Result};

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
}

/// Between its two passes a picture has the old width and the new height, which is vast if a very
/// wide one is made very tall.
fn check_midway(from: (usize, usize), to: (usize, usize)) -> Result<()> {
    let area = |(width, height): (usize, usize)| width as u64 * height as u64;
    if area((from.0, to.1)) <= Decoder::DEFAULT_MAX_PIXELS.max(area(from)).max(area(to)) {
        return Ok(());
    }
    let problem = format!("{}×{} is too wide to resize to {}×{}", from.0, from.1, to.0, to.1);
    Err(Error::new(ErrorKind::Limit, problem))
}
