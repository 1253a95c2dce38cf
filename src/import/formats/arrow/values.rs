//! Arrow's values as MessagePack, in the forms that Parquet's have.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrowPrimitiveType};
use arrow_buffer::ArrowNativeType;
use arrow_schema::{DataType, TimeUnit};

use crate::import::encode;
use crate::import::settings::too_deep;
use crate::{Error, ErrorKind, Result};

/// Appends the value at an index, giving up once the output is longer than the last argument.
pub(super) type Encoder<'a> = Box<dyn Fn(usize, &mut Vec<u8>, usize) + 'a>;

/// `depth` is how many more levels of arrays and maps there may be, of `max_depth` in all.
pub(super) fn encoder(array: &dyn Array, depth: usize, max_depth: usize) -> Result<Encoder<'_>> {
    let present = of_present(array, depth, max_depth)?;
    let Some(nulls) = array.nulls() else { return Ok(present) };
    Ok(Box::new(move |index, out, most| match nulls.is_null(index) {
        true => encode::null(out),
        false => present(index, out, most),
    }))
}

fn plain<'a>(write: impl Fn(usize, &mut Vec<u8>) + 'a) -> Encoder<'a> {
    Box::new(move |index, out, _| write(index, out))
}

fn number<'a, T: ArrowPrimitiveType, N: From<T::Native> + 'a>(
    array: &'a dyn Array,
    write: fn(&mut Vec<u8>, N),
) -> Encoder<'a> {
    let values = array.as_primitive::<T>().values();
    plain(move |index, out| write(out, values[index].into()))
}

fn decimal<T: DecimalType>(array: &dyn Array) -> Encoder<'_> {
    let values = array.as_primitive::<T>();
    plain(move |index, out| encode::text(out, &values.value_as_string(index)))
}

fn span<O: ArrowNativeType>(offsets: &[O], index: usize) -> Range<usize> {
    offsets[index].as_usize()..offsets[index + 1].as_usize()
}

/// An array of one part's values, or a map of two parts'.
fn repeated<'a>(parts: Vec<Encoder<'a>>, span: impl Fn(usize) -> Range<usize> + 'a) -> Encoder<'a> {
    Box::new(move |index, out, most| {
        let span = span(index);
        if parts.len() == 2 {
            encode::map(out, span.len())
        } else {
            encode::array(out, span.len())
        }
        for item in span {
            if out.len() > most {
                break;
            }
            parts.iter().for_each(|part| part(item, out, most));
        }
    })
}

fn of_present<'a>(array: &'a dyn Array, depth: usize, max_depth: usize) -> Result<Encoder<'a>> {
    use DataType as D;
    use TimeUnit::{Microsecond, Millisecond, Nanosecond, Second};
    let inner = |part: &'a dyn Array| {
        encoder(part, depth.checked_sub(1).ok_or_else(|| too_deep(max_depth))?, max_depth)
    };
    macro_rules! signed {
        ($type:ty) => {
            number::<$type, _>(array, encode::signed)
        };
    }
    macro_rules! each {
        ($array:expr, $write:path) => {{
            let values = $array;
            plain(move |index, out| $write(out, values.value(index)))
        }};
    }
    Ok(match array.data_type() {
        D::Null => plain(|_, out| encode::null(out)),
        D::Boolean => each!(array.as_boolean(), encode::bool),
        D::Int8 => signed!(Int8Type),
        D::Int16 => signed!(Int16Type),
        D::Int32 => signed!(Int32Type),
        D::Int64 => signed!(Int64Type),
        D::UInt8 => signed!(UInt8Type),
        D::UInt16 => signed!(UInt16Type),
        D::UInt32 => signed!(UInt32Type),
        D::UInt64 => number::<UInt64Type, _>(array, encode::unsigned),
        D::Float16 => number::<Float16Type, _>(array, encode::f32),
        D::Float32 => number::<Float32Type, _>(array, encode::f32),
        D::Float64 => number::<Float64Type, _>(array, encode::f64),
        D::Decimal32(..) => decimal::<Decimal32Type>(array),
        D::Decimal64(..) => decimal::<Decimal64Type>(array),
        D::Decimal128(..) => decimal::<Decimal128Type>(array),
        D::Decimal256(..) => decimal::<Decimal256Type>(array),
        D::Date32 => signed!(Date32Type),
        D::Date64 => signed!(Date64Type),
        D::Time32(Second) => signed!(Time32SecondType),
        D::Time32(Millisecond) => signed!(Time32MillisecondType),
        D::Time64(Microsecond) => signed!(Time64MicrosecondType),
        D::Time64(Nanosecond) => signed!(Time64NanosecondType),
        D::Timestamp(Second, _) => signed!(TimestampSecondType),
        D::Timestamp(Millisecond, _) => signed!(TimestampMillisecondType),
        D::Timestamp(Microsecond, _) => signed!(TimestampMicrosecondType),
        D::Timestamp(Nanosecond, _) => signed!(TimestampNanosecondType),
        D::Duration(Second) => signed!(DurationSecondType),
        D::Duration(Millisecond) => signed!(DurationMillisecondType),
        D::Duration(Microsecond) => signed!(DurationMicrosecondType),
        D::Duration(Nanosecond) => signed!(DurationNanosecondType),
        D::Utf8 => each!(array.as_string::<i32>(), encode::text),
        D::LargeUtf8 => each!(array.as_string::<i64>(), encode::text),
        D::Utf8View => each!(array.as_string_view(), encode::text),
        D::Binary => each!(array.as_binary::<i32>(), encode::bytes),
        D::LargeBinary => each!(array.as_binary::<i64>(), encode::bytes),
        D::BinaryView => each!(array.as_binary_view(), encode::bytes),
        D::FixedSizeBinary(_) => each!(array.as_fixed_size_binary(), encode::bytes),
        D::List(_) => {
            let list = array.as_list::<i32>();
            repeated(vec![inner(list.values())?], move |index| span(list.offsets(), index))
        }
        D::LargeList(_) => {
            let list = array.as_list::<i64>();
            repeated(vec![inner(list.values())?], move |index| span(list.offsets(), index))
        }
        &D::FixedSizeList(_, len) => {
            let (items, len) = (inner(array.as_fixed_size_list().values())?, len as usize);
            repeated(vec![items], move |index| index * len..(index + 1) * len)
        }
        D::Map(..) => {
            let map = array.as_map();
            repeated(vec![inner(map.keys())?, inner(map.values())?], move |index| {
                span(map.offsets(), index)
            })
        }
        D::Struct(fields) => {
            let named = fields.iter().zip(array.as_struct().columns());
            let column = |name: &'a String, part| {
                Ok((name, inner(part).map_err(|error| error.context(name))?))
            };
            let columns = named
                .map(|(field, part)| column(field.name(), &**part))
                .collect::<Result<Vec<_>>>()?;
            Box::new(move |index, out, most| {
                encode::map(out, columns.len());
                for (name, column) in &columns {
                    encode::text(out, name);
                    column(index, out, most);
                }
            })
        }
        D::Dictionary(..) if array.as_any_dictionary().values().is_empty() => {
            plain(|_, out| encode::null(out))
        }
        D::Dictionary(..) => {
            let dictionary = array.as_any_dictionary();
            let (keys, values) =
                (dictionary.normalized_keys(), encoder(dictionary.values(), depth, max_depth)?);
            Box::new(move |index, out, most| values(keys[index], out, most))
        }
        other => {
            return Err(Error::new(
                ErrorKind::Unsupported,
                format!("the type {other} is not supported"),
            ));
        }
    })
}
