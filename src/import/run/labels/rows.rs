//! Reads a file of labels by an import of its own, and finds its columns of names and of labels.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::mpsc;

use super::index::{Find, Match};
use crate::import::Format;
use crate::import::folder::is_picture;
use crate::import::input::{Input, Remarks};
use crate::import::notes::listed;
use crate::import::run::collector::Output;
use crate::import::run::{Event, pipeline};
use crate::import::settings::{Settings, TableSettings};
use crate::list::{Codec, fields};
use crate::{Error, Result};

/// In order of preference, in any letter case.
const LABEL_COLUMNS: [&str; 7] =
    ["label", "cls", "labels", "class", "target", "category", "class_name"];
/// How many rows decide which column has the names.
const SAMPLE: usize = 10_000;

pub(super) struct Rows {
    pub records: Vec<Vec<u8>>,
    pub name_column: String,
    pub label_column: Option<String>,
}

/// A cell that could be a file's name. Kaggle's are often plain numbers.
pub(super) fn name_in(value: &[u8]) -> Option<Cow<'_, str>> {
    let number = || Codec::MessagePack.decode::<u64>(value).ok().map(|n| n.to_string().into());
    Codec::MessagePack.decode::<&str>(value).ok().map(Cow::from).or_else(number)
}

/// `None` for a file that was only named like Hugging Face's metadata.
pub(super) fn read(
    file: &Path,
    find: &Find,
    outer: &Settings,
    remarks: &mut Remarks,
) -> Result<Option<Rows>> {
    let input = [Input::file(file.to_owned())?];
    let (skip_bad, encoding) = (outer.skip_bad, outer.encoding.clone());
    let mut settings = Settings { skip_bad, encoding, workers: Some(1), ..Settings::default() };
    if let None | Some(Format::Csv | Format::Tsv | Format::Text) = Format::from_name(file) {
        settings.format =
            Format::from_name(file).filter(|&f| f == Format::Tsv).or(Some(Format::Csv));
        settings.table = dialect(&input, find, &settings, &outer.table)?;
    }
    let records = import(&input, &settings, usize::MAX, &mut remarks.notes)?;
    let columns = Vec::from_iter(
        records.iter().take(1).flat_map(|first| fields(first)).map(|(name, _)| name),
    );
    let named = |known: &str| columns.iter().copied().find(|name| name.eq_ignore_ascii_case(known));
    let (name_column, label_column) = match (&outer.labels, named("file_name")) {
        (None, None) => return Ok(None),
        (None, Some(names)) => (names, named("label")),
        (Some(_), names) => {
            let refuse = |fault| {
                Error::config(format!(
                    "{}: {fault}; its columns are {}",
                    file.display(),
                    listed(&columns)
                ))
            };
            let names = names.or_else(|| best_named(&columns, &records, find));
            let names =
                names.ok_or_else(|| refuse("no column has the name of an image in the folder"))?;
            let mut others = columns.iter().copied().filter(|&column| column != names);
            let is_plain = columns.len() == 2 || settings.table.header_line == Some(0);
            let label =
                LABEL_COLUMNS.into_iter().find_map(named).or(others.next().filter(|_| is_plain));
            (
                names,
                Some(label.ok_or_else(|| refuse("call the column that has the labels `label`"))?),
            )
        }
    };
    let (name_column, label_column) = (name_column.to_owned(), label_column.map(str::to_owned));
    Ok(Some(Rows { records, name_column, label_column }))
}

/// Such files often have no header, and only a space between name and label.
fn dialect(
    input: &[Input],
    find: &Find,
    settings: &Settings,
    given: &TableSettings,
) -> Result<TableSettings> {
    let mut probe = Settings {
        table: TableSettings { header_line: Some(0), ..given.clone() },
        ..settings.clone()
    };
    let first_row =
        |probe: &Settings| import(input, probe, 1, &mut Vec::new()).map(|rows| rows.concat());
    let mut first = first_row(&probe)?;
    if given.delimiter.is_none() && fields(&first).count() == 1 {
        probe.table.delimiter = Some(' ');
        first = first_row(&probe)?;
    }
    let mut cells = fields(&first).filter_map(|(_, value)| name_in(value));
    let is_record = cells.any(|cell| find(&cell) != Match::None || is_picture(Path::new(&*cell)));
    Ok(TableSettings {
        header_line: given.header_line.or(Some(u64::from(!is_record))),
        ..probe.table
    })
}

/// The first of the columns that name the most images.
fn best_named<'c>(columns: &[&'c str], records: &[Vec<u8>], find: &Find) -> Option<&'c str> {
    let named = |column: &str| {
        let cells = records
            .iter()
            .step_by(records.len().div_ceil(SAMPLE))
            .flat_map(|record| fields(record));
        let names =
            cells.filter(|(name, _)| *name == column).filter_map(|(_, value)| name_in(value));
        HashSet::<_>::from_iter(names.filter(|name| find(name) != Match::None)).len()
    };
    let counted = columns.iter().rev().map(|&column| (named(column), column));
    counted
        .filter(|&(count, _)| count > 0)
        .max_by_key(|&(count, _)| count)
        .map(|(_, column)| column)
}

fn import(
    input: &[Input],
    settings: &Settings,
    most: usize,
    notes: &mut Vec<String>,
) -> Result<Vec<Vec<u8>>> {
    let ((tell, told), mut records) = (mpsc::channel(), Vec::new());
    let mut observer = move |event: Event<'_>| {
        match event {
            Event::Note(note) => tell.send(note.to_owned())?,
            Event::Skipped(error) => tell.send(format!("skipped {error}"))?,
            _ => {}
        }
        Ok(())
    };
    pipeline::run(input, settings, &mut observer, |output| {
        if let Output::Record { bytes, .. } = output {
            records.push(bytes.to_vec());
        }
        Ok(if records.len() < most { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    })?;
    notes.extend(told.try_iter());
    Ok(records)
}
