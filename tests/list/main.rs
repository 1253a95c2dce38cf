//! `SerializedList` and its writer.

#[path = "../common/mod.rs"]
mod common;

mod changes;
mod codecs;
mod damage;
mod files;
mod format;

use batchline::SerializedList;
use batchline::list::{Codec, ListWriter};
use serde::Serialize;

const CODECS: [Codec; 3] = [Codec::MessagePack, Codec::Postcard, Codec::Raw];

fn list_of<T: Serialize>(codec: Codec, records: &[T]) -> SerializedList<T> {
    let mut writer = ListWriter::in_memory(codec).unwrap();
    records.iter().for_each(|record| writer.push(record).unwrap());
    writer.finish().unwrap()
}
