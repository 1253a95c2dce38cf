//! Compares the inputs' field names, since a list of unlike records fails only when it is read.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::IgnoredAny;

use super::input::Input;
use crate::import::Format;
use crate::list::Codec;
use crate::{Error, ErrorKind, Result};

/// How many names a message lists.
const SHOWN: usize = 5;

#[derive(Default)]
pub(super) struct Fields<'a> {
    first: Option<(&'a Input, BTreeSet<String>)>,
    reported: BTreeSet<BTreeSet<String>>,
}

impl<'a> Fields<'a> {
    /// Takes an input's first record, and gives a note if its fields are new. Tables that differ
    /// are an error where a folder brought them together, and nobody chose them.
    pub fn compare(
        &mut self,
        input: &'a Input,
        format: Format,
        record: &[u8],
    ) -> Result<Option<String>> {
        // A list's records need not have names.
        let Ok(record) = Codec::MessagePack.decode::<BTreeMap<String, IgnoredAny>>(record) else {
            return Ok(None);
        };
        let names = BTreeSet::from_iter(record.into_keys());
        let (first, expected) = &*self.first.get_or_insert_with(|| (input, names.clone()));
        if names == *expected {
            return Ok(None);
        }
        let differences = [("has", &names - expected), ("lacks", expected - &names)];
        let differences = differences.iter().filter(|(_, names)| !names.is_empty());
        let differences = differences.map(|(verb, names)| format!("{verb} {}", listed(names)));
        let (how, other) = (Vec::from_iter(differences).join(" and "), first.path.display());
        let is_table = matches!(format, Format::Csv | Format::Tsv | Format::Parquet);
        if is_table && input.folder.is_some() && input.folder == first.folder {
            let advice = "name the files that you want instead of their folder";
            let message = format!("its columns differ from those of {other}: it {how}; {advice}");
            return Err(Error::new(ErrorKind::Mismatch, message));
        }
        let note = format!("its first record differs from that of {other}: it {how}");
        Ok(self.reported.insert(names).then_some(note))
    }
}

/// The first few of `names`, quoted and cut short.
pub(crate) fn listed<'n>(names: impl IntoIterator<Item = &'n String>) -> String {
    let quoted = |name: &String| match name.char_indices().nth(40) {
        Some((end, _)) => format!("{:?}...", &name[..end]),
        None => format!("{name:?}"),
    };
    let mut names = names.into_iter();
    let shown = Vec::from_iter(names.by_ref().take(SHOWN).map(quoted)).join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
