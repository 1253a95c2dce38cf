//! Which members a shard's samples have, to tell of those that lack one.

use std::collections::BTreeMap;
use std::path::Path;

use super::sample::{Sample, field_name};
use crate::Result;
use crate::import::feed::Feed;
use crate::import::folder::is_picture;
use crate::import::notes::SHOWN;

/// Names with dots in them can make every sample a kind of its own.
const MOST_KINDS: usize = 1000;
/// Stands for the extension of any picture, since a JPEG does as well as a PNG.
const PICTURE: &str = "*";

/// The samples that have one set of members.
#[derive(Default)]
struct Kind {
    count: u64,
    first_keys: Vec<String>,
}

#[derive(Default)]
pub(super) struct Census {
    /// By the sorted roles of their members.
    kinds: BTreeMap<Vec<String>, Kind>,
    /// For each role, the first member that had it: its key and its extension.
    examples: BTreeMap<String, (String, String)>,
}

fn role(extension: &str) -> String {
    let name = field_name(extension);
    let last = name.rfind('.').map_or(0, |dot| dot + 1);
    match is_picture(Path::new(&format!("_.{name}"))) {
        true => [&name[..last], PICTURE].concat(),
        false => name.to_owned(),
    }
}

impl Census {
    pub fn add(&mut self, Sample { key, members, .. }: &Sample) {
        let mut roles = Vec::from_iter(members.iter().map(|(extension, _)| role(extension)));
        roles.sort_unstable();
        roles.dedup();
        if !self.kinds.contains_key(&roles) {
            if self.kinds.len() == MOST_KINDS {
                return;
            }
            for (extension, _) in members {
                self.examples
                    .entry(role(extension))
                    .or_insert_with(|| (key.clone(), extension.clone()));
            }
        }
        let kind = self.kinds.entry(roles).or_default();
        kind.count += 1;
        kind.first_keys.extend((kind.first_keys.len() < SHOWN).then(|| key.clone()));
    }

    pub fn report(&self, feed: &Feed) -> Result<()> {
        let all: u64 = self.kinds.values().map(|kind| kind.count).sum();
        let mut counts = BTreeMap::<&str, u64>::new();
        for (roles, kind) in &self.kinds {
            roles.iter().for_each(|role| *counts.entry(role).or_default() += kind.count);
        }
        let is_part_of_name =
            |role: &str| role.contains('.') && (counts[role] == 1 || 2 * counts[role] < all);
        let mut examples = self.examples.iter();
        if let Some((_, (key, extension))) = examples.find(|(role, _)| is_part_of_name(role)) {
            feed.note(format!(
                "a key ends at the first dot of a file's name, as in webdataset, so \
                 \"{key}.{extension}\" is the field {extension:?} of key {key:?}; rename members \
                 that have dots in their keys"
            ))?;
        }
        for (role, (_, extension)) in
            self.examples.iter().filter(|(role, _)| !is_part_of_name(role))
        {
            let count = counts[&**role];
            if count == all || (2 * count < all && role != PICTURE && role != "cls") {
                continue;
            }
            let lacking = self.kinds.iter().filter(|(roles, _)| !roles.contains(role));
            let keys =
                Vec::from_iter(lacking.flat_map(|(_, kind)| &kind.first_keys).take(SHOWN).cloned());
            let who = match (&keys[..], all - count - keys.len() as u64) {
                ([key], 0) => format!("key {key} lacks"),
                (keys, 0) => format!("keys {} lack", keys.join(", ")),
                (keys, more) => format!("keys {} and {more} more lack", keys.join(", ")),
            };
            feed.flaw(format!("{who} `{extension}`, which {count} of {all} samples have"))?;
        }
        Ok(())
    }
}
