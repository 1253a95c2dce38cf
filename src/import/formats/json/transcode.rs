//! JSON to MessagePack in one pass, with the `NaN` and `Infinity` that Python writes.

use memchr::memchr2;

use crate::import::encode::{self, Open};
use crate::import::formats::encoding;
use crate::import::settings::too_deep;
use crate::{Error, Result};

pub(crate) const LONG_INTEGER: &str = "integers beyond 64 bits are kept as text";

const POWERS_OF_TEN: [f64; 20] = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16,
    1e17, 1e18, 1e19,
];

/// What a person should hear about a value that was read.
#[derive(Default)]
pub(crate) struct Remarks {
    pub long_integer: bool,
}

/// Appends `json`, which is one value, and will lie within `depth` arrays and maps.
pub(crate) fn value(
    json: &[u8],
    out: &mut Vec<u8>,
    depth: usize,
    max_depth: usize,
) -> Result<Remarks> {
    let text = encoding::utf8(json)?;
    let (scratch, remarks) = (String::new(), Remarks::default());
    let mut parser = Parser { text, at: 0, out, max_depth, scratch, remarks };
    parser.value(depth)?;
    parser.skip_space();
    match parser.at == text.len() {
        true => Ok(parser.remarks),
        false => Err(parser.expected("nothing more after the value")),
    }
}

/// Appends `json`, which is one object.
pub(crate) fn object(
    json: &[u8],
    out: &mut Vec<u8>,
    depth: usize,
    max_depth: usize,
) -> Result<Remarks> {
    let remarks = value(json, out, depth, max_depth)?;
    match json.trim_ascii_start().first() {
        Some(b'{') => Ok(remarks),
        _ => Err(Error::data("a record must be a JSON object")),
    }
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    out: &'a mut Vec<u8>,
    max_depth: usize,
    scratch: String,
    remarks: Remarks,
}

