//! One picture's bytes for a device: what it must read and do, or else the finished pixels.

use bytemuck::{Pod, Zeroable};

use crate::picture::jpeg::{Excerpt, IndexCache, Scratch};
use crate::picture::layout::{
    self, ALIGNMENT, Edit, HUFFMAN_BYTES, LOOKUP_ENTRIES, Row, Span, Stage, TALLY_BYTES,
};
use crate::picture::limits::check_midway;
use crate::picture::planes::Rect;
use crate::picture::resize::{Axis, Filter, Resize};
use crate::picture::simd::Cpu;
use crate::picture::source::{Content, Source};

/// Why the host works on a row, as `stats()` says it.
pub(crate) type Reason = &'static str;

const NO_JPEG: Reason = "not a JPEG";
const NOT_SEEKABLE: Reason = "a progressive JPEG, or one of several scans";
const DAMAGED: Reason = "a JPEG that is damaged outside the crop";
const TOO_LARGE: Reason = "a crop too large for the GPU's scratch memory";
const NO_INDEX: Reason = "no seek index, so the host parsed it and the GPU decoded it";

/// The most bytes of a row, and of its scratch memory.
pub(super) const MOST_BYTES: usize = 128 << 20;

pub(crate) struct Draft {
    pub(crate) edits: Vec<Edit>,
    row: Row,
    /// It starts with room for `row`.
    bytes: Vec<u8>,
    excerpt: Excerpt,
}

impl Default for Draft {
    fn default() -> Self {
        Self {
            edits: Vec::new(),
            row: Row::zeroed(),
            bytes: Vec::new(),
            excerpt: Excerpt::default(),
        }
    }
}

impl Draft {
    fn start(&mut self) {
        self.row = Row::zeroed();
        self.bytes.clear();
        self.bytes.resize(size_of::<Row>(), 0);
    }

    /// Leaves `resize` and the [`edits`](Self::edits) to the device. `Ok` has a reason too if the
    /// host had to do some of the work. For whatever is wrong, the host's rendering has the error.
    pub(crate) fn defer(
        &mut self,
        (cpu, scratch): (Cpu, &mut Scratch),
        source: &Source<'_>,
        resize: &Resize,
        cache: &IndexCache,
    ) -> Result<Option<Reason>, Reason> {
        let Content::Jpeg(jpeg, stored) = &source.content else { return Err(NO_JPEG) };
        if !jpeg.is_seekable() {
            return Err(NOT_SEEKABLE);
        }
        let [x, y] = [&resize.across, &resize.down].map(|axis| axis.window(resize.filter));
        let width_first = resize.filter == Filter::Bicubic;
        check_midway((x.len(), y.len()), resize.output_size(), width_first)
            .map_err(|_| TOO_LARGE)?;
        let upright = Rect { x: x.start, y: y.start, width: x.len(), height: y.len() };
        let place = |region| source.orientation.stored_region(region, source.size());

        self.start();
        let Self { row, excerpt, .. } = self;
        jpeg.describe(place(upright), &mut row.jpeg).map_err(|_| DAMAGED)?;
        let corner = place(Rect { width: 1, height: 1, ..upright });
        row.jpeg.origin = [corner.x as i32, corner.y as i32];
        [row.jpeg.rightwards, row.jpeg.downwards] = source.orientation.stored_steps();
        row.axes = [axis(&resize.across, resize.filter, x), axis(&resize.down, resize.filter, y)];
        row.first_axis = u32::from(!width_first);
        lay_out(row, self.edits.len()).ok_or(TOO_LARGE)?;

        let was_parsed =
            jpeg.find_checked_index(cpu, (stored, cache), scratch).map_err(|_| DAMAGED)?;
        let scan = jpeg.excerpt(row.jpeg.mcus, scratch, excerpt).map_err(|_| DAMAGED)?;
        if excerpt.len() > MOST_BYTES {
            return Err(TOO_LARGE);
        }
        let bytes = &mut self.bytes;
        row.edits = Span { len: self.edits.len() as u32, ..append(bytes, [&self.edits[..]]) };
        for (number, table) in jpeg.huffman_tables() {
            row.jpeg.tables[number] = append(bytes, [table]);
        }
        row.jpeg.pieces = append(bytes, [&excerpt.pieces[..]]).start;
        row.items[Stage::DecodePieces as usize] = excerpt.pieces.len() as u32;
        row.jpeg.scan = append(bytes, excerpt.ranges.iter().map(|range| &scan[range.clone()]));
        Ok(was_parsed.then_some(NO_INDEX))
    }

