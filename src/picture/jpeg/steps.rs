//! Tables that decode a sequential block's symbols two at a time, values included.
//!
//! Each lookup must wait for the one before it, so speed is a matter of few lookups.

use super::bits::signed;
use super::huffman::{Code, LOOKUP_BITS, LOOKUP_SIZE, TO_END, advance};

/// Three steps of this length, and the lookup after them, fit in 64 bits.
const MAX_BITS: u8 = (64 - LOOKUP_BITS as u8) / 3;

/// A lead and the zeros before it fit in one store of 64 bits.
const MAX_LEAD_ADVANCE: u8 = 4;

/// What one lookup decodes: a leading coefficient whose value is known already, and a final one
/// whose value ends the step's bits.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub(super) struct Step {
    pub(super) bits: u8,
    /// Zigzag positions from the last coefficient to the final one, and to the leading one. The
    /// lead of a lone symbol is a zero, in a place that holds one already.
    pub(super) advance: u8,
    pub(super) lead_advance: u8,
    /// The bits of the zero coefficients before the lead.
    lead_shift: u8,
    pub(super) lead_value: i16,
    /// The bits of the final value.
    mask: u16,
}

pub(super) type Steps = [Step; LOOKUP_SIZE];

impl Step {
    /// Its lead is past the block's end, which sends a decoder to its one-symbol path.
    pub(super) const SLOW: Self =
        Self { bits: 0, advance: 0, lead_advance: TO_END, lead_shift: 0, lead_value: 0, mask: 0 };

    /// One symbol alone. A DC table's has no run, and never ends a block.
    #[inline(always)]
    pub(super) fn single(Code { length, symbol }: Code, is_dc: bool) -> Self {
        let (size, advance) = (symbol & 15, if is_dc { 1 } else { advance(symbol) });
        Self { bits: length + size, advance, lead_advance: 1, mask: (1 << size) - 1, ..Self::SLOW }
    }

    /// The final value, from the coming bits.
    #[inline(always)]
    pub(super) fn value(&self, window: u64) -> i16 {
        let mask = u32::from(self.mask);
        signed(window.wrapping_shr(u32::from(self.bits).wrapping_neg()) as u32 & mask, mask)
    }

    /// The coming coefficients, with the lead among zeros.
    #[inline(always)]
    pub(super) fn leading(&self) -> [i16; 4] {
        let word = u64::from(self.lead_value as u16).wrapping_shl(self.lead_shift.into());
        bytemuck::cast::<_, [i16; 4]>(word.to_le()).map(i16::from_le)
    }
}

/// A step for each lone symbol.
pub(super) fn singles(codes: &[Code; LOOKUP_SIZE], is_dc: bool, steps: &mut Steps) {
    let mut at = 0;
    while at < LOOKUP_SIZE {
        let (length, step) = (codes[at].length, Step::single(codes[at], is_dc));
        if length == 0 || step.bits > MAX_BITS {
            steps[at] = Step::SLOW;
            at += 1;
            continue;
        }
        let span = LOOKUP_SIZE >> length;
        steps[at..][..span].fill(step);
        at += span;
    }
}

/// A step for two AC symbols wherever a lookup holds both codes, and else for one.
pub(super) fn pairs(codes: &[Code; LOOKUP_SIZE], steps: &mut Steps) {
    singles(codes, false, steps);
    let lone = *steps;
    let mut at = 0;
    while at < LOOKUP_SIZE {
        let lead = lone[at];
        let spare = LOOKUP_BITS.saturating_sub(lead.bits.into());
        if lead.bits == 0 || lead.advance > MAX_LEAD_ADVANCE || spare == 0 {
            at += 1;
            continue;
        }
        let lead_value = lead.value((at as u64) << (64 - LOOKUP_BITS));
        for (following, step) in steps[at..][..1 << spare].iter_mut().enumerate() {
            let next = following << lead.bits & (LOOKUP_SIZE - 1);
            let (last, bits) = (lone[next], lead.bits + lone[next].bits);
            if last.bits > 0 && u32::from(codes[next].length) <= spare && bits <= MAX_BITS {
                *step = Step {
                    bits,
                    advance: lead.advance + last.advance,
                    lead_advance: lead.advance,
                    lead_shift: 16 * (lead.advance - 1),
                    lead_value,
                    mask: last.mask,
                };
            }
        }
        at += 1 << spare;
    }
}
