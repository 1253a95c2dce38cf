//! What is fixed about a stream before it starts: its settings, its epochs and the state it resumes.

use std::ops::Range;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::dealer::Seat;
use super::origin::Origin;
use super::stages::{CountStage, Stages};
use super::vote::Ranks;
use super::windowing::Shape;
use crate::batch::{Cursor, Hashes, Hint, Identity, StreamState};
use crate::dataset::hash_words;
use crate::loader::source::job::BadSamples;
use crate::rng::{Key, Purpose};
use crate::sampler::{EpochSpec, check_rows};
use crate::{Error, ErrorKind, Result, State};

// Saved states refer to the order that these give, so they may never change.
const MOST_DEFAULT_LANES: u64 = 16;
const DEFAULT_WINDOW: usize = 1000;
const BYTES_PER_SAMPLE: u64 = 8 << 10;
const LEAST_WINDOW_BYTES: u64 = 8 << 20;
const SHARD_LIST_PARTS: usize = 256;

/// Each that a rank reads is a thread.
const MOST_OWN_LANES: u64 = 4096;

#[derive(Clone, Debug, Default)]
pub(crate) struct StreamSettings {
    pub lanes: Option<u64>,
    pub window: Option<usize>,
    pub window_bytes: Option<u64>,
    pub steps: Option<u64>,
    pub ranks: Option<Ranks>,
    pub stages: Vec<Arc<CountStage>>,
    pub row_len: Option<usize>,
}

impl StreamSettings {
    /// The first of those about shards that is set.
    fn of_shards(&self) -> Option<&'static str> {
        (self.lanes.map(|_| "lanes").or(self.window.map(|_| "shuffle_window")))
            .or(self.window_bytes.map(|_| "shuffle_bytes"))
    }

    /// A dataset takes none of them.
    pub(crate) fn refuse(&self) -> Result<()> {
        let of_order = (self.of_shards().or(self.steps.map(|_| "steps_per_epoch")))
            .or(self.ranks.as_ref().map(|_| "single_pass"));
        let (name, advice) = match (self.stages.first(), of_order) {
            (Some(stage), _) => (stage.name, "`loader::filter_map` and `text::Packed` prepare one"),
            (None, Some(name)) => (name, "its `sampler` sets its order"),
            (None, None) => return Ok(()),
        };
        Err(Error::config(format!("`{name}` is for a stream, and this is a dataset; {advice}")))
    }

    fn check(&self, shards: u64, spec: &EpochSpec, bad_samples: BadSamples) -> Result<()> {
        let (ranks, accumulation) =
            (spec.topology().world_size(), spec.accumulation().unwrap_or(1));
        let packs_at = self.stages.iter().position(|stage| stage.name == "pack_tokens");
        let fault = match (self.steps, &self.ranks) {
            (Some(_), Some(_)) => "choose one of `steps_per_epoch` and `single_pass`".into(),
            (None, None) if ranks > 1 => format!(
                "a stream's {ranks} ranks would run dry at different steps, and then hang in a \
                 collective; set `steps_per_epoch(n)` to train on an endless stream, or \
                 `single_pass(&cluster)` to see each sample once"
            ),
            (None, Some(Ranks { count, .. })) if !count.is_multiple_of(ranks) => format!(
                "`single_pass` was given {count} rank(s), but the stream is dealt to {ranks}; on \
                 several machines, give it a `Cluster`"
            ),
            (Some(steps), _) if steps == 0 || !steps.is_multiple_of(accumulation as u64) => {
                format!(
                    "`steps_per_epoch` counts batches, and {steps} is no positive multiple of the \
                 {accumulation} in an optimizer step"
                )
            }
            (None, _) if matches!(bad_samples, BadSamples::Share(_)) => {
                "a pass of unknown length has no `skip_bad_share`; use `skip_bad_samples`".into()
            }
            _ if shards == 0
                && let Some(name) = self.of_shards() =>
            {
                format!("`{name}` is for shards; a live source is read in its order")
            }
            _ if let Some(lanes) = self.lanes.filter(|lanes| !(1..=shards).contains(lanes)) => {
                format!("`lanes` is {lanes}, not from 1 to the number of shards, which is {shards}")
            }
            _ if self.window_bytes == Some(0) => "`shuffle_bytes` must be at least 1".into(),
            _ if let Some(len) = self.row_len.filter(|&len| !(1..=1 << 28).contains(&len)) => {
                format!("a row cannot hold {len} tokens")
            }
            _ if let Some(later) = packs_at.and_then(|at| self.stages.get(at + 1)) => {
                format!("`{}` must come before `pack_tokens`", later.name)
            }
            _ => return check_rows(spec.batch_size() as u64),
        };
        Err(Error::config(fault))
    }
}

