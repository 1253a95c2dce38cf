//! Telling where a list of shards differs from the one in a saved state, which holds no names.

use super::origin::Origin;
use crate::dataset::hash_words;

const PARTS: usize = 256;

/// What a state keeps of it.
pub(super) fn summary(hashes: &[u64]) -> String {
    part_hashes(hashes, hashes.len()).concat()
}

pub(super) fn describe_change(
    origin: &dyn Origin,
    then: u64,
    saved: &str,
    hashes: &[u64],
) -> String {
    let (parts, now) = (part_hashes(hashes, then as usize), hashes.len());
    let saved = saved.as_bytes().chunks(4);
    let same = parts.iter().zip(saved).take_while(|(now, then)| now.as_bytes() == *then).count();
    let part_len = part_len(then as usize);
    let first = same.saturating_mul(part_len).min(then as usize);
    let name = |shard: usize| origin.shard_name(shard.min(now.saturating_sub(1)));
    let place = match part_len {
        _ if first >= now => format!("after {}", name(now)),
        1 => format!("at {}", name(first)),
        _ => format!("from {} to {}", name(first), name(first.saturating_add(part_len - 1))),
    };
    format!(
        "the shard list has changed: it had {then} shards and has {now}, and the first \
             difference in name, size or content is {place}"
    )
}

fn part_len(shards: usize) -> usize {
    shards.div_ceil(PARTS).max(1)
}

/// Of the first `count` shards.
fn part_hashes(hashes: &[u64], count: usize) -> Vec<String> {
    let parts = hashes[..count.min(hashes.len())].chunks(part_len(count));
    parts.map(|part| format!("{:04x}", hash_words(part.iter().copied()) as u16)).collect()
}
