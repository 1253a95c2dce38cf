//! Reads the MessagePack that rmp-serde writes, from a slice.
//!
//! It exists for speed, which `benches/list.rs` compares: a number in an array takes a few
//! instructions, and a key that is the struct's next field is not checked as UTF-8.

use std::fmt;

use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer, SeqDeserializer};
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, Visitor};

/// Keeps a damaged record from overflowing the stack.
const MAX_DEPTH: u32 = 512;

#[inline]
pub(super) fn decode<'a, T: Deserialize<'a>>(mut bytes: &'a [u8]) -> Result<T> {
    let record = T::deserialize(Decoder { rest: &mut bytes, depth: 0 })?;
    if bytes.is_empty() { Ok(record) } else { Err(fault("bytes are left after the value")) }
}

/// One pointer wide, so that results stay in registers.
#[derive(Debug)]
pub(crate) struct Error(Box<Fault>);

#[derive(Debug)]
struct Fault {
    /// The fields that lead to the fault, innermost first.
    fields: Vec<&'static str>,
    message: String,
}

type Result<T> = std::result::Result<T, Error>;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.0.fields.is_empty() {
            let path: Vec<_> = self.0.fields.iter().rev().copied().collect();
            write!(f, "field `{}`: ", path.join("."))?;
        }
        f.write_str(&self.0.message)
    }
}

impl Error {
    /// Whether it is the record itself that lacks a field.
    pub(super) fn is_missing_field(&self) -> bool {
        self.0.fields.is_empty() && self.0.message.starts_with("missing field")
    }
}

impl std::error::Error for Error {}

impl de::Error for Error {
    #[cold]
    fn custom<T: fmt::Display>(message: T) -> Self {
        let mut message = message.to_string();
        // serde quotes the value that did not fit, however long it is.
        if message.len() > 400 {
            let kept =
                message.floor_char_boundary(150)..message.floor_char_boundary(message.len() - 150);
            message.replace_range(kept, "...");
        }
        Self(Box::new(Fault { fields: Vec::new(), message }))
    }
}

#[cold]
fn fault(message: &str) -> Error {
    de::Error::custom(message)
}

/// The start of a value: all of it, but for the items of an array or a map.
pub(crate) enum Token<'a> {
    Null,
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    F32(f32),
    F64(f64),
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    Array(usize),
    Map(usize),
}

#[inline(always)]
fn take<'a>(rest: &mut &'a [u8], count: usize) -> Result<&'a [u8]> {
    rest.split_off(..count).ok_or_else(|| fault("it ends within a value"))
}

#[inline(always)]
fn big_endian<const N: usize>(rest: &mut &[u8]) -> Result<u64> {
    let mut bytes = [0; 8];
    bytes[8 - N..].copy_from_slice(take(rest, N)?);
    Ok(u64::from_be_bytes(bytes))
}

#[inline(always)]
fn sized<'a, const N: usize>(rest: &mut &'a [u8]) -> Result<&'a [u8]> {
    let length = big_endian::<N>(rest)?;
    take(rest, length as usize)
}

