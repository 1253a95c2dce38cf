//! The IDX format of MNIST, and the pairing of its images with their labels.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::dtype::Dtype;
use super::header::{Header, read_exactly};
use crate::import::Format;
use crate::import::feed::Feed;
use crate::import::input::Input;
use crate::{Error, Result};

fn element_type(magic: &[u8]) -> Option<&'static str> {
    Some(match magic {
        [0, 0, 0x08, ..] => ">u1",
        [0, 0, 0x09, ..] => ">i1",
        [0, 0, 0x0b, ..] => ">i2",
        [0, 0, 0x0c, ..] => ">i4",
        [0, 0, 0x0d, ..] => ">f4",
        [0, 0, 0x0e, ..] => ">f8",
        _ => return None,
    })
}

pub(crate) fn looks_like_idx(head: &[u8]) -> bool {
    element_type(head).is_some() && matches!(head.get(3), Some(1..=8))
}

pub(super) fn header(stream: &mut dyn Read) -> Result<Header> {
    let magic = read_exactly(stream, 4)?;
    let code = element_type(&magic).ok_or_else(|| Error::data("it is not an IDX file"))?;
    let lengths = read_exactly(stream, 4 * u64::from(magic[3]))?;
    let shape = lengths.as_chunks().0.iter().map(|&bytes| u32::from_be_bytes(bytes).into());
    let data_offset = 4 + lengths.len() as u64;
    Ok(Header {
        dtype: Dtype::parse(code)?,
        shape: shape.collect(),
        fortran_order: false,
        data_offset,
    })
}

/// Takes the files of labels out of `inputs`, and gives them by the path of their images.
pub(crate) fn pair_labels<'a>(
    inputs: &mut Vec<(&'a Input, Format)>,
    feed: &Feed<'a>,
) -> Result<HashMap<&'a Path, &'a Input>> {
    let (mut images, mut labels) = (Vec::new(), Vec::new());
    for &(input, _) in inputs.iter().filter(|input| input.1 == Format::Idx) {
        // A bad header is reported when the file's turn comes.
        match feed.stream(input).and_then(|mut stream| header(&mut stream)) {
            Ok(header) if header.shape.len() == 1 => labels.push(input),
            _ => images.push(input),
        }
    }
    let mut pairs = HashMap::new();
    for &input in &images {
        feed.begin(input, None, 0)?;
        let expected = labels_path(&input.path);
        let found = match (&images[..], &labels[..]) {
            ([_], [only]) => Some(only),
            _ => labels.iter().find(|labels| Some(&labels.path) == expected.as_ref()),
        };
        if let Some(&found) = found {
            pairs.insert(&*input.path, found);
        } else if !labels.is_empty() {
            return Err(Error::config(
                "cannot tell which labels are its own; import one pair at a time",
            ));
        } else if let Some(path) = expected.filter(|path| path.exists()) {
            feed.note(format!("its records have no labels; add {} to the inputs", path.display()))?;
        }
    }
    inputs.retain(|input| !pairs.values().any(|labels| std::ptr::eq(*labels, input.0)));
    Ok(pairs)
}

fn labels_path(images: &Path) -> Option<PathBuf> {
    let name = images.file_name()?.to_str().filter(|name| name.contains("images"))?;
    Some(images.with_file_name(name.replace("images", "labels").replace("idx3", "idx1")))
}
