//! One file: choosing how to decode it, and with which index.

use twox_hash::XxHash3_64;

use super::bits::ScanData;
use super::cache::{IndexCache, Key};
use super::fault::{damaged, truncated};
use super::header::{END_OF_IMAGE, Parser, Scan};
use super::index::SeekIndex;
use super::interleaved::{self, Interleaver};
use super::multiscan::{Coefficients, scan_mcus};
use super::paint::{Painter, Strip};
use super::pieces::Indexed;
use super::sequential::Walker;
use super::tables::Tables;
use super::units::{Unit, units};
use crate::picture::orientation::Orientation;
use crate::picture::planes::{Planes, Rect};
use crate::picture::simd::{Block, Cpu};
use crate::{Error, ErrorKind, Result};

/// Bytes of scan data to a checkpoint, in a stored index and in one kept in memory.
const STORED_SPACING: usize = 256;
const CACHED_SPACING: usize = 512;

/// Encoders write about ten. Each costs a pass over the picture, however few bytes it has.
const MAX_SCANS: usize = 256;

/// Buffers that one thread keeps from picture to picture.
#[derive(Default)]
pub(crate) struct Scratch {
    pub(super) data: ScanData,
    tables: Box<Tables>,
    units: Vec<Unit>,
    streams: Box<interleaved::Buffers>,
    strips: [Strip; 4],
    coefficients: Coefficients,
    pub(super) index: SeekIndex,
}

impl Scratch {
    pub(in crate::picture) fn capacity(&self) -> usize {
        self.data.capacity() + self.coefficients.capacity()
    }
}

/// A file, read as far as the data of its first scan.
pub(in crate::picture) struct Jpeg<'a> {
    file: &'a [u8],
    pub(super) parser: Parser<'a>,
    pub(super) scan: Scan,
}

impl<'a> Jpeg<'a> {
    pub(in crate::picture) fn open(file: &'a [u8]) -> Result<Self> {
        let mut parser = Parser::new(file);
        let scan = parser.next_scan()?.ok_or_else(|| damaged("it holds no picture"))?;
        Ok(Self { file, parser, scan })
    }

    /// Every block takes a bit at least, so a tiny file cannot claim a vast buffer.
    pub(in crate::picture) fn check_length(&self) -> Result<()> {
        let (across, down) = self.parser.frame.mcus();
        if across * down / 8 > self.parser.rest.len() { Err(truncated()) } else { Ok(()) }
    }

    pub(in crate::picture) fn size(&self) -> (usize, usize) {
        (self.parser.frame.width, self.parser.frame.height)
    }

    pub(in crate::picture) fn orientation(&self) -> Orientation {
        Orientation::from_metadata(self.parser.exif, self.parser.xmp)
    }

    pub(in crate::picture) fn is_seekable(&self) -> bool {
        let frame = &self.parser.frame;
        !frame.progressive && self.scan.members().len() == frame.components().len()
    }

    /// Decodes `region`, seeking by `stored` if that is this file's index, or else by `cache`.
    pub(in crate::picture) fn decode(
        &self,
        cpu: Cpu,
        region: Rect,
        (stored, cache): (&[u8], Option<&IndexCache>),
        scratch: &mut Scratch,
        out: &mut Planes,
    ) -> Result<()> {
        let Scratch { data, tables, units, streams, strips, coefficients, index } = scratch;
        let frame = &self.parser.frame;
        let mut painter = Painter::new(cpu, (frame, self.parser.color()), region, strips, out);
        if !self.is_seekable() {
            coefficients.reset(frame, painter.mcus());
            let steps = self.read_scans(cpu, data, tables, coefficients)?;
            coefficients.paint(cpu, frame, &steps, &mut painter);
            return Ok(());
        }
        let mut steps = [Block::ZERO; 4];
        for member in self.scan.members() {
            steps[member.component] = self.parser.steps(member.component)?;
        }
        let key = if stored.is_empty() && cache.is_none() { (0, 0) } else { self.key() };
        let is_stored = index.read(stored, key.0, frame.components().len()).is_some();
        let cache = cache.filter(|_| !is_stored);
        if let Some(cache) = cache {
            cache.get(key, index);
        }
        let known = index.bytes();
        let interval_length = self.load(cpu, (data, tables, units), index, CACHED_SPACING)?;
        let (scan, (columns, rows), mcus_across) =
            (Indexed { data, index, interval_length }, painter.mcus(), frame.mcus().0);
        if index.reaches((rows.end - 1) * mcus_across + columns.end)
            && u32::try_from(8 * data.len()).is_ok()
        {
            let mut interleaver = Interleaver {
                cpu,
                scan,
                tables,
                units,
                steps: &steps,
                mcus_across,
                buffers: streams,
            };
            return Ok(interleaver.paint(&mut painter)?);
        }
        Walker::new(cpu, (frame, units), tables, (data, interval_length), index)
            .paint(&mut painter, &steps)?;
        if let Some(cache) = cache.filter(|_| index.bytes() > known) {
            cache.put(key, index);
        }
        Ok(())
    }

