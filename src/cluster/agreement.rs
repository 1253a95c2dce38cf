//! The check that all ranks are about to run the same job.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::xxh3_64;

use super::link::Link;
use super::message::{Call, write_part};
use super::names;
use crate::batch::Summary;
use crate::node::{Session, decode, encode};
use crate::{Error, ErrorKind, Result};

const MOST_VALUES: usize = 4;

/// Each field's name and value.
type Fields = Vec<(String, String)>;

/// Compares hashes, and sends the fields themselves only to explain a difference.
pub(super) fn check(link: &mut Link, session: &mut Session, summary: &Summary) -> Result<()> {
    let fields = summary.fields();
    let encoded = encode(fields)?;
    let mut gather = |value| link.gather(session, &write_part(Call::CHECK_AGREEMENT, Ok(value)));
    let hash = xxh3_64(&encoded).to_le_bytes();
    if gather(&hash)?.iter().all(|other| **other == hash) {
        return Ok(());
    }
    let all =
        gather(&encoded)?.iter().map(|bytes| decode(bytes)).collect::<Result<Vec<Fields>>>()?;
    let differences: Vec<_> =
        fields.iter().filter_map(|(name, _)| difference(name, &all)).collect();
    let differences = match differences.is_empty() {
        true => "they run different releases of batchline".into(),
        false => differences.join("; "),
    };
    Err(Error::new(ErrorKind::Mismatch, format!("the ranks' loaders disagree: {differences}")))
}

/// `seed is 7 on rank 2, but 0 on ranks 0, 1, 3`: the odd ones out come first.
fn difference(name: &str, all: &[Fields]) -> Option<String> {
    let mut holders = BTreeMap::<&str, Vec<u32>>::new();
    for (rank, fields) in (0..).zip(all) {
        let value = fields.iter().find(|(other, _)| other == name).map(|(_, value)| value);
        holders.entry(value.map_or("absent", String::as_str)).or_default().push(rank);
    }
    let mut groups: Vec<_> = holders.into_iter().collect();
    groups.sort_by_key(|(_, ranks)| (ranks.len(), std::cmp::Reverse(ranks[0])));
    let show =
        |(value, ranks): &(&str, Vec<u32>)| format!("{value} on {}", names::list("rank", ranks));
    let (usual, odd) = groups.split_last().filter(|(_, odd)| !odd.is_empty())?;
    let mut shown: Vec<_> = odd.iter().take(MOST_VALUES).map(show).collect();
    if odd.len() > MOST_VALUES {
        shown.push(format!("{} other values elsewhere", odd.len() - MOST_VALUES));
    }
    Some(format!("{name} is {}, but {}", shown.join(" and "), show(usual)))
}