    /// Takes pixels that the host has rendered.
    pub(crate) fn set_rendered(&mut self, rgb: &[u8]) {
        self.start();
        self.row.is_rendered = 1;
        append(&mut self.bytes, [rgb]);
    }

    /// Overwrites a part after normalization: with noise from this seed, or else with zeros.
    pub(crate) fn erase(&mut self, part: layout::Box, noise: Option<u64>) {
        (self.row.erased, self.row.noise) = (part, noise.unwrap_or(0));
        self.row.has_noise = noise.is_some().into();
    }

    pub(crate) fn bytes(&mut self) -> &[u8] {
        self.row.bytes = self.bytes.len() as u32;
        self.bytes[..size_of::<Row>()].copy_from_slice(bytemuck::bytes_of(&self.row));
        &self.bytes
    }

    pub(in crate::picture) fn capacity(&self) -> usize {
        self.bytes.capacity()
    }
}

/// The span includes the zeros that align whatever comes next.
fn append<'a, T: Pod>(bytes: &mut Vec<u8>, parts: impl IntoIterator<Item = &'a [T]>) -> Span {
    let start = bytes.len();
    parts.into_iter().for_each(|part| bytes.extend_from_slice(bytemuck::cast_slice(part)));
    bytes.resize(bytes.len().next_multiple_of(ALIGNMENT), 0);
    Span { start: start as u32, len: (bytes.len() - start) as u32 }
}

fn axis(axis: &Axis, filter: Filter, window: std::ops::Range<usize>) -> layout::Axis {
    let filter = axis.filter(filter);
    layout::Axis {
        filter: filter as i32,
        length: axis.source.len() as i32,
        scaled: axis.scaled.try_into().unwrap_or(0),
        first_kept: axis.kept.start as i32,
        kept: axis.kept.len() as i32,
        is_reversed: axis.reversed.into(),
        first_read: (window.start - axis.source.start) as i32,
        read: window.len() as i32,
        taps: axis.most_taps(filter) as i32,
        weights: 0,
    }
}

/// Divides the row's scratch memory and counts its stages' items; `None` if it needs too much.
fn lay_out(row: &mut Row, edits: usize) -> Option<()> {
    let (layout::Box { start, end }, [across, down]) = (row.jpeg.mcus, row.axes);
    let product = |factors: &[i32]| factors.iter().map(|&factor| factor as u64).product::<u64>();
    let blocks = product(&[end[0] - start[0], end[1] - start[1], row.jpeg.unit_count]);
    let (read, kept) = (product(&[across.read, down.read]), product(&[across.kept, down.kept]));
    let midway = product(&if row.first_axis == 0 {
        [across.kept, down.read]
    } else {
        [across.read, down.kept]
    });
    let tables = 2 * row.jpeg.components.iter().filter(|component| component.blocks[0] > 0).count();

    let mut used = (tables * HUFFMAN_BYTES) as u64;
    let mut take = |bytes: u64| {
        let next = used + bytes.next_multiple_of(ALIGNMENT as u64);
        std::mem::replace(&mut used, next) as u32
    };
    for axis in &mut row.axes {
        axis.weights = take(4 * product(&[axis.kept, axis.taps + 2]));
    }
    let (tallies, edited) = ((edits * TALLY_BYTES) as u64, if edits > 0 { kept } else { 0 });
    row.tallies = take(tallies);
    row.buffers =
        [(128 * blocks).max(4 * read.max(kept)), (64 * blocks).max(4 * midway.max(edited))]
            .map(take);
    row.scratch_bytes = used as u32;
    for (stage, items) in [
        (Stage::Clear, (tallies + 128 * blocks) / 16),
        (Stage::BuildTables, (tables * LOOKUP_ENTRIES) as u64),
        (Stage::Weigh, (across.kept + down.kept) as u64),
        (Stage::Transform, blocks),
        (Stage::Paint, read),
        (Stage::ResizeFirst, midway),
        (Stage::ResizeSecond, kept),
        (Stage::Count, edited),
        (Stage::Tabulate, edited.min(1) * 3 * 256),
        (Stage::Apply, edited),
    ] {
        row.items[stage as usize] = items as u32;
    }
    (used <= MOST_BYTES as u64 && across.scaled > 0 && down.scaled > 0).then_some(())
}
