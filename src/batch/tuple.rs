//! A tuple of collators, each for its part of the samples.
//!
//! The collators run in turn. Whichever reads a row first loads the whole sample and sets the other
//! parts aside. When a later one finds a bad sample, those that had finished hold a part of it, so
//! they run again with its stand-in.

use std::sync::{Mutex, MutexGuard};

use super::assembler::{CollatorKeys, Counts};
use super::collate::Collator;
use super::rows::{Rows, WriteRow};
use super::stage::StageCell;
use crate::dataset::Context;
use crate::sys::lock::Lock;
use crate::{BoxError, KeyedRng, Result};

/// The parts that were set aside, by row.
struct SetAside<Parts>(Vec<Mutex<Parts>>);

impl<Parts: Default> SetAside<Parts> {
    fn new(rows: usize) -> Self {
        Self((0..rows).map(|_| Mutex::default()).collect())
    }

    fn row(&self, row: usize) -> MutexGuard<'_, Parts> {
        self.0[row].locked()
    }
}

/// One collator's output.
struct Collated<Output> {
    output: Output,
    /// The stand-ins that had been tried when it was finished.
    stand_ins: u64,
    bytes: usize,
    rng: KeyedRng,
    counts: Counts,
}

/// Collates part number `part`, unless what was made `before` still holds.
fn collate_part<Whole, Parts: Default + Send, Part, C: Collator<Part>>(
    (collator, part): (&C, u64),
    before: Option<Collated<C::Output>>,
    rows: &mut Rows<'_, Whole>,
    set_aside: &SetAside<Parts>,
    split: fn(Whole) -> Parts,
    take: fn(&mut Parts) -> Option<Part>,
) -> Result<Collated<C::Output>, BoxError> {
    match before {
        Some(collated) if collated.stand_ins == rows.assembler.stand_ins() => return Ok(collated),
        Some(Collated { output, bytes, .. }) => {
            drop(output);
            rows.assembler.ticket().release(bytes);
        }
        None => {}
    }
    let load_whole = rows.load;
    let load = |row, context: &mut Context, stage: &StageCell, write: &mut WriteRow<'_, Part>| {
        if let Some(item) = { take(&mut set_aside.row(row)) } {
            return write(item, context);
        }
        load_whole(row, context, stage, &mut |whole, context| {
            let mut parts = split(whole);
            let item = take(&mut parts);
            *set_aside.row(row) = parts;
            item.map_or(Ok(()), |item| write(item, context))
        })
    };
    // The first part draws what it would alone, and each other from streams of its own.
    let own = |key: crate::rng::Key| key.with(rows.depth).with(part);
    let (keys, rng) = match part {
        0 => (rows.keys, rows.rng.clone()),
        _ => {
            let keys = CollatorKeys { row: own(rows.keys.row), batch: own(rows.keys.batch) };
            (keys, keys.batch.rng())
        }
    };
    let reserved = rows.assembler.ticket().bytes();
    let mut rows =
        Rows { assembler: rows.assembler, load: &load, keys, rng, depth: rows.depth + 1 };
    let outer = std::mem::take(rows.assembler.counts());
    let output = collator.collate(&mut rows)?;
    let counts = std::mem::replace(rows.assembler.counts(), outer);
    let bytes = rows.assembler.ticket().bytes() - reserved;
    Ok(Collated { output, stand_ins: rows.assembler.stand_ins(), bytes, rng: rows.rng, counts })
}

macro_rules! tuples {
    ($(($($collator:ident $item:ident $at:tt),+))+) => {$(
        impl<$($item: Send, $collator: Collator<$item>),+> Collator<($($item,)+)>
            for ($($collator,)+)
        {
            type Output = ($($collator::Output,)+);

            fn collate(&self, rows: &mut Rows<'_, ($($item,)+)>) -> Result<Self::Output, BoxError> {
                let split: fn(($($item,)+)) -> _ = |whole| ($(Some(whole.$at),)+);
                let mut before = ($(None::<Collated<$collator::Output>>,)+);
                loop {
                    let set_aside = SetAside::new(rows.len());
                    let parts = ($(
                        collate_part((&self.$at, $at), before.$at, rows, &set_aside, split, |parts| {
                            parts.$at.take()
                        })?,
                    )+);
                    if parts.0.stand_ins == rows.assembler.stand_ins() {
                        rows.rng = parts.0.rng.clone();
                        $(for (reason, count) in parts.$at.counts {
                            *rows.assembler.counts().entry(reason).or_default() += count;
                        })+
                        return Ok(($(parts.$at.output,)+));
                    }
                    before = ($(Some(parts.$at),)+);
                    rows.assembler.rewind()?;
                }
            }

            fn check(&self) -> Result<()> {
                $(self.$at.check()?;)+
                Ok(())
            }
        }
    )+};
}

tuples! {
    (A I0 0, B I1 1)
    (A I0 0, B I1 1, C I2 2)
    (A I0 0, B I1 1, C I2 2, D I3 3)
    (A I0 0, B I1 1, C I2 2, D I3 3, E I4 4)
    (A I0 0, B I1 1, C I2 2, D I3 3, E I4 4, F I5 5)
}
