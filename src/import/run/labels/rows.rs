//! Reads a file of labels by an import of its own, and finds its columns of names and of labels.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::mpsc;

use super::index::{Find, Match};
use crate::import::folder::is_picture;
use crate::import::input::{Input, Remarks};
use crate::import::notes::listed;
use crate::import::run::collector::Output;
use crate::import::run::{Event, pipeline};
use crate::import::settings::{Settings, TableSettings};
use crate::import::{Format, encode};
use crate::list::{Codec, fields};
use crate::{Error, Result};

/// In order of preference, in any letter case.
const LABEL_COLUMNS: [&str; 7] =
    ["label", "cls", "labels", "class", "target", "category", "class_name"];
/// A column of these is no label, even if it is the only other one.
const TEXT_COLUMNS: [&str; 6] = ["caption", "text", "comment", "description", "prompt", "sentence"];
/// Hugging Face's mark of a column that names a further picture.
pub(super) const PICTURE_SUFFIX: &str = "_file_name";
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
    let is_spaced = outer.table.delimiter.is_none() && settings.table.delimiter == Some(' ');
    let lines = is_spaced.then(|| named_lines(&input, find, &settings, remarks)).transpose()?;
    let records = match lines.flatten() {
        Some(records) => records,
        None => import(&input, &settings, usize::MAX, &mut remarks.notes)?,
    };
    let columns = Vec::from_iter(
        records.iter().take(1).flat_map(|first| fields(first)).map(|(name, _)| name),
    );
    let named = |known: &str| columns.iter().copied().find(|name| name.eq_ignore_ascii_case(known));
    let first_picture = || columns.iter().copied().find(|name| name.ends_with(PICTURE_SUFFIX));
    let (name_column, label_column) =
        match (&outer.labels, named("file_name").or_else(first_picture)) {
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
                let names = names.or_else(|| best_named(&columns, &records, find, remarks));
                let names = names
                    .ok_or_else(|| refuse("no column has the name of an image in the folder"))?;
                let mut others = columns.iter().copied().filter(|&column| column != names);
                let is_plain = columns.len() == 2 || settings.table.header_line == Some(0);
                let label = match (
                    LABEL_COLUMNS.into_iter().find_map(named),
                    others.next().filter(|_| is_plain),
                ) {
                    (Some(label), _) => Some(label),
                    (None, Some(other)) if is_among(other, &TEXT_COLUMNS) => None,
                    (None, Some(other)) => {
                        remarks
                            .notes
                            .extend(describe_guess(other, &records).filter(|_| !is_spaced));
                        Some(other)
                    }
                    (None, None) => {
                        return Err(refuse("call the column that has the labels `label`"));
                    }
                };
                (names, label)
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

/// Lines of a name and a class, whose name may have spaces, as FGVC-Aircraft's do. `None` if the
/// first line is not like that.
fn named_lines(
    input: &[Input],
    find: &Find,
    table: &Settings,
    remarks: &mut Remarks,
) -> Result<Option<Vec<Vec<u8>>>> {
    let settings =
        Settings { format: Some(Format::Text), table: TableSettings::default(), ..table.clone() };
    let records = import(input, &settings, usize::MAX, &mut Vec::new())?;
    let lines = records.iter().filter_map(|record| cell(record, "text"));
    let lines = Vec::from_iter(lines.filter(|line| !line.trim().is_empty()));
    let rows =
        Vec::from_iter(lines.iter().map(|line| line.trim().split_once(' ').unwrap_or((line, ""))));
    let starts_with_number =
        |rest: &str| rest.split_whitespace().next().is_some_and(|word| word.parse::<f64>().is_ok());
    let is_plain = rows.first().is_some_and(|(name, _)| find(name) != Match::None)
        && rows.iter().any(|(_, rest)| !starts_with_number(rest))
        && rows.iter().all(|(name, rest)| !name.starts_with('"') && !rest.starts_with('"'));
    let Some((_, example)) = rows.iter().find(|(_, rest)| is_plain && rest.trim().contains(' '))
    else {
        return Ok(None);
    };
    remarks.notes.push(format!(
        "all that follows a name is its class, such as {}; --delimiter ' ' takes one word",
        listed([example])
    ));
    let record = |(name, class): &(&str, &str)| {
        let mut record = Vec::new();
        encode::map(&mut record, 2);
        ["file_name", name, "label", class.trim()]
            .iter()
            .for_each(|text| encode::text(&mut record, text));
        record
    };
    Ok(Some(rows.iter().map(record).collect()))
}

pub(super) fn cell<'r>(record: &'r [u8], column: &str) -> Option<Cow<'r, str>> {
    fields(record).find(|(name, _)| *name == column).and_then(|(_, value)| name_in(value))
}

fn is_among(column: &str, known: &[&str]) -> bool {
    known.iter().any(|known| column.eq_ignore_ascii_case(known))
}

/// Values with spaces may be several classes each, or boxes.
fn describe_guess(column: &str, records: &[Vec<u8>]) -> Option<String> {
    let example = records
        .iter()
        .filter_map(|record| cell(record, column))
        .find(|value| value.trim().contains(' '))?;
    Some(format!("{column:?} is taken as the label, so {} is one class", listed([example])))
}

/// The column that names the most images. Whole file names count for more than numbers, which
/// may be the rows' own.
fn best_named<'c>(
    columns: &[&'c str],
    records: &[Vec<u8>],
    find: &Find,
    remarks: &mut Remarks,
) -> Option<&'c str> {
    let merit = |column: &str| {
        let names = records
            .iter()
            .step_by(records.len().div_ceil(SAMPLE))
            .filter_map(|record| cell(record, column));
        let names = HashSet::<_>::from_iter(names.filter(|name| find(name) != Match::None));
        (
            names.iter().any(|name| is_picture(Path::new(&**name))),
            names.len(),
            !is_among(column, &LABEL_COLUMNS),
        )
    };
    let merits = Vec::from_iter(columns.iter().map(|&column| (merit(column), column)));
    let most = merits.iter().map(|((_, count, _), _)| *count).max().filter(|&most| most > 0)?;
    let best =
        merits.iter().map(|(merit, _)| *merit).filter(|(_, count, _)| 2 * count > most).max()?;
    let mut tied = merits.iter().filter(|(merit, _)| *merit == best).map(|(_, column)| *column);
    let first = tied.next()?;
    remarks.notes.extend(tied.next().map(|other| {
        format!("{first:?} is taken for the images' names, and not {other:?}; a column called `file_name` comes first")
    }));
    Some(first)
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
