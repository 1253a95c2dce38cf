//! The parquet crate's failures, as ours.

use parquet::errors::ParquetError;

use crate::error::catch;
use crate::{Error, ErrorKind, Result};

/// Runs a call of the parquet crate, which answers some damage with a panic.
pub(super) fn checked<T>(call: impl FnOnce() -> Result<T, ParquetError>) -> Result<T> {
    let cause = match catch(|| Ok(call())) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(ParquetError::NYI(what))) => return Err(Error::new(ErrorKind::Unsupported, what)),
        Ok(Err(ParquetError::External(ref cause))) if let Some(ours) = ours(&**cause) => {
            return Err(ours.clone());
        }
        Ok(Err(ParquetError::External(cause)))
            if cause.downcast_ref().and_then(std::io::Error::raw_os_error).is_some() =>
        {
            return Err(Error::wrap("cannot be read", cause));
        }
        Ok(Err(error)) => error.into(),
        Err(panic) => panic,
    };
    Err(Error::data("the file is truncated or damaged").with_source(cause))
}

/// A limit's or a server's error, which comes back bare from a page and as an `io::Error` from a header.
fn ours<'e>(cause: &'e (dyn std::error::Error + 'static)) -> Option<&'e Error> {
    match cause.downcast_ref::<std::io::Error>() {
        Some(failure) => failure.get_ref()?.downcast_ref(),
        None => cause.downcast_ref(),
    }
}
