//! Measures how deep a schema nests, before the parquet crate builds it by recursion.

use std::io::Read;

use crate::import::input::{Stored, unreadable};
use crate::import::settings::too_deep;
use crate::{Error, Result};

const SCHEMA: i64 = 2;
const NUM_CHILDREN: i64 = 5;
/// Thrift's own structures nest no deeper in a file that is whole.
const DEEPEST_STRUCT: u32 = 64;

pub(super) fn check_depth(file: &Stored, max_depth: usize) -> Result<()> {
    let mut tail = [0; 8];
    let Some(end) = file.size().checked_sub(8) else { return Ok(()) };
    file.at(end).read_exact(&mut tail).map_err(unreadable)?;
    // The crate says what is wrong with any other end.
    let [a, b, c, d, b'P', b'A', b'R', b'1'] = tail else { return Ok(()) };
    let Some(start) = end.checked_sub(u32::from_le_bytes([a, b, c, d]).into()) else {
        return Ok(());
    };
    let mut footer = vec![0; (end - start) as usize];
    file.at(start).read_exact(&mut footer).map_err(unreadable)?;
    match Thrift(&footer).schema_depth() {
        // A list or a map is two groups deep.
        Some(depth) if depth > 2 * max_depth + 1 => Err(too_deep(max_depth)),
        Some(_) => Ok(()),
        None => Err(Error::data("the file is truncated or damaged: its footer cannot be read")),
    }
}

/// Thrift's compact protocol.
struct Thrift<'a>(&'a [u8]);

impl Thrift<'_> {
    /// The schema is a list of its nodes, depth first, each with the number of its children.
    fn schema_depth(&mut self) -> Option<usize> {
        let (mut children_left, mut deepest) = (Vec::<i64>::new(), 0);
        self.fields(|this, id, kind| {
            if id != SCHEMA {
                return this.skip(kind, 0);
            }
            (0..this.list()?.0).try_for_each(|_| {
                while children_left.pop_if(|left| *left == 0).is_some() {}
                children_left.last_mut().into_iter().for_each(|left| *left -= 1);
                this.fields(|this, id, kind| match id {
                    NUM_CHILDREN => this.signed().map(|count| children_left.push(count.max(0))),
                    _ => this.skip(kind, 0),
                })?;
                deepest = deepest.max(children_left.len());
                Some(())
            })
        })?;
        Some(deepest)
    }

    fn take(&mut self, count: u64) -> Option<()> {
        self.0.split_off(..usize::try_from(count).ok()?).map(drop)
    }

    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn unsigned(&mut self) -> Option<u64> {
        let varint = self.0.split_off(..=self.0.iter().take(10).position(|&byte| byte < 0x80)?)?;
        Some(varint.iter().rfold(0, |sum, &byte| sum << 7 | u64::from(byte & 0x7f)))
    }

    fn signed(&mut self) -> Option<i64> {
        self.unsigned().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// A list's length, and the type of its items.
    fn list(&mut self) -> Option<(u64, u8)> {
        let head = self.byte()?;
        Some((if head >> 4 == 15 { self.unsigned()? } else { (head >> 4).into() }, head & 15))
    }

    fn fields(&mut self, mut visit: impl FnMut(&mut Self, i64, u8) -> Option<()>) -> Option<()> {
        let mut id = 0i64;
        while let head @ 1.. = self.byte()? {
            id = if head >> 4 == 0 { self.signed()? } else { id.checked_add((head >> 4).into())? };
            visit(self, id, head & 15)?;
        }
        Some(())
    }

    fn skip(&mut self, kind: u8, depth: u32) -> Option<()> {
        // A boolean is in its field's head, but takes a byte as an item.
        let item = |this: &mut Self, kind: u8| this.skip(kind.max(3), depth + 1);
        match kind {
            _ if depth > DEEPEST_STRUCT => None,
            1 | 2 => Some(()),
            3 => self.take(1),
            4..=6 => self.unsigned().map(drop),
            7 => self.take(8),
            8 => self.unsigned().and_then(|length| self.take(length)),
            9 | 10 => {
                self.list().and_then(|(len, kind)| (0..len).try_for_each(|_| item(self, kind)))
            }
            11 => {
                let len = self.unsigned()?;
                let kinds = if len > 0 { self.byte()? } else { 0 };
                (0..len)
                    .try_for_each(|_| item(self, kinds >> 4).and_then(|()| item(self, kinds & 15)))
            }
            12 => self.fields(|this, _, kind| this.skip(kind, depth + 1)),
            13 => self.take(16),
            _ => None,
        }
    }
}
