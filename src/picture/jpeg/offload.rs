//! What a device needs to decode a region of a seekable file.

use super::cache::IndexCache;
use super::excerpt::Excerpt;
use super::fault::damaged;
use super::file::{Jpeg, Scratch};
use super::paint::{Upsampling, covering};
use super::pieces::Indexed;
use super::units::{Unit, units};
use crate::Result;
use crate::picture::layout::{self, Component};
use crate::picture::planes::Rect;
use crate::picture::simd::{Cpu, slot};

impl Jpeg<'_> {
    /// Fills in all that follows from the header.
    pub(in crate::picture) fn describe(&self, region: Rect, out: &mut layout::Jpeg) -> Result<()> {
        let frame = &self.parser.frame;
        let (columns, rows) = covering(frame, region);
        (out.mcus, out.color) = (layout::Box::new(&columns, &rows), self.parser.color() as i32);
        let pair = |(across, down): (usize, usize)| [across as i32, down as i32];
        for (at, Unit { member, column, row, .. }) in units(frame, &self.scan).enumerate() {
            let (number, own) = (member.component, &frame.components()[member.component]);
            (out.units[at], out.unit_count) =
                ((number | column << 2 | row << 4) as u8, at as i32 + 1);
            if (column, row) == (0, 0) {
                let steps = self.parser.steps(number)?;
                out.steps[number] = std::array::from_fn(|at| steps.0[slot(at / 8, at % 8)]);
                out.components[number] = Component {
                    blocks: pair((own.across, own.down)),
                    scale: pair(frame.scale(own)),
                    size: pair(frame.samples(own)),
                    is_smooth: (Upsampling::of(frame, own) == Upsampling::Smooth).into(),
                    first_block: (at * columns.len() * rows.len()) as i32,
                };
            }
        }
        Ok(())
    }

    /// Each component's DC and AC table, with its place in [`layout::Jpeg::tables`].
    pub(in crate::picture) fn huffman_tables(&self) -> impl Iterator<Item = (usize, &[u8])> {
        self.scan.members().iter().flat_map(|member| {
            [(0, member.dc), (1, member.ac)].map(|(class, number)| {
                (
                    2 * member.component + class,
                    self.parser.huffman[class].get(number).copied().unwrap_or_default(),
                )
            })
        })
    }

    /// Leaves the scan in `scratch`, with an index that was made by parsing all of it, so that no
    /// block can fail later. Returns whether that had to be done now.
    pub(in crate::picture) fn find_checked_index(
        &self,
        cpu: Cpu,
        (stored, cache): (&[u8], &IndexCache),
        scratch: &mut Scratch,
    ) -> Result<bool> {
        let (key, (across, down)) = (self.key(), self.parser.frame.mcus());
        let index = &mut scratch.index;
        let is_stored = index.read(stored, key.0, self.scan.members().len()).is_some()
            && index.reaches(across * down);
        if !is_stored {
            cache.get(key, index);
        }
        let is_known = is_stored || index.is_checked;
        if is_known {
            scratch.data.load(cpu, self.parser.rest)?;
        } else {
            self.complete_index(cpu, scratch)?;
            cache.put(key, &scratch.index);
        }
        match scratch.index.reaches(across * down) && u32::try_from(8 * scratch.data.len()).is_ok()
        {
            true => Ok(!is_known),
            false => Err(damaged("its scan is too long for an index")),
        }
    }

    /// After [`find_checked_index`](Self::find_checked_index). Returns the scan's data.
    pub(in crate::picture) fn excerpt<'s>(
        &self,
        mcus: layout::Box,
        Scratch { data, index, .. }: &'s Scratch,
        out: &mut Excerpt,
    ) -> Result<&'s [u8]> {
        let (across, down) = self.parser.frame.mcus();
        let interval_length = data.interval_length(self.parser.restart_interval, across * down)?;
        out.cut(Indexed { data, index, interval_length }, (&self.scan, across), mcus);
        Ok(data.bytes())
    }
}
