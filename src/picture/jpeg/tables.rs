//! The Huffman tables in force, and the decoding of one sequential block with them.

use super::bits::Bits;
use super::fault::{Fault, damaged};
use super::header::{Member, Parser, nibbles};
use super::huffman::{LOOKUP_BITS, LOOKUP_SIZE, Table, advance};
use super::steps::{self, Step, Steps};
use crate::Result;
use crate::picture::simd::{Block, ZIGZAG};

const LAST: usize = 63;

/// Files from one encoder often share their tables, which are then built once.
pub(super) struct Tables {
    /// Four for DC, and then four for AC.
    pub(super) codes: [Table; 8],
    pub(super) steps: [Steps; 8],
    has_steps: [bool; 8],
}

impl Default for Tables {
    fn default() -> Self {
        Self {
            codes: std::array::from_fn(|_| Table::new()),
            steps: [[Step::SLOW; LOOKUP_SIZE]; 8],
            has_steps: [false; 8],
        }
    }
}

impl Tables {
    pub(super) fn dc(&self, member: &Member) -> &Table {
        &self.codes[member.dc & 3]
    }

    pub(super) fn ac(&self, member: &Member) -> AcTable<'_> {
        AcTable { codes: &self.codes[4 + (member.ac & 3)], steps: &self.steps[4 + (member.ac & 3)] }
    }

    /// `class` is 0 for DC and 1 for AC.
    pub(super) fn prepare(
        &mut self,
        parser: &Parser<'_>,
        class: usize,
        number: usize,
    ) -> Result<()> {
        let source = parser.huffman[class].get(number).filter(|source| !source.is_empty());
        let (source, at) =
            (source.ok_or_else(|| damaged("a Huffman table is missing"))?, 4 * class + number);
        if self.codes[at].source != *source {
            if class == 0 && source[16..].iter().any(|&size| size > 15) {
                return Err(damaged("a bad Huffman table"));
            }
            self.has_steps[at] = false;
            self.codes[at].build(source)?;
        }
        if !parser.frame.progressive && !std::mem::replace(&mut self.has_steps[at], true) {
            match class {
                0 => steps::singles(&self.codes[at].short, true, &mut self.steps[at]),
                _ => steps::pairs(&self.codes[at].short, &mut self.steps[at]),
            }
        }
        Ok(())
    }
}

/// A table that decodes the AC coefficients of sequential blocks.
#[derive(Clone, Copy)]
pub(super) struct AcTable<'a> {
    pub(super) codes: &'a Table,
    steps: &'a Steps,
}

impl AcTable<'_> {
    /// Decodes the AC coefficients of a block into `block`, which holds zeros. At most 31 bits
    /// may have been consumed since the last refill.
    #[inline(always)]
    pub(super) fn decode(self, bits: &mut Bits<'_>, block: &mut Block) -> Result<(), Fault> {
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
    pub(super) fn skip(self, bits: &mut Bits<'_>) -> Result<(), Fault> {
        self.walk(bits, |_| {})
    }

    #[inline(always)]
    fn walk(
        self,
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
                let value = step.value(bits.window());
                bits.consume(step.bits.into());
                next = self.steps[bits.peek(LOOKUP_BITS)];
                store([(lead, step.lead_value), (at, value)]);
                if at >= LAST {
                    return Ok(());
                }
            }
        }
    }
}
