//! What the state of a stream or a mix has beyond a cursor, and its form as text.

use std::fmt::Write;
use std::sync::Arc;

use super::mix_record::MixRecord;
use super::stored::Extras;

const SHARDS: &str = "shards";
const STREAM: &str = "stream";
const LANES: &str = "lanes";
const MIX: &str = "mix";
const HINTS: &str = "hints";

#[derive(Clone, Debug, Default, Eq)]
pub(crate) struct StreamState {
    /// Short hashes of parts of the shard list, by which a change is found.
    pub(crate) shards: Arc<str>,
    pub(crate) mix: Option<Arc<MixRecord>>,
    /// In an endless stream, the positions before this epoch.
    pub(crate) start: u64,
    /// The batches that are done of an optimizer step.
    pub(crate) mid_step: u64,
    /// In a single pass, the rows taken from each lane.
    pub(crate) taken: Vec<u64>,
    /// In the order of their lanes.
    pub(crate) hints: Vec<Hint>,
}

/// Where one of a lane's windows starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Hint {
    pub(crate) lane: u64,
    /// The lane's samples before it, or its tokens if those are packed.
    pub(crate) before: u64,
    pub(crate) mark: Mark,
}

/// A place in a lane's shards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Mark {
    /// The shards that the lane had before this one.
    pub(crate) turn: u64,
    pub(crate) record: u64,
    /// What lets the shard's reader start at or before that record.
    pub(crate) seek: [u64; 3],
}

/// Hints only save time, so states that differ in them are the same point.
impl PartialEq for StreamState {
    fn eq(&self, other: &Self) -> bool {
        (self.start, self.mid_step, &self.taken, &self.mix)
            == (other.start, other.mid_step, &other.taken, &other.mix)
    }
}

impl StreamState {
    pub(super) fn write(&self, extras: &mut Extras) {
        let hints = self.hints.iter().flat_map(|&Hint { lane, before, mark }| {
            [lane, before, mark.turn, mark.record].into_iter().chain(mark.seek)
        });
        let fields = [
            (SHARDS, self.shards.to_string()),
            (MIX, self.mix.as_ref().map(|mix| mix.to_text()).unwrap_or_default()),
            (STREAM, join([self.start, self.mid_step])),
            (LANES, join(self.taken.iter().copied())),
            (HINTS, join(hints)),
        ];
        let filled = fields.into_iter().filter(|(_, text)| !text.is_empty());
        extras.extend(filled.map(|(name, text)| (name.to_owned(), text)));
    }

    /// Takes its fields out of `extras`. An error is the name of one that is damaged.
    pub(super) fn take(extras: &mut Extras) -> Result<Option<Self>, &'static str> {
        if !extras.contains_key(STREAM) {
            return Ok(None);
        }
        let shards = extras.remove(SHARDS).unwrap_or_default().into();
        let mix = extras.remove(MIX).map(|text| serde_json::from_str(&text).map(Arc::new));
        let mix = mix.transpose().map_err(|_| MIX)?;
        let mut numbers = |name| {
            let text = extras.remove(name).unwrap_or_default();
            let parse = |number| u64::from_str_radix(number, 16).map_err(|_| name);
            text.split_terminator(',').map(parse).collect::<Result<Vec<_>, _>>()
        };
        let ([start, mid_step], taken) =
            (numbers(STREAM)?.try_into().map_err(|_| STREAM)?, numbers(LANES)?);
        let hints = numbers(HINTS)?;
        let (hints, []) = hints.as_chunks() else { return Err(HINTS) };
        let hint = |&[lane, before, turn, record, ref seek @ ..]: &[u64; 7]| Hint {
            lane,
            before,
            mark: Mark { turn, record, seek: *seek },
        };
        Ok(Some(Self {
            shards,
            mix,
            start,
            mid_step,
            taken,
            hints: hints.iter().map(hint).collect(),
        }))
    }

    /// Keeps the later hint for each lane.
    pub(super) fn add_hints(&mut self, more: &[Hint]) {
        self.hints.extend(more);
        self.hints.sort_by_key(|hint| (hint.lane, std::cmp::Reverse(hint.before)));
        self.hints.dedup_by_key(|hint| hint.lane);
    }
}

fn join(numbers: impl IntoIterator<Item = u64>) -> String {
    let mut text = String::new();
    numbers.into_iter().for_each(|number| _ = write!(text, "{number:x},"));
    text.pop();
    text
}
