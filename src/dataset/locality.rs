//! Where a dataset's samples are stored, and how to bring those close that come next.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::fetch::Fetch;
use super::link::Link;

/// How a dataset's samples are stored: what [`Dataset::locality`](super::Dataset::locality) gives.
///
/// Lists and token files make one. The default says nothing, as is right for data in memory.
#[derive(Clone, Default)]
pub struct Locality {
    parts: Vec<Part>,
    /// The tokens in a sample, of each part whose samples have a fixed number.
    tokens: Vec<u64>,
}

/// Consecutive samples that a rank reads.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Run {
    pub(crate) soon: Range<u64>,
    /// Those up to here follow later, and may come along.
    pub(crate) end: u64,
}

/// Files or objects whose samples lie in the order of their indices.
pub(crate) struct Stored {
    pub(crate) len: u64,
    pub(crate) bytes: u64,
    pub(crate) is_sharded: bool,
    /// `None` if all of it is local.
    pub(crate) link: Option<Arc<Link>>,
    /// It must not block, and gives `None` if the samples are at hand.
    pub(crate) read_ahead: Box<dyn Fn(Vec<Run>) -> Option<Fetch> + Send + Sync>,
}

#[derive(Clone)]
struct Part {
    stored: Arc<Stored>,
    /// From the dataset's indices to the stored ones, never falling. `None` if they are scattered.
    map: Option<Arc<dyn Fn(u64) -> u64 + Send + Sync>>,
}

impl From<Stored> for Locality {
    fn from(stored: Stored) -> Self {
        let len = stored.len;
        let map = Arc::new(move |index: u64| index.min(len));
        Self { parts: vec![Part { stored: Arc::new(stored), map: Some(map) }], tokens: Vec::new() }
    }
}

impl Part {
    fn bytes(&self) -> u64 {
        let Stored { len, bytes, .. } = *self.stored;
        let span = self.map.as_ref().map_or(len, |map| map(u64::MAX) - map(0));
        (u128::from(bytes) * u128::from(span) / u128::from(len.max(1))) as u64
    }
}

impl Locality {
    /// As seen by a dataset whose indices `map` turns into these, in order.
    pub(super) fn through(mut self, map: impl Fn(u64) -> u64 + Send + Sync + 'static) -> Self {
        let outer = Arc::new(map);
        for inner in self.parts.iter_mut().filter_map(|part| part.map.as_mut()) {
            let (outer, old) = (Arc::clone(&outer), Arc::clone(inner));
            *inner = Arc::new(move |index| old(outer(index)));
        }
        self
    }

    /// As seen by a dataset that takes the samples in any order.
    pub(crate) fn scattered(mut self) -> Self {
        self.parts.iter_mut().for_each(|part| part.map = None);
        self
    }

    pub(super) fn with(mut self, other: Self) -> Self {
        self.parts.extend(other.parts);
        self.tokens.extend(other.tokens);
        self
    }

    pub(crate) fn of_tokens(self, per_sample: u64) -> Self {
        Self { tokens: vec![per_sample], ..self }
    }

    pub(crate) fn tokens_per_sample(&self) -> Option<u64> {
        self.tokens.first().copied().filter(|first| self.tokens.iter().all(|it| it == first))
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.parts.iter().map(Part::bytes).fold(0, u64::saturating_add)
    }

    pub(crate) fn remote_bytes(&self) -> u64 {
        let remote = self.parts.iter().filter(|part| part.stored.link.is_some());
        remote.map(Part::bytes).fold(0, u64::saturating_add)
    }

    /// The mean size of what is stored for a sample, whether the dataset takes it or not.
    pub(crate) fn sample_bytes(&self) -> u64 {
        let sum = |of: fn(&Stored) -> u64| {
            self.parts.iter().map(|part| u128::from(of(&part.stored))).sum::<u128>()
        };
        (sum(|stored| stored.bytes) / sum(|stored| stored.len).max(1)) as u64
    }

    /// Whether neighbouring indices are neighbours in all that is stored.
    pub(crate) fn is_in_order(&self) -> bool {
        self.parts.iter().all(|part| part.map.is_some())
    }

    pub(crate) fn is_sharded(&self) -> bool {
        self.is_in_order() && self.parts.iter().any(|part| part.stored.is_sharded)
    }

    /// Each link once.
    pub(crate) fn links(&self) -> Vec<Arc<Link>> {
        let mut links =
            Vec::from_iter(self.parts.iter().filter_map(|part| part.stored.link.clone()));
        links.sort_unstable_by_key(Arc::as_ptr);
        links.dedup_by_key(|link| Arc::as_ptr(link));
        links
    }

    pub(crate) fn read_ahead(&self, runs: &[Run]) -> Option<Fetch> {
        let of_part = |Part { stored, map }: &Part| {
            let map = map.as_ref()?;
            let own = runs.iter().map(|Run { soon, end }| Run {
                soon: map(soon.start)..map(soon.end),
                end: map(*end),
            });
            let own = Vec::from_iter(own.filter(|run| !run.soon.is_empty()));
            if own.is_empty() { None } else { (stored.read_ahead)(own) }
        };
        Fetch::all(self.parts.iter().filter_map(of_part).collect())
    }
}

impl fmt::Debug for Locality {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Locality").field("bytes", &self.bytes()).finish_non_exhaustive()
    }
}

/// Cuts runs where shards end, and gives each shard its own, counted from its start.
pub(crate) fn split_runs(runs: Vec<Run>, ends: &[u64]) -> BTreeMap<usize, Vec<Run>> {
    let mut by_shard = BTreeMap::<_, Vec<_>>::new();
    for Run { mut soon, end } in runs {
        while let shard = ends.partition_point(|&end| end <= soon.start)
            && let Some(&last) = ends.get(shard).filter(|_| !soon.is_empty())
        {
            let own = |index: u64| index.min(last) - shard.checked_sub(1).map_or(0, |at| ends[at]);
            let run = Run { soon: own(soon.start)..own(soon.end), end: own(end) };
            by_shard.entry(shard).or_default().push(run);
            soon.start = last;
        }
    }
    by_shard
}
