//! `.npz`: a zip archive of `.npy` files, each of which gives a field.

use std::io::{self, BufReader, Read};
use std::sync::Arc;

use zip::ZipArchive;
use zip::result::ZipError;

use super::header::{Header, is_label_name};
use super::npy;
use super::records::{self, Array};
use crate::import::feed::Feed;
use crate::import::input::{Input, Stored, unreadable};
use crate::import::notes::listed;
use crate::import::settings::too_compressed;
use crate::import::splits;
use crate::{Error, ErrorKind, Result};

/// Each takes a decompressor's memory.
const MOST_ARRAYS: usize = 1024;
const CHOOSE: &str = "--records-in takes some, by their names or a word in them";

type Archive = ZipArchive<Stored>;

struct Member {
    index: usize,
    name: String,
    header: Header,
}

pub(crate) fn read(input: &Input, feed: &Feed) -> Result<()> {
    let file = input.seekable(feed.settings, &feed.gauge)?;
    let size = file.metadata().map_err(unreadable)?.len();
    let mut archive = ZipArchive::new(Stored::new(file, size, &Arc::default())).map_err(failed)?;
    let members = choose(&mut archive, feed)?;
    let limit = feed.settings.decompressed_limit(input.size);
    if members.iter().map(|member| member.header.data_size()).fold(0, u64::saturating_add) > limit {
        return Err(too_compressed(limit));
    }
    let label = report_roles(&members, feed)?;
    // An open member borrows its archive.
    let mut archives = vec![archive; members.len()];
    let open = |(archive, member): (_, &Member)| {
        let mut array =
            open_array(archive, member.index, feed).map_err(|error| error.context(&member.name))?;
        (array.field.name, array.origin) = (member.name.clone(), Some(member.name.clone()));
        if label == Some(member.index) {
            array.flatten_single_values();
        }
        Ok(array)
    };
    records::read(input, archives.iter_mut().zip(&members).map(open).collect::<Result<_>>()?, feed)
}

fn open_array<'r>(archive: &'r mut Archive, index: usize, feed: &Feed) -> Result<Array<'r>> {
    let mut stream = Box::new(BufReader::new(archive.by_index(index).map_err(failed)?));
    let header = npy::header(&mut stream)?;
    let most = header.data_size().saturating_add(1);
    let as_file = |rest: &mut dyn Read| {
        let mut copy = tempfile::tempfile().map_err(unreadable)?;
        io::copy(&mut rest.take(most), &mut copy).map(|_| (copy, 0)).map_err(unreadable)
    };
    Array::new(header, stream, as_file, feed)
}

/// The arrays that make the records.
fn choose(archive: &mut Archive, feed: &Feed) -> Result<Vec<Member>> {
    let wanted = feed.settings.records_in.as_ref().map(|names| Vec::from_iter(names.split(',')));
    let is_meant = |wanted: &str, name: &str| {
        name == wanted || name.split(['_', '-', '/']).any(|word| word == wanted)
    };
    let (mut members, mut names, mut others) = (Vec::new(), Vec::new(), Vec::new());
    for index in 0..archive.len() {
        let mut member = archive.by_index(index).map_err(failed)?;
        let file_name = String::from_utf8_lossy(member.name_raw()).into_owned();
        let Some(name) = file_name.strip_suffix(".npy") else {
            others.push(file_name);
            continue;
        };
        names.push(name.to_owned());
        if wanted.as_ref().is_none_or(|wanted| wanted.iter().any(|wanted| is_meant(wanted, name))) {
            let header = npy::header(&mut member).map_err(|error| match error.kind() {
                ErrorKind::Unsupported => {
                    Error::new(error.kind(), format!("{name}: {error}; {CHOOSE}"))
                }
                _ => error.context(name),
            })?;
            match header.shape.is_empty() {
                true => others.push(file_name),
                false => members.push(Member { index, name: name.to_owned(), header }),
            }
        }
    }
    let unknown =
        wanted.iter().flatten().find(|wanted| !names.iter().any(|name| is_meant(wanted, name)));
    let chosen = Vec::from_iter(members.iter().map(|member| member.name.clone()));
    let fault = if let Some(unknown) = unknown {
        format!("--records-in: no array is named {unknown:?}; there are {}", listed(&names))
    } else if members.is_empty() {
        return Err(Error::data("it holds no array with an axis"));
    } else if members.len() > MOST_ARRAYS {
        format!("it holds over {MOST_ARRAYS} arrays, each of which would be a field; {CHOOSE}")
    } else if wanted.is_none() && splits::clash(&chosen).is_some_and(|clash| clash.is_evident) {
        format!(
            "its arrays {} are of different splits; take one, as with --records-in train",
            listed(&chosen)
        )
    } else if let Some([a, b]) =
        members.windows(2).find(|pair| pair[0].header.shape[0] != pair[1].header.shape[0])
    {
        format!(
            "{:?} has {} rows and {:?} has {}; {CHOOSE}",
            a.name, a.header.shape[0], b.name, b.header.shape[0]
        )
    } else {
        if !others.is_empty() {
            feed.note(format!("passed over {}, which have no rows", listed(others)))?;
        }
        return Ok(members);
    };
    Err(Error::config(fault))
}

/// Tells `ImageList` which arrays are the picture and the label, where there is no doubt. Gives
/// the label's index.
fn report_roles(members: &[Member], feed: &Feed) -> Result<Option<usize>> {
    let only = |fits: &dyn Fn(&Member) -> bool| {
        let mut fitting = members.iter().filter(|member| fits(member));
        fitting.next().filter(|_| fitting.next().is_none())
    };
    let picture =
        only(&|member| matches!(member.header.shape.len(), 3 | 4) && !is_label_name(&member.name));
    if let Some(picture) = picture.filter(|_| feed.settings.image_field.is_none()) {
        feed.metadata("batchline.image_field", &picture.name)?;
    }
    let label = only(&|member| member.header.has_single_values() && is_label_name(&member.name))
        .or_else(|| only(&|member| member.header.has_single_values() && member.name == "arr_1"));
    label
        .map(|label| feed.metadata("batchline.label_field", &label.name).map(|()| label.index))
        .transpose()
}

fn failed(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) => unreadable(error),
        error @ ZipError::InvalidArchive(_) => {
            Error::data("the file is truncated or damaged").with_source(error)
        }
        error => Error::new(ErrorKind::Unsupported, error.to_string()),
    }
}
