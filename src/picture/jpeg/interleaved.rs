//! Decodes several pieces of a scan in one loop.
//!
//! A single stream leaves the processor waiting: for each lookup, and at each block's end for a
//! branch that it cannot predict. Here the streams' lookups overlap, and a table of places takes
//! the block's end without a branch.
//!
//! No store's address may depend on the step's lookup. Some cloud hosts disable speculative store
//! bypass, and there such a store holds up every later load, the other streams' too. So blocks are
//! filled in zigzag order, and a step's final value is stored by the step after it.

use std::ops::Range;

use super::fault::Fault;
use super::huffman::{LOOKUP_BITS, LOOKUP_SIZE, Table};
use super::paint::Painter;
use super::pieces::{Indexed, Piece};
use super::steps::Step;
use super::tables::Tables;
use super::units::Unit;
use crate::picture::simd::{Block, Cpu};

const STREAMS: usize = 4;
/// A stream decodes at most so many blocks before they are transformed, which is any one MCU.
const BLOCKS: usize = 64;
/// Changing pieces costs several mispredicted branches.
const PIECE_BLOCKS: usize = 36;
const PLACES: usize = 64 * BLOCKS;

/// A stream's blocks, after a spare one that takes the stores beyond either end of a stream.
const STRIDE: usize = 1 + BLOCKS;

/// Where a table's steps start. As an enum, it needs no check of bounds.
#[derive(Clone, Copy)]
#[repr(u16)]
enum Start {
    Dc0 = 0,
    Dc1 = SIZE,
    Dc2 = 2 * SIZE,
    Dc3 = 3 * SIZE,
    Ac0 = 4 * SIZE,
    Ac1 = 5 * SIZE,
    Ac2 = 6 * SIZE,
    Ac3 = 7 * SIZE,
}

const SIZE: u16 = LOOKUP_SIZE as u16;

pub(super) struct Buffers {
    /// The table that decodes from each place on. Places are the coefficients of whole MCUs, in
    /// the order of the scan.
    starts: [Start; PLACES],
    /// What `starts` was made for.
    units: Vec<Unit>,
    /// In zigzag order, and zero between pieces.
    blocks: [Block; STREAMS * STRIDE + 1],
}

impl Default for Buffers {
    fn default() -> Self {
        Self { starts: [Start::Dc0; _], units: Vec::new(), blocks: [Block::ZERO; _] }
    }
}

impl Buffers {
    fn prepare(&mut self, units: &[Unit]) {
        use Start::*;
        if self.units == units {
            return;
        }
        units.clone_into(&mut self.units);
        // The last MCU ends with the last place, so that one check finds the end of any stream.
        for (starts, unit) in self.starts.rchunks_exact_mut(64).zip(units.iter().rev().cycle()) {
            starts.fill([Ac0, Ac1, Ac2, Ac3][unit.member.ac & 3]);
            starts[0] = [Dc0, Dc1, Dc2, Dc3][unit.member.dc & 3];
        }
    }
}

/// Where a stream is in the scan, and in the places.
#[derive(Clone, Copy, Default)]
struct Cursor {
    bit: usize,
    next: usize,
}

/// What is left of a stream's piece.
struct Stream {
    piece: Piece,
    row: usize,
    /// The MCUs that are being decoded.
    count: usize,
}

pub(super) struct Interleaver<'a> {
    pub(super) cpu: Cpu,
    pub(super) scan: Indexed<'a>,
    pub(super) tables: &'a Tables,
    pub(super) units: &'a [Unit],
    pub(super) steps: &'a [Block; 4],
    pub(super) mcus_across: usize,
    pub(super) buffers: &'a mut Buffers,
}