pub(crate) struct Course {
    pub(super) stages: Arc<Stages>,
    pub(super) spec: EpochSpec,
    pub(super) seat: Seat,
    pub(super) shape: Shape,
    pub(super) is_live: bool,
    pub(super) shuffles_shards: bool,
    pub(super) row_len: u32,
    /// `None` for a single pass.
    pub(super) steps: Option<u64>,
    /// Present if there are other ranks to agree with.
    pub(super) ranks: Option<Ranks>,
    pub(super) bad_samples: BadSamples,
    /// The state that the run starts from.
    pub(super) first: State,
    /// Of all that ranks must have in common.
    pub(super) hash: u64,
    /// Between two optimizer steps, and within one.
    identities: [Arc<Identity>; 2],
    shard_list: Arc<str>,
}

impl Course {
    pub(crate) fn new(
        origin: Arc<dyn Origin>,
        settings: &StreamSettings,
        spec: EpochSpec,
        bad_samples: BadSamples,
        resumed: Option<&State>,
    ) -> Result<Self> {
        let (hashes, topology, seed) = (origin.hashes(), spec.topology(), spec.seed());
        let (shards, is_live) = (hashes.len() as u64, hashes.is_empty());
        settings.check(shards, &spec, bad_samples)?;
        let (rank, ranks) = (u64::from(topology.rank()), u64::from(topology.world_size()));
        let lanes = settings.lanes.unwrap_or(1 << shards.clamp(1, MOST_DEFAULT_LANES).ilog2());
        let seat = if is_live { Seat::new(1, 0, 1) } else { Seat::new(lanes, rank, ranks) };
        check_seat(seat, shards, ranks)?;

        let window = if is_live { 0 } else { settings.window.unwrap_or(DEFAULT_WINDOW) };
        let usual_bytes = (window as u64).saturating_mul(BYTES_PER_SAMPLE).max(LEAST_WINDOW_BYTES);
        let bytes = settings.window_bytes.unwrap_or(usual_bytes);
        let shape = Shape {
            samples: if window > 1 { window } else { DEFAULT_WINDOW },
            bytes,
            key: (window > 1).then(|| Key::new(Purpose::Window, seed)),
            // Then a lane has most likely met each shard that it ever will.
            most_barren: settings.steps.map_or(u64::MAX, |_| 4 * shards + 256),
        };
        let shape = match is_live {
            true => Shape { samples: queued(&spec), bytes: u64::MAX, ..shape },
            false => shape,
        };

        let mut sampler = match is_live {
            true => "live(".to_owned(),
            false => {
                format!("shards(lanes={lanes}, shuffle_window={window}, shuffle_bytes={bytes}, ")
            }
        };
        sampler += if settings.steps.is_some() { "endless" } else { "single pass" };
        sampler.extend(settings.stages.iter().flat_map(|stage| [", ", stage.name]));
        sampler.extend(settings.row_len.map(|len| format!("={len}")));
        let fingerprint = Some(hash_words(hashes.iter().copied()));
        let between = Identity {
            seed,
            len: shards,
            hashes: Hashes { fingerprint, digest: None },
            sampler: sampler + ")",
            layout: None,
            carry: Vec::new(),
        };
        let (batch_size, accumulation) = (spec.batch_size(), spec.accumulation().unwrap_or(1));
        let layout =
            Some(format!("{ranks} ranks, batch size {batch_size}, accumulation {accumulation}"));
        let within = Identity { layout, ..between.clone() };
        let hash = xxh3_64(format!("{within:?} {}", spec.drop_last()).as_bytes());

        let key = Key::new(Purpose::Count, seed).with(if is_live { rank } else { 0 });
        let mut course = Self {
            stages: Arc::new(Stages { origin, list: settings.stages.clone(), key }),
            spec,
            seat,
            shape,
            is_live,
            shuffles_shards: window > 0,
            row_len: settings.row_len.unwrap_or(1) as u32,
            steps: settings.steps,
            ranks: settings.ranks.clone().filter(|_| ranks > 1),
            bad_samples,
            first: State {
                cursor: Cursor::default(),
                identity: between.clone().into(),
                stream: None,
            },
            hash,
            identities: [between.into(), within.into()],
            shard_list: part_hashes(&hashes, hashes.len()).concat().into(),
        };
        course.first = match resumed {
            Some(saved) => course.check_resumes(saved, &hashes).map(|()| saved.clone())?,
            None => course.state(Cursor::default(), StreamState::default()),
        };
        Ok(course)
    }

    fn check_resumes(&self, saved: &State, hashes: &[u64]) -> Result<()> {
        let [between, within] = &self.identities;
        let why = match saved.stream.as_deref() {
            None => "it is a dataset's, and this is a stream".to_owned(),
            Some(_) if self.is_live && saved.cursor != Cursor::default() => {
                "a live source cannot go back; start it where you left off, without a state".into()
            }
            Some(stream) if saved.identity.hashes != between.hashes => {
                self.describe_change(saved.identity.len, &stream.shards, hashes)
            }
            Some(stream) => {
                between.check_resumes(&saved.identity)?;
                let has_lanes = self.steps.is_none() && !self.is_live && saved.cursor.position > 0;
                if stream.mid_step > 0 && saved.identity.layout != within.layout {
                    let layout = saved.identity.layout.as_deref().unwrap_or_default();
                    format!("it is from the middle of an optimizer step, which needs {layout}")
                } else if stream.taken.len() as u64 != u64::from(has_lanes) * self.seat.lanes
                    || stream.mid_step >= self.accumulation()
                {
                    "it is damaged".into()
                } else {
                    return Ok(());
                }
            }
        };
        Err(Error::new(ErrorKind::Mismatch, format!("cannot resume from this state: {why}")))
    }

