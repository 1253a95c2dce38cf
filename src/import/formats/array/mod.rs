//! .npy, .npz and IDX arrays: a record for each slice along the first axis.

mod dtype;
mod fortran;
mod header;
mod idx;
mod npy;
pub(super) mod npz;
mod pairs;
mod records;

pub(super) use idx::looks_like_idx;
pub(super) use pairs::pair_labels;

use std::io::Read;
use std::sync::Arc;

use crate::import::Format;
use crate::import::feed::Feed;
use crate::import::input::Input;
use crate::{Error, ErrorKind, Result};
use records::Array;

/// Reads a .npy or IDX file, with the file of its labels if it has one.
pub(super) fn read(
    input: &Input,
    format: Format,
    labels: Option<&Input>,
    feed: &Feed,
) -> Result<()> {
    let open = |input: &Input| {
        // Progress goes by rows, since there may be two files.
        let mut stream = input.stream(0, feed.settings, &Arc::default())?;
        let header = if format == Format::Idx {
            idx::header(&mut stream)
        } else {
            npy::header(&mut stream)
        }?;
        let offset = header.data_offset;
        let as_file = |_: &mut dyn Read| Ok((input.seekable(feed.settings, &feed.gauge)?, offset));
        Array::new(header, stream, as_file, feed)
    };
    let mut arrays = vec![open(input)?];
    if let Some(labels) = labels {
        let origin = labels.path.display().to_string();
        let mut labels = open(labels).map_err(|error| error.context(&origin))?;
        if labels.len != arrays[0].len {
            let message = format!(
                "it has {} records, but there are {} labels in {origin}",
                arrays[0].len, labels.len
            );
            return Err(Error::new(ErrorKind::Mismatch, message));
        }
        (labels.field.name, labels.origin) = ("label".into(), Some(origin));
        labels.flatten_single_values();
        arrays.push(labels);
    }
    records::read(input, arrays, feed)
}
