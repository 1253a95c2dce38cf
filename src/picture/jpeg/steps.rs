//! Tables that decode a sequential block's symbols two at a time, values included.
//!
//! Each lookup must wait for the one before it, so speed is a matter of few lookups.

use super::huffman::{Code, LOOKUP_BITS, LOOKUP_SIZE, TO_END, advance};

/// Three steps of this length, and the lookup after them, fit in 64 bits.
const MAX_BITS: u8 = (64 - LOOKUP_BITS as u8) / 3;

/// What one lookup decodes: a leading coefficient whose value is known already, and a final one
/// whose value ends the step's bits.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub(super) struct Step {
    pub(super) bits: u8,
    /// 64 less `bits`.
    shift: u8,
    /// Zigzag positions from the next coefficient to the final one, and to the leading one. The
    /// lead of a lone symbol is a zero, in a place that holds one already.
    pub(super) run: u8,
    pub(super) lead_run: u8,
    pub(super) lead_value: i16,
    /// Takes the codes off the step's bits, and gives the rest their sign.
    bias: i16,
}

pub(super) type Steps = [Step; LOOKUP_SIZE];

impl Step {
    /// Its lead is past the block's end, which sends a decoder to its one-symbol path.
    pub(super) const SLOW: Self =
        Self { bits: 0, shift: 0, run: 0, lead_run: TO_END, lead_value: 0, bias: 0 };

    /// The final value, from the coming bits.
    #[inline(always)]
    pub(super) fn value(&self, window: u64) -> i16 {
        (window.wrapping_shr(self.shift.into()) as i16).wrapping_add(self.bias)
    }
}

/// How many bits tell a symbol, and the sign of its value.
fn telling(code: Code) -> u8 {
    code.length + u8::from(code.symbol & 15 > 0)
}

/// A step for each lone symbol. A DC table's have no run, and never end a block.
pub(super) fn singles(codes: &[Code; LOOKUP_SIZE], is_dc: bool, steps: &mut Steps) {
    let mut at = 0;
    while at < LOOKUP_SIZE {
        let code @ Code { length, symbol } = codes[at];
        let (size, known) = (symbol & 15, telling(code));
        if length == 0 || u32::from(known) > LOOKUP_BITS || length + size > MAX_BITS {
            steps[at] = Step::SLOW;
            at += 1;
            continue;
        }
        let is_negative = at >> (LOOKUP_BITS - u32::from(known)) & 1 == 0;
        let offset = (at >> (LOOKUP_BITS - u32::from(length)) << size)
            + usize::from(is_negative) * ((1 << size) - 1);
        let (bits, run) = (length + size, if is_dc { 0 } else { advance(symbol) - 1 });
        let span = LOOKUP_SIZE >> known;
        steps[at..][..span].fill(Step {
            bits,
            shift: 64 - bits,
            run,
            lead_run: 0,
            lead_value: 0,
            bias: (offset as i16).wrapping_neg(),
        });
        at += span;
    }
}

/// A step for two AC symbols wherever a lookup tells both, and else for one.
pub(super) fn pairs(codes: &[Code; LOOKUP_SIZE], steps: &mut Steps) {
    singles(codes, false, steps);
    let lone = *steps;
    let mut at = 0;
    while at < LOOKUP_SIZE {
        let lead = lone[at];
        let spare = LOOKUP_BITS.saturating_sub(lead.bits.into());
        if lead.bits == 0 || lead.run == TO_END - 1 || spare == 0 {
            at += 1;
            continue;
        }
        let prefix = at >> spare;
        let lead_value = (prefix as i16).wrapping_add(lead.bias);
        for (following, step) in steps[at..][..1 << spare].iter_mut().enumerate() {
            let next = following << lead.bits & (LOOKUP_SIZE - 1);
            let (last, bits) = (lone[next], lead.bits + lone[next].bits);
            if last.bits > 0 && u32::from(telling(codes[next])) <= spare && bits <= MAX_BITS {
                let bias = last.bias.wrapping_sub((prefix << last.bits) as i16);
                *step = Step {
                    bits,
                    shift: 64 - bits,
                    run: lead.run + 1 + last.run,
                    lead_run: lead.run,
                    lead_value,
                    bias,
                };
            }
        }
        at += 1 << spare;
    }
}
