//! Hive's partitions: a column whose values are in the names of folders, such as `label=0`.

use std::collections::HashSet;
use std::path::Path;

use percent_encoding::percent_decode_str;

use crate::import::encode;
use crate::import::input::Input;
use crate::list::fields;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// The names and values in a path of folders.
fn partitions(folders: &Path) -> impl Iterator<Item = [String; 2]> {
    let pairs = folders.iter().filter_map(|folder| folder.to_str()?.split_once('='));
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    pairs.filter(|pair| !pair.0.is_empty()).map(move |(name, value)| [name, value].map(decode))
}

/// Gives each shard the partitions below `root`. A column is of integers if all its values are.
pub(super) fn attach(root: &Path, shards: &mut [Input]) {
    let below = |shard: &Input| {
        let folders = shard.path.strip_prefix(root).ok().and_then(Path::parent);
        Vec::from_iter(folders.into_iter().flat_map(partitions))
    };
    let found = Vec::from_iter(shards.iter().map(below));
    let is_text = |[_, value]: &&[String; 2]| value != NULL && value.parse::<i64>().is_err();
    let of_text =
        HashSet::<_>::from_iter(found.iter().flatten().filter(is_text).map(|[name, _]| name));
    for (shard, own) in shards.iter_mut().zip(&found) {
        for [name, value] in own {
            let mut encoded = Vec::new();
            match value.parse() {
                _ if value == NULL => encode::null(&mut encoded),
                Ok(number) if !of_text.contains(name) => encode::signed(&mut encoded, number),
                _ => encode::text(&mut encoded, value),
            }
            shard.partitions.retain(|(outer, _)| outer != name);
            shard.partitions.push((name.clone(), encoded));
        }
    }
}

/// A note if the folder that was given, or that holds the given file, is itself a partition.
pub(super) fn describe_unread(folder: &Path) -> Option<String> {
    let [name, _] = partitions(folder.file_name()?.as_ref()).next()?;
    Some(format!(
        "its records lack the partition's column {name:?}; to get it, name the folder above {folder:?}"
    ))
}

/// Replaces `out` with the record and the columns that it does not have already.
pub(crate) fn extend(record: &[u8], columns: &[(String, Vec<u8>)], out: &mut Vec<u8>) {
    out.clear();
    let is_map = rmp::decode::read_map_len(&mut { record }).is_ok();
    let is_new = |(name, _): &&(String, _)| fields(record).all(|(own, _)| own != name);
    let new = Vec::from_iter(columns.iter().filter(is_new));
    if !is_map {
        return out.extend_from_slice(record);
    }
    encode::extended_map(out, record, new.len());
    for (name, value) in new {
        encode::text(out, name);
        out.extend_from_slice(value);
    }
}