#[inline]
pub(crate) fn token<'a>(rest: &mut &'a [u8]) -> Result<Token<'a>> {
    let marker = big_endian::<1>(rest)? as u8;
    Ok(match marker {
        0x00..=0x7f => Token::Unsigned(marker.into()),
        0x80..=0x8f => Token::Map((marker & 0x0f).into()),
        0x90..=0x9f => Token::Array((marker & 0x0f).into()),
        0xa0..=0xbf => Token::Text(take(rest, (marker & 0x1f).into())?),
        0xc0 => Token::Null,
        0xc2 | 0xc3 => Token::Bool(marker == 0xc3),
        0xc4 => Token::Bytes(sized::<1>(rest)?),
        0xc5 => Token::Bytes(sized::<2>(rest)?),
        0xc6 => Token::Bytes(sized::<4>(rest)?),
        0xca => Token::F32(f32::from_bits(big_endian::<4>(rest)? as u32)),
        0xcb => Token::F64(f64::from_bits(big_endian::<8>(rest)?)),
        0xcc => Token::Unsigned(big_endian::<1>(rest)?),
        0xcd => Token::Unsigned(big_endian::<2>(rest)?),
        0xce => Token::Unsigned(big_endian::<4>(rest)?),
        0xcf => Token::Unsigned(big_endian::<8>(rest)?),
        0xd0 => Token::Signed((big_endian::<1>(rest)? as i8).into()),
        0xd1 => Token::Signed((big_endian::<2>(rest)? as i16).into()),
        0xd2 => Token::Signed((big_endian::<4>(rest)? as i32).into()),
        0xd3 => Token::Signed(big_endian::<8>(rest)? as i64),
        0xd9 => Token::Text(sized::<1>(rest)?),
        0xda => Token::Text(sized::<2>(rest)?),
        0xdb => Token::Text(sized::<4>(rest)?),
        0xdc => Token::Array(big_endian::<2>(rest)? as usize),
        0xdd => Token::Array(big_endian::<4>(rest)? as usize),
        0xde => Token::Map(big_endian::<2>(rest)? as usize),
        0xdf => Token::Map(big_endian::<4>(rest)? as usize),
        0xe0..=0xff => Token::Signed((marker as i8).into()),
        0xc1 | 0xc7..=0xc9 | 0xd4..=0xd8 => {
            return Err(fault("it has a reserved or extension type"));
        }
    })
}

/// pandas writes a column of integers as `7.0` once one is missing, and those are still integers.
#[cold]
fn whole_float(bytes: &[u8]) -> Option<(i64, &[u8])> {
    let (bits, rest) = bytes.split_first_chunk()?;
    let value = f64::from_be_bytes(*bits);
    (value.fract() == 0.0 && value.abs() < 1e15).then_some((value as i64, rest))
}

pub(super) fn skip(rest: &mut &[u8]) -> Result<()> {
    let mut left = 1u64;
    while left > 0 {
        let items = match token(rest)? {
            Token::Array(len) => len as u64,
            Token::Map(len) => 2 * len as u64,
            _ => 0,
        };
        left = (left - 1).saturating_add(items);
    }
    Ok(())
}

struct Decoder<'r, 'a> {
    rest: &'r mut &'a [u8],
    depth: u32,
}

