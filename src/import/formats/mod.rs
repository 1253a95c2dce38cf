//! A reader for each format, and the choice among them.

mod array;
#[cfg(feature = "arrow")]
mod arrow;
mod cifar;
mod coco;
mod detect;
mod encoding;
#[cfg(any(feature = "parquet", feature = "arrow"))]
mod hugging_face;
mod images;
mod json;
mod lines;
mod list;
#[cfg(feature = "parquet")]
mod parquet;
mod table;
mod webdataset;

use super::Format;
use super::feed::{Feed, guarded};
use super::input::Input;
use crate::{Error, ErrorKind, Result};

/// Feeds every record of every input, in order.
pub(super) fn read_all<'a>(inputs: &'a [Input], feed: &Feed<'a>) -> Result<()> {
    // Some things are decided over all the inputs: column types, class numbers and pairs of files.
    let mut known = Vec::new();
    let mut tables = table::Survey::default();
    for input in inputs {
        feed.begin(input, None, 0)?;
        input.remarks.notes.iter().try_for_each(|note| feed.note(note))?;
        input.remarks.flaws.iter().try_for_each(|flaw| feed.flaw(flaw))?;
        let format = skipping(feed, || {
            let format = detect::format_of(input, feed)?;
            if let Format::Csv | Format::Tsv = format {
                tables.add(input, format, feed)?;
            }
            Ok(format)
        })?;
        known.extend(format.map(|format| (input, format)));
    }
    check_settings(&known, feed)?;
    let mut tables = tables.finish(feed)?.into_iter();
    let labels = array::pair_labels(&mut known, feed)?;
    let mut layouts = Vec::from_iter(known.iter().map(|&(input, format)| match format {
        Format::WebDataset => webdataset::Layout::for_settings(input, feed),
        _ => webdataset::Layout::default(),
    }));
    let classes = images::classes(inputs, webdataset::find_classes(&mut layouts));
    if layouts.len() > 1 && layouts.iter().all(webdataset::Layout::is_unlabelled) {
        feed.note(
            "the pictures have no labels; if each tar file is a class, unpack each into a folder",
        )?;
    }
    if let Some(name) = &feed.settings.image_field {
        feed.metadata("batchline.image_field", name)?;
    }

    let mut before = 0;
    for ((input, format), layout) in known.into_iter().zip(layouts) {
        feed.begin(input, Some(format), before)?;
        before += input.size;
        skipping(feed, || match format {
            Format::Images => images::read(input, &classes, feed),
            Format::Csv | Format::Tsv => tables.next().map_or(Ok(()), |table| table.read(feed)),
            Format::Coco => coco::read(input, feed),
            Format::WebDataset => webdataset::read(input, &layout, &classes, feed),
            Format::Npy | Format::Idx => {
                array::read(input, format, labels.get(&*input.path).copied(), feed)
            }
            Format::Npz => array::npz::read(input, feed),
            Format::Cifar => cifar::read(input, feed),
            Format::List => list::read(input, feed),
            _ => read_alone(input, format, feed),
        })?;
    }
    Ok(())
}

/// Feeds the records of one shard of a stream, which knows nothing of the others.
pub(super) fn read_shard<'a>(input: &'a Input, feed: &Feed<'a>) -> Result<()> {
    let format = detect::format_of(input, feed)?;
    check_settings(&[(input, format)], feed)?;
    match format {
        Format::Csv | Format::Tsv => {
            let mut survey = table::Survey::default();
            survey.add(input, format, feed)?;
            survey.finish(feed)?.into_iter().try_for_each(|table| table.read(feed))
        }
        Format::WebDataset => {
            let mut layout = [webdataset::Layout::for_settings(input, feed)];
            webdataset::find_classes(&mut layout);
            if layout[0].has_classes() {
                return Err(Error::config(
                    "its pictures are sorted into classes, which only a look at all files can \
                     number; pack them with --shuffle, or read them without labels with --format \
                     webdataset",
                ));
            }
            webdataset::read(input, &layout[0], &[], feed)
        }
        _ => read_alone(input, format, feed),
    }
}

/// The formats in which a file says all that is needed to read it.
fn read_alone(input: &Input, format: Format, feed: &Feed) -> Result<()> {
    let unsupported = |why| Err(Error::new(ErrorKind::Unsupported, why));
    match format {
        Format::JsonLines => json::read_lines(input, feed),
        Format::Json | Format::JsonEntries => json::read_document(input, format, feed),
        Format::JsonColumns => json::read_columns(input, feed),
        Format::Text => lines::read_text(input, feed),
        #[cfg(feature = "parquet")]
        Format::Parquet => parquet::read(input, feed),
        #[cfg(not(feature = "parquet"))]
        Format::Parquet => unsupported("Parquet needs the `parquet` feature"),
        #[cfg(feature = "arrow")]
        Format::Arrow => arrow::read(input, feed),
        #[cfg(not(feature = "arrow"))]
        Format::Arrow => unsupported("Arrow needs the `arrow` feature"),
        Format::List => {
            unsupported("a list is streamed only among lists, with names that end in .bl")
        }
        _ => Err(Error::config(format!("a stream does not read {format} files; pack them first"))),
    }
}

/// Lets `--skip-bad` go past a damaged file, but not past a question that a flag must settle.
fn skipping<T>(feed: &Feed, read: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
    use ErrorKind::{Data, Io, Limit, Panic};
    match guarded(read) {
        Err(error)
            if feed.settings.skip_bad && matches!(error.kind(), Data | Io | Limit | Panic) =>
        {
            feed.bad(error.context("the rest of the file")).map(|()| None)
        }
        outcome => outcome.map(Some),
    }
}

/// A setting that no input uses is a mistake, and ignoring it would hide that.
fn check_settings(known: &[(&Input, Format)], feed: &Feed) -> Result<()> {
    let has = |format| known.iter().any(|input| input.1 == format);
    let settings = feed.settings;
    let has_labels_file =
        known.iter().any(|input| input.0.scan.as_ref().is_some_and(|scan| scan.is_relabelled));
    let fault = if known.is_empty() {
        return Ok(());
    } else if settings.images.is_some() && !has(Format::Coco) {
        "--images is for COCO files, and this is not one"
    } else if settings.records_in.is_some() && !has(Format::Json) && !has(Format::Npz) {
        "--records-in is for JSON and .npz files, and this is not one"
    } else if settings.table != Default::default()
        && !has(Format::Csv)
        && !has(Format::Tsv)
        && !has_labels_file
    {
        "a flag for tables is given, and this is not read as one; --format csv does that"
    } else if settings.max_side.is_some() && has(Format::Coco) {
        "--max-side would shrink COCO images but not their boxes and masks"
    } else {
        return match known.iter().find(|input| !input.1.is_like(known[0].1)) {
            Some((_, other)) => feed.note(format!("the inputs mix {} and {other}", known[0].1)),
            None => Ok(()),
        };
    };
    Err(Error::config(fault))
}
