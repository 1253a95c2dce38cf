//! Formats that users add.

use std::io::{self, BufRead, BufReader, Read};

use super::records::{Records, Take};
use crate::error::catch;
use crate::import::chunk::JOB_SIZE;
use crate::import::input::{Stream, unreadable};
use crate::import::settings::Settings;
use crate::{BoxError, Bytes, Error, Result};

/// A format of your own for [`Shards::with_format`](super::Shards::with_format).
///
/// ```
/// use std::io::{BufRead, Read};
///
/// use batchline::import::ShardFormat;
/// use batchline::{BoxError, Bytes, Result};
///
/// /// Each record is a byte with its length, and then its text.
/// struct Counted;
///
/// impl ShardFormat for Counted {
///     type Item = String;
///
///     fn split(
///         &self,
///         shard: &mut dyn BufRead,
///         record: &mut dyn FnMut(&[u8]) -> Result<()>,
///     ) -> Result<(), BoxError> {
///         while let Some(length) = shard.bytes().next() {
///             let mut text = vec![0; length?.into()];
///             shard.read_exact(&mut text)?;
///             record(&text)?;
///         }
///         Ok(())
///     }
///
///     fn decode(&self, record: Bytes) -> Result<String, BoxError> {
///         Ok(str::from_utf8(&record)?.to_owned())
///     }
/// }
/// ```
pub trait ShardFormat: Send + Sync + 'static {
    /// A sample.
    type Item;

    /// Gives each record of a shard to `record`, in order, and passes on its errors. A shard whose
    /// name ends in `.gz` or `.zst` has been decompressed. An error of your own makes the rest of the shard bad.
    ///
    /// A resume calls this from the shard's start, so leave the costly work to `decode`.
    fn split(
        &self,
        shard: &mut dyn BufRead,
        record: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<(), BoxError>;

    /// Makes a sample of a record, on a worker.
    fn decode(&self, record: Bytes) -> Result<Self::Item, BoxError>;
}

pub(super) type Split = dyn Fn(&mut dyn BufRead, &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<(), BoxError>
    + Send
    + Sync;

/// Keeps a failure to read, which the format could otherwise take for the shard's end.
struct Watched {
    stream: Stream,
    failure: Option<Error>,
}

impl Read for Watched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.stream.read(buffer);
        read.map_err(|error| {
            io::Error::other(self.failure.get_or_insert(unreadable(error)).clone())
        })
    }
}

pub(super) fn read(
    split: &Split,
    stream: Stream,
    settings: &Settings,
    mut records: Records,
    take: &mut Take<'_>,
) -> Result<()> {
    let mut shard = BufReader::new(Watched { stream, failure: None });
    let (mut bytes, mut entries, mut taken) = (Vec::new(), Vec::new(), Ok(()));
    let mut add = |record: &[u8]| {
        taken.clone()?;
        entries.push(settings.check_size(record.len() as u64).map(|()| {
            bytes.extend_from_slice(record);
            bytes.len() - record.len()..bytes.len()
        }));
        if bytes.len() + 64 * entries.len() >= JOB_SIZE {
            taken = take(records.next(std::mem::take(&mut bytes), std::mem::take(&mut entries)));
        }
        taken.clone()
    };
    let outcome = catch(|| split(&mut shard, &mut add));
    taken?;
    take(records.next(bytes, entries))?;
    let outcome = match (shard.into_inner().failure, outcome) {
        (Some(failure), _) => Err(failure),
        (None, outcome) => outcome.map_err(|cause| match cause.downcast() {
            Ok(failure) => unreadable(*failure),
            Err(cause) => Error::data("the format refuses it").with_source(cause),
        }),
    };
    outcome.map_err(|error| error.context(format_args!("record {}", records.first)))
}
