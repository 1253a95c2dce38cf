//! Compares the inputs' field names, since a list of unlike records fails only when it is read.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::IgnoredAny;

use super::shards::NAME_THE_FILES;
use crate::import::Format;
use crate::import::input::Input;
use crate::import::notes::listed;
use crate::list::Codec;
use crate::{Error, ErrorKind, Result};

/// An input, and the names in its first record.
type Named<'a> = (&'a Input, BTreeSet<String>);

#[derive(Default)]
pub(super) struct Fields<'a> {
    first: Option<Named<'a>>,
    first_in_folder: Option<Named<'a>>,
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
        let own = || (input, names.clone());
        if matches!(format, Format::Csv | Format::Tsv | Format::Parquet | Format::Arrow)
            && input.folder.is_some()
        {
            self.first_in_folder.take_if(|(first, _)| first.folder != input.folder);
            if let Some(how) = difference(&names, self.first_in_folder.get_or_insert_with(own)) {
                let message = format!("its columns differ from those of {how}; {NAME_THE_FILES}");
                return Err(Error::new(ErrorKind::Mismatch, message));
            }
        }
        let how = difference(&names, self.first.get_or_insert_with(own));
        let note = how.map(|how| format!("its first record differs from that of {how}"));
        Ok(note.filter(|_| self.reported.insert(names)))
    }
}

/// The other input's path, and how `names` differ from its own.
fn difference(names: &BTreeSet<String>, (other, expected): &Named<'_>) -> Option<String> {
    let differences = [("has", names - expected), ("lacks", expected - names)];
    let differences = differences.iter().filter(|(_, names)| !names.is_empty());
    let differences = differences.map(|(verb, names)| format!("{verb} {}", listed(names)));
    let how = Vec::from_iter(differences).join(" and ");
    (names != expected).then(|| format!("{}: it {how}", other.path.display()))
}