impl<'a> Decoder<'_, 'a> {
    #[inline(always)]
    fn visit<V: Visitor<'a>>(self, token: Token<'a>, visitor: V) -> Result<V::Value> {
        match token {
            Token::Null => visitor.visit_unit(),
            Token::Bool(value) => visitor.visit_bool(value),
            Token::Unsigned(value) => visitor.visit_u64(value),
            Token::Signed(value) => visitor.visit_i64(value),
            Token::F32(value) => visitor.visit_f32(value),
            Token::F64(value) => visitor.visit_f64(value),
            Token::Text(bytes) => match str::from_utf8(bytes) {
                Ok(text) => visitor.visit_borrowed_str(text),
                Err(_) => Err(fault("a string is not UTF-8")),
            },
            Token::Bytes(bytes) => visitor.visit_borrowed_bytes(bytes),
            Token::Array(len) => self.items(len, &[], |items| visitor.visit_seq(items)),
            Token::Map(len) => self.items(len, &[], |items| visitor.visit_map(items)),
        }
    }

    #[inline(always)]
    fn items<T>(
        self,
        len: usize,
        fields: &'static [&'static str],
        visit: impl FnOnce(&mut Items<'a>) -> Result<T>,
    ) -> Result<T> {
        if len > self.rest.len() {
            return Err(fault("it ends within an array or a map"));
        } else if self.depth == MAX_DEPTH {
            return Err(fault("it is nested too deeply"));
        }
        let depth = self.depth + 1;
        let mut items = Items { rest: self.rest, left: len, depth, fields, next: 0, key: &[] };
        let value = visit(&mut items)?;
        *self.rest = items.rest;
        match items.left {
            0 => Ok(value),
            left => Err(de::Error::custom(format_args!("{len} items instead of {}", len - left))),
        }
    }

    /// The general path. It works on a copy of the position, which lets a loop of fast paths keep
    /// the position in a register.
    #[inline(always)]
    fn slowly<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        let mut rest = *self.rest;
        let value = Decoder { rest: &mut rest, depth: self.depth }.deserialize_any(visitor);
        *self.rest = rest;
        value
    }

    #[inline(always)]
    fn float<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        if let Some(([0xcb, bits @ ..], rest)) = self.rest.split_first_chunk::<9>() {
            *self.rest = rest;
            visitor.visit_f64(f64::from_be_bytes(*bits))
        } else if let Some(([0xca, bits @ ..], rest)) = self.rest.split_first_chunk::<5>() {
            *self.rest = rest;
            visitor.visit_f32(f32::from_be_bytes(*bits))
        } else {
            self.slowly(visitor)
        }
    }

    #[inline(always)]
    fn integer<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        let (value, rest) = match **self.rest {
            [value @ 0..=0x7f, ref rest @ ..] | [0xcc, value, ref rest @ ..] => {
                (value.into(), rest)
            }
            [0xcd, a, b, ref rest @ ..] => (u16::from_be_bytes([a, b]).into(), rest),
            [0xce, a, b, c, d, ref rest @ ..] => (u32::from_be_bytes([a, b, c, d]).into(), rest),
            [0xcb, ref rest @ ..] if let Some((value, rest)) = whole_float(rest) => {
                *self.rest = rest;
                return visitor.visit_i64(value);
            }
            _ => return self.slowly(visitor),
        };
        *self.rest = rest;
        visitor.visit_u64(value)
    }

    /// rmp-serde writes 128-bit integers as sixteen bytes.
    fn wide(&mut self) -> Option<[u8; 16]> {
        let (bytes, rest) = self.rest.strip_prefix(&[0xc4, 16])?.split_first_chunk()?;
        *self.rest = rest;
        Some(*bytes)
    }
}

macro_rules! forward {
    ($target:ident: $($method:ident)*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
            self.$target(visitor)
        }
    )*};
}

type Name = &'static str;

impl<'a> Deserializer<'a> for Decoder<'_, 'a> {
    type Error = Error;

