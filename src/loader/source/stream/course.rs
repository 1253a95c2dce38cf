//! What is fixed about a stream before it starts, and whether it can go on from a saved state.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::calendar::{Calendar, cannot_resume};
use super::lane_plan::LanePlan;
use super::origin::Origin;
use super::settings::StreamSettings;
use super::shard_list;
use super::vote::Ranks;
use crate::batch::{Cursor, Hashes, Identity, StreamState};
use crate::dataset::hash_words;
use crate::loader::source::job::{BadSamples, End, Skipped};
use crate::sampler::EpochSpec;
use crate::{Error, Result, State};

pub(crate) struct Course {
    pub(super) plan: LanePlan,
    pub(super) calendar: Calendar,
    /// Present if there are other ranks to agree with.
    pub(super) ranks: Option<Ranks>,
    /// Of all that those must have in common.
    pub(super) hash: u64,
}

impl Course {
    pub(crate) fn new(
        origin: Arc<dyn Origin>,
        settings: &StreamSettings,
        spec: EpochSpec,
        bad_samples: BadSamples,
        resumed: Option<&State>,
    ) -> Result<Self> {
        let world = spec.topology().world_size();
        settings.check_end(world, bad_samples)?;
        let plan = LanePlan::new(origin, settings, &spec, 0)?;
        let identity = Identity {
            seed: spec.seed(),
            len: plan.hashes.len() as u64,
            hashes: Hashes {
                fingerprint: Some(hash_words(plan.hashes.iter().copied())),
                digest: None,
            },
            sampler: plan.description.clone(),
            layout: None,
            carry: Vec::new(),
        };
        let constant = StreamState {
            shards: shard_list::summary(&plan.hashes).into(),
            ..StreamState::default()
        };
        let calendar = Calendar::new(spec, settings.steps, bad_samples, identity, constant)?;
        let (ranks, hash) =
            (settings.ranks.clone().filter(|_| world > 1), xxh3_64(calendar.describe().as_bytes()));
        let mut course = Self { plan, calendar, ranks, hash };
        resumed.map_or(Ok(()), |saved| course.resume(saved)).map(|()| course)
    }

    fn resume(&mut self, saved: &State) -> Result<()> {
        let Self { plan, calendar, .. } = self;
        let has_lanes = calendar.steps.is_none() && saved.cursor.position > 0;
        let why = match saved.stream.as_deref().filter(|stream| stream.mix.is_none()) {
            None => "it is a dataset's or a mix's, and this is a stream".to_owned(),
            Some(_) if plan.is_live() && saved.cursor != Cursor::default() => {
                "a live source cannot go back; start it where you left off, without a state".into()
            }
            Some(stream) if saved.identity.hashes != calendar.first.identity.hashes => {
                shard_list::describe_change(
                    &*plan.stages.origin,
                    saved.identity.len,
                    &stream.shards,
                    &plan.hashes,
                )
            }
            Some(stream) => {
                calendar.resume(saved, stream)?;
                if stream.taken.len() as u64 == u64::from(has_lanes) * plan.seat.lanes {
                    return Ok(());
                }
                "it is damaged".into()
            }
        };
        Err(cannot_resume(why))
    }

    /// The rows that each lane has given at `state`.
    pub(super) fn taken(&self, state: &State) -> impl Fn(u64) -> u64 + use<> {
        let (stream, seat) = (state.stream.clone().unwrap_or_default(), self.plan.seat);
        let is_dealt_evenly = self.calendar.steps.is_some() && !self.plan.is_live();
        let position = stream.start.saturating_add(state.cursor.position);
        move |lane| match is_dealt_evenly {
            true => seat.rows_before(position, lane),
            false => stream.taken.get(lane as usize).copied().unwrap_or(0),
        }
    }

    /// Counts the rows of a group's lanes before the position that it has `reached`.
    pub(super) fn advance(&self, taken: &mut [u64], group: u64, reached: u64) {
        let lanes = (0..).zip(taken).skip(group as usize).step_by(self.plan.seat.groups as usize);
        lanes.for_each(|(lane, rows)| *rows = self.plan.seat.rows_before(reached, lane).max(*rows));
    }

    /// The end of a pass that has come to `cursor`.
    pub(super) fn end(&self, cursor: Cursor, skipped: Skipped) -> Result<End> {
        if cursor.position > 0 || self.plan.is_live() {
            return Ok(End { skipped, is_last: self.plan.is_live() });
        }
        let why = match self.calendar.spec.drop_last() {
            true => "the shards hold too few samples for one step, and `drop_last` is set",
            false => "the shards hold no samples, or a filter keeps none",
        };
        Err(skipped.listed.first().map_or(Error::data(why), |first| first.clone().context(why)))
    }
}
