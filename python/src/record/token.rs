//! MessagePack, a value's start at a time. The crate's own reader is private, and serde's is slower.

use rmp::Marker;

/// What a list's own reader takes.
pub const MAX_DEPTH: usize = 512;

pub enum Token<'a> {
    Null,
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    Array(usize),
    Map(usize),
}

#[inline(always)]
pub fn token<'a>(rest: &mut &'a [u8]) -> Option<Token<'a>> {
    let marker = Marker::from_u8(*rest.split_off_first()?);
    let mut number = |bytes: usize| {
        let digits = rest.split_off(..bytes)?;
        Some(digits.iter().fold(0u64, |number, &digit| number << 8 | u64::from(digit)))
    };
    let len = match marker {
        Marker::FixStr(len) | Marker::FixArray(len) | Marker::FixMap(len) => len.into(),
        Marker::Str8 | Marker::Bin8 | Marker::U8 | Marker::I8 => number(1)?,
        Marker::Str16 | Marker::Bin16 | Marker::Array16 | Marker::Map16 => number(2)?,
        Marker::Str32 | Marker::Bin32 | Marker::Array32 | Marker::Map32 => number(4)?,
        Marker::U16 | Marker::I16 => number(2)?,
        Marker::U32 | Marker::I32 | Marker::F32 => number(4)?,
        Marker::U64 | Marker::I64 | Marker::F64 => number(8)?,
        _ => 0,
    };
    Some(match marker {
        Marker::Null => Token::Null,
        Marker::True | Marker::False => Token::Bool(marker == Marker::True),
        Marker::FixPos(small) => Token::Signed(small.into()),
        Marker::FixNeg(small) => Token::Signed(small.into()),
        Marker::U8 | Marker::U16 | Marker::U32 | Marker::I64 => Token::Signed(len as i64),
        Marker::U64 => Token::Unsigned(len),
        Marker::I8 => Token::Signed((len as i8).into()),
        Marker::I16 => Token::Signed((len as i16).into()),
        Marker::I32 => Token::Signed((len as i32).into()),
        Marker::F32 => Token::Float(f32::from_bits(len as u32).into()),
        Marker::F64 => Token::Float(f64::from_bits(len)),
        Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => {
            Token::Text(rest.split_off(..len as usize)?)
        }
        Marker::Bin8 | Marker::Bin16 | Marker::Bin32 => {
            Token::Bytes(rest.split_off(..len as usize)?)
        }
        Marker::FixArray(_) | Marker::Array16 | Marker::Array32 => Token::Array(len as usize),
        Marker::FixMap(_) | Marker::Map16 | Marker::Map32 => Token::Map(len as usize),
        _ => return None,
    })
}

/// The next value if it is an `f64`, as most of a long list's are.
#[inline(always)]
pub fn float(rest: &mut &[u8]) -> Option<f64> {
    let ([marker, bits @ ..], after) = rest.split_first_chunk::<9>()?;
    (*marker == Marker::F64.to_u8()).then(|| {
        *rest = after;
        f64::from_be_bytes(*bits)
    })
}

/// Passes over a value, unless Python could not be given it.
pub fn skip(rest: &mut &[u8], depth: usize) -> Option<()> {
    let items = match token(rest)? {
        Token::Text(text) => return str::from_utf8(text).ok().map(drop),
        Token::Array(len) => len,
        Token::Map(len) => len.checked_mul(2)?,
        _ => return Some(()),
    };
    let mut item = |_| float(rest).map(drop).or_else(|| skip(rest, depth + 1));
    (depth < MAX_DEPTH).then(|| (0..items).try_for_each(&mut item))?
}
