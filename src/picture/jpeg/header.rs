//! The marker segments of a JPEG file (ITU-T T.81, annex B).

use super::fault::{damaged, truncated};
use super::standard_tables::{AC_CHROMA, AC_LUMA, DC_CHROMA, DC_LUMA};
use crate::picture::simd::{Block, ZIGZAG};
use crate::{Error, ErrorKind, Result};

pub(super) const END_OF_IMAGE: u8 = 0xd9;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Component {
    id: u8,
    /// Blocks across and down in one MCU.
    pub(super) across: usize,
    pub(super) down: usize,
    quantizer: usize,
}

/// A device's kernels know these by their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Color {
    Grey,
    YCbCr,
    Rgb,
    Cmyk,
    Ycck,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Frame {
    pub(super) width: usize,
    pub(super) height: usize,
    pub(super) progressive: bool,
    components: [Component; 4],
    count: usize,
    /// The most blocks that any component has across and down in one MCU.
    pub(super) across: usize,
    pub(super) down: usize,
}

impl Frame {
    pub(super) fn components(&self) -> &[Component] {
        &self.components[..self.count]
    }

    /// MCUs across and down.
    pub(super) fn mcus(&self) -> (usize, usize) {
        (self.width.div_ceil(8 * self.across), self.height.div_ceil(8 * self.down))
    }

    /// Pixels across and down to one of a component's samples.
    pub(super) fn scale(&self, component: &Component) -> (usize, usize) {
        (self.across / component.across, self.down / component.down)
    }

    /// The width and height of a component, in its own samples.
    pub(super) fn samples(&self, component: &Component) -> (usize, usize) {
        (
            (self.width * component.across).div_ceil(self.across),
            (self.height * component.down).div_ceil(self.down),
        )
    }
}

/// One component of a scan, with the numbers of its Huffman tables.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Member {
    pub(super) component: usize,
    pub(super) dc: usize,
    pub(super) ac: usize,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Scan {
    members: [Member; 4],
    count: usize,
    /// The first and last coefficient of a progressive scan, in zigzag order.
    pub(super) first: usize,
    pub(super) last: usize,
    pub(super) refines: bool,
    pub(super) shift: u32,
}

impl Scan {
    pub(super) fn members(&self) -> &[Member] {
        &self.members[..self.count]
    }
}

