//! Lists as input, to join them or to prepare their images again.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::import::chunk::{Image, JOB_SIZE};
use crate::import::feed::Feed;
use crate::import::input::Input;
use crate::import::settings::too_deep;
use crate::list::{Codec, SerializedList, ShardedList, is_of_shard};
use crate::{Error, ErrorKind, Result};

pub(super) fn read(input: &Input, feed: &Feed) -> Result<()> {
    let is_remote =
        input.location().address().is_some() && input.uncompressed(&feed.gauge)?.is_some();
    let list: ShardedList<()> = match is_remote || input.is_manifest() {
        true => ShardedList::at(&[input.location()])?,
        false => SerializedList::from_file(input.seekable(feed.settings, &feed.gauge)?, None)?
            .check_records(true)
            .into(),
    };
    if list.codec() != Codec::MessagePack {
        let message = format!("a list of {} has no field names to import", list.codec());
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    let named = feed.settings.image_field.clone();
    for (key, value) in list.encoded_metadata()? {
        if !is_of_shard(key) && (key != "batchline.image_field" || named.is_none()) {
            feed.encoded_metadata(key, value.to_vec())?;
        }
    }
    let image_field = named.or(list.metadata("batchline.image_field").unwrap_or(None));
    let (mut records, mut done) = ((0u64..).zip(list.iter_encoded()), 0);
    while done < list.len() {
        let (mut job, mut size) = (Vec::new(), 0);
        while size < JOB_SIZE
            && let Some((index, record)) = records.next()
        {
            size += 12 + record.as_ref().map_or(0, |record| record.len());
            // What is no damage, such as a server that stays away, would fail all that follow too.
            if let Some(error) =
                record.as_ref().err().filter(|error| error.kind() != ErrorKind::Data)
            {
                return Err(error.clone());
            }
            job.push((index, record));
        }
        done += job.len() as u64;
        feed.advance_by_share(input, done, list.len());
        let (image_field, is_one_file) = (image_field.clone(), list.place(0).is_none());
        feed.job(move |chunk| {
            chunk.image_field = image_field;
            let max_depth = chunk.settings.max_depth;
            for (index, record) in job {
                chunk.record(format_args!("record {index}"), Image::IfRecognized, |out| {
                    let record = record.map_err(|error| {
                        if is_one_file { Error::data("it is damaged") } else { error }
                    })?;
                    (Codec::MessagePack.decode::<IgnoredAny>(&record))
                        .map_err(|cause| Error::wrap("it is not MessagePack", cause))?;
                    check_depth(&record, max_depth)?;
                    out.extend_from_slice(&record);
                    Ok(())
                });
            }
        })?;
    }
    Ok(())
}

fn check_depth(record: &[u8], max_depth: usize) -> Result<()> {
    let mut reader = rmp_serde::Deserializer::from_read_ref(record);
    // rmp-serde refuses the level that reaches its limit.
    reader.set_max_depth(max_depth + 1);
    match IgnoredAny::deserialize(&mut reader) {
        Err(rmp_serde::decode::Error::DepthLimitExceeded) => Err(too_deep(max_depth)),
        _ => Ok(()),
    }
}
