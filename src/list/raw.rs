//! The codec of records that are plain bytes.

use serde::de::value::{Error, SeqDeserializer};
use serde::de::{self, Deserialize, Visitor};
use serde::ser::{self, Impossible, Serialize};

pub(super) fn encode<T: Serialize + ?Sized>(record: &T, out: &mut Vec<u8>) -> Result<(), Error> {
    record.serialize(Encoder { out, in_sequence: false })
}

#[inline]
pub(super) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, Error> {
    T::deserialize(Decoder(bytes))
}

struct Encoder<'a> {
    out: &'a mut Vec<u8>,
    /// Within a sequence only `u8` will do, since the bounds of anything longer would be lost.
    in_sequence: bool,
}

fn not_bytes<T>() -> Result<T, Error> {
    Err(ser::Error::custom(
        "a raw record must be bytes or a string; other types need another codec",
    ))
}

macro_rules! refuse {
    ($($method:ident($($argument:ty),*) -> $output:ty;)*) => {$(
        fn $method(self $(, _: $argument)*) -> Result<$output, Error> {
            not_bytes()
        }
    )*};
}

type Name = &'static str;
type Never = Impossible<(), Error>;

impl ser::Serializer for Encoder<'_> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Never;
    type SerializeTupleVariant = Never;
    type SerializeMap = Never;
    type SerializeStruct = Never;
    type SerializeStructVariant = Never;

    #[inline]
    fn serialize_u8(self, byte: u8) -> Result<(), Error> {
        if !self.in_sequence {
            return not_bytes();
        }
        self.out.push(byte);
        Ok(())
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result<(), Error> {
        self.serialize_seq(None)?.out.extend_from_slice(bytes);
        Ok(())
    }

    fn serialize_str(self, text: &str) -> Result<(), Error> {
        self.serialize_bytes(text.as_bytes())
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Self, Error> {
        if self.in_sequence { not_bytes() } else { Ok(self) }
    }

    fn serialize_tuple(self, _: usize) -> Result<Self, Error> {
        self.serialize_seq(None)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, v: &T) -> Result<(), Error> {
        v.serialize(self)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, _: &T) -> Result<(), Error> {
        not_bytes()
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        _: Name,
        _: &T,
    ) -> Result<(), Error> {
        not_bytes()
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    refuse! {
        serialize_bool(bool) -> (); serialize_char(char) -> ();
        serialize_i8(i8) -> (); serialize_i16(i16) -> (); serialize_i32(i32) -> ();
        serialize_i64(i64) -> (); serialize_u16(u16) -> (); serialize_u32(u32) -> ();
        serialize_u64(u64) -> (); serialize_f32(f32) -> (); serialize_f64(f64) -> ();
        serialize_none() -> (); serialize_unit() -> (); serialize_unit_struct(Name) -> ();
        serialize_unit_variant(Name, u32, Name) -> ();
        serialize_tuple_struct(Name, usize) -> Never;
        serialize_tuple_variant(Name, u32, Name, usize) -> Never;
        serialize_map(Option<usize>) -> Never;
        serialize_struct(Name, usize) -> Never;
        serialize_struct_variant(Name, u32, Name, usize) -> Never;
    }
}

macro_rules! sequence_of_bytes {
    ($($sequence:ident),*) => {$(
        impl ser::$sequence for Encoder<'_> {
            type Ok = ();
            type Error = Error;

            #[inline]
            fn serialize_element<T: Serialize + ?Sized>(&mut self, byte: &T) -> Result<(), Error> {
                byte.serialize(Encoder { out: self.out, in_sequence: true })
            }

            fn end(self) -> Result<(), Error> {
                Ok(())
            }
        }
    )*};
}

sequence_of_bytes!(SerializeSeq, SerializeTuple);

struct Decoder<'a>(&'a [u8]);

impl<'a> de::Deserializer<'a> for Decoder<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_borrowed_bytes(self.0)
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        SeqDeserializer::new(self.0.iter().copied()).deserialize_any(visitor)
    }

    fn deserialize_tuple<V: Visitor<'a>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: Name, v: V) -> Result<V::Value, Error> {
        v.visit_newtype_struct(self)
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct tuple_struct map struct enum identifier ignored_any
    }
}
