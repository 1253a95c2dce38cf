//! Files whose one scan holds everything, as nearly all photos do. Only the MCUs under the
//! region are decoded; the others are jumped over if possible, and else parsed and dropped.

use super::bits::{Bits, ScanData};
use super::fault::Fault;
use super::header::Frame;
use super::index::{Checkpoint, SeekIndex};
use super::paint::Painter;
use super::tables::Tables;
use super::units::Unit;
use crate::picture::simd::{Block, Cpu};

pub(super) struct Walker<'a> {
    cpu: Cpu,
    data: &'a ScanData,
    tables: &'a Tables,
    units: &'a [Unit],
    mcus_across: usize,
    interval_length: usize,
    /// Grows whenever the walk passes its end.
    index: &'a mut SeekIndex,
    bits: Bits<'a>,
    dc: [i16; 4],
    mcu: usize,
    /// The MCU and the bit at which the current restart interval ends.
    interval_end: (usize, usize),
}

impl<'a> Walker<'a> {
    pub(super) fn new(
        cpu: Cpu,
        (frame, units): (&Frame, &'a [Unit]),
        tables: &'a Tables,
        (data, interval_length): (&'a ScanData, usize),
        index: &'a mut SeekIndex,
    ) -> Self {
        Self {
            cpu,
            data,
            units,
            tables,
            mcus_across: frame.mcus().0,
            interval_length,
            index,
            bits: data.bits_at(0),
            dc: [0; 4],
            mcu: 0,
            interval_end: (interval_length, data.interval(0).1),
        }
    }

    /// Decodes the MCUs that `painter` needs.
    pub(super) fn paint(
        &mut self,
        painter: &mut Painter<'_>,
        steps: &[Block; 4],
    ) -> Result<(), Fault> {
        let (columns, rows) = painter.mcus();
        for row in rows {
            self.seek(row * self.mcus_across + columns.start)?;
            self.cpu.run(
                #[inline(always)]
                || self.decode_run(painter, steps, row, columns.len()),
            )?;
            painter.finish_row(row);
        }
        Ok(())
    }

    /// Parses every MCU before `target`, and returns the number of bits left after them.
    pub(super) fn skip_to(&mut self, target: usize) -> Result<usize, Fault> {
        self.cpu.run(
            #[inline(always)]
            || self.skip_run(target),
        )?;
        Ok(self.interval_end.1.saturating_sub(self.bits.position()))
    }

    fn seek(&mut self, target: usize) -> Result<(), Fault> {
        let restart = target - target % self.interval_length;
        if restart > self.mcu {
            self.jump(restart, None);
        }
        let reach = (target / self.index.stride + 1).min(self.index.checkpoints.len());
        if let Some(nearest) = reach.checked_sub(1)
            && nearest * self.index.stride > self.mcu
        {
            self.jump(nearest * self.index.stride, Some(self.index.checkpoints[nearest]));
        }
        self.skip_to(target).map(drop)
    }

    /// Moves to `mcu`, which has a checkpoint or else starts a restart interval.
    fn jump(&mut self, mcu: usize, checkpoint: Option<Checkpoint>) {
        let interval = mcu / self.interval_length;
        let (start, end) = self.data.interval(interval);
        let position = checkpoint.map_or(start, |at| (at.position as usize).min(end));
        self.bits = self.data.bits_at(position);
        self.dc = checkpoint.map_or([0; 4], |at| at.dc);
        self.mcu = mcu;
        self.interval_end = ((interval + 1) * self.interval_length, end);
    }

    /// Does what is due at this MCU, and returns how many can follow before more is, or `target`.
    #[inline(always)]
    fn stretch(&mut self, target: usize) -> usize {
        if self.mcu == self.interval_end.0 {
            self.jump(self.mcu, None);
        }
        let mut due = self.index.checkpoints.len().saturating_mul(self.index.stride);
        if due == self.mcu
            && let Ok(position) = u32::try_from(self.bits.position())
        {
            self.index.checkpoints.push(Checkpoint { position, dc: self.dc });
            due = due.saturating_add(self.index.stride);
        }
        let stop = target.min(self.interval_end.0);
        (if due > self.mcu { stop.min(due) } else { stop }) - self.mcu
    }

    #[inline(always)]
    fn advance(&mut self, mcus: usize, bits: Bits<'a>) -> Result<(), Fault> {
        (self.mcu, self.bits) = (self.mcu + mcus, bits);
        if bits.position() > self.interval_end.1 { Err(Fault) } else { Ok(()) }
    }

    #[inline(always)]
    fn skip_run(&mut self, target: usize) -> Result<(), Fault> {
        while self.mcu < target {
            let mcus = self.stretch(target);
            let mut bits = self.bits;
            for _ in 0..mcus {
                for unit in self.units {
                    let dc = &mut self.dc[unit.rank & 3];
                    *dc = dc.wrapping_add(self.tables.dc(&unit.member).difference(&mut bits)?);
                    self.tables.ac(&unit.member).skip(&mut bits)?;
                }
            }
            self.advance(mcus, bits)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn decode_run(
        &mut self,
        painter: &mut Painter<'_>,
        steps: &[Block; 4],
        row: usize,
        count: usize,
    ) -> Result<(), Fault> {
        let (first, target) = (self.mcu, self.mcu + count);
        let mut block = Block::ZERO;
        while self.mcu < target {
            let mcus = self.stretch(target);
            let mut bits = self.bits;
            for mcu in self.mcu - first..self.mcu - first + mcus {
                for unit in self.units {
                    let dc = &mut self.dc[unit.rank & 3];
                    *dc = dc.wrapping_add(self.tables.dc(&unit.member).difference(&mut bits)?);
                    block.0[0] = *dc;
                    self.tables.ac(&unit.member).decode(&mut bits, &mut block)?;
                    let (out, stride) =
                        painter.block(unit.member.component, (mcu, row), (unit.column, unit.row));
                    self.cpu.idct(&mut block, &steps[unit.member.component & 3], out, stride);
                }
            }
            self.advance(mcus, bits)?;
        }
        Ok(())
    }
}
