//! Follows the quotes of a row's text as the csv crate does, but forgives nothing.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Quotes {
    /// They are ordinary characters.
    None,
    /// They enclose cells, within which one is written `""`.
    Doubled,
    /// Within a cell one may also be written `\"`, and a backslash is `\\`.
    Backslashed,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    CellStart,
    Bare,
    Quoted,
    Escaped,
    AfterQuote,
}

#[derive(Clone, Copy)]
pub(super) struct Follower {
    delimiter: u8,
    quotes: Quotes,
    state: State,
    has_text_after_quote: bool,
    /// The delimiters so far that ended a cell.
    pub delimiters: usize,
}

impl Follower {
    pub fn new(delimiter: u8, quotes: Quotes) -> Self {
        Self {
            delimiter,
            quotes,
            state: State::CellStart,
            has_text_after_quote: false,
            delimiters: 0,
        }
    }

    pub fn follow(mut self, text: &[u8]) -> Self {
        for &byte in text {
            self.state = match (self.state, byte) {
                (State::Quoted, b'"') => State::AfterQuote,
                (State::Quoted, b'\\') if self.quotes == Quotes::Backslashed => State::Escaped,
                (State::Quoted | State::Escaped, _) | (State::AfterQuote, b'"') => State::Quoted,
                (State::CellStart, b'"') if self.quotes != Quotes::None => State::Quoted,
                (_, b'\r' | b'\n') => State::CellStart,
                _ if byte == self.delimiter => {
                    self.delimiters += 1;
                    State::CellStart
                }
                (state, _) => {
                    self.has_text_after_quote |= state == State::AfterQuote;
                    State::Bare
                }
            };
        }
        self
    }

    /// Whether each quoted cell has ended with its closing quote.
    pub fn is_well_quoted(self) -> bool {
        !self.has_text_after_quote && !matches!(self.state, State::Quoted | State::Escaped)
    }
}
