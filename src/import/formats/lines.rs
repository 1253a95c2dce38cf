//! Files with a record on each line.

use memchr::{memchr, memchr_iter, memrchr};

use super::encoding;
use crate::Result;
use crate::import::chunk::{Chunk, Image};
use crate::import::encode;
use crate::import::feed::{Feed, SeekPoint};
use crate::import::input::{Input, Stream, read_up_to};
use crate::import::settings::too_large;

pub(super) fn read_text(input: &Input, feed: &Feed) -> Result<()> {
    let stream = encoding::open(input, encoding::of_text(input, feed)?, feed)?;
    read(stream, feed, |chunk, number, line| {
        chunk.record(format_args!("line {number}"), Image::None, |out| {
            encode::map(out, 1);
            encode::text(out, "text");
            encode::text(out, encoding::utf8(line)?);
            Ok(())
        });
    })
}

/// Has the workers call `visit` with each line's number and its bytes, less the line end.
pub(super) fn read(
    mut stream: Stream,
    feed: &Feed,
    visit: impl Fn(&mut Chunk, u64, &[u8]) + Copy + Send + 'static,
) -> Result<()> {
    let (limit, job_size) = (feed.settings.max_record_size, feed.settings.job_size());
    // Each line has a byte, so a damaged state cannot make the count overflow.
    let before = feed.from.number.min(feed.from.offset);
    let (mut block, mut number) = (Vec::new(), before.saturating_add(1));
    // Only files of LF give seek points.
    let (mut read, mut line_end) = (feed.from.offset, (feed.from.offset > 0).then_some(b'\n'));
    // Whether the block starts within a line that was too long.
    let mut discarding = false;
    loop {
        let searched = block.len();
        block.reserve(job_size);
        let outcome = read_up_to(&mut stream, job_size as u64, &mut block);
        read = read.saturating_add((block.len() - searched) as u64);
        let end = *line_end.get_or_insert_with(|| line_end_of(&block));
        if discarding {
            let found = memchr(end, &block);
            block.drain(..found.map_or(block.len(), |at| at + 1));
            discarding = found.is_none();
        }
        let whole = match outcome {
            Ok(0) => block.len(),
            _ => memrchr(end, &block[searched..]).map_or(0, |at| searched + at + 1),
        };
        if whole > 0 {
            if end == b'\n' {
                feed.seek_point(SeekPoint {
                    offset: read - block.len() as u64,
                    number: number - 1,
                });
            }
            let rest = block.split_off(whole);
            let (lines, first) = (std::mem::replace(&mut block, rest), number);
            number += memchr_iter(end, &lines).count() as u64;
            feed.job(move |chunk| {
                for (number, line) in (first..).zip(split(&lines, end)) {
                    match line.len() as u64 <= limit {
                        true => visit(chunk, number, line),
                        false => chunk.record(format_args!("line {number}"), Image::None, |_| {
                            Err(too_large(limit))
                        }),
                    }
                }
            })?;
        }
        if outcome.map_err(|error| error.context(format_args!("line {number}")))? == 0 {
            return Ok(());
        }
        if block.len() as u64 > limit + 1 {
            feed.bad(too_large(limit).context(format_args!("line {number}")))?;
            (block, number, discarding) = (Vec::new(), number + 1, true);
        }
    }
}

/// A lone CR ends lines only in a file that starts with no LF, as old Mac programs write them.
fn line_end_of(head: &[u8]) -> u8 {
    let inner = &head[..head.len().saturating_sub(1)];
    if memchr(b'\n', head).is_none() && memchr(b'\r', inner).is_some() { b'\r' } else { b'\n' }
}

fn split(mut lines: &[u8], end: u8) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = memchr(end, lines).unwrap_or(lines.len());
        let line = (!lines.is_empty()).then_some(&lines[..length])?;
        lines = lines.get(length + 1..).unwrap_or_default();
        Some(line.strip_suffix(b"\r").unwrap_or(line))
    })
}
