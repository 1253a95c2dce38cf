//! Huffman tables, and the decoding of one sequential block.
//!
//! Each lookup must wait for the one before it, so speed is a matter of few lookups: an AC table
//! resolves two symbols at once wherever both codes lie in the bits looked at, and all else
//! (values, signs, refills) is arithmetic beside that chain.

use super::bits::{Bits, signed};
use super::fault::{Fault, damaged};
use super::header::{Member, Parser, nibbles};
use super::zigzag::ZIGZAG;
use crate::Result;
use crate::picture::simd::Block;

const LOOKUP_BITS: u32 = 10;
const LOOKUP_SIZE: usize = 1 << LOOKUP_BITS;

/// Three steps of this length, and the lookup after them, fit in the reader's 64 bits.
const MAX_STEP_BITS: u32 = (64 - LOOKUP_BITS) / 3;

const LAST: usize = 63;
/// An advance that ends the block from anywhere.
const TO_END: u8 = 64;

/// What one lookup in an AC table decodes: a leading coefficient whose value is known already,
/// and a final symbol whose value is read from the step's last bits.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
struct Step {
    bits: u8,
    /// Zigzag positions from the last coefficient to the final one, and to the leading one.
    advance: u8,
    lead_advance: u8,
    mask: u16,
    lead_value: i16,
}

impl Step {
    /// Sends the decoder to its one-symbol path.
    const SLOW: Self = Self { bits: 0, advance: 0, lead_advance: TO_END, mask: 0, lead_value: 0 };

    fn single(Code { length, symbol }: Code) -> Self {
        let size = symbol & 15;
        if length == 0 || u32::from(length + size) > MAX_STEP_BITS {
            return Self::SLOW;
        }
        // Its lead is a zero, in a place that holds one already.
        let mask = (1 << size) - 1;
        Self { bits: length + size, advance: advance(symbol), lead_advance: 1, mask, lead_value: 0 }
    }
}

#[inline(always)]
fn advance(symbol: u8) -> u8 {
    if symbol & 15 == 0 && symbol != 0xf0 { TO_END } else { (symbol >> 4) + 1 }
}

#[derive(Clone, Copy, Default)]
#[repr(align(2))]
struct Code {
    /// 0 if the code is longer than a lookup.
    length: u8,
    symbol: u8,
}

/// A table that decodes one symbol at a time.
pub(super) struct Table {
    /// The definition that this was built from: 16 counts, then the symbols.
    source: Vec<u8>,
    short: [Code; LOOKUP_SIZE],
    /// By length: the first code that is too large, and what turns a code into a place in `source`.
    limits: [u32; 17],
    offsets: [u32; 17],
}

impl Table {
    fn new() -> Self {
        let short = [Code::default(); LOOKUP_SIZE];
        Self { source: Vec::new(), short, limits: [0; 17], offsets: [0; 17] }
    }

    fn build(&mut self, source: &[u8]) -> Result<()> {
        self.source.clear();
        let (mut code, mut place, mut filled) = (0u32, 16u32, 0);
        for (length, &count) in (1..=16).zip(source) {
            self.offsets[length] = place.wrapping_sub(code);
            code += u32::from(count);
            if code > 1 << length {
                return Err(damaged("a Huffman table has too many codes"));
            }
            self.limits[length] = code;
            if length <= LOOKUP_BITS as usize {
                for &symbol in &source[place as usize..][..count.into()] {
                    let span = LOOKUP_SIZE >> length;
                    self.short[filled..][..span].fill(Code { length: length as u8, symbol });
                    filled += span;
                }
            }
            place += u32::from(count);
            code <<= 1;
        }
        self.short[filled..].fill(Code::default());
        self.source.extend_from_slice(source);
        Ok(())
    }

    /// Refills the reader and consumes a code, which leaves at least 40 bits.
    #[inline(always)]
    pub(super) fn symbol(&self, bits: &mut Bits<'_>) -> Result<u8, Fault> {
        bits.refill();
        let mut code = self.short[bits.peek(LOOKUP_BITS)];
        if code.length == 0 {
            code = self.long_code(bits.peek(16) as u32).ok_or(Fault)?;
        }
        bits.consume(code.length.into());
        Ok(code.symbol)
    }

    #[inline(always)]
    fn long_code(&self, next: u32) -> Option<Code> {
        let length =
            (LOOKUP_BITS as usize + 1..=16).find(|&n| next >> (16 - n) < self.limits[n])?;
        let place = self.offsets[length].wrapping_add(next >> (16 - length));
        Some(Code { length: length as u8, symbol: *self.source.get(place as usize)? })
    }

    /// Decodes the difference from the last DC coefficient.
    #[inline(always)]
    pub(super) fn difference(&self, bits: &mut Bits<'_>) -> Result<i16, Fault> {
        let size = self.symbol(bits)?;
        Ok(bits.take_value(u32::from(size & 15)))
    }
}

/// A table that decodes the AC coefficients of sequential blocks.
pub(super) struct AcTable {
    pub(super) codes: Table,
    steps: [Step; LOOKUP_SIZE],
    has_steps: bool,
}

