//! Shuffles any number of records in bounded memory, by sorting them on random keys.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::ops::{ControlFlow, Range};
use std::path::{Path, PathBuf};

use crate::rng::{Key, Purpose};
use crate::{Error, Result};

const MEMORY: usize = 32 << 20;
/// Records that do not fit are parted by this many bits of their keys, and each pile is taken in turn.
const PILE_BITS: u32 = 7;
const BUFFER: usize = 64 << 10;

type Sink<'a> = dyn FnMut(&[u8], &[u8]) -> Result<ControlFlow<()>> + 'a;

pub(super) struct Shuffle {
    key: Key,
    count: u64,
    sorter: Sorter,
}

impl Shuffle {
    /// What does not fit in memory waits in unnamed files in `folder`.
    pub(super) fn new(seed: u64, folder: PathBuf) -> Self {
        Self {
            key: Key::new(Purpose::Pack, seed),
            count: 0,
            sorter: Sorter::new(folder, MEMORY, 0),
        }
    }

    pub(super) fn push(&mut self, record: &[u8], side: &[u8]) -> Result<()> {
        self.count += 1;
        let pushed = self.sorter.push(self.key.with(self.count).rng().next_u64(), record, side);
        pushed.map_err(|cause| failed(&self.sorter.folder, cause))
    }

    pub(super) fn drain(self, sink: &mut Sink) -> Result<()> {
        self.sorter.drain(sink).map(drop)
    }
}

struct Sorter {
    folder: PathBuf,
    memory: usize,
    /// How many of the keys' top bits are the same in all.
    shared_bits: u32,
    bytes: Vec<u8>,
    /// Each record's key, its bytes with its side data, and where the latter starts.
    held: Vec<(u64, Range<usize>, usize)>,
    piles: Vec<BufWriter<File>>,
}

impl Sorter {
    fn new(folder: PathBuf, memory: usize, shared_bits: u32) -> Self {
        Self { folder, memory, shared_bits, bytes: Vec::new(), held: Vec::new(), piles: Vec::new() }
    }

    fn push(&mut self, key: u64, record: &[u8], side: &[u8]) -> io::Result<()> {
        let is_full = self.bytes.len() + size_of_val(&self.held[..]) > self.memory;
        if is_full && self.shared_bits + PILE_BITS <= u64::BITS {
            let pile =
                |_| Ok(BufWriter::with_capacity(BUFFER, tempfile::tempfile_in(&self.folder)?));
            self.piles = (0..1 << PILE_BITS).map(pile).collect::<io::Result<_>>()?;
            let bytes = std::mem::take(&mut self.bytes);
            for (key, Range { start, end }, side) in std::mem::take(&mut self.held) {
                self.push(key, &bytes[start..side], &bytes[side..end])?;
            }
        }
        if self.piles.is_empty() {
            let start = self.bytes.len();
            [record, side].iter().for_each(|part| self.bytes.extend_from_slice(part));
            self.held.push((key, start..self.bytes.len(), start + record.len()));
            return Ok(());
        }
        let pile = &mut self.piles[(key << self.shared_bits >> (u64::BITS - PILE_BITS)) as usize];
        let head = [key, record.len() as u64, side.len() as u64];
        [bytemuck::bytes_of(&head), record, side].iter().try_for_each(|part| pile.write_all(part))
    }

    fn drain(mut self, sink: &mut Sink) -> Result<ControlFlow<()>> {
        self.held.sort_by_key(|held| held.0);
        for (_, Range { start, end }, side) in self.held {
            if sink(&self.bytes[start..side], &self.bytes[side..end])?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        for pile in self.piles {
            let mut sorter =
                Self::new(self.folder.clone(), self.memory, self.shared_bits + PILE_BITS);
            sorter.take(pile).map_err(|cause| failed(&self.folder, cause))?;
            if sorter.drain(sink)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn take(&mut self, pile: BufWriter<File>) -> io::Result<()> {
        let mut pile = BufReader::with_capacity(BUFFER, pile.into_inner()?);
        pile.rewind()?;
        let (mut head, mut bytes) = ([0u64; 3], Vec::new());
        while !pile.fill_buf()?.is_empty() {
            pile.read_exact(bytemuck::bytes_of_mut(&mut head))?;
            let [key, record, side] = head;
            bytes.resize((record + side) as usize, 0);
            pile.read_exact(&mut bytes)?;
            let (record, side) = bytes.split_at(record as usize);
            self.push(key, record, side)?;
        }
        Ok(())
    }
}

fn failed(folder: &Path, cause: io::Error) -> Error {
    Error::io(format!("cannot shuffle through temporary files in {}", folder.display()), cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_does_not_depend_on_the_memory() {
        let folder = tempfile::tempdir().unwrap();
        let shuffled = |memory| {
            let sorter = Sorter::new(folder.path().into(), memory, 0);
            let (mut shuffle, mut order) =
                (Shuffle { sorter, ..Shuffle::new(7, PathBuf::new()) }, Vec::new());
            for number in 0..3000u32 {
                shuffle.push(&number.to_le_bytes(), &vec![1; number as usize % 5]).unwrap();
            }
            let mut keep = |record: &[u8], side: &[u8]| {
                order.push(u32::from_le_bytes(record.try_into().unwrap()));
                assert_eq!(side.len() as u32, order.last().unwrap() % 5);
                Ok(ControlFlow::Continue(()))
            };
            shuffle.drain(&mut keep).unwrap();
            order
        };
        let mut whole = shuffled(MEMORY);
        // With piles, and with piles of piles.
        assert_eq!([shuffled(10_000), shuffled(1200)], [whole.clone(), whole.clone()]);
        assert!(whole[..100].iter().any(|&number| number > 2000));
        whole.sort_unstable();
        assert!(whole.into_iter().eq(0..3000));
    }
}
