//! The one error type.

use std::any::Any;
use std::sync::Arc;
use std::{fmt, io};

/// Any error at all. Your datasets and collators return it, so that `?` works on whatever they call.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A result whose error is [`Error`] unless another is named.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// How a file starts that was cloned without its content, whatever format it should have.
pub(crate) const GIT_LFS_POINTER: &[u8] = b"version https://git-lfs";
pub(crate) const GIT_LFS_ADVICE: &str = "it is a Git LFS pointer, not the data; run `git lfs pull`";

/// What went wrong, in a form that a program can branch on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting, an argument or an environment variable is wrong.
    Config,
    /// A sample or a file is damaged, or is not what it was said to be.
    Data,
    /// The operating system refused something.
    Io,
    /// An input is past a stated limit.
    Limit,
    /// Your code panicked.
    Panic,
    /// Something took longer than its timeout.
    Timeout,
    /// Another rank, an actor or a service has died or left.
    Disconnected,
    /// Two things that must agree do not: ranks, or a saved state and its loader.
    Mismatch,
    /// A GPU or its driver failed.
    Device,
    /// This build, this system or this version cannot do what was asked.
    Unsupported,
}

/// An error that says what failed, where and why.
///
/// `Display` gives the whole story on one line, causes included, with control characters
/// escaped. The direct cause is also the [`source`](std::error::Error::source).
#[derive(Clone)]
pub struct Error(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    kind: ErrorKind,
    message: String,
    sample: Option<u64>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// An error of your own, for instance from a sampler or a transport.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Inner { kind, message: message.into(), sample: None, source: None }))
    }

    /// Attaches the cause.
    #[must_use]
    pub fn with_source(mut self, source: impl Into<BoxError>) -> Self {
        Arc::make_mut(&mut self.0).source = Some(Arc::from(source.into()));
        self
    }

    /// The class of failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The dataset index of the sample at fault, if one is.
    pub fn sample(&self) -> Option<u64> {
        self.0.sample
    }

    pub(crate) fn config(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Config, message)
    }

    pub(crate) fn data(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Data, message)
    }

    pub(crate) fn io(action: impl Into<String>, source: io::Error) -> Self {
        Self::new(ErrorKind::Io, action).with_source(source)
    }

    pub(crate) fn from_panic(payload: &(dyn Any + Send)) -> Self {
        let text = (payload.downcast_ref::<&str>().copied())
            .or_else(|| payload.downcast_ref::<String>().map(String::as_str))
            .unwrap_or("no message");
        Self::new(ErrorKind::Panic, format!("panicked: {text}"))
    }

    /// Wraps a failure of user code, keeping its kind where it has one.
    pub(crate) fn wrap(message: impl Into<String>, cause: BoxError) -> Self {
        let kind = match cause.downcast_ref::<Self>() {
            Some(ours) => ours.kind(),
            None if cause.is::<io::Error>() => ErrorKind::Io,
            None => ErrorKind::Data,
        };
        Self::new(kind, message).with_source(cause)
    }

    /// Puts `place` (a file, a line, a rank) in front of the message.
    pub(crate) fn context(mut self, place: impl fmt::Display) -> Self {
        let inner = Arc::make_mut(&mut self.0);
        inner.message = format!("{place}: {}", inner.message);
        self
    }

    pub(crate) fn with_sample(mut self, index: u64) -> Self {
        Arc::make_mut(&mut self.0).sample = Some(index);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut line = self.0.message.clone();
        let mut next = std::error::Error::source(self);
        while let Some(cause) = next {
            let text = cause.to_string();
            // Many errors, ours among them, already print their own cause.
            if !line.ends_with(&text) {
                line = format!("{line}: {text}");
            }
            next = if cause.is::<Self>() { None } else { cause.source() };
        }
        // File names and record text end up in messages, and messages end up on terminals.
        let mut escaped = String::new();
        line.chars().for_each(|c| match c.is_control() {
            true => escaped.extend(c.escape_default()),
            false => escaped.push(c),
        });
        // In one piece, since stderr has no buffer and a job's ranks share it.
        f.write_str(&escaped)
    }
}

/// Reads like `Display`, because `main` and `unwrap` print this form.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({:?})", self.0.kind)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

/// Runs user code, turning a panic into an error.
#[inline]
pub(crate) fn catch<T>(run: impl FnOnce() -> Result<T, BoxError>) -> Result<T, BoxError> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(run))
        .unwrap_or_else(|payload| Err(Error::from_panic(&*payload).into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn display_names_each_cause_once_and_escapes_control_codes() {
        let inner = Error::io("reading a\x1b[2J.jpg", io::Error::other("disk on fire"));
        let outer = Error::wrap("sample 3", inner.into());
        assert_eq!(outer.to_string(), r"sample 3: reading a\u{1b}[2J.jpg: disk on fire");
        assert_eq!(outer.kind(), ErrorKind::Io);
    }

    #[test]
    fn a_message_is_written_in_one_piece() {
        struct Pieces(usize);
        impl fmt::Write for Pieces {
            fn write_str(&mut self, _: &str) -> fmt::Result {
                self.0 += 1;
                Ok(())
            }
        }
        let mut pieces = Pieces(0);
        fmt::write(&mut pieces, format_args!("{}", Error::data("two\nlines"))).unwrap();
        assert_eq!(pieces.0, 1);
    }
}