    /// Parses the whole of a seekable file, and returns its stored index.
    pub(in crate::picture) fn index(&self, cpu: Cpu, scratch: &mut Scratch) -> Result<Vec<u8>> {
        self.complete_index(cpu, scratch)?;
        Ok(scratch.index.to_bytes(self.key().0, self.scan.members().len()))
    }

    pub(super) fn key(&self) -> Key {
        (XxHash3_64::oneshot(self.file), self.file.len())
    }

    pub(super) fn complete_index(&self, cpu: Cpu, scratch: &mut Scratch) -> Result<()> {
        for member in self.scan.members() {
            self.parser.steps(member.component)?;
        }
        let Scratch { data, tables, units, index, .. } = scratch;
        let (across, down) = self.parser.frame.mcus();
        index.clear();
        let interval_length = self.load(cpu, (data, tables, units), index, STORED_SPACING)?;
        Walker::new(cpu, (&self.parser.frame, units), tables, (data, interval_length), index)
            .skip_to(across * down)?;
        index.is_checked = true;
        Ok(())
    }

    /// Loads the only scan, and makes sure that it runs to the picture's end. Returns the MCUs in
    /// a restart interval.
    fn load(
        &self,
        cpu: Cpu,
        (data, tables, mcu): (&mut ScanData, &mut Tables, &mut Vec<Unit>),
        index: &mut SeekIndex,
        spacing: usize,
    ) -> Result<usize> {
        mcu.clear();
        mcu.extend(units(&self.parser.frame, &self.scan));
        prepare_tables(tables, &self.parser, &self.scan)?;
        let after = data.load(cpu, self.parser.rest)?;
        let (across, down) = self.parser.frame.mcus();
        let mcus = across * down;
        let scan_data = (&*data, data.interval_length(self.parser.restart_interval, mcus)?);
        if index.stride == 0 {
            index.stride = mcus.saturating_mul(spacing).div_ceil(data.len().max(1)).min(mcus);
        }
        let layout = (&self.parser.frame, &mcu[..]);
        // A file that has an index has passed this check before.
        if after.get(1) != Some(&END_OF_IMAGE) && index.checkpoints.is_empty() {
            // Either the file was cut or it only lacks its end marker; just parsing can tell.
            // The zeros that pad an unfinished download parse too, but a whole picture ends
            // in the last byte before them.
            let spare_bits = Walker::new(cpu, layout, tables, scan_data, index).skip_to(mcus)?;
            let ends_before_zeros = spare_bits / 8 == data.trailing_zeros();
            if after.len() < 2 && spare_bits >= 32 && !ends_before_zeros {
                return Err(truncated());
            }
        }
        Ok(scan_data.1)
    }

    /// Parses the whole of a file that is not seekable.
    pub(in crate::picture) fn check(&self, cpu: Cpu, scratch: &mut Scratch) -> Result<()> {
        let Scratch { data, tables, coefficients, .. } = scratch;
        let frame = &self.parser.frame;
        coefficients.reset(frame, (0..0, 0..frame.mcus().1));
        self.read_scans(cpu, data, tables, coefficients).map(drop)
    }

    /// Reads every scan into `coefficients`, and returns each component's quantization steps.
    fn read_scans(
        &self,
        cpu: Cpu,
        data: &mut ScanData,
        tables: &mut Tables,
        coefficients: &mut Coefficients,
    ) -> Result<[Block; 4]> {
        let frame = &self.parser.frame;
        let (mut parser, mut scan) = (self.parser.clone(), self.scan);
        let (mut steps, mut begun) = ([Block::ZERO; 4], [false; 4]);
        for _ in 0..MAX_SCANS {
            for member in scan.members() {
                if scan.first == 0 && !std::mem::replace(&mut begun[member.component], true) {
                    steps[member.component] = parser.steps(member.component)?;
                }
            }
            prepare_tables(tables, &parser, &scan)?;
            parser.rest = data.load(cpu, parser.rest)?;
            let (across, down) = scan_mcus(frame, &scan);
            let interval_length = data.interval_length(parser.restart_interval, across * down)?;
            coefficients.read_scan(cpu, (frame, &scan), tables, (data, interval_length))?;
            match parser.next_scan()? {
                Some(next) => scan = next,
                None if begun[..frame.components().len()].contains(&false) => {
                    return Err(truncated());
                }
                None => return Ok(steps),
            }
        }
        Err(Error::new(ErrorKind::Limit, format!("the JPEG has more than {MAX_SCANS} scans")))
    }
}

fn prepare_tables(tables: &mut Tables, parser: &Parser<'_>, scan: &Scan) -> Result<()> {
    for member in scan.members() {
        if scan.first == 0 && !scan.refines {
            tables.prepare(parser, 0, member.dc)?;
        }
        if scan.last > 0 {
            tables.prepare(parser, 1, member.ac)?;
        }
    }
    Ok(())
}