impl Interleaver<'_> {
    /// Decodes the MCUs that `painter` needs, which the index must reach.
    pub(super) fn paint(&mut self, painter: &mut Painter<'_>) -> Result<(), Fault> {
        self.buffers.prepare(self.units);
        let (_, rows) = painter.mcus();
        for top in rows.clone().step_by(painter.rows_at_once()) {
            let band = top..rows.end.min(top + painter.rows_at_once());
            self.decode_band(band.clone(), painter)
                .inspect_err(|_| self.buffers.blocks.fill(Block::ZERO))?;
            painter.finish_row(band.end - 1);
        }
        Ok(())
    }

    fn decode_band(&mut self, rows: Range<usize>, painter: &mut Painter<'_>) -> Result<(), Fault> {
        let (scan, across, (columns, _)) = (self.scan, self.mcus_across, painter.mcus());
        let (last_row, mcus) = (rows.end - 1, PIECE_BLOCKS / self.units.len());
        let mut waiting = rows.flat_map(|row| {
            // Short pieces at the end let the streams finish together.
            let least = if row == last_row { 1 } else { mcus };
            let pieces =
                scan.pieces(row * across + columns.start..row * across + columns.end, least);
            pieces.map(move |piece| Stream { piece, row, count: 0 })
        });
        let (mut streams, mut cursors) =
            ([const { None::<Stream> }; STREAMS], [Cursor::default(); STREAMS]);
        loop {
            for (stream, cursor) in
                streams.iter_mut().zip(&mut cursors).filter(|(stream, _)| stream.is_none())
            {
                *stream = waiting.next();
                if let Some(stream) = stream {
                    cursor.bit = stream.piece.start.position as usize;
                    self.arm(stream, cursor);
                }
            }
            let done = match streams.iter().position(Option::is_some) {
                None => return Ok(()),
                Some(_) if streams.iter().all(Option::is_some) => self.run(&mut cursors, 0)?,
                Some(first) => {
                    first + self.run(std::array::from_mut(&mut cursors[first]), first)?
                }
            };
            if let Some(stream) = &mut streams[done] {
                if cursors[done].bit > stream.piece.limit {
                    return Err(Fault);
                }
                self.transform(done, stream, stream.row * across + columns.start, painter);
                self.arm(stream, &mut cursors[done]);
            }
            streams[done].take_if(|stream| stream.count == 0);
        }
    }

    /// Sets a stream to as many of its MCUs as there are places for.
    fn arm(&self, stream: &mut Stream, cursor: &mut Cursor) {
        stream.count =
            (stream.piece.skipped + stream.piece.mcus.len()).min(BLOCKS / self.units.len());
        cursor.next = PLACES - 64 * stream.count * self.units.len();
    }

    /// Decodes until one of the streams from `first` on has no place left, and says which.
    fn run<const N: usize>(
        &mut self,
        cursors: &mut [Cursor; N],
        first: usize,
    ) -> Result<usize, Fault> {
        let (data, tables, buffers) = (self.scan.data, self.tables, &mut *self.buffers);
        self.cpu.run(
            #[inline(always)]
            move || {
                let (Buffers { starts, blocks, .. }, padded) = (buffers, data.padded());
                // With all the streams the start is a constant, which spares a register.
                let blocks = &mut blocks[first.min(STREAMS - N) * STRIDE..][..N * STRIDE + 1];
                let out = bytemuck::cast_slice_mut::<Block, i16>(blocks);
                let before = |stream: usize, next: usize| 64 * (stream * STRIDE + 1) + next.min(PLACES) - 1;
                // Its lowest bit is a mark, whose place tells how many bits have been consumed.
                let window_at = |bit: usize| {
                    let word = padded.get(bit / 8..bit / 8 + 8).and_then(<[u8]>::first_chunk);
                    word.map_or(0, |word| u64::from_be_bytes(*word)) << (bit % 8) | 1
                };
                let (mut nexts, mut windows) = (cursors.map(|cursor| cursor.next), [1u64; N]);
                let mut values: [i16; N] = std::array::from_fn(|stream| out[before(stream, nexts[stream])]);
                let done = 'decoding: loop {
                    for (window, cursor) in windows.iter_mut().zip(&mut *cursors) {
                        cursor.bit += window.trailing_zeros() as usize;
                        *window = window_at(cursor.bit);
                    }
                    macro_rules! steps {
                        ($($stream:literal)*) => {$(if $stream < N {
                            let (next, window) = (nexts[$stream], windows[$stream]);
                            let Some(&start) = starts.get(next) else { break 'decoding $stream };
                            let step = &tables.steps.as_flattened()[start as usize + (window >> (64 - LOOKUP_BITS)) as usize];
                            let (room, at) = (64 - next % 64, before($stream, next));
                            out[at] = values[$stream];
                            if usize::from(step.lead_advance) < room {
                                out[at + 1..][..4].copy_from_slice(&step.leading());
                                values[$stream] = step.value(window);
                                (nexts[$stream], windows[$stream]) = (next + room.min(step.advance.into()), window.wrapping_shl(step.bits.into()));
                            } else {
                                std::hint::cold_path();
                                let bit = cursors[$stream].bit + window.trailing_zeros() as usize;
                                let (bits, advance, value) = one_symbol(&tables.codes[start as usize / LOOKUP_SIZE], next % 64 == 0, window_at(bit))?;
                                let (bit, advance) = (bit + usize::from(bits), room.min(advance.into()));
                                values[$stream] = value;
                                (cursors[$stream].bit, nexts[$stream], windows[$stream]) = (bit, next + advance, window_at(bit));
                            }
                        })*};
                    }
                    steps!(0 1 2 3 0 1 2 3 0 1 2 3);
                };
                for (cursor, (next, window)) in cursors.iter_mut().zip(nexts.into_iter().zip(windows)) {
                    *cursor = Cursor { bit: cursor.bit + window.trailing_zeros() as usize, next };
                }
                for (stream, value) in values.into_iter().enumerate() {
                    out[before(stream, nexts[stream])] = value;
                }
                Ok(done)
            },
        )
    }

    /// Turns a stream's blocks into samples. `first` is the row's first MCU that is wanted.
    fn transform(
        &mut self,
        number: usize,
        stream: &mut Stream,
        first: usize,
        painter: &mut Painter<'_>,
    ) {
        let (Self { cpu, units, steps, buffers, .. }, Stream { piece, row, count }) =
            (self, stream);
        let blocks = &mut buffers.blocks[..(number + 1) * STRIDE]
            [(number + 1) * STRIDE - *count * units.len()..];
        cpu.run(
            #[inline(always)]
            || {
                let mut numbers = (0..units.len()).cycle();
                for (block, unit) in blocks.iter_mut().zip(&mut numbers) {
                    let dc = &mut piece.start.dc[units[unit].rank & 3];
                    *dc = dc.wrapping_add(block.0[0]);
                    block.0[0] = *dc;
                }
                let skipped = piece.skipped.min(*count);
                let (unwanted, wanted) = blocks.split_at_mut(skipped * units.len());
                unwanted.fill(Block::ZERO);
                piece.skipped -= skipped;
                cpu.unzigzag(wanted);
                let mut at = 0;
                for row_units in units.chunk_by(|_, next| next.column > 0).take(wanted.len()) {
                    let (Unit { member, row: block_row, .. }, mcu) =
                        (row_units[0], (piece.mcus.start - first, *row));
                    let (out, stride) = painter.block(member.component, mcu, (0, block_row));
                    let blocks = wanted
                        .chunks_exact_mut(units.len())
                        .flat_map(|mcu| &mut mcu[at..][..row_units.len()]);
                    cpu.idct_row(blocks, &steps[member.component & 3], out, stride);
                    at += row_units.len();
                }
                piece.mcus.start += *count - skipped;
            },
        );
    }
}

/// The bits of the symbol and value at the top of `window`, how far on that value lies, and it.
#[inline(never)]
fn one_symbol(table: &Table, is_dc: bool, window: u64) -> Result<(u8, u8, i16), Fault> {
    let step = Step::single(table.code(window)?, is_dc);
    Ok((step.bits, step.advance, step.value(window)))
}