impl Parser<'_> {
    /// Zero at the end.
    #[inline]
    fn peek(&self) -> u8 {
        self.text.as_bytes().get(self.at).copied().unwrap_or(0)
    }

    #[inline]
    fn skip_space(&mut self) -> u8 {
        loop {
            match self.peek() {
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return byte,
            }
        }
    }

    #[inline]
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == byte || self.skip_space() == byte;
        self.at += usize::from(found);
        found
    }

    fn eat_word(&mut self, word: &str) -> bool {
        let found = self.text.as_bytes()[self.at..].starts_with(word.as_bytes());
        self.at += if found { word.len() } else { 0 };
        found
    }

    #[cold]
    fn expected(&self, what: &str) -> Error {
        let (before, after) = self.text.split_at(self.text.floor_char_boundary(self.at));
        let found = match after.chars().take(24).collect::<String>() {
            near if near.is_empty() => "the end".to_owned(),
            near => format!("`{near}`"),
        };
        let further = match before.trim_start().matches('\n').count() {
            0 => String::new(),
            lines => format!(" ({lines} lines further on)"),
        };
        Error::data(format!("invalid JSON{further}: expected {what}, found {found}"))
    }

    #[inline(always)]
    fn value(&mut self, depth: usize) -> Result<()> {
        match self.skip_space() {
            b'0'..=b'9' | b'-' => self.number(),
            b'"' => self.string(),
            b'{' | b'[' if depth >= self.max_depth => Err(too_deep(self.max_depth)),
            b'{' => self.object(depth + 1),
            b'[' => self.array(depth + 1),
            _ => self.word(),
        }
    }

    fn word(&mut self) -> Result<()> {
        match () {
            () if self.eat_word("null") => encode::null(self.out),
            () if self.eat_word("true") => encode::bool(self.out, true),
            () if self.eat_word("false") => encode::bool(self.out, false),
            () if self.eat_word("NaN") => encode::f64(self.out, f64::NAN),
            () if self.eat_word("Infinity") => encode::f64(self.out, f64::INFINITY),
            () if self.eat_word("-Infinity") => encode::f64(self.out, f64::NEG_INFINITY),
            () => return Err(self.expected("a value")),
        }
        Ok(())
    }

    fn array(&mut self, depth: usize) -> Result<()> {
        self.at += 1;
        let (open, mut len) = (Open::new(self.out), 0);
        let mut more = !self.eat(b']');
        while more {
            self.value(depth)?;
            len += 1;
            more = self.eat(b',');
            if !more && !self.eat(b']') {
                return Err(self.expected("`,` or `]`"));
            }
        }
        open.close(self.out, encode::array, len);
        Ok(())
    }

    fn object(&mut self, depth: usize) -> Result<()> {
        self.at += 1;
        let (open, mut len) = (Open::new(self.out), 0);
        let mut more = !self.eat(b'}');
        while more {
            if self.skip_space() != b'"' {
                return Err(self.expected("a key in double quotes"));
            }
            self.string()?;
            if !self.eat(b':') {
                return Err(self.expected("`:`"));
            }
            self.value(depth)?;
            len += 1;
            more = self.eat(b',');
            if !more && !self.eat(b'}') {
                return Err(self.expected("`,` or `}`"));
            }
        }
        open.close(self.out, encode::map, len);
        Ok(())
    }

    fn string(&mut self) -> Result<()> {
        self.at += 1;
        self.scratch.clear();
        loop {
            let rest = &self.text[self.at..];
            let Some(length) = memchr2(b'"', b'\\', rest.as_bytes()) else {
                self.at = self.text.len();
                return Err(self.expected("a closing quote"));
            };
            self.at += length + 1;
            let closed = rest.as_bytes()[length] == b'"';
            if closed && self.scratch.is_empty() {
                encode::text(self.out, &rest[..length]);
                return Ok(());
            }
            // Growing by steps would cost more than the parsing.
            self.scratch.reserve(rest.len().min(4096));
            self.scratch.push_str(&rest[..length]);
            if closed {
                encode::text(self.out, &self.scratch);
                return Ok(());
            }
            let escaped = self.escape()?;
            self.scratch.push(escaped);
        }
    }

    fn escape(&mut self) -> Result<char> {
        let escaped = match self.peek() {
            byte @ (b'"' | b'\\' | b'/') => byte.into(),
            b'n' => '\n',
            b't' => '\t',
            b'r' => '\r',
            b'b' => '\u{8}',
            b'f' => '\u{c}',
            b'u' => return self.unicode_escape(),
            _ => return Err(self.expected("an escape after the backslash")),
        };
        self.at += 1;
        Ok(escaped)
    }

    fn unicode_escape(&mut self) -> Result<char> {
        self.at += 1;
        let first = self.code_unit()?;
        let is_pair = (0xd800..0xdc00).contains(&first) && self.eat_word("\\u");
        let second = if is_pair { Some(self.code_unit()?) } else { None };
        let decoded = char::decode_utf16(std::iter::once(first).chain(second)).next();
        decoded.and_then(Result::ok).ok_or_else(|| {
            Error::data(format!("\\u{first:04x} is half of a surrogate pair, and not a character"))
        })
    }

    fn code_unit(&mut self) -> Result<u16> {
        let digits = self.text.get(self.at..self.at + 4).filter(|digits| !digits.starts_with('+'));
        let unit = digits.and_then(|digits| u16::from_str_radix(digits, 16).ok());
        let unit = unit.ok_or_else(|| self.expected("four hexadecimal digits"))?;
        self.at += 4;
        Ok(unit)
    }

    /// Reads digits onto `mantissa`, which wraps past 19 of them, and counts them.
    #[inline(always)]
    fn digits(&mut self, mantissa: &mut u64) -> usize {
        let (bytes, mut count) = (&self.text.as_bytes()[self.at..], 0);
        while let Some(digit @ 0..=9) = bytes.get(count).map(|byte| byte.wrapping_sub(b'0')) {
            *mantissa = mantissa.wrapping_mul(10).wrapping_add(digit.into());
            count += 1;
        }
        self.at += count;
        count
    }

    #[inline(always)]
    fn number(&mut self) -> Result<()> {
        let (start, negative, mut mantissa) = (self.at, self.peek() == b'-', 0);
        self.at += usize::from(negative);
        let leading_zero = self.peek() == b'0';
        let whole = self.digits(&mut mantissa);
        if whole == 0 || (leading_zero && whole > 1) {
            self.at = start;
            return self.word();
        }
        let mut fraction = 0;
        if self.peek() == b'.' {
            self.at += 1;
            fraction = self.digits(&mut mantissa);
            if fraction == 0 {
                return Err(self.expected("a digit"));
            }
        }
        if self.peek() | 0x20 == b'e' || whole + fraction > 18 || mantissa >= 1 << 53 {
            return self.long_number(start);
        }
        if fraction == 0 {
            encode::signed(self.out, if negative { -(mantissa as i64) } else { mantissa as i64 });
        } else {
            // Both are exact, so the one division rounds correctly.
            let value = mantissa as i64 as f64 / POWERS_OF_TEN[fraction];
            encode::f64(self.out, if negative { -value } else { value });
        }
        Ok(())
    }

    #[inline(never)]
    fn long_number(&mut self, start: usize) -> Result<()> {
        if self.peek() | 0x20 == b'e' {
            self.at += 1;
            self.at += usize::from(matches!(self.peek(), b'+' | b'-'));
            self.digits(&mut 0);
        }
        let number = &self.text[start..self.at];
        if number.bytes().any(|byte| matches!(byte, b'.' | b'e' | b'E')) {
            let value = number.parse().map_err(|_| self.expected("a digit"))?;
            encode::f64(self.out, value);
        } else if let Ok(value) = number.parse() {
            encode::unsigned(self.out, value);
        } else if let Ok(value) = number.parse() {
            encode::signed(self.out, value);
        } else {
            self.remarks.long_integer = true;
            encode::text(self.out, number);
        }
        Ok(())
    }
}