impl AcTable {
    fn build_steps(&mut self) {
        let short = &self.codes.short;
        let mut at = 0;
        while at < LOOKUP_SIZE {
            let code = short[at];
            let lead = Step::single(code);
            let span = if code.length == 0 { 1 } else { LOOKUP_SIZE >> code.length };
            let steps = &mut self.steps[at..][..span];
            at += span;
            let spare = LOOKUP_BITS.saturating_sub(lead.bits.into());
            if lead.bits == 0 || lead.advance == TO_END || spare == 0 {
                steps.fill(lead);
                continue;
            }
            // What follows the lead is the same for each of its values.
            let (model, others) = steps.split_at_mut(1 << spare);
            let mask = u32::from(lead.mask);
            for (following, step) in model.iter_mut().enumerate() {
                let code = short[following << lead.bits];
                let last = Step::single(code);
                let fits = last.bits != 0
                    && u32::from(code.length) <= spare
                    && u32::from(lead.bits + last.bits) <= MAX_STEP_BITS;
                *step = match fits {
                    true => Step {
                        bits: lead.bits + last.bits,
                        advance: lead.advance + last.advance,
                        lead_advance: lead.advance,
                        mask: last.mask,
                        lead_value: signed(0, mask),
                    },
                    false => lead,
                };
            }
            for (steps, raw) in others.chunks_exact_mut(model.len()).zip(1..) {
                let value = signed(raw, mask);
                for (step, model) in steps.iter_mut().zip(&*model) {
                    *step = Step {
                        lead_value: if model.lead_value == 0 { 0 } else { value },
                        ..*model
                    };
                }
            }
        }
        self.has_steps = true;
    }

    /// Decodes the AC coefficients of a block into `block`, which holds zeros. At most 31 bits
    /// may have been consumed since the last refill.
    #[inline(always)]
    pub(super) fn decode(&self, bits: &mut Bits<'_>, block: &mut Block) -> Result<(), Fault> {
        self.walk(
            bits,
            #[inline(always)]
            |coefficients| {
                let slots = coefficients.map(|(at, value)| (ZIGZAG[at & 255] & 63, value));
                for (slot, value) in slots {
                    block.0[usize::from(slot)] = value;
                }
            },
        )
    }

    /// [`decode`](Self::decode), keeping nothing.
    #[inline(always)]
    pub(super) fn skip(&self, bits: &mut Bits<'_>) -> Result<(), Fault> {
        self.walk(bits, |_| {})
    }

    #[inline(always)]
    fn walk(
        &self,
        bits: &mut Bits<'_>,
        mut store: impl FnMut([(usize, i16); 2]),
    ) -> Result<(), Fault> {
        let mut at = 0;
        // Each lookup comes before the refill and the stores that it does not depend on.
        let mut next = self.steps[bits.peek(LOOKUP_BITS)];
        loop {
            bits.refill();
            for _ in 0..3 {
                let step = next;
                let lead = at + usize::from(step.lead_advance);
                if lead >= LAST {
                    // A long code, or a lead that ends the block and has no AC symbol after it.
                    std::hint::cold_path();
                    let symbol = self.codes.symbol(bits)?;
                    at += usize::from(advance(symbol));
                    store([(at, bits.take_value(nibbles(symbol).1 as u32)); 2]);
                    if at >= LAST {
                        return Ok(());
                    }
                    next = self.steps[bits.peek(LOOKUP_BITS)];
                    break;
                }
                at += usize::from(step.advance);
                let mask = u32::from(step.mask);
                let value = signed(bits.take_masked(step.bits.into(), mask), mask);
                next = self.steps[bits.peek(LOOKUP_BITS)];
                store([(lead, step.lead_value), (at, value)]);
                if at >= LAST {
                    return Ok(());
                }
            }
        }
    }
}

/// The tables in force. Files from one encoder often share theirs, which are then built once.
pub(super) struct Tables {
    pub(super) dc: [Table; 4],
    pub(super) ac: [AcTable; 4],
}

impl Default for Tables {
    fn default() -> Self {
        let steps = [Step::SLOW; LOOKUP_SIZE];
        Self {
            dc: std::array::from_fn(|_| Table::new()),
            ac: std::array::from_fn(|_| AcTable { codes: Table::new(), steps, has_steps: false }),
        }
    }
}

impl Tables {
    pub(super) fn prepare_dc(&mut self, parser: &Parser<'_>, member: &Member) -> Result<()> {
        let source = definition(&parser.huffman[0], member.dc)?;
        let table = &mut self.dc[member.dc];
        if table.source != source {
            if source[16..].iter().any(|&size| size > 15) {
                return Err(damaged("a bad Huffman table"));
            }
            table.build(source)?;
        }
        Ok(())
    }

    pub(super) fn prepare_ac(&mut self, parser: &Parser<'_>, member: &Member) -> Result<()> {
        let source = definition(&parser.huffman[1], member.ac)?;
        let table = &mut self.ac[member.ac];
        if table.codes.source != source {
            table.has_steps = false;
            table.codes.build(source)?;
        }
        if !table.has_steps && !parser.frame.progressive {
            table.build_steps();
        }
        Ok(())
    }
}

fn definition<'a>(tables: &[&'a [u8]; 4], number: usize) -> Result<&'a [u8]> {
    let defined = tables.get(number).copied().filter(|source| !source.is_empty());
    defined.ok_or_else(|| damaged("a Huffman table is missing"))
}
