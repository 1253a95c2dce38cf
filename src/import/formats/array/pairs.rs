//! Which array files hold the labels of which others.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::header::{Header, is_label_name};
use super::{idx, npy};
use crate::import::Format;
use crate::import::feed::Feed;
use crate::import::input::Input;
use crate::{Error, Result};

type Pairs<'a> = HashMap<&'a Path, &'a Input>;

/// Takes the files of labels out of `inputs`, and gives them by the path of their data.
pub(crate) fn pair_labels<'a>(
    inputs: &mut Vec<(&'a Input, Format)>,
    feed: &Feed<'a>,
) -> Result<Pairs<'a>> {
    // A bad header is reported when the file's turn comes.
    let headers = |format, read: fn(&mut dyn std::io::Read) -> Result<Header>| {
        let of_format = inputs.iter().filter(|input| input.1 == format);
        Vec::from_iter(
            of_format
                .map(|&(input, _)| (input, feed.stream(input).and_then(|mut s| read(&mut s)).ok())),
        )
    };
    let mut pairs = of_idx(&headers(Format::Idx, idx::header), feed)?;
    pairs.extend(of_npy(&headers(Format::Npy, npy::header), feed)?);
    inputs.retain(|input| !pairs.values().any(|labels| std::ptr::eq(*labels, input.0)));
    Ok(pairs)
}

fn of_idx<'a>(files: &[(&'a Input, Option<Header>)], feed: &Feed<'a>) -> Result<Pairs<'a>> {
    let (labels, images): (Vec<_>, Vec<_>) =
        files.iter().partition(|(_, header)| header.as_ref().is_some_and(|h| h.shape.len() == 1));
    let mut pairs = HashMap::new();
    for &&(input, _) in &images {
        feed.begin(input, None, 0)?;
        let expected = idx_labels_path(&input.path);
        let found = match (&images[..], &labels[..]) {
            ([_], [only]) => Some(only),
            _ => labels.iter().find(|(labels, _)| Some(&labels.path) == expected.as_ref()),
        };
        if let Some(&&(found, _)) = found {
            pairs.insert(&*input.path, found);
        } else if !labels.is_empty() {
            return Err(unpaired());
        } else if let Some(path) = expected.filter(|path| {
            path.file_name()
                .is_some_and(|name| input.read_sibling(&name.to_string_lossy(), 1).is_some())
        }) {
            feed.note(format!("its records have no labels; add {} to the inputs", path.display()))?;
        }
    }
    Ok(pairs)
}

fn idx_labels_path(images: &Path) -> Option<PathBuf> {
    let name = images.file_name()?.to_str().filter(|name| name.contains("images"))?;
    Some(images.with_file_name(name.replace("images", "labels").replace("idx3", "idx1")))
}

/// Labels are told by their names, or else by being single values beside arrays. Files that are
/// all of one kind are shards.
fn of_npy<'a>(files: &[(&'a Input, Option<Header>)], feed: &Feed<'a>) -> Result<Pairs<'a>> {
    let files =
        Vec::from_iter(files.iter().filter_map(|(input, header)| Some((*input, header.as_ref()?))));
    let stem =
        |input: &Input| input.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let is_named = files.iter().any(|file| is_label_name(&stem(file.0)))
        && !files.iter().all(|file| is_label_name(&stem(file.0)));
    let is_labels = |&&(input, header): &&(&Input, &Header)| {
        if is_named { is_label_name(&stem(input)) } else { header.has_single_values() }
    };
    let (mut labels, data): (Vec<_>, Vec<_>) = files.iter().partition(is_labels);
    let mut pairs = HashMap::new();
    if labels.is_empty() || data.is_empty() {
        if let Some([_, (input, header)]) =
            files.windows(2).find(|pair| pair[0].1.rows().1 != pair[1].1.rows().1)
        {
            feed.begin(input, None, 0)?;
            feed.note(format!(
                "its slices are {:?}, unlike those before it, and follow them as further records; \
                 to pair it with them, give it a name such as labels.npy",
                header.rows().1
            ))?;
        }
        return Ok(pairs);
    }
    // `x_train` goes with `y_train`, in whichever order they were given.
    let rest = |input: &Input| {
        let name = stem(input).to_lowercase();
        Vec::from_iter(name.split(|c: char| !c.is_alphanumeric()).map(str::to_owned))
    };
    let is_partner = |a: &Input, b: &Input| {
        let differences = rest(a).iter().zip(rest(b)).filter(|(a, b)| **a != *b).count();
        a.path.parent() == b.path.parent() && differences == 1
    };
    for &&(input, _) in &data {
        let found = match (&data[..], &labels[..]) {
            ([_], [_]) => Some(0),
            _ => labels.iter().position(|(labels, _)| is_partner(input, labels)),
        };
        feed.begin(input, None, 0)?;
        pairs.insert(&*input.path, labels.remove(found.ok_or_else(unpaired)?).0);
    }
    match labels.first() {
        Some((left, _)) => feed.begin(left, None, 0).and(Err(Error::config(
            "cannot tell whose labels it holds; import one pair at a time",
        ))),
        None => Ok(pairs),
    }
}

fn unpaired() -> Error {
    Error::config("cannot tell which labels are its own; import one pair at a time")
}
