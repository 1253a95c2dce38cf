//! Text in any encoding, read as UTF-8.

use std::io::{BufReader, Cursor, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use encoding_rs_rw::DecodingReader;

use crate::import::feed::Feed;
use crate::import::input::{Input, Stream, read_up_to, skipped};
use crate::{Error, ErrorKind, Result};

const BLOCK: u64 = 64 << 10;
/// So many bytes that are not ASCII decide the encoding.
const SAMPLE: usize = 2000;
/// A stream looks no further for them, or it would read each shard twice.
const STREAM_SAMPLE: u64 = 1 << 20;

/// The encoding that the byte-order mark, the settings or the zeros of UTF-16 tell. The detector
/// does not know UTF-16.
fn declared(input: &Input, feed: &Feed) -> Result<Option<&'static Encoding>> {
    let mut head = Vec::new();
    read_up_to(&mut feed.stream(input)?, 512, &mut head)?;
    if head.starts_with(b"\xff\xfe\0\0") || head.starts_with(b"\0\0\xfe\xff") {
        return Err(Error::new(ErrorKind::Unsupported, "it is UTF-32; save it as UTF-8"));
    }
    if let Some((encoding, _)) = Encoding::for_bom(&head) {
        return Ok(Some(encoding));
    }
    if let Some(label) = &feed.settings.encoding {
        let unknown = || Error::config(format!("--encoding: no encoding is named {label:?}"));
        let label = label.to_lowercase().replace("latin-1", "latin1");
        return Encoding::for_label_no_replacement(label.as_bytes()).map(Some).ok_or_else(unknown);
    }
    let zeros = |from| head.iter().skip(from).step_by(2).filter(|&&byte| byte == 0).count();
    let encoding = match (zeros(0), zeros(1)) {
        (0, odd) if odd > head.len() / 4 => UTF_16LE,
        (even, 0) if even > head.len() / 4 => UTF_16BE,
        _ => return Ok(None),
    };
    feed.note(guessed(encoding))?;
    Ok(Some(encoding))
}

/// The declared encoding, or else UTF-8.
pub(super) fn of_json(input: &Input, feed: &Feed) -> Result<&'static Encoding> {
    Ok(declared(input, feed)?.unwrap_or(UTF_8))
}

/// The declared encoding, or else UTF-8 or Windows-1252. A guess at any other must be confirmed.
pub(super) fn of_text(input: &Input, feed: &Feed) -> Result<&'static Encoding> {
    if let Some(encoding) = declared(input, feed)? {
        return Ok(encoding);
    }
    let most = if feed.settings.is_stream { STREAM_SAMPLE } else { u64::MAX };
    let sample = sample(&mut feed.stream(input)?, most);
    // To the detector one bad byte rules UTF-8 out, which would garble all the good lines.
    let (valid, invalid) = sample.utf8_chunks().fold((0, 0), |(valid, invalid), chunk| {
        (
            valid + chunk.valid().chars().filter(|c| !c.is_ascii()).count(),
            invalid + chunk.invalid().len(),
        )
    });
    if valid * 4 >= invalid {
        return Ok(UTF_8);
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&sample, true);
    let guess = |domain| detector.guess(domain, Utf8Detection::Deny);
    // A Western domain settles close calls. Even so `µm` passes for a Chinese character, but other
    // scripts have high bytes side by side.
    if guess(Some(b"fr")) != WINDOWS_1252 && sample.windows(2).any(|pair| pair[0] & pair[1] > 127) {
        let (name, advice) = (guess(None).name(), "name its encoding with --encoding");
        return Err(Error::config(format!("it is not UTF-8, and looks like {name}; {advice}")));
    }
    feed.note(guessed(WINDOWS_1252)).map(|()| WINDOWS_1252)
}

/// The first lines that are not ASCII, within `most` bytes.
fn sample(stream: &mut dyn Read, most: u64) -> Vec<u8> {
    let (mut sample, mut block, mut count) = (Vec::new(), Vec::new(), 0);
    let stream = &mut stream.take(most);
    // A failure here happens again in the real pass, after the records before it.
    while count < SAMPLE && read_up_to(stream, BLOCK, &mut block).unwrap_or(0) > 0 {
        // A character cut at the end of the block waits for the next.
        let whole = block.iter().rposition(u8::is_ascii).map_or(block.len(), |at| at + 1);
        if !block.is_ascii() {
            let lines = block[..whole].split_inclusive(|&byte| byte == b'\n');
            lines.filter(|line| !line.is_ascii()).for_each(|line| sample.extend_from_slice(line));
            count += block[..whole].iter().filter(|byte| !byte.is_ascii()).count();
        }
        block.drain(..whole);
    }
    sample.extend(block.iter().filter(|_| count < SAMPLE && stream.limit() > 0));
    sample
}

fn guessed(encoding: &'static Encoding) -> String {
    format!("it is not UTF-8, and is read as {}; --encoding names another", encoding.name())
}

/// The input as UTF-8 with no byte-order mark, from the feed's offset in that. If it is UTF-8
/// already, it is not checked.
pub(super) fn open(input: &Input, encoding: &'static Encoding, feed: &Feed) -> Result<Stream> {
    let (mut stream, offset) = (feed.stream(input)?, feed.from.offset);
    if encoding != UTF_8 {
        let decoder = encoding.new_decoder_with_bom_removal();
        return skipped(Box::new(DecodingReader::new(BufReader::new(stream), decoder)), offset);
    }
    let mut head = Vec::new();
    read_up_to(&mut stream, 3, &mut head)?;
    if head == "\u{feff}".as_bytes() {
        head.clear();
    }
    match offset {
        0 => Ok(Box::new(Cursor::new(head).chain(stream))),
        _ => feed.stream_from(input, offset.saturating_add(3 - head.len() as u64)),
    }
}

#[inline]
pub(super) fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|error| {
        let byte = bytes[error.valid_up_to()];
        let advice = "if the file is not UTF-8, name its encoding with --encoding";
        Error::data(format!("the byte {byte:#04x} is not UTF-8; {advice}"))
    })
}

pub(super) fn starts_like_json(head: &[u8]) -> bool {
    let first = head.iter().find(|byte| byte.is_ascii_graphic());
    matches!(first, Some(b'{' | b'['))
}
