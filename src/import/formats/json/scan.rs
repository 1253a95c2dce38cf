//! Finds where the values of a JSON document start and end, in bounded memory.

use super::transcode;
use crate::import::feed::Feed;
use crate::import::formats::encoding;
use crate::import::input::{Input, Stream, read_up_to};
use crate::import::settings::too_large;
use crate::list::Codec;
use crate::{Error, Result};

pub(crate) struct Scanner {
    stream: Stream,
    block: Vec<u8>,
    at: usize,
    limit: u64,
    /// How many more bytes of the file may be read.
    pub allowance: u64,
    pub line: u64,
}

impl Scanner {
    pub fn open(input: &Input, feed: &Feed) -> Result<Self> {
        let stream = encoding::open(input, encoding::of_json(input, feed)?, feed)?;
        Ok(Self {
            stream,
            block: Vec::new(),
            at: 0,
            limit: feed.settings.max_record_size,
            line: 1,
            allowance: u64::MAX,
        })
    }

    /// Whether there is anything left.
    fn fill(&mut self) -> Result<bool> {
        if self.at == self.block.len() {
            let left = self.allowance.checked_sub(self.block.len() as u64);
            self.allowance = left.ok_or_else(|| self.here(too_large(self.limit)))?;
            self.block.clear();
            self.at = 0;
            read_up_to(&mut self.stream, 64 << 10, &mut self.block).map_err(|e| self.here(e))?;
        }
        Ok(self.at < self.block.len())
    }

    fn here(&self, error: Error) -> Error {
        error.context(format_args!("line {}", self.line))
    }

    /// The next byte that is not white space. The mark that DOS ends a file with counts as space.
    pub fn peek(&mut self) -> Result<Option<u8>> {
        while self.fill()? {
            match self.block[self.at] {
                b'\n' => self.line += 1,
                b' ' | b'\t' | b'\r' | 0x1a => {}
                byte => return Ok(Some(byte)),
            }
            self.at += 1;
        }
        Ok(None)
    }

    fn eat(&mut self, byte: u8) -> Result<bool> {
        let found = self.peek()? == Some(byte);
        self.at += usize::from(found);
        Ok(found)
    }

    pub fn expected(&self, what: &str) -> Error {
        let found = match &self.block[self.at..] {
            [] => "the end of the file".to_owned(),
            rest => format!("`{}`", String::from_utf8_lossy(&rest[..rest.len().min(24)])),
        };
        self.here(Error::data(format!("invalid JSON: expected {what}, found {found}")))
    }

    pub fn end(&mut self) -> Result<()> {
        self.peek()?.map_or(Ok(()), |_| Err(self.expected("the end of the file")))
    }

    /// Calls `item` at the start of each item of the array that comes next.
    pub fn items(&mut self, item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.sequence(*b"[]", item)
    }

    /// Calls `member` with each key of the object that comes next, at the start of its value.
    pub fn members(&mut self, mut member: impl FnMut(&mut Self, &str) -> Result<()>) -> Result<()> {
        self.sequence(*b"{}", |scanner| {
            if scanner.peek()? != Some(b'"') {
                return Err(scanner.expected("a key in double quotes"));
            }
            let (mut json, mut encoded) = (Vec::new(), Vec::new());
            scanner.value(Some(&mut json))?;
            transcode::value(&json, &mut encoded, 0, 1).map_err(|error| scanner.here(error))?;
            if !scanner.eat(b':')? {
                return Err(scanner.expected("`:`"));
            }
            scanner.peek()?;
            member(scanner, Codec::MessagePack.decode(&encoded).unwrap_or_default())
        })
    }

    fn sequence(
        &mut self,
        [open, close]: [u8; 2],
        mut each: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if !self.eat(open)? {
            return Err(self.expected(&format!("`{}`", char::from(open))));
        }
        let mut more = !self.eat(close)?;
        while more {
            self.peek()?;
            each(self)?;
            more = self.eat(b',')?;
            if !more && !self.eat(close)? {
                return Err(self.expected(&format!("`,` or `{}`", char::from(close))));
            }
        }
        Ok(())
    }

    /// Passes one value by matching its brackets, and appends its text, unchecked, to `keep`.
    pub fn value(&mut self, mut keep: Option<&mut Vec<u8>>) -> Result<()> {
        if let None | Some(b',' | b']' | b'}' | b':') = self.peek()? {
            return Err(self.expected("a value"));
        }
        let (first_line, mut size, mut state) = (self.line, 0, Nesting::default());
        while self.fill()? {
            let rest = &self.block[self.at..];
            let end = state.end_in(rest);
            let part = &rest[..end.unwrap_or(rest.len())];
            self.line += memchr::memchr_iter(b'\n', part).count() as u64;
            self.at += part.len();
            if let Some(keep) = &mut keep {
                size += part.len() as u64;
                if size > self.limit {
                    return Err(too_large(self.limit).context(format_args!("line {first_line}")));
                }
                keep.extend_from_slice(part);
            }
            if end.is_some() {
                return Ok(());
            }
        }
        match state.depth == 0 && !state.in_string {
            true => Ok(()),
            false => Err(Error::data(format!(
                "line {first_line}: invalid JSON: the file ends within the value that starts here"
            ))),
        }
    }
}

#[derive(Default)]
struct Nesting {
    depth: u64,
    in_string: bool,
    escaped: bool,
}

impl Nesting {
    /// Where the value ends, if it does within `bytes`.
    fn end_in(&mut self, bytes: &[u8]) -> Option<usize> {
        for (at, &byte) in bytes.iter().enumerate() {
            if self.in_string {
                self.in_string = self.escaped || byte != b'"';
                self.escaped = !self.escaped && byte == b'\\';
                if !self.in_string && self.depth == 0 {
                    return Some(at + 1);
                }
            } else if byte == b'"' {
                self.in_string = true;
            } else if byte | 0x20 == b'{' {
                self.depth += 1;
            } else if self.depth == 0 {
                // A number or a word, which takes at least its first byte.
                if byte | 0x20 == b'}' || matches!(byte, b',' | b' ' | b'\t' | b'\r' | b'\n') {
                    return Some(at);
                }
            } else if byte | 0x20 == b'}' {
                self.depth -= 1;
                if self.depth == 0 {
                    return Some(at + 1);
                }
            }
        }
        None
    }
}
