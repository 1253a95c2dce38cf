//! The shards of a stream, whatever is made of their records.

use std::ops::Range;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::own_format::{self, Split};
use super::reading::{self, Heard};
use super::records::{Records, Start, Take};
use crate::dataset::{Link, hash_words};
use crate::import::Import;
use crate::import::chunk::JOB_SIZE;
use crate::import::input::Input;
use crate::import::settings::Settings;
use crate::list::{Codec, ShardedList};
use crate::storage::{Location, Reading};
use crate::{Dataset, Error, ErrorKind, Result};

const RECORD_BITS: u32 = 34;
/// What is left of an index is for the number of a mix's source.
const MOST_SHARDS: usize = 1 << 20;

pub(crate) struct ShardSet {
    shards: Vec<Shard>,
    settings: Settings,
    heard: Heard,
    split: Option<Box<Split>>,
    pub links: Vec<Arc<Link>>,
}

struct Shard {
    content: Content,
    /// Without its folder, so that a run resumes on a copy.
    hash: u64,
}

enum Content {
    File(Box<Input>),
    List { list: ShardedList<()>, name: String, records: Range<u64> },
}

impl ShardSet {
    pub(super) fn open(import: Import, split: Option<Box<Split>>) -> Result<Self> {
        let (inputs, settings, observer) = import.into_stream(split.is_some())?;
        let heard = Heard::new(observer);
        for input in &inputs {
            let mut remarks = input.remarks.notes.iter().chain(&input.remarks.flaws);
            remarks.try_for_each(|note| heard.note(input, note))?;
        }
        let is_list = |input: &Input| input.location().name().ends_with(".bl");
        let (shards, mut links) = if split.is_none() && inputs.iter().all(is_list) {
            let list = ShardedList::at(&Vec::from_iter(inputs.iter().map(Input::location)))?;
            (shards_of(&list), list.locality().links())
        } else {
            let links = inputs.iter().filter_map(Input::link).collect();
            (inputs.into_iter().map(shard).collect::<Result<_>>()?, links)
        };
        if !(1..=MOST_SHARDS).contains(&shards.len()) {
            return Err(Error::config(format!("a stream cannot have {} shards", shards.len())));
        }
        links.sort_by_key(Arc::as_ptr);
        links.dedup_by_key(|link| Arc::as_ptr(link));
        Ok(Self { shards, settings, heard, split, links })
    }

    pub fn len(&self) -> usize {
        self.shards.len()
    }

    /// What a saved state knows each shard by.
    pub fn hashes(&self) -> impl Iterator<Item = u64> {
        self.shards.iter().map(|shard| shard.hash)
    }

    /// A sample's index in its batch, which says where it is from.
    pub fn index(shard: usize, record: u64) -> u64 {
        (shard as u64) << RECORD_BITS | record & ((1 << RECORD_BITS) - 1)
    }

    /// The shard's name and the record's number.
    pub fn locate(&self, index: u64) -> (String, u64) {
        (self.name((index >> RECORD_BITS) as usize % MOST_SHARDS), Self::index(0, index))
    }

    pub fn name(&self, shard: usize) -> String {
        match self.shards.get(shard).map(|shard| &shard.content) {
            Some(Content::File(input)) => input.name().display().to_string(),
            Some(Content::List { name, .. }) => name.clone(),
            None => format!("shard {shard}"),
        }
    }

    /// Reads a shard from `start`, which is the default or came with its records. Errors do not
    /// name the shard.
    pub fn read(&self, shard: usize, start: Start, take: &mut Take<'_>) -> Result<()> {
        let Self { settings, heard, .. } = self;
        if let Content::File(input) = &self.shards[shard].content {
            let changed = |error: Error| match error.kind() {
                // A resume would not find the same samples, so this is no damage to pass over.
                ErrorKind::Data => Error::new(ErrorKind::Mismatch, error.to_string()),
                _ => error,
            };
            input.check_unchanged().map_err(changed)?;
        }
        match (&self.shards[shard].content, &self.split) {
            (Content::List { list, records, .. }, _) => read_list(list, records, start, take),
            (Content::File(input), _) if input.size == 0 && is_named_compressed(input) => {
                Err(Error::data("the file is truncated: it is empty"))
            }
            (Content::File(input), Some(split)) => {
                // Any bytes may start a format that we do not know.
                let stream = match is_named_compressed(input) {
                    true => input.stream(0, settings, &Arc::default())?,
                    false => input.raw()?,
                };
                own_format::read(split, stream, settings, Records::at(start, Codec::Raw), take)
            }
            (Content::File(input), None) => {
                let mut records = Records::at(start, Codec::MessagePack);
                records.image_field.clone_from(&settings.image_field);
                reading::read(input, settings, heard, records, take)
            }
        }
    }
}

fn is_named_compressed(input: &Input) -> bool {
    [".gz", ".zst"].iter().any(|end| input.location().name().ends_with(end))
}

fn shard(input: Input) -> Result<Shard> {
    let named = |error: Error| error.context(input.name().display());
    if input.scan.is_some() {
        return Err(named(Error::config(
            "a folder of pictures is no shard; `ImageFolder` reads it",
        )));
    }
    let name = xxh3_64(input.location().name().as_bytes());
    let hash = hash_words([name, input.size, input.head_hash().map_err(named)?]);
    Ok(Shard { content: Content::File(Box::new(input)), hash })
}

fn shards_of(list: &ShardedList<()>) -> Vec<Shard> {
    let mut end = 0u64;
    let shard = |(location, len, hash): (&Location, u64, u64)| {
        let records = end..end.saturating_add(len);
        end = records.end;
        Shard {
            content: Content::List { list: list.clone(), name: location.to_string(), records },
            hash,
        }
    };
    list.shards().map(shard).collect()
}

fn read_list(
    list: &ShardedList<()>,
    range: &Range<u64>,
    start: Start,
    take: &mut Take<'_>,
) -> Result<()> {
    let mut records = Records::at(start, list.codec());
    [records.image_field, records.label_field] = ["batchline.image_field", "batchline.label_field"]
        .map(|key| list.metadata(key).ok().flatten());
    let mut indices = range.start.saturating_add(start.record)..range.end;
    while !indices.is_empty() {
        let (mut bytes, mut entries) = (Vec::new(), Vec::new());
        while bytes.len() + 64 * entries.len() < JOB_SIZE
            && let Some(index) = indices.next()
        {
            entries.push(match list.read(index, Reading::InOrder) {
                Ok(record) => {
                    bytes.extend_from_slice(&record);
                    Ok(bytes.len() - record.len()..bytes.len())
                }
                Err(error) if error.kind() == ErrorKind::Data => Err(error),
                Err(error) => return Err(error),
            });
        }
        records.start.record = records.first;
        take(records.next(bytes, entries))?;
    }
    Ok(())
}
