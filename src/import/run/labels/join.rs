//! Gives each image the rows that name it.

use std::collections::{BTreeSet, HashMap};

use super::index::{Find, Match};
use super::rows::{PICTURE_SUFFIX, Rows, cell, name_in};
use crate::import::encode::{self, Open};
use crate::import::folder::{CAPTIONS, FolderScan, ImageFile, portable_name};
use crate::import::input::Remarks;
use crate::import::notes::listed;
use crate::list::{Codec, fields};
use crate::{Error, Result};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    Number(i64),
    Name(String),
}

struct Row {
    image: u32,
    label: Option<Label>,
    columns: Box<[u8]>,
    /// Further pictures, each with its field.
    partners: Vec<(String, u32)>,
}

#[derive(Default)]
pub(super) struct Join {
    rows: Vec<Row>,
    has_labels: bool,
}

impl Join {
    pub fn add(&mut self, table: &Rows, find: &Find, remarks: &mut Remarks) -> Result<()> {
        let (mut unknown, before) = (Vec::new(), self.rows.len());
        for record in &table.records {
            let name = cell(record, &table.name_column).unwrap_or_default();
            match find(&name) {
                Match::One(image) => self.rows.push(Row::new(image, record, table, find)),
                Match::None => unknown.push(name),
                Match::Several => {
                    let advice = "give its path, or name the folder that it is for";
                    return Err(Error::config(format!(
                        "{name:?} could be several images; {advice}"
                    )));
                }
            }
        }
        if self.rows.len() == before {
            return Err(Error::config(format!(
                "it names no image of the folder, but {}",
                listed(unknown)
            )));
        } else if !unknown.is_empty() {
            remarks.flaws.push(format!(
                "the rows for {} are left out, since there is no such image",
                listed(unknown)
            ));
        }
        self.has_labels |= table.label_column.is_some();
        Ok(())
    }

    /// An image comes once for each of its rows, as in Hugging Face's `imagefolder`.
    pub fn apply(mut self, scan: &mut FolderScan, remarks: &mut Remarks) {
        if self.rows.is_empty() {
            return;
        }
        let partners = self.rows.iter().flat_map(|row| &row.partners);
        let partners = HashMap::<_, _>::from_iter(
            partners.map(|&(_, image)| (image, scan.files[image as usize].path.clone())),
        );
        // A single folder, such as `images`, is no class, and nor is one of further pictures.
        let folder = |row: &Row| scan.files[row.image as usize].label;
        let is_one_folder = scan.classes.len() < 2
            || !partners.is_empty()
                && self.rows.iter().all(|row| folder(row) == folder(&self.rows[0]));
        let is_relabelled = self.has_labels || is_one_folder;
        let labels = self.distinct_labels();
        self.describe_labels(&labels, &scan.files, remarks);
        self.rows.sort_by_key(|row| row.image);
        let mut groups = self.rows.chunk_by_mut(|a, b| a.image == b.image).peekable();
        let (mut unnamed, mut repeated) = (Vec::new(), Vec::new());
        for (mut file, image) in std::mem::take(&mut scan.files).into_iter().zip(0..) {
            file.label = file.label.filter(|_| !is_relabelled);
            let Some(rows) = groups.next_if(|rows| rows[0].image == image) else {
                if !partners.contains_key(&image) {
                    unnamed.push(portable_name(&file.path));
                    scan.files.push(file);
                }
                continue;
            };
            repeated.extend((rows.len() > 1).then(|| portable_name(&file.path)));
            for Row { label, columns, partners: own, .. } in rows {
                let place = label.as_ref().and_then(|label| labels.binary_search(label).ok());
                let label = place.map(|place| place as u32).or(file.label);
                scan.files.push(ImageFile {
                    label,
                    columns: std::mem::take(columns),
                    partners: own
                        .drain(..)
                        .map(|(field, image)| (field, partners[&image].clone()))
                        .collect(),
                    ..file.clone()
                });
            }
        }
        if !unnamed.is_empty() {
            remarks.flaws.push(format!("the file of labels has no row for {}", listed(unnamed)));
        }
        if !repeated.is_empty() {
            remarks
                .notes
                .push(format!("several rows name {}, and each gives a record", listed(repeated)));
        }
        if is_relabelled {
            (scan.is_relabelled, scan.classes) = (true, Vec::new());
            for label in labels {
                match label {
                    Label::Number(number) => scan.numbers.push(number),
                    Label::Name(name) => scan.classes.push(name),
                }
            }
        }
    }

