//! An array in Fortran order, read in C order. Its first axis runs fastest, so each slice is
//! spread over the whole file.

use std::fs::File;
use std::io::{self, Cursor, Read};

use super::header::{Header, product, trailing, truncated};
use crate::Result;
use crate::import::input::unreadable;
use crate::sys::memory::read_exact_at;

/// How much is turned at once.
const BLOCK: usize = 16 << 20;

pub(super) struct Transposed {
    file: File,
    offset: u64,
    len: u64,
    /// Of one slice, which is not empty and fits in memory.
    shape: Vec<u64>,
    element: usize,
    next: u64,
    block: Cursor<Vec<u8>>,
}

impl Transposed {
    pub fn new(file: File, offset: u64, header: &Header) -> Result<Self> {
        let size = file.metadata().map_err(unreadable)?.len();
        let expected = header.data_size().saturating_add(offset);
        if size != expected {
            return Err(if size < expected { truncated() } else { trailing() });
        }
        let ((len, shape), element) = (header.rows(), header.dtype.size);
        Ok(Self {
            file,
            offset,
            len,
            shape: shape.to_vec(),
            element,
            next: 0,
            block: Cursor::default(),
        })
    }

    fn turn_block(&mut self) -> io::Result<()> {
        let (elements, element) = (product(&self.shape), self.element);
        let size = elements as usize * element;
        let count = (self.len - self.next).min((BLOCK / size).max(1) as u64) as usize;
        let (mut block, mut run) = (vec![0; count * size], vec![0; count * element]);
        for stored in 0..elements {
            read_exact_at(
                &self.file,
                &mut run,
                self.offset + (stored * self.len + self.next) * element as u64,
            )?;
            let place = self.place_in_c_order(stored) * element;
            for (slice, value) in block.chunks_mut(size).zip(run.chunks(element)) {
                slice[place..place + element].copy_from_slice(value);
            }
        }
        (self.next, self.block) = (self.next + count as u64, Cursor::new(block));
        Ok(())
    }

    fn place_in_c_order(&self, mut stored: u64) -> usize {
        let mut place = 0;
        for length in &self.shape {
            place = place * length + stored % length;
            stored /= length;
        }
        place as usize
    }
}

impl Read for Transposed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.block.position() == self.block.get_ref().len() as u64 && self.next < self.len {
            self.turn_block()?;
        }
        self.block.read(buffer)
    }
}
