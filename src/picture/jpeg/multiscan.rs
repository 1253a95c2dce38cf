//! Progressive files, and sequential ones with a scan per component. Every scan is read down to
//! the region's last row; only blocks under the region keep their coefficients.

use std::ops::Range;

use super::bits::{Bits, ScanData};
use super::fault::Fault;
use super::header::{Frame, Member, Scan, nibbles};
use super::huffman::Table;
use super::paint::Painter;
use super::tables::Tables;
use crate::picture::simd::{Block, Cpu, ZIGZAG};

/// What the scans so far have said about one component.
#[derive(Default)]
struct Layer {
    /// The blocks under the region.
    columns: Range<usize>,
    rows: Range<usize>,
    blocks: Vec<Block>,
    /// For every block down to the region's last row, which coefficients are not zero. A
    /// refining scan cannot be parsed without it.
    nonzero: Vec<u64>,
    across: usize,
}

impl Layer {
    /// A block outside the region is decoded into `spare`.
    #[inline(always)]
    fn target<'a>(&'a mut self, column: usize, row: usize, spare: &'a mut Block) -> Target<'a> {
        let wanted = row >= self.rows.start && self.columns.contains(&column);
        let block = match wanted {
            true => {
                let above = (row - self.rows.start) * self.columns.len();
                &mut self.blocks[above + column - self.columns.start]
            }
            false => spare,
        };
        Target { block, nonzero: &mut self.nonzero[row * self.across + column], wanted }
    }
}

#[derive(Default)]
pub(super) struct Coefficients {
    layers: [Layer; 4],
    mcu_rows: usize,
}

impl Coefficients {
    pub(super) fn reset(&mut self, frame: &Frame, (columns, rows): (Range<usize>, Range<usize>)) {
        self.mcu_rows = rows.end;
        for (layer, component) in self.layers.iter_mut().zip(frame.components()) {
            layer.columns = columns.start * component.across..columns.end * component.across;
            layer.rows = rows.start * component.down..rows.end * component.down;
            layer.across = frame.mcus().0 * component.across;
            layer.blocks.clear();
            layer.blocks.resize(layer.columns.len() * layer.rows.len(), Block::ZERO);
            layer.nonzero.clear();
            layer.nonzero.resize(layer.across * layer.rows.end, 0);
        }
    }

    pub(super) fn capacity(&self) -> usize {
        self.layers.iter().map(|layer| layer.blocks.capacity() * size_of::<Block>()).sum()
    }

    pub(super) fn read_scan(
        &mut self,
        cpu: Cpu,
        (frame, scan): (&Frame, &Scan),
        tables: &Tables,
        data: (&ScanData, usize),
    ) -> Result<(), Fault> {
        let (across, down) = scan_mcus(frame, scan);
        let lone = scan.members().len() == 1;
        let member = scan.members()[0];
        let layer = &mut self.layers[member.component];
        let mcus = (across, down.min(if lone { layer.rows.end } else { self.mcu_rows }));
        let mut spare = Block::ZERO;
        if scan.first > 0 {
            let table = tables.ac(&member).codes;
            return cpu.run(
                #[inline(always)]
                || {
                    for_each_mcu(
                        scan,
                        mcus,
                        data,
                        #[inline(always)]
                        |reader, x, y| match scan.refines {
                            true => reader.refine_band(table, layer.target(x, y, &mut spare)),
                            false => reader.first_band(table, layer.target(x, y, &mut spare)),
                        },
                    )
                },
            );
        }
        for_each_mcu(scan, mcus, data, |reader, x, y| {
            for member in scan.members() {
                let component = &frame.components()[member.component];
                let (wide, tall) = if lone { (1, 1) } else { (component.across, component.down) };
                for row in y * tall..(y + 1) * tall {
                    for column in x * wide..(x + 1) * wide {
                        let target = self.layers[member.component].target(column, row, &mut spare);
                        reader.dc(tables, member, target.block)?;
                        if !frame.progressive {
                            tables.ac(member).decode(&mut reader.bits, target.block)?;
                        }
                    }
                }
            }
            Ok(())
        })
    }

    pub(super) fn paint(
        &mut self,
        cpu: Cpu,
        frame: &Frame,
        steps: &[Block; 4],
        painter: &mut Painter<'_>,
    ) {
        let (columns, rows) = painter.mcus();
        for (done, mcu_row) in rows.enumerate() {
            for (at, component) in frame.components().iter().enumerate() {
                let width = columns.len() * component.across;
                let blocks = &mut self.layers[at].blocks[done * component.down * width..];
                for (row, blocks) in blocks.chunks_mut(width).take(component.down).enumerate() {
                    for (column, block) in blocks.iter_mut().enumerate() {
                        let (out, stride) = painter.block(at, (0, mcu_row), (column, row));
                        cpu.idct(block, &steps[at], out, stride);
                    }
                }
            }
            painter.finish_row(mcu_row);
        }
    }
}

/// MCUs across and down in a scan. That of a lone component is a single block.
pub(super) fn scan_mcus(frame: &Frame, scan: &Scan) -> (usize, usize) {
    let [member] = scan.members() else { return frame.mcus() };
    let (width, height) = frame.samples(&frame.components()[member.component]);
    (width.div_ceil(8), height.div_ceil(8))
}