/// Reads a file scan by scan, keeping the tables that are in force.
#[derive(Clone)]
pub(super) struct Parser<'a> {
    /// What follows the last segment read.
    pub(super) rest: &'a [u8],
    pub(super) frame: Frame,
    pub(super) exif: Option<&'a [u8]>,
    pub(super) xmp: Option<&'a [u8]>,
    pub(super) restart_interval: usize,
    /// DC tables, then AC tables: 16 counts and the symbols. Empty if not defined.
    pub(super) huffman: [[&'a [u8]; 4]; 2],
    quantizers: [&'a [u8]; 4],
    jfif: bool,
    adobe_transform: Option<u8>,
}

impl<'a> Parser<'a> {
    pub(super) fn new(file: &'a [u8]) -> Self {
        Self {
            rest: file.get(2..).unwrap_or_default(),
            frame: Frame::default(),
            exif: None,
            xmp: None,
            restart_interval: 0,
            // Motion JPEG frames leave the standard tables out.
            huffman: [[DC_LUMA, DC_CHROMA, &[], &[]], [AC_LUMA, AC_CHROMA, &[], &[]]],
            quantizers: [&[]; 4],
            jfif: false,
            adobe_transform: None,
        }
    }

    /// Reads up to the data of the next scan; `None` at the end of the image.
    pub(super) fn next_scan(&mut self) -> Result<Option<Scan>> {
        loop {
            let marker = self.next_marker()?;
            match marker {
                END_OF_IMAGE => return Ok(None),
                0x01 | 0xd0..=0xd8 => continue,
                _ => {}
            }
            let length = self.rest.first_chunk().ok_or_else(truncated)?;
            let length = usize::from(u16::from_be_bytes(*length)).max(2);
            let (segment, rest) = self.rest.split_at_checked(length).ok_or_else(truncated)?;
            let body = &segment[2..];
            self.rest = rest;
            match marker {
                0xc0..=0xc2 => self.read_frame(body, marker == 0xc2)?,
                0xc3 => return Err(unsupported("lossless JPEG")),
                0xc5..=0xc7 => return Err(unsupported("hierarchical JPEG")),
                0xc9..=0xcb | 0xcd..=0xcf => return Err(unsupported("arithmetic-coded JPEG")),
                0xf7 => return Err(unsupported("JPEG-LS")),
                0xc4 => self.read_huffman(body).ok_or_else(|| damaged("a bad Huffman table"))?,
                0xdb => (self.read_quantizers(body))
                    .ok_or_else(|| damaged("a bad quantization table"))?,
                0xda => {
                    return self
                        .read_scan(body)
                        .map(Some)
                        .ok_or_else(|| damaged("a bad scan header"));
                }
                0xdd => {
                    let interval =
                        body.first_chunk().ok_or_else(|| damaged("a bad restart interval"))?;
                    self.restart_interval = u16::from_be_bytes(*interval).into();
                }
                0xe0 => self.jfif |= body.starts_with(b"JFIF\0"),
                0xe1 => {
                    self.exif = self.exif.or(body.strip_prefix(b"Exif\0\0"));
                    self.xmp = self.xmp.or(body.strip_prefix(b"http://ns.adobe.com/xap/1.0/\0"));
                }
                0xee if body.starts_with(b"Adobe") => self.adobe_transform = body.get(11).copied(),
                _ => {}
            }
        }
    }

    /// Passes over any padding or litter before the marker, as other decoders do.
    fn next_marker(&mut self) -> Result<u8> {
        let is_marker = |pair: &[u8]| pair[0] == 0xff && !matches!(pair[1], 0 | 0xff);
        let at = self.rest.windows(2).position(is_marker).ok_or_else(truncated)?;
        let marker = self.rest[at + 1];
        self.rest = &self.rest[at + 2..];
        Ok(marker)
    }

    fn read_frame(&mut self, body: &[u8], progressive: bool) -> Result<()> {
        let bad = || damaged("a bad frame header");
        let (&[precision, h1, h0, w1, w0, count], specs) =
            body.split_first_chunk().ok_or_else(bad)?;
        let mut frame = Frame {
            width: u16::from_be_bytes([w1, w0]).into(),
            height: u16::from_be_bytes([h1, h0]).into(),
            progressive,
            count: count.into(),
            ..Frame::default()
        };
        if self.frame.count != 0 || specs.len() != 3 * frame.count || frame.width == 0 {
            return Err(bad());
        } else if precision != 8 {
            return Err(unsupported(&format!("JPEG with {precision} bits a sample")));
        } else if !matches!(count, 1 | 3 | 4) {
            return Err(unsupported(&format!("JPEG with {count} components")));
        } else if frame.height == 0 {
            return Err(unsupported("JPEG with no height in its header"));
        }
        for (component, &[id, sampling, table]) in
            frame.components.iter_mut().zip(specs.as_chunks().0)
        {
            // A lone component is never interleaved, whatever it declares.
            let (across, down) = if count == 1 { (1, 1) } else { nibbles(sampling) };
            if !(1..=4).contains(&across) || !(1..=4).contains(&down) || table > 3 {
                return Err(bad());
            }
            *component = Component { id, across, down, quantizer: table.into() };
            (frame.across, frame.down) = (frame.across.max(across), frame.down.max(down));
        }
        let divides = |c: &Component| {
            frame.across.is_multiple_of(c.across) && frame.down.is_multiple_of(c.down)
        };
        if !frame.components().iter().all(divides) {
            return Err(unsupported("JPEG with fractional subsampling"));
        }
        self.frame = frame;
        Ok(())
    }

    fn read_huffman(&mut self, mut body: &'a [u8]) -> Option<()> {
        while let Some((&selector, rest)) = body.split_first() {
            let (class, number) = nibbles(selector);
            let symbols: usize = rest.get(..16)?.iter().map(|&count| usize::from(count)).sum();
            (*self.huffman.get_mut(class)?.get_mut(number)?, body) =
                rest.split_at_checked(16 + symbols)?;
        }
        Some(())
    }

    fn read_quantizers(&mut self, mut body: &'a [u8]) -> Option<()> {
        while let Some((&selector, rest)) = body.split_first() {
            let (wide, number) = nibbles(selector);
            (*self.quantizers.get_mut(number)?, body) =
                rest.split_at_checked(if wide == 0 { 64 } else { 128 })?;
        }
        Some(())
    }

    fn read_scan(&self, body: &[u8]) -> Option<Scan> {
        let (&count, rest) = body.split_first()?;
        let (specs, &[first, last, bits]) = rest.split_last_chunk()?;
        let mut scan = Scan { count: count.into(), last: 63, ..Scan::default() };
        if !(1..=4).contains(&count) || specs.len() != 2 * scan.count {
            return None;
        }
        // Some encoders give several components one id, so each is matched only once.
        let mut taken = [false; 4];
        for (member, &[id, tables]) in scan.members.iter_mut().zip(specs.as_chunks().0) {
            let components = self.frame.components();
            let component =
                (0..components.len()).find(|&at| components[at].id == id && !taken[at])?;
            taken[component] = true;
            let (dc, ac) = nibbles(tables);
            *member = Member { component, dc, ac };
        }
        // Sequential files often hold nonsense in the fields that only progressive ones use.
        if self.frame.progressive {
            let (earlier, shift) = nibbles(bits);
            (scan.first, scan.last) = (first.into(), last.into());
            (scan.refines, scan.shift) = (earlier != 0, shift as u32);
            let band_is_valid = if first == 0 { last == 0 } else { first <= last && count == 1 };
            if !band_is_valid || last > 63 || shift > 13 {
                return None;
            }
        }
        Some(scan)
    }

    /// The quantization steps of a component.
    pub(super) fn steps(&self, component: usize) -> Result<Block> {
        let table = self.quantizers[self.frame.components[component].quantizer];
        let mut steps = Block::ZERO;
        for (at, &slot) in ZIGZAG[..64].iter().enumerate() {
            steps.0[usize::from(slot)] = match table.len() {
                64 => table[at].into(),
                128 => i16::from_be_bytes([table[2 * at], table[2 * at + 1]]),
                _ => return Err(damaged("a quantization table is missing")),
            };
        }
        Ok(steps)
    }

    pub(super) fn color(&self) -> Color {
        match (self.frame.components(), self.adobe_transform) {
            ([_], _) => Color::Grey,
            ([_, _, _], _) if self.jfif => Color::YCbCr,
            ([_, _, _], Some(0)) => Color::Rgb,
            ([r, g, b], None) if [r.id, g.id, b.id] == *b"RGB" => Color::Rgb,
            ([_, _, _], _) => Color::YCbCr,
            (_, None | Some(0)) => Color::Cmyk,
            _ => Color::Ycck,
        }
    }
}

pub(super) fn nibbles(byte: u8) -> (usize, usize) {
    (usize::from(byte >> 4), usize::from(byte & 15))
}

fn unsupported(what: &str) -> Error {
    Error::new(ErrorKind::Unsupported, format!("{what} is not supported"))
}
