//! A Huffman table that decodes one symbol at a time.

use super::bits::Bits;
use super::fault::{Fault, damaged};
use crate::Result;

pub(super) const LOOKUP_BITS: u32 = 10;
pub(super) const LOOKUP_SIZE: usize = 1 << LOOKUP_BITS;

/// An advance that ends the block from anywhere.
pub(super) const TO_END: u8 = 64;

/// Zigzag positions from the last coefficient to that of an AC symbol.
#[inline(always)]
pub(super) fn advance(symbol: u8) -> u8 {
    if symbol & 15 == 0 && symbol != 0xf0 { TO_END } else { (symbol >> 4) + 1 }
}

#[derive(Clone, Copy, Default)]
#[repr(align(2))]
pub(super) struct Code {
    /// 0 if the code is longer than a lookup.
    pub(super) length: u8,
    pub(super) symbol: u8,
}

pub(super) struct Table {
    /// The definition that this was built from: 16 counts, then the symbols.
    pub(super) source: Vec<u8>,
    pub(super) short: [Code; LOOKUP_SIZE],
    /// By length: the first code that is too large, as 16 bits, and what turns a code into a place
    /// in `source`.
    limits: [u32; 17],
    offsets: [u32; 17],
}

impl Table {
    pub(super) fn new() -> Self {
        let short = [Code::default(); LOOKUP_SIZE];
        Self { source: Vec::new(), short, limits: [0; 17], offsets: [0; 17] }
    }

    pub(super) fn build(&mut self, source: &[u8]) -> Result<()> {
        self.source.clear();
        let (mut code, mut place, mut filled) = (0u32, 16u32, 0);
        for (length, &count) in (1..=16).zip(source) {
            self.offsets[length] = place.wrapping_sub(code);
            code += u32::from(count);
            if code > 1 << length {
                return Err(damaged("a Huffman table has too many codes"));
            }
            self.limits[length] = code << (16 - length);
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
        let code = self.code(bits.window())?;
        bits.consume(code.length.into());
        Ok(code.symbol)
    }

    /// The code at the top of `window`.
    #[inline(always)]
    pub(super) fn code(&self, window: u64) -> Result<Code, Fault> {
        let code = self.short[(window >> (64 - LOOKUP_BITS)) as usize];
        if code.length > 0 {
            return Ok(code);
        }
        let (next, shortest) = ((window >> 48) as u32, LOOKUP_BITS as usize + 1);
        let length =
            shortest + self.limits[shortest..].iter().filter(|&&limit| next >= limit).count();
        let place = self.offsets.get(length).ok_or(Fault)?.wrapping_add(next >> (16 - length));
        Ok(Code { length: length as u8, symbol: *self.source.get(place as usize).ok_or(Fault)? })
    }

    /// Decodes the difference from the last DC coefficient.
    #[inline(always)]
    pub(super) fn difference(&self, bits: &mut Bits<'_>) -> Result<i16, Fault> {
        let size = self.symbol(bits)?;
        Ok(bits.take_value(u32::from(size & 15)))
    }
}