/// Calls `read` with each MCU's column and row, and a reader that stands at its start.
#[inline(always)]
fn for_each_mcu(
    scan: &Scan,
    (across, down): (usize, usize),
    (data, interval_length): (&ScanData, usize),
    mut read: impl FnMut(&mut Reader<'_>, usize, usize) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let (mut x, mut y) = (0, 0);
    let band = (u64::MAX << scan.first) & (u64::MAX >> (63 - scan.last));
    for (interval, first) in (0..across * down).step_by(interval_length).enumerate() {
        let (start, end) = data.interval(interval);
        let bits = data.bits_at(start);
        let mut reader = Reader { bits, scan, band, dc: [0; 4], empty_blocks: 0 };
        for _ in 0..interval_length.min(across * down - first) {
            read(&mut reader, x, y)?;
            if reader.bits.position() > end {
                return Err(Fault);
            }
            (x, y) = if x + 1 == across { (0, y + 1) } else { (x + 1, y) };
        }
    }
    Ok(())
}

struct Target<'a> {
    block: &'a mut Block,
    nonzero: &'a mut u64,
    wanted: bool,
}

impl Target<'_> {
    #[inline(always)]
    fn coefficient(&mut self, at: usize) -> &mut i16 {
        &mut self.block.0[usize::from(ZIGZAG[at & 63]) & 63]
    }

    #[inline(always)]
    fn set(&mut self, at: usize, value: i16) {
        *self.coefficient(at) = value;
        *self.nonzero |= 1 << at;
    }
}

struct Reader<'a> {
    bits: Bits<'a>,
    scan: &'a Scan,
    /// A bit for each coefficient that the scan is about.
    band: u64,
    dc: [i16; 4],
    /// How many more blocks have no new coefficient in this scan.
    empty_blocks: u32,
}

impl Reader<'_> {
    #[inline(always)]
    fn dc(&mut self, tables: &Tables, member: &Member, block: &mut Block) -> Result<(), Fault> {
        if self.scan.refines {
            self.bits.refill();
            block.0[0] |= (self.bits.take(1) as i16) << self.scan.shift;
        } else {
            let dc = &mut self.dc[member.component];
            *dc = dc.wrapping_add(tables.dc(member).difference(&mut self.bits)?);
            block.0[0] = *dc << self.scan.shift;
        }
        Ok(())
    }

    #[inline(always)]
    fn first_band(&mut self, table: &Table, mut target: Target<'_>) -> Result<(), Fault> {
        let mut at = self.scan.first;
        while self.empty_blocks == 0 && at <= self.scan.last {
            match nibbles(table.symbol(&mut self.bits)?) {
                (15, 0) => at += 16,
                (run, 0) => self.empty_blocks = (1 << run) + self.bits.take(run as u32),
                (run, size) => {
                    let value = self.bits.take_value(size as u32);
                    target.set((at + run).min(63), value << self.scan.shift);
                    at += run + 1;
                }
            }
        }
        self.empty_blocks = self.empty_blocks.saturating_sub(1);
        Ok(())
    }

    /// A run counts zeros alone. Each other coefficient on the way has a bit of its own; those
    /// bits are gathered, and applied in one loop.
    #[inline(always)]
    fn refine_band(&mut self, table: &Table, mut target: Target<'_>) -> Result<(), Fault> {
        let known = *target.nonzero & self.band;
        let (mut ahead, mut corrections) = (self.band, 0);
        while self.empty_blocks == 0 && ahead != 0 {
            let (run, size) = nibbles(table.symbol(&mut self.bits)?);
            if size == 0 && run < 15 {
                self.empty_blocks = (1 << run) + self.bits.take(run as u32);
                break;
            }
            let sign = if size == 0 { 0 } else { 2 * self.bits.take(1) as i16 - 1 };
            let zeros = without_lowest(ahead & !known, run);
            let through_next_zero = zeros ^ zeros.wrapping_sub(1);
            self.gather((known & ahead & through_next_zero).count_ones(), &mut corrections);
            ahead &= !through_next_zero;
            if sign != 0 && zeros != 0 {
                target.set(zeros.trailing_zeros() as usize, sign << self.scan.shift);
            }
        }
        if self.empty_blocks > 0 {
            self.bits.refill();
            self.gather((known & ahead).count_ones(), &mut corrections);
            self.empty_blocks -= 1;
        }
        let mut left = if target.wanted && corrections != 0 { known } else { 0 };
        corrections = corrections.rotate_right(known.count_ones());
        while left != 0 {
            let bit = ((corrections >> 63) as i16) << self.scan.shift;
            let value = target.coefficient(left.trailing_zeros() as usize);
            *value = value.wrapping_add((bit & !*value) * (*value >> 15 | 1));
            (left, corrections) = (left & (left - 1), corrections << 1);
        }
        Ok(())
    }

    /// Appends `count` bits, up to 63, to `gathered`. The reader must hold 32.
    #[inline(always)]
    fn gather(&mut self, mut count: u32, gathered: &mut u64) {
        while count > 31 {
            *gathered = *gathered << 16 | u64::from(self.bits.take(16));
            self.bits.refill();
            count -= 16;
        }
        *gathered = *gathered << count | u64::from(self.bits.take(count));
    }
}

/// Clears the `count` lowest bits that are set. Counts are mostly small, and hard to predict.
#[inline(always)]
fn without_lowest(mut set: u64, count: usize) -> u64 {
    for step in 0..3 {
        set &= set.wrapping_sub(u64::from(step < count));
    }
    (3..count).fold(set, |set, _| set & set.wrapping_sub(1))
}