    fn describe_labels(&self, labels: &[Label], files: &[ImageFile], remarks: &mut Remarks) {
        let is_blank = |row: &&Row| {
            row.label.is_none() && fields(&row.columns).all(|(name, _)| name != "label")
        };
        let blank = self
            .rows
            .iter()
            .filter(is_blank)
            .map(|row| portable_name(&files[row.image as usize].path));
        let blank = Vec::from_iter(blank);
        if !blank.is_empty() && !labels.is_empty() {
            remarks.flaws.push(format!("the label is missing for {}", listed(blank)));
        }
        if labels.contains(&Label::Number(-1)) {
            remarks
                .notes
                .push("some labels are -1, which in a batch also stands for no label".into());
        }
    }

    /// Sorted, and all of one kind: among names, a number is a name too.
    fn distinct_labels(&mut self) -> Vec<Label> {
        if self.rows.iter().any(|row| matches!(row.label, Some(Label::Name(_)))) {
            for label in self.rows.iter_mut().filter_map(|row| row.label.as_mut()) {
                if let Label::Number(number) = label {
                    *label = Label::Name(number.to_string());
                }
            }
        }
        let distinct = BTreeSet::from_iter(self.rows.iter().filter_map(|row| row.label.as_ref()));
        distinct.into_iter().cloned().collect()
    }
}

impl Row {
    fn new(image: u32, record: &[u8], table: &Rows, find: &Find) -> Self {
        let (mut label, mut columns, mut len) = (None, Vec::new(), 0);
        let (open, mut partners) = (Open::new(&mut columns), Vec::new());
        for (name, value) in fields(record).filter(|(name, _)| *name != table.name_column) {
            if table.label_column.as_deref() == Some(name) {
                match Label::read(value) {
                    Some(found) => {
                        label = found;
                        continue;
                    }
                    // A score or a set of classes stays as it is.
                    None => encode::text(&mut columns, "label"),
                }
            } else if let Some(field) = name.strip_suffix(PICTURE_SUFFIX)
                && let Some(Match::One(partner)) = name_in(value).map(|name| find(&name))
            {
                partners.push((free_name(field), partner));
                continue;
            } else {
                encode::text(&mut columns, &free_name(name));
            }
            columns.extend_from_slice(value);
            len += 1;
        }
        open.close(&mut columns, encode::map, len);
        Self { image, label, columns: columns.into(), partners }
    }
}

/// A column's name, unless the record has a field of its own by it.
fn free_name(column: &str) -> String {
    let is_taken = ["name", "label", "image"].contains(&column) || CAPTIONS.contains(&column);
    [if is_taken { "metadata_" } else { "" }, column].concat()
}

impl Label {
    /// `Some(None)` for a cell that is empty, or says so as pandas reads it.
    fn read(value: &[u8]) -> Option<Option<Self>> {
        let codec = Codec::MessagePack;
        let name = |name: &str| {
            (!["", "NA", "N/A", "NaN", "nan", "NULL", "null"].contains(&name))
                .then(|| Self::Name(name.to_owned()))
        };
        (codec.decode::<Option<i64>>(value).ok().map(|number| number.map(Self::Number)))
            .or_else(|| codec.decode(value).ok().map(name))
            .or_else(|| {
                codec.decode(value).ok().map(|truth: bool| Some(Self::Number(truth.into())))
            })
    }
}
