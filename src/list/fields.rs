//! The named fields of a MessagePack record, and those that a struct asks for in vain.

use std::any::type_name;

use serde::de::{self, DeserializeOwned, Deserializer, Visitor};

use super::message_pack::{Token, decode, skip, token};
use crate::Error;

/// Each name with its encoded value. What is no map has none.
pub(crate) fn fields(mut record: &[u8]) -> impl Iterator<Item = (&str, &[u8])> {
    let len = if let Ok(Token::Map(len)) = token(&mut record) { len } else { 0 };
    let entries = (0..len).map_while(move |_| Some((value(&mut record)?, value(&mut record)?)));
    entries.filter_map(|(name, value)| Some((decode(name).ok()?, value)))
}

/// A field's encoded value, or an error that lists the record's fields.
pub(crate) fn field<'r>(record: &'r [u8], name: &str) -> crate::Result<&'r [u8]> {
    fields(record).find(|(own, _)| *own == name).map(|(_, value)| value).ok_or_else(|| {
        Error::data(format!("the record has no field `{name}`, but {:?}", field_names(record)))
    })
}

pub(crate) fn field_names(record: &[u8]) -> Vec<&str> {
    fields(record).take(40).map(|(name, _)| name).collect()
}

/// Each encoded item. What is no array has none.
#[cfg(any(feature = "image", feature = "import"))]
pub(crate) fn items(mut array: &[u8]) -> impl Iterator<Item = &[u8]> {
    let len = if let Ok(Token::Array(len)) = token(&mut array) { len } else { 0 };
    (0..len).map_while(move |_| value(&mut array))
}

fn value<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let all = *rest;
    skip(rest).ok().map(|()| &all[..all.len() - rest.len()])
}

/// The fields of a struct that no record has had so far. serde gives such a field its default, so
/// a misspelt `Option` would be `None` for ever.
#[derive(Default)]
pub(crate) struct AbsentFields {
    record_type: &'static str,
    absent: Vec<&'static str>,
    present: Vec<String>,
    records: u64,
}

impl AbsentFields {
    /// Warns of the fields of `T` that none of `records` has. It stops once all have been seen.
    pub(crate) fn search<T: DeserializeOwned>(records: impl Iterator<Item = crate::Bytes>) {
        let mut records = records.peekable();
        if let Some(mut absent) = records.peek().map(|first| Self::of::<T>(first))
            && records.all(|record| absent.observe(&record))
        {
            absent.warn();
        }
    }

    pub(crate) fn of<T: DeserializeOwned>(first: &[u8]) -> Self {
        let (mut declared, mut entries) = (&[][..], first);
        let _ = T::deserialize(FieldNames(&mut declared));
        let Ok(Token::Map(len)) = token(&mut entries) else { return Self::default() };
        // serde lists aliases too, and only calls one a duplicate when it sees both names.
        let is_alias = |name: &str| {
            let mut both = Vec::new();
            let _ = rmp::encode::write_map_len(&mut both, len as u32 + 1);
            both.extend_from_slice(entries);
            let _ = rmp::encode::write_str(&mut both, name);
            let _ = rmp::encode::write_nil(&mut both);
            decode::<T>(&both).is_err_and(|error| error.to_string().contains("duplicate field"))
        };
        let is_absent = |name: &&str| fields(first).all(|(own, _)| own != *name) && !is_alias(name);
        let absent = Vec::from_iter(declared.iter().copied().filter(is_absent));
        // Reading it will fail, and say why.
        if absent.is_empty() || decode::<T>(first).is_err() {
            return Self::default();
        }
        let present = fields(first).take(40).map(|(name, _)| name.to_owned()).collect();
        Self { record_type: type_name::<T>(), absent, present, records: 0 }
    }

    /// Takes a record, and says whether some field is still absent.
    pub(crate) fn observe(&mut self, record: &[u8]) -> bool {
        if !self.absent.is_empty() {
            self.records += 1;
            fields(record).for_each(|(name, _)| self.absent.retain(|absent| *absent != name));
        }
        !self.absent.is_empty()
    }

    pub(crate) fn warn(self) {
        let Self { record_type, absent, present, records } = self;
        if !absent.is_empty() {
            tracing::warn!(
                "{record_type} reads {absent:?}, which none of the {records} records looked at \
                 has; the first has {present:?}"
            );
        }
    }
}

/// Learns a struct's field names, and gives it nothing.
struct FieldNames<'a>(&'a mut &'static [&'static str]);

impl<'de> Deserializer<'de> for FieldNames<'_> {
    type Error = de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("there is no value"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        *self.0 = names;
        self.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}
