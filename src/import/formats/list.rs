//! Lists as input, to join them or to prepare their images again.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::import::chunk::{Image, JOB_SIZE};
use crate::import::feed::Feed;
use crate::import::input::Input;
use crate::import::settings::too_deep;
use crate::list::{Codec, SerializedList};
use crate::{Error, ErrorKind, Result};

pub(super) fn read(input: &Input, feed: &Feed) -> Result<()> {
    let file = input.seekable(feed.settings, &feed.gauge)?;
    // Each record is checked once, by a worker.
    let list = SerializedList::<()>::from_file(file, None)?.checksums(false);
    if list.codec() != Codec::MessagePack {
        let message = format!("a list of {} has no field names to import", list.codec());
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    let named = feed.settings.image_field.clone();
    for (key, value) in list.encoded_metadata()? {
        if key != "batchline.image_field" || named.is_none() {
            feed.encoded_metadata(key, value.to_vec())?;
        }
    }
    let image_field = named.or(list.metadata("batchline.image_field").unwrap_or(None));
    let (mut start, mut position) = (0, 0);
    while start < list.len() {
        let (mut end, mut size) = (start, 0);
        while end < list.len() && size < JOB_SIZE {
            size += 12 + list.encoded(end).map_or(0, <[u8]>::len);
            end += 1;
        }
        position += size as u64;
        feed.advance_to(position);
        let (list, image_field) = (list.clone(), image_field.clone());
        feed.job(move |chunk| {
            chunk.image_field = image_field;
            let max_depth = chunk.settings.max_depth;
            for index in start..end {
                chunk.record(format_args!("record {index}"), Image::IfRecognized, |out| {
                    let intact = list.verify_record(index).and_then(|()| list.encoded(index));
                    let record = intact.map_err(|_| Error::data("it is damaged"))?;
                    (Codec::MessagePack.decode::<IgnoredAny>(record))
                        .map_err(|cause| Error::wrap("it is not MessagePack", cause))?;
                    check_depth(record, max_depth)?;
                    out.extend_from_slice(record);
                    Ok(())
                });
            }
        })?;
        start = end;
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