    #[inline(never)]
    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        let token = token(self.rest)?;
        self.visit(token, visitor)
    }

    forward!(float: deserialize_f32 deserialize_f64);
    forward!(integer: deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);
    forward!(integer: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64);
    forward!(deserialize_any: deserialize_bool deserialize_char deserialize_str deserialize_string);
    forward!(deserialize_any: deserialize_bytes deserialize_byte_buf deserialize_unit);
    forward!(deserialize_any: deserialize_map deserialize_identifier);

    fn deserialize_i128<V: Visitor<'a>>(mut self, visitor: V) -> Result<V::Value> {
        match self.wide() {
            Some(bytes) => visitor.visit_i128(i128::from_be_bytes(bytes)),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_u128<V: Visitor<'a>>(mut self, visitor: V) -> Result<V::Value> {
        match self.wide() {
            Some(bytes) => visitor.visit_u128(u128::from_be_bytes(bytes)),
            None => self.deserialize_any(visitor),
        }
    }

    #[inline]
    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self.rest.strip_prefix(&[0xc0]) {
            Some(rest) => {
                *self.rest = rest;
                visitor.visit_none()
            }
            None => visitor.visit_some(self),
        }
    }

    fn deserialize_unit_struct<V: Visitor<'a>>(self, _: Name, visitor: V) -> Result<V::Value> {
        match token(self.rest)? {
            Token::Array(0) => visitor.visit_unit(),
            other => self.visit(other, visitor),
        }
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: Name, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    #[inline]
    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        let (len, rest) = match **self.rest {
            [marker @ 0x90..=0x9f, ref rest @ ..] => ((marker & 0x0f).into(), rest),
            [0xdc, a, b, ref rest @ ..] => (u16::from_be_bytes([a, b]).into(), rest),
            [0xc4, ..] | [0xc5, ..] | [0xc6, ..] => {
                let bytes = <&[u8]>::deserialize(self)?;
                return SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor);
            }
            _ => return self.deserialize_any(visitor),
        };
        *self.rest = rest;
        self.items(len, &[], |items| visitor.visit_seq(items))
    }

    #[inline]
    fn deserialize_tuple<V: Visitor<'a>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.deserialize_seq(visitor)
    }

    #[inline]
    fn deserialize_tuple_struct<V: Visitor<'a>>(self, _: Name, _: usize, v: V) -> Result<V::Value> {
        self.deserialize_seq(v)
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: Name,
        fields: &'static [Name],
        visitor: V,
    ) -> Result<V::Value> {
        match token(self.rest)? {
            Token::Map(len) => self.items(len, fields, |items| visitor.visit_map(items)),
            Token::Array(len) => self.items(len, &[], |items| visitor.visit_seq(items)),
            _ => Err(de::Error::invalid_type(de::Unexpected::Other("a plain value"), &visitor)),
        }
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: Name,
        _: &'static [Name],
        visitor: V,
    ) -> Result<V::Value> {
        match token(self.rest)? {
            Token::Map(1) => {
                self.items(1, &[], |items| visitor.visit_enum(MapAccessDeserializer::new(items)))
            }
            Token::Text(name) if let Ok(name) = str::from_utf8(name) => {
                visitor.visit_enum(BorrowedStrDeserializer::new(name))
            }
            Token::Unsigned(index) if let Ok(index) = u32::try_from(index) => {
                visitor.visit_enum(de::value::U32Deserializer::new(index))
            }
            other => self.visit(other, visitor),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        skip(self.rest)?;
        visitor.visit_unit()
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

/// The items of an array, or the entries of a map.
struct Items<'a> {
    rest: &'a [u8],
    left: usize,
    depth: u32,
    /// The fields of the struct being read, of which `next` most likely comes next.
    fields: &'static [Name],
    next: usize,
    /// The record from the latest key on.
    key: &'a [u8],
}

impl<'a> Items<'a> {
    #[inline(always)]
    fn decoder(&mut self) -> Decoder<'_, 'a> {
        Decoder { rest: &mut self.rest, depth: self.depth }
    }

    /// The next key, if it is short and names a field from `next` on.
    #[inline(always)]
    fn known_key(&mut self) -> Option<Name> {
        let (marker @ 0xa0..=0xbf, rest) = self.rest.split_first()? else { return None };
        let (key, rest) = rest.split_at_checked((marker & 0x1f).into())?;
        let mut candidates = self.fields.get(self.next..)?.iter();
        self.next += 1 + candidates.position(|field| is_same(field.as_bytes(), key))?;
        self.rest = rest;
        Some(self.fields[self.next - 1])
    }

    #[cold]
    fn name_field(&self, mut error: Error) -> Error {
        if let Ok(Token::Text(key)) = token(&mut { self.key }) {
            error.0.fields.extend(self.fields.iter().find(|field| field.as_bytes() == key));
        }
        error
    }
}

/// `==` for keys, without the call to `memcmp` that would cost more than a key of usual length.
#[inline(always)]
fn is_same(a: &[u8], b: &[u8]) -> bool {
    fn ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
    }
    a.len() == b.len()
        && match a.len() {
            2..4 => ends::<2>(a, b),
            4..8 => ends::<4>(a, b),
            8..=16 => ends::<8>(a, b),
            _ => a == b,
        }
}

impl<'a> de::SeqAccess<'a> for Items<'a> {
    type Error = Error;

    #[inline(always)]
    fn next_element_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        seed.deserialize(self.decoder()).map(Some)
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        Some(self.left)
    }
}

impl<'a> de::MapAccess<'a> for Items<'a> {
    type Error = Error;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        (self.left, self.key) = (left, self.rest);
        match self.known_key() {
            Some(field) => seed.deserialize(BorrowedStrDeserializer::new(field)).map(Some),
            None => seed.deserialize(self.decoder()).map(Some),
        }
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(self.decoder()).map_err(|error| self.name_field(error))
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        Some(self.left)
    }
}
