//! The header of a .npy file, which is a Python dictionary.

use std::io::Read;

use super::dtype::{Dtype, Member};
use super::header::{Header, product, read_exactly};
use crate::{Error, ErrorKind, Result};

const LONGEST: u64 = 1 << 20;
const DEEPEST: usize = 32;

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
    let Some(Literal::Sequence(entries)) = Literal::parse(&mut text.as_str(), 0) else {
        return Err(malformed());
    };
    let entry = |key: &str| {
        let mut pairs = entries.chunks_exact(2);
        let pair = pairs.find(|pair| matches!(&pair[0], Literal::Text(text) if text == key));
        pair.map(|pair| &pair[1]).ok_or_else(malformed)
    };
    let &Literal::Bool(fortran_order) = entry("fortran_order")? else { return Err(malformed()) };
    let (dtype, shape) = (dtype(entry("descr")?)?, shape(entry("shape")?)?);
    Ok(Header { dtype, shape, fortran_order, data_offset: 8 + width + length })
}

fn malformed() -> Error {
    Error::data("its .npy header is malformed")
}

fn shape(literal: &Literal) -> Result<Vec<u64>> {
    let length = |literal: &Literal| match literal {
        Literal::Integer(length) => Ok(*length),
        _ => Err(malformed()),
    };
    match literal {
        Literal::Sequence(lengths) if lengths.len() <= 64 => lengths.iter().map(length).collect(),
        other => Ok(vec![length(other)?]),
    }
}

fn dtype(literal: &Literal) -> Result<Dtype> {
    match literal {
        Literal::Text(code) => Dtype::parse(code),
        Literal::Sequence(members) => {
            Dtype::structured(members.iter().map(member).collect::<Result<_>>()?)
                .ok_or_else(malformed)
        }
        _ => Err(malformed()),
    }
}

/// `(name, type)` or `(name, type, shape)`, where the name may be `(title, name)`.
fn member(literal: &Literal) -> Result<Member> {
    let Literal::Sequence(parts) = literal else { return Err(malformed()) };
    let [name, kind, lengths @ ..] = &parts[..] else { return Err(malformed()) };
    let name = match name {
        Literal::Sequence(titled) => titled.last(),
        plain => Some(plain),
    };
    let Some(Literal::Text(name)) = name else { return Err(malformed()) };
    let count = |lengths| usize::try_from(product(&shape(lengths)?)).map_err(|_| malformed());
    let count = lengths.first().map(count).transpose()?;
    Ok(Member { name: name.clone(), dtype: dtype(kind)?, count })
}

enum Literal {
    Text(String),
    Integer(u64),
    Bool(bool),
    /// A tuple, a list, or a dictionary's keys and values in turn.
    Sequence(Vec<Literal>),
}

impl Literal {
    fn parse(rest: &mut &str, depth: usize) -> Option<Self> {
        *rest = rest.trim_start();
        // Python 2 writes u'name'.
        *rest = rest.strip_prefix('u').unwrap_or(rest);
        let first = rest.chars().next()?;
        if first.is_ascii_alphanumeric() {
            let word;
            (word, *rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric())?);
            return match word {
                "True" | "False" => Some(Self::Bool(word == "True")),
                _ => word.trim_end_matches('L').parse().ok().map(Self::Integer),
            };
        }
        *rest = &rest[first.len_utf8()..];
        let close = match first {
            '\'' | '"' => return text(rest, first).map(Self::Text),
            _ if depth == DEEPEST => return None,
            '(' => ')',
            '[' => ']',
            '{' => '}',
            _ => return None,
        };
        let mut items = Vec::new();
        loop {
            *rest = rest.trim_start();
            if let Some(after) = rest.strip_prefix(close) {
                *rest = after;
                return Some(Self::Sequence(items));
            }
            items.push(Self::parse(rest, depth + 1)?);
            *rest = rest.trim_start();
            *rest = if rest.starts_with(close) { rest } else { rest.strip_prefix([',', ':'])? };
        }
    }
}

fn text(rest: &mut &str, quote: char) -> Option<String> {
    let (mut text, mut chars) = (String::new(), rest.chars());
    loop {
        text.push(match chars.next()? {
            '\\' => match chars.next()? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                kind @ ('x' | 'u' | 'U') => {
                    let digits = 2 << "xuU".find(kind)?;
                    let digits: String = chars.by_ref().take(digits).collect();
                    char::from_u32(u32::from_str_radix(&digits, 16).ok()?)?
                }
                other => other,
            },
            end if end == quote => break,
            other => other,
        });
    }
    *rest = chars.as_str();
    Some(text)
}
