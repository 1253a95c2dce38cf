//! Progressive files, and sequential ones with a scan per component. Every scan is read down to
//! the region's last row; only blocks under the region keep their coefficients.

use std::ops::Range;

use super::bits::{Bits, ScanData};
use super::header::{Frame, Member, Scan, nibbles};
use super::huffman::{Table, Tables};
use super::paint::Painter;
use super::{Fault, ZIGZAG};
use crate::picture::simd::{Block, Cpu};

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

    #[inline(always)]
    pub(super) fn read_scan(
        &mut self,
        (frame, scan): (&Frame, &Scan),
        tables: &Tables,
        (data, interval_length): (&ScanData, usize),
    ) -> Result<(), Fault> {
        let (across, down) = scan_mcus(frame, scan);
        let lone = scan.members().len() == 1;
        let first = &self.layers[scan.members()[0].component];
        let down = down.min(if lone { first.rows.end } else { self.mcu_rows });
        let mut reader = Reader { bits: data.bits_at(0), scan, dc: [0; 4], empty_blocks: 0 };
        let (mut interval, mut left, mut end) = (0, interval_length, data.interval(0).1);
        let mut unwanted = Block::ZERO;
        for y in 0..down {
            for x in 0..across {
                if left == 0 {
                    interval += 1;
                    let bounds = data.interval(interval);
                    reader =
                        Reader { bits: data.bits_at(bounds.0), scan, dc: [0; 4], empty_blocks: 0 };
                    (left, end) = (interval_length, bounds.1);
                }
                left -= 1;
                for member in scan.members() {
                    let layer = &mut self.layers[member.component];
                    let component = &frame.components()[member.component];
                    let (wide, tall) =
                        if lone { (1, 1) } else { (component.across, component.down) };
                    for row in y * tall..(y + 1) * tall {
                        for column in x * wide..(x + 1) * wide {
                            let wanted =
                                layer.rows.contains(&row) && layer.columns.contains(&column);
                            let block = match wanted {
                                true => {
                                    let above = (row - layer.rows.start) * layer.columns.len();
                                    &mut layer.blocks[above + column - layer.columns.start]
                                }
                                false => &mut unwanted,
                            };
                            let nonzero = &mut layer.nonzero[row * layer.across + column];
                            let target = Target { block, nonzero, wanted };
                            reader.block(frame.progressive, tables, member, target)?;
                        }
                    }
                }
                if reader.bits.position() > end {
                    return Err(Fault::Overrun);
                }
            }
        }
        Ok(())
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
    dc: [i16; 4],
    /// How many more blocks have no new coefficient in this scan.
    empty_blocks: u32,
}

impl Reader<'_> {
    #[inline(always)]
    fn block(
        &mut self,
        progressive: bool,
        tables: &Tables,
        member: &Member,
        target: Target<'_>,
    ) -> Result<(), Fault> {
        match (self.scan.first, self.scan.refines) {
            (0, false) => {
                let dc = &mut self.dc[member.component];
                *dc = dc.wrapping_add(tables.dc[member.dc].difference(&mut self.bits)?);
                target.block.0[0] = *dc << self.scan.shift;
                if !progressive {
                    tables.ac[member.ac].decode(&mut self.bits, target.block)?;
                }
                Ok(())
            }
            (0, true) => {
                self.bits.refill();
                target.block.0[0] |= (self.bits.take(1) as i16) << self.scan.shift;
                Ok(())
            }
            (_, false) => self.first_band(&tables.ac[member.ac].codes, target),
            (_, true) => self.refine_band(&tables.ac[member.ac].codes, target),
        }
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

    #[inline(always)]
    fn refine_band(&mut self, table: &Table, mut target: Target<'_>) -> Result<(), Fault> {
        // A bit for each coefficient of the band that is still to come.
        let mut ahead = (u64::MAX << self.scan.first) & (u64::MAX >> (63 - self.scan.last));
        while self.empty_blocks == 0 && ahead != 0 {
            let (run, size) = nibbles(table.symbol(&mut self.bits)?);
            if size == 0 && run < 15 {
                self.empty_blocks = (1 << run) + self.bits.take(run as u32);
                break;
            }
            let sign = if size == 0 { 0 } else { 2 * self.bits.take(1) as i16 - 1 };
            // The run counts zeros alone; each other coefficient on the way has a bit of its own.
            let zeros = (0..run).fold(ahead & !*target.nonzero, |set, _| set & set.wrapping_sub(1));
            let through_next_zero = zeros ^ zeros.wrapping_sub(1);
            self.correct(ahead & through_next_zero, &mut target);
            ahead &= !through_next_zero;
            if sign != 0 && zeros != 0 {
                target.set(zeros.trailing_zeros() as usize, sign << self.scan.shift);
            }
        }
        if self.empty_blocks > 0 {
            self.correct(ahead, &mut target);
            self.empty_blocks -= 1;
        }
        Ok(())
    }

    /// Reads one more bit of each coefficient in `span` that is not zero.
    #[inline(always)]
    fn correct(&mut self, span: u64, target: &mut Target<'_>) {
        let mut set = span & *target.nonzero;
        if !target.wanted {
            let count = set.count_ones();
            for half in [count / 2, count - count / 2] {
                self.bits.refill();
                self.bits.consume(half);
            }
            return;
        }
        while set != 0 {
            self.bits.refill();
            let bit = (self.bits.take(1) as i16) << self.scan.shift;
            let coefficient = target.coefficient(set.trailing_zeros() as usize);
            *coefficient =
                coefficient.wrapping_add((bit & !*coefficient) * (*coefficient >> 15 | 1));
            set &= set - 1;
        }
    }
}
