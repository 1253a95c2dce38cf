//! The types of array elements.

use crate::import::encode;
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Dtype {
    kind: Kind,
    /// In bytes, and never zero.
    pub size: usize,
    big_endian: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Kind {
    Bool,
    Signed,
    Unsigned,
    Float,
    Complex,
    Time,
    Unicode,
    /// Padded with zeros at the end.
    ByteString,
    Opaque,
    Struct(Vec<Member>),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Member {
    /// Empty for padding.
    pub name: String,
    pub dtype: Dtype,
    /// The number of elements, if the member is an array.
    pub count: Option<usize>,
}

impl Dtype {
    /// Reads NumPy's notation, such as `<f4`.
    pub fn parse(code: &str) -> Result<Self> {
        let unsupported = |why| Error::new(ErrorKind::Unsupported, why);
        let unknown = || unsupported(format!("the element type {code:?} is not supported"));
        let mut letters = code.trim_start_matches(['<', '>', '|', '=']).chars();
        let letter = letters.next();
        let size: usize = letters.as_str().split('[').next().unwrap_or("").parse().unwrap_or(0);
        let (kind, size) = match (letter, size) {
            (Some('O'), _) => {
                let advice = "save it with a numeric or string dtype";
                return Err(unsupported(format!("it holds pickled Python objects; {advice}")));
            }
            (Some('b'), 1) => (Kind::Bool, size),
            (Some('i'), 1 | 2 | 4 | 8) => (Kind::Signed, size),
            (Some('u'), 1 | 2 | 4 | 8) => (Kind::Unsigned, size),
            (Some('f'), 2 | 4 | 8) => (Kind::Float, size),
            (Some('c'), 8 | 16) => (Kind::Complex, size),
            (Some('M' | 'm'), 8) => (Kind::Time, size),
            (Some('U'), 1..) => (Kind::Unicode, size.checked_mul(4).ok_or_else(unknown)?),
            (Some('S' | 'a'), 1..) => (Kind::ByteString, size),
            (Some('V'), 1..) => (Kind::Opaque, size),
            _ => return Err(unknown()),
        };
        Ok(Self { kind, size, big_endian: code.starts_with('>') })
    }

    pub fn structured(members: Vec<Member>) -> Option<Self> {
        let add = |sum: usize, m: &Member| {
            sum.checked_add(m.dtype.size.checked_mul(m.count.unwrap_or(1))?)
        };
        let size = members.iter().try_fold(0, add).filter(|&size| size > 0)?;
        Some(Self { kind: Kind::Struct(members), size, big_endian: false })
    }

    pub fn is_structured(&self) -> bool {
        matches!(self.kind, Kind::Struct(_))
    }

    /// Appends the elements of `bytes` as an array, giving up once `out` is longer than `most`.
    pub fn encode_all(&self, bytes: &[u8], out: &mut Vec<u8>, most: usize) -> Result<()> {
        encode::array(out, bytes.len() / self.size);
        for element in bytes.chunks_exact(self.size) {
            if out.len() > most {
                break;
            }
            self.encode(element, out, most)?;
        }
        Ok(())
    }

    #[inline]
    pub fn encode(&self, bytes: &[u8], out: &mut Vec<u8>, most: usize) -> Result<()> {
        match &self.kind {
            Kind::Bool => encode::bool(out, bytes[0] != 0),
            Kind::Unsigned => encode::unsigned(out, self.bits(bytes)),
            Kind::Time if self.bits(bytes) == i64::MIN as u64 => encode::null(out),
            Kind::Signed | Kind::Time => {
                let unused = 64 - 8 * bytes.len();
                encode::signed(out, ((self.bits(bytes) << unused) as i64) >> unused);
            }
            Kind::Float => self.encode_float(bytes, out),
            Kind::Complex => {
                encode::array(out, 2);
                bytes.chunks(self.size / 2).for_each(|part| self.encode_float(part, out));
            }
            Kind::Unicode => {
                let text = bytes.chunks(4).map(|unit| char::from_u32(self.bits(unit) as u32));
                let text = text.collect::<Option<String>>();
                let text = text.ok_or_else(|| Error::data("a string is not valid Unicode"))?;
                encode::text(out, text.trim_end_matches('\0'));
            }
            Kind::ByteString => {
                let end = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |at| at + 1);
                encode::bytes(out, &bytes[..end]);
            }
            Kind::Opaque => encode::bytes(out, bytes),
            Kind::Struct(members) => return encode_members(members, bytes, out, most),
        }
        Ok(())
    }

    fn encode_float(&self, bytes: &[u8], out: &mut Vec<u8>) {
        let bits = self.bits(bytes);
        match bytes.len() {
            2 => encode::f32(out, half::f16::from_bits(bits as u16).to_f32()),
            4 => encode::f32(out, f32::from_bits(bits as u32)),
            _ => encode::f64(out, f64::from_bits(bits)),
        }
    }

    #[inline]
    fn bits(&self, bytes: &[u8]) -> u64 {
        let shift_in = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
        if self.big_endian {
            bytes.iter().fold(0, shift_in)
        } else {
            bytes.iter().rfold(0, shift_in)
        }
    }
}

fn encode_members(
    members: &[Member],
    mut bytes: &[u8],
    out: &mut Vec<u8>,
    most: usize,
) -> Result<()> {
    encode::map(out, members.iter().filter(|member| !member.name.is_empty()).count());
    for Member { name, dtype, count } in members {
        let own;
        (own, bytes) = bytes.split_at(dtype.size * count.unwrap_or(1));
        if !name.is_empty() {
            encode::text(out, name);
            match count {
                Some(_) => dtype.encode_all(own, out, most)?,
                None => dtype.encode(own, out, most)?,
            }
        }
    }
    Ok(())
}
