//! The header of a .npy file, which is a Python dictionary.

use std::io::Read;

use py_literal::Value;

use super::dtype::{Dtype, Member};
use super::header::{Header, product, read_exactly};
use crate::{Error, ErrorKind, Result};

const LONGEST: u64 = 1 << 20;
const DEEPEST: usize = 12;

pub(super) fn header(stream: &mut dyn Read) -> Result<Header> {
    let start = read_exactly(stream, 8)?;
    let Some(&[major, minor]) = start.strip_prefix(b"\x93NUMPY") else {
        return Err(Error::data("it is not a .npy file"));
    };
    let width = match major {
        1 => 2,
        2 | 3 => 4,
        _ => {
            let message = format!(".npy version {major}.{minor} is not supported");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
    };
    let length = read_exactly(stream, width)?.iter().rfold(0, |sum, &b| sum << 8 | u64::from(b));
    if length > LONGEST {
        return Err(malformed());
    }
    let bytes = read_exactly(stream, length)?;
    let text = match major {
        3 => String::from_utf8(bytes).map_err(|_| malformed())?,
        _ => bytes.into_iter().map(char::from).collect(),
    };
    let Ok(Value::Dict(entries)) = for_parser(&text).ok_or_else(malformed)?.parse() else {
        return Err(malformed());
    };
    let entry = |key: &str| {
        let found =
            entries.iter().find(|(name, _)| name.as_string().is_some_and(|name| name == key));
        found.map(|(_, value)| value).ok_or_else(malformed)
    };
    let fortran_order = entry("fortran_order")?.as_boolean().ok_or_else(malformed)?;
    let (dtype, shape) = (dtype(entry("descr")?)?, shape(entry("shape")?)?);
    Ok(Header { dtype, shape, fortran_order, data_offset: 8 + width + length })
}

fn malformed() -> Error {
    Error::data("its .npy header is malformed")
}

/// The header without Python 2's `u'name'` and `2L`, which the parser does not know. `None` if it
/// nests too deep: the parser's time doubles with each level.
fn for_parser(header: &str) -> Option<String> {
    let (mut kept, mut quote, mut is_escaped, mut depth) = (String::new(), None, false, 0usize);
    for c in header.trim().chars() {
        match (quote, c) {
            (Some(open), _) => {
                quote = quote.filter(|_| is_escaped || c != open);
                is_escaped = !is_escaped && c == '\\';
            }
            (None, '\'' | '"') => quote = Some(c),
            (None, '(' | '[' | '{') if depth == DEEPEST => return None,
            (None, '{') if depth > 0 => return None,
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth = depth.checked_sub(1)?,
            (None, 'u') if !kept.ends_with('r') => continue,
            (None, 'L' | '\n') => continue,
            _ => {}
        }
        kept.push(c);
    }
    Some(kept)
}

fn items(value: &Value) -> Option<&[Value]> {
    value.as_tuple().or(value.as_list()).map(Vec::as_slice)
}

fn shape(value: &Value) -> Result<Vec<u64>> {
    let lengths =
        Some(items(value).unwrap_or(std::slice::from_ref(value))).filter(|all| all.len() <= 64);
    let length = |value: &Value| value.as_integer()?.try_into().ok();
    lengths.and_then(|lengths| lengths.iter().map(length).collect()).ok_or_else(malformed)
}

fn dtype(value: &Value) -> Result<Dtype> {
    if let Value::String(code) = value {
        return Dtype::parse(code);
    }
    let members = items(value).ok_or_else(malformed)?.iter().map(member);
    Dtype::structured(members.collect::<Result<_>>()?).ok_or_else(malformed)
}

/// `(name, type)` or `(name, type, shape)`, where the name may be `(title, name)`.
fn member(value: &Value) -> Result<Member> {
    let Some([name, kind, lengths @ ..]) = items(value) else { return Err(malformed()) };
    let name = items(name).map_or(Some(name), <[_]>::last).and_then(Value::as_string);
    let count = |lengths| usize::try_from(product(&shape(lengths)?)).map_err(|_| malformed());
    let count = lengths.first().map(count).transpose()?;
    Ok(Member { name: name.ok_or_else(malformed)?.clone(), dtype: dtype(kind)?, count })
}
