//! Writing a list from a Python iterable.

use std::path::PathBuf;

use batchline::list::{Codec, ListWriter, ShardWriter};
use batchline::{Error, ErrorKind, Result, SerializedList, ShardedList, Storage};
use pyo3::prelude::*;

use crate::error::{Raised, config, exception};
use crate::interpreter::Items;
use crate::record::{Record, encode};
use crate::wait::on_thread;

/// How much is encoded before the GIL is let go for the writing.
const CHUNK_BYTES: usize = 1 << 20;

pub enum Writer {
    One(ListWriter<Record>),
    Shards(ShardWriter<Record>),
}

pub enum Written {
    One(SerializedList<Record>),
    Shards(ShardedList<Record>),
}

macro_rules! either {
    ($this:expr, $writer:ident => $work:expr) => {
        match $this {
            Writer::One($writer) => $work,
            Writer::Shards($writer) => $work,
        }
    };
}

impl Writer {
    pub fn new(storage: &Storage, path: Option<PathBuf>, shard_size: Option<u64>) -> Result<Self> {
        let codec = Codec::MessagePack;
        match (path, shard_size) {
            (None, None) => ListWriter::in_memory(codec).map(Self::One),
            (None, Some(_)) => Err(config("`shard_size` needs a `path`")),
            (Some(path), None) if !super::storage::has_url(&[&path]) => {
                ListWriter::create(path, codec).map(Self::One)
            }
            (Some(path), size) => {
                ShardWriter::create(storage, path, codec, size.unwrap_or(u64::MAX))
                    .map(Self::Shards)
            }
        }
    }

    pub fn set_metadata(&mut self, key: &str, value: &Record) -> Result<()> {
        either!(self, writer => writer.set_metadata(key, value))
    }

    /// The iterable runs on this thread, and its own exceptions pass as they are.
    pub fn write(mut self, records: &Bound<'_, PyAny>) -> PyResult<Written> {
        let (py, records, mut count) = (records.py(), Items::of(records)?, 0u64);
        loop {
            let (mut bytes, mut ends) = (Vec::new(), vec![0]);
            while bytes.len() < CHUNK_BYTES
                && let Some(record) = records.next(py)?
            {
                encode(&record, &mut bytes).map_err(|cause| {
                    let error = Error::new(ErrorKind::Data, format!("cannot store record {count}"));
                    exception(&error.with_source(Raised::from(cause)))
                })?;
                ends.push(bytes.len());
                count += 1;
            }
            let is_last = bytes.len() < CHUNK_BYTES;
            self = on_thread(py, move || {
                let mut records = ends.windows(2).map(|span| &bytes[span[0]..span[1]]);
                records.try_for_each(
                    |record| either!(&mut self, writer => writer.push_encoded(record)),
                )?;
                Ok(self)
            })?;
            py.check_signals()?;
            if is_last {
                return on_thread(py, || match self {
                    Self::One(writer) => writer.finish().map(Written::One),
                    Self::Shards(writer) => writer.finish().map(Written::Shards),
                });
            }
        }
    }
}
