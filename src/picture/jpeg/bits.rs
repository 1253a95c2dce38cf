//! The entropy-coded data of a scan, and reading it bit by bit.

use super::fault::{damaged, truncated};
use crate::Result;
use crate::picture::simd::Cpu;

/// Zeros after the data, so that a read of eight bytes may start at its last one.
const PADDING: usize = 8;

/// A scan's data without its stuffed zeros and restart markers.
#[derive(Default)]
pub(super) struct ScanData {
    /// Only ever grows; the data is at its front.
    buffer: Vec<u8>,
    /// Where each restart interval ends. The last entry is the length of the data.
    ends: Vec<usize>,
}

impl ScanData {
    /// Takes the scan at the front of `file`, and returns the rest from the marker that ends it.
    pub(super) fn load<'a>(&mut self, cpu: Cpu, file: &'a [u8]) -> Result<&'a [u8]> {
        if self.buffer.len() < file.len() + PADDING {
            self.buffer.resize(file.len() + PADDING, 0);
        }
        self.ends.clear();
        cpu.run(
            #[inline(always)]
            || self.unstuff(cpu, file),
        )
    }

    #[inline(always)]
    fn unstuff<'a>(&mut self, cpu: Cpu, mut file: &'a [u8]) -> Result<&'a [u8]> {
        let buffer = &mut self.buffer[..];
        let mut len = 0;
        loop {
            let (read, written) = cpu.unstuff(file, &mut buffer[len..]);
            (file, len) = (&file[read..], len + written);
            file = match file {
                [0xff, 0, rest @ ..] => {
                    buffer[len] = 0xff;
                    len += 1;
                    rest
                }
                [0xff, 0xff, ..] => &file[1..],
                [0xff, marker @ 0xd0..=0xd7, rest @ ..] => {
                    if usize::from(marker - 0xd0) != self.ends.len() % 8 {
                        return Err(damaged("its restart markers are out of order"));
                    }
                    self.ends.push(len);
                    rest
                }
                [0xff, ..] | [] => break,
                [byte, rest @ ..] => {
                    buffer[len] = *byte;
                    len += 1;
                    rest
                }
            };
        }
        buffer[len..][..PADDING].fill(0);
        self.ends.push(len);
        Ok(file)
    }

    pub(super) fn len(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.buffer[..self.len()]
    }

    #[inline(always)]
    pub(super) fn padded(&self) -> &[u8] {
        &self.buffer[..self.len() + PADDING]
    }

    pub(super) fn trailing_zeros(&self) -> usize {
        self.bytes().iter().rev().take_while(|&&byte| byte == 0).count()
    }

    pub(super) fn capacity(&self) -> usize {
        self.buffer.len()
    }

    /// Fails unless there are restart intervals enough for `mcus`; returns the MCUs in each.
    pub(super) fn interval_length(&self, declared: usize, mcus: usize) -> Result<usize> {
        let length = if declared == 0 { mcus } else { declared };
        if self.ends.len() < mcus.div_ceil(length) { Err(truncated()) } else { Ok(length) }
    }

    /// The first bit of a restart interval, and the one after its last.
    #[inline(always)]
    pub(super) fn interval(&self, number: usize) -> (usize, usize) {
        let start = number.checked_sub(1).map_or(0, |before| self.ends[before]);
        (8 * start, 8 * self.ends[number])
    }

    #[inline(always)]
    pub(super) fn bits_at(&self, position: usize) -> Bits<'_> {
        let mut bits = Bits { data: self.padded(), next: position / 8, window: 0, count: 0 };
        bits.refill();
        bits.consume(position as u32 % 8);
        bits
    }
}

/// A reader that yields zeros past the end; its user checks [`position`](Self::position).
#[derive(Clone, Copy)]
pub(super) struct Bits<'a> {
    data: &'a [u8],
    next: usize,
    /// The coming bits, from the top down.
    window: u64,
    count: u32,
}

impl Bits<'_> {
    /// After this, 56 bits may be consumed, and all 64 may be looked at.
    #[inline(always)]
    pub(super) fn refill(&mut self) {
        if let Some(word) = self.data.get(self.next..self.next + 8).and_then(<[u8]>::first_chunk) {
            self.window |= u64::from_be_bytes(*word) >> self.count;
        }
        self.next += (63 ^ self.count as usize) >> 3;
        self.count |= 56;
    }

    /// The next `count` bits, from 1 to 32.
    #[inline(always)]
    pub(super) fn peek(&self, count: u32) -> usize {
        (self.window >> (64 - count)) as usize
    }

    #[inline(always)]
    pub(super) fn consume(&mut self, count: u32) {
        self.window <<= count;
        self.count -= count;
    }

    /// The coming bits, from the top down.
    #[inline(always)]
    pub(super) fn window(&self) -> u64 {
        self.window
    }

    /// Consumes and returns up to 31 bits.
    #[inline(always)]
    pub(super) fn take(&mut self, count: u32) -> u32 {
        let taken = self.window.rotate_left(count) as u32 & ((1 << count) - 1);
        self.consume(count);
        taken
    }

    /// Consumes a coefficient of `size` bits.
    #[inline(always)]
    pub(super) fn take_value(&mut self, size: u32) -> i16 {
        signed(self.take(size), (1 << size) - 1)
    }

    #[inline(always)]
    pub(super) fn position(&self) -> usize {
        8 * self.next - self.count as usize
    }
}

/// The coefficient that `raw` codes, `mask` being all ones of its size: a leading zero is a minus.
#[inline(always)]
pub(super) fn signed(raw: u32, mask: u32) -> i16 {
    std::hint::select_unpredictable(2 * raw > mask, raw, raw.wrapping_sub(mask)) as i16
}
