//! A picture or a mask that a record holds as an array of numbers.

use crate::list::{Codec, fields, items};
use crate::picture::{Mask, Picture};
use crate::{Error, Result};

/// `None` if the record has no such field with a shape beside it.
pub(super) fn picture(record: &[u8], field: &str) -> Result<Option<Picture>> {
    let Some((values, shape)) = find(record, field) else { return Ok(None) };
    let not_a_picture = || {
        Error::data(format!(
            "`{field}` has the shape {shape:?}; a picture's is H×W, or has 1, 3 or 4 channels first or last"
        ))
    };
    let (height, width, channels, is_planar) = match shape[..] {
        [height, width] => (height, width, 1, false),
        [height, width, channels @ (1 | 3 | 4)] => (height, width, channels as usize, false),
        [channels @ (1 | 3 | 4), height, width] => (height, width, channels as usize, true),
        _ => return Err(not_a_picture()),
    };
    let not_bytes =
        || Error::data(format!("`{field}` is no picture unless it holds integers from 0 to 255"));
    // Floats, which take more bytes, are refused even if they are whole: 1.0 may well be white.
    let has_floats = items(values).next().is_some_and(|first| first.len() > 3);
    let values: Vec<u8> =
        Codec::MessagePack.decode(values).ok().filter(|_| !has_floats).ok_or_else(not_bytes)?;
    let area = width as usize * height as usize;
    if area == 0 || area.checked_mul(channels) != Some(values.len()) {
        return Err(not_a_picture());
    } else if channels == 3 && !is_planar {
        return Picture::new(width, height, values).map(Some);
    }
    let (pixel_step, channel_step) = if is_planar { (1, area) } else { (channels, 1) };
    let channel_step = if channels == 1 { 0 } else { channel_step };
    let pixels = (0..area)
        .map(|pixel| [0, 1, 2].map(|channel| values[pixel * pixel_step + channel * channel_step]));
    Picture::new(width, height, Vec::from_iter(pixels).into_flattened()).map(Some)
}

/// `None` if the record has no such field with a shape beside it.
pub(super) fn mask(record: &[u8], field: &str) -> Result<Option<Mask>> {
    let Some((values, shape)) = find(record, field) else { return Ok(None) };
    match (&shape[..], Codec::MessagePack.decode(values)) {
        (&([height, width] | [height, width, 1] | [1, height, width]), Ok(values)) => {
            Mask::new(width, height, values).map(Some)
        }
        _ => Err(Error::data(format!(
            "`{field}` is no mask unless it is H×W integers from 0 to 65535"
        ))),
    }
}

/// A field's encoded values, and their shape.
fn find<'r>(record: &'r [u8], field: &str) -> Option<(&'r [u8], Vec<u32>)> {
    let (mut values, mut shape) = (None, None);
    for (name, value) in fields(record) {
        if name == field {
            values = Some(value);
        } else if name.strip_suffix("_shape") == Some(field) || (field, name) == ("data", "shape") {
            shape = Codec::MessagePack.decode::<Vec<u32>>(value).ok();
        }
    }
    values.zip(shape)
}
