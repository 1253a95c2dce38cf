//! Numbers as people write them in tables.

/// Which character is the decimal mark. The other one may group thousands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mark {
    Point,
    Comma,
}

/// The spaces and apostrophes that group thousands under either mark.
const SPACERS: [&str; 5] = [" ", "\u{a0}", "\u{202f}", "'", "\u{2019}"];

/// A number as Rust parses it.
#[derive(Default)]
pub(super) struct Number {
    text: String,
    pub is_integer: bool,
    pub is_grouped: bool,
}

impl Number {
    /// Reads `cell`, and says whether it is a number. `007` and `+44` are codes, not numbers.
    pub fn read(&mut self, cell: &[u8], mark: Mark) -> bool {
        let (decimal, group) = if mark == Mark::Point { (b'.', ",") } else { (b',', ".") };
        self.text.clear();
        let mut rest = cell;
        if eat(&mut rest, "-") || eat(&mut rest, "\u{2212}") {
            self.text.push('-');
        }
        let has_plus = self.text.is_empty() && eat(&mut rest, "+");
        let leading_zero = rest.first() == Some(&b'0');
        let whole = self.digits(&mut rest);
        if leading_zero && whole > 1 {
            return false;
        }
        let may_group = (1..=3).contains(&whole) && !leading_zero && !rest.is_empty();
        let mut separators = std::iter::once(group).chain(SPACERS).filter(|_| may_group);
        let separator = separators.find(|separator| rest.starts_with(separator.as_bytes()));
        self.is_grouped = separator.is_some();
        while separator.is_some_and(|separator| eat(&mut rest, separator)) {
            if self.digits(&mut rest) != 3 {
                return false;
            }
        }
        self.is_integer = rest.is_empty();
        let mut fraction = 0;
        if rest.first() == Some(&decimal) {
            rest = &rest[1..];
            self.text.push('.');
            fraction = self.digits(&mut rest);
        }
        if eat(&mut rest, "e") || eat(&mut rest, "E") {
            self.text.push_str(if eat(&mut rest, "-") { "e-" } else { "e" });
            if !self.text.ends_with('-') {
                eat(&mut rest, "+");
            }
            match self.digits(&mut rest) {
                1 | 2 => {}
                // `12e345` is a code, and not infinity.
                3 if self.float().is_some_and(f64::is_finite) => {}
                _ => return false,
            }
        }
        rest.is_empty() && whole + fraction > 0 && !(has_plus && self.is_integer)
    }

    fn digits(&mut self, rest: &mut &[u8]) -> usize {
        let count = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.text.extend(rest[..count].iter().map(|&digit| char::from(digit)));
        *rest = &rest[count..];
        count
    }

    pub fn integer(&self) -> Option<i128> {
        let fits = |value: &i128| (i64::MIN.into()..=u64::MAX.into()).contains(value);
        self.text.parse().ok().filter(fits)
    }

    pub fn float(&self) -> Option<f64> {
        self.text.parse().ok()
    }

    /// Whether it is short enough to fit both an integer and a float, without parsing it.
    pub fn is_short(&self) -> bool {
        self.text.len() <= 15
    }
}

fn eat(rest: &mut &[u8], prefix: &str) -> bool {
    rest.strip_prefix(prefix.as_bytes()).map(|after| *rest = after).is_some()
}

pub(super) fn is_number(cell: &[u8]) -> bool {
    [Mark::Point, Mark::Comma].into_iter().any(|m| Number::default().read(cell.trim_ascii(), m))
}

/// Whether a cell could not stand among numbers.
pub(super) fn is_word(cell: &[u8]) -> bool {
    !(cell.first().is_some_and(u8::is_ascii_digit)
        || is_missing(cell)
        || is_number(cell)
        || non_finite(cell).is_some())
}

/// Whether the cell is one of the usual ways to write that a value is missing.
pub(super) fn is_missing(cell: &[u8]) -> bool {
    let words: [&[u8]; 8] = [b"", b"NA", b"N/A", b"#N/A", b"<NA>", b"null", b"None", b"\\N"];
    cell.len() <= 4 && words.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

pub(super) fn non_finite(cell: &[u8]) -> Option<f64> {
    let is_word = cell.len() <= 9 && cell.last().is_some_and(u8::is_ascii_alphabetic);
    str::from_utf8(cell).ok().filter(|_| is_word)?.parse().ok()
}

pub(super) fn boolean(cell: &[u8]) -> Option<bool> {
    let is_true = cell.eq_ignore_ascii_case(b"true");
    (is_true || cell.eq_ignore_ascii_case(b"false")).then_some(is_true)
}
