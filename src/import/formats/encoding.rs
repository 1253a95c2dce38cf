//! Text in any encoding, read as UTF-8.

use std::io::{self, Cursor, Read};

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use crate::import::feed::Feed;
use crate::import::input::{Input, Stream, read_up_to};
use crate::{Error, ErrorKind, Result};

const BLOCK: u64 = 64 << 10;

/// The encoding that the byte-order mark, the settings or the zeros of UTF-16 tell.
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

/// The declared encoding, or else UTF-8, or Windows-1252 if most of what is not ASCII is not UTF-8
/// either. Damaged UTF-8 stays UTF-8, so that its bad lines are named instead of garbled.
pub(super) fn of_text(input: &Input, feed: &Feed) -> Result<&'static Encoding> {
    if let Some(encoding) = declared(input, feed)? {
        return Ok(encoding);
    }
    let (mut stream, mut block) = (feed.stream(input)?, Vec::new());
    let (mut valid, mut invalid, mut in_runs) = (0, 0, 0);
    // A failure here happens again in the real pass, after the records before it.
    while valid + invalid < 1000 && read_up_to(&mut stream, BLOCK, &mut block).unwrap_or(0) > 0 {
        if !block.is_ascii() {
            // A character cut at the end of the block waits for the next.
            let whole = block.iter().rposition(u8::is_ascii).map_or(block.len(), |at| at + 1);
            for chunk in block[..whole].utf8_chunks() {
                valid += chunk.valid().bytes().filter(|&byte| byte >= 0xc0).count();
                invalid += chunk.invalid().len();
            }
            in_runs += block[..whole].windows(3).filter(|w| w.iter().all(|&b| b > 127)).count();
            block.drain(..whole);
        } else {
            block.clear();
        }
    }
    invalid += usize::from(str::from_utf8(&block).is_err_and(|e| e.error_len().is_some()));
    if invalid == 0 || valid * 4 >= invalid {
        return Ok(UTF_8);
    }
    // Western words have an accent here and there; other scripts are all high bytes.
    if in_runs * 4 > invalid && invalid > 8 {
        return Err(Error::config(
            "it is neither UTF-8 nor like Windows-1252; name its encoding with --encoding, \
             such as windows-1251, gbk or shift_jis",
        ));
    }
    feed.note(guessed(WINDOWS_1252))?;
    Ok(WINDOWS_1252)
}

fn guessed(encoding: &'static Encoding) -> String {
    format!("it is not UTF-8, and is read as {}; --encoding names another", encoding.name())
}

/// The input as UTF-8 with no byte-order mark. If it is UTF-8 already, it is not checked.
pub(super) fn open(input: &Input, encoding: &'static Encoding, feed: &Feed) -> Result<Stream> {
    let mut stream = feed.stream(input)?;
    if encoding != UTF_8 {
        let decoder = encoding.new_decoder_with_bom_removal();
        let output = Cursor::default();
        return Ok(Box::new(Transcoder { stream, decoder, output, state: State::Reading }));
    }
    let mut head = Vec::new();
    read_up_to(&mut stream, 3, &mut head)?;
    if head == "\u{feff}".as_bytes() {
        head.clear();
    }
    Ok(Box::new(Cursor::new(head).chain(stream)))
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

struct Transcoder {
    stream: Stream,
    decoder: encoding_rs::Decoder,
    output: Cursor<Vec<u8>>,
    state: State,
}

#[derive(PartialEq)]
enum State {
    Reading,
    Ended,
    /// Reported once the text before the fault has been read, so that the line is known.
    Malformed,
}

impl Read for Transcoder {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.output.read(buffer)?;
            if count > 0 || buffer.is_empty() || self.state == State::Ended {
                return Ok(count);
            }
            if self.state == State::Malformed {
                let name = self.decoder.encoding().name();
                let message = format!("it is not valid {name}; --encoding names another");
                return Err(io::Error::other(Error::data(message)));
            }
            let mut block = Vec::new();
            let last = (&mut self.stream).take(BLOCK).read_to_end(&mut block)? == 0;
            let room = self.decoder.max_utf8_buffer_length_without_replacement(block.len());
            let mut text = vec![0; room.unwrap_or_default()];
            let (result, _, written) =
                self.decoder.decode_to_utf8_without_replacement(&block, &mut text, last);
            text.truncate(written);
            self.output = Cursor::new(text);
            self.state = match result {
                DecoderResult::InputEmpty if last => State::Ended,
                DecoderResult::InputEmpty => State::Reading,
                _ => State::Malformed,
            };
        }
    }
}