    fn describe_change(&self, then: u64, saved: &str, hashes: &[u64]) -> String {
        let (parts, now) = (part_hashes(hashes, then as usize), hashes.len());
        let saved = saved.as_bytes().chunks(4);
        let same =
            parts.iter().zip(saved).take_while(|(now, then)| now.as_bytes() == *then).count();
        let part_len = part_len(then as usize);
        let first = same.saturating_mul(part_len).min(then as usize);
        let name = |shard: usize| self.stages.origin.shard_name(shard.min(now.saturating_sub(1)));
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

    pub(super) fn accumulation(&self) -> u64 {
        self.spec.accumulation().unwrap_or(1) as u64
    }

    /// The positions in one step of all ranks.
    pub(super) fn step_len(&self) -> u64 {
        self.spec.batch_size() as u64 * u64::from(self.spec.topology().world_size())
    }

    /// The steps from `cursor` on, numbered as if the epoch had always had this layout.
    pub(super) fn steps_from(&self, cursor: Cursor) -> Range<u64> {
        let stream = self.first.stream.as_ref().filter(|_| cursor == self.first.cursor);
        let (mid_step, end) = (stream.map_or(0, |it| it.mid_step), self.steps.unwrap_or(u64::MAX));
        let whole = (cursor.position / self.step_len()).saturating_sub(mid_step);
        (whole - whole % self.accumulation() + mid_step).min(end)..end
    }

    /// The positions of an endless stream before `epoch`.
    pub(super) fn start_of(&self, epoch: u64) -> u64 {
        let positions = |steps: u64| steps.saturating_mul(self.step_len());
        let of_epochs = |epochs: u64| positions(self.steps.unwrap_or(0)).saturating_mul(epochs);
        let (first, start) =
            (self.first.cursor, self.first.stream.as_ref().map_or(0, |it| it.start));
        match epoch.checked_sub(first.epoch) {
            _ if self.steps.is_none() => 0,
            None => of_epochs(epoch),
            Some(0) => start,
            Some(later) => {
                let left = self.steps_from(first);
                let parts =
                    [first.position, positions(left.end - left.start), of_epochs(later - 1)];
                parts.into_iter().fold(start, u64::saturating_add)
            }
        }
    }

    pub(super) fn state(&self, cursor: Cursor, stream: StreamState) -> State {
        let identity = Arc::clone(&self.identities[usize::from(stream.mid_step > 0)]);
        let (shards, start) = (Arc::clone(&self.shard_list), self.start_of(cursor.epoch));
        State { cursor, identity, stream: Some(Arc::new(StreamState { shards, start, ..stream })) }
    }

    /// The rows that each lane has given at `state`.
    pub(super) fn taken(&self, state: &State) -> impl Fn(u64) -> u64 + use<> {
        let (stream, seat) = (state.stream.clone().unwrap_or_default(), self.seat);
        let is_dealt_evenly = self.steps.is_some() && !self.is_live;
        let position = stream.start.saturating_add(state.cursor.position);
        move |lane| match is_dealt_evenly {
            true => seat.rows_before(position, lane),
            false => stream.taken.get(lane as usize).copied().unwrap_or(0),
        }
    }

    /// The latest of `hints` from which `lane` can reach `units`.
    pub(super) fn hint(hints: &[Hint], lane: u64, units: u64) -> Hint {
        let usable = hints.iter().find(|hint| hint.lane == lane && hint.before <= units);
        usable.copied().unwrap_or(Hint { lane, ..Hint::default() })
    }
}

/// How many samples of a live source may wait in one place.
pub(super) fn queued(spec: &EpochSpec) -> usize {
    spec.batch_size().clamp(16, 1024)
}

fn check_seat(Seat { lanes, groups, members, .. }: Seat, shards: u64, ranks: u64) -> Result<()> {
    if lanes / groups > MOST_OWN_LANES {
        let message = format!(
            "each rank would read {} lanes, and {MOST_OWN_LANES} is the most",
            lanes / groups
        );
        return Err(Error::config(message));
    }
    if members > 1 {
        let advice = match shards < ranks {
            true => format!("there are only {shards} shard(s), so split the data into more"),
            false => format!("set `lanes` to a multiple of {ranks} when a run starts"),
        };
        tracing::warn!(
            "with {lanes} lane(s) on {ranks} ranks, each shard is read and filtered by {members} \
             ranks, of which each keeps its part; {advice}"
        );
    }
    Ok(())
}

fn part_len(shards: usize) -> usize {
    shards.div_ceil(SHARD_LIST_PARTS).max(1)
}

/// Of the first `count` shards.
fn part_hashes(hashes: &[u64], count: usize) -> Vec<String> {
    let parts = hashes[..count.min(hashes.len())].chunks(part_len(count));
    parts.map(|part| format!("{:04x}", hash_words(part.iter().copied()) as u16)).collect()
}
