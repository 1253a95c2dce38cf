//! A sampler bound to a loader: the pass that starts at any cursor, and the states along it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock};

use super::carry::{Carry, OtherSettings};
use super::order::MidStep;
use super::{EpochSpec, Plan, Sampler};
use crate::batch::{Cursor, Hashes, Identity};
use crate::error::catch;
use crate::sys::lock::Lock;
use crate::{Error, ErrorKind, Result, State};

/// Longer descriptions are cut and hashed, to keep the state small.
const MAX_DESCRIPTION_BYTES: usize = 400;
/// The trainer's epoch and those that prefetch has run into.
const CACHED_PASSES: usize = 3;

/// The rest of one epoch.
#[derive(Debug)]
pub(crate) struct Pass {
    pub(crate) spec: EpochSpec,
    pub(crate) plan: Plan,
    pub(crate) start: State,
    /// That of the states between two optimizer steps.
    identity: Arc<Identity>,
}

impl Pass {
    pub(crate) fn state_after(&self, step: u64) -> State {
        let start = self.start.cursor;
        if step + 1 == self.plan.steps() {
            return state(start.next_epoch(), &self.identity, None);
        }
        let (position, mid_step) = self.plan.before(step + 1);
        state(Cursor { position, ..start }, &self.identity, mid_step)
    }

    /// The cursor's position before `step`.
    pub(crate) fn position_before(&self, step: u64) -> u64 {
        self.plan.before(step).0
    }
}

fn state(cursor: Cursor, identity: &Arc<Identity>, mid_step: Option<MidStep>) -> State {
    let Some(mid_step) = mid_step else {
        return State { cursor, identity: Arc::clone(identity), stream: None };
    };
    let layout = Some(mid_step.join(identity.layout.as_deref()));
    State {
        cursor,
        identity: Arc::new(Identity { layout, ..Identity::clone(identity) }),
        stream: None,
    }
}

impl State {
    /// Moves on to the start of an epoch, where no optimizer step is under way.
    pub(crate) fn move_to(&mut self, cursor: Cursor) {
        if std::mem::replace(&mut self.cursor, cursor) != cursor
            && let Some((layout, Some(_))) = self.identity.layout.as_deref().map(MidStep::split)
        {
            let layout = layout.map(String::from);
            Arc::make_mut(&mut self.identity).layout = layout;
        }
    }
}

/// What a resumed state says beyond its identity.
#[derive(Clone, Default)]
struct Resumed {
    cursor: Cursor,
    layout: Option<String>,
    mid_step: Option<MidStep>,
    /// The records to finish the saved epoch by, where new weights have to wait for the next.
    old_carry: Option<Vec<u64>>,
}

type CachedPass = Arc<OnceLock<Result<Arc<Pass>>>>;

pub(crate) struct Schedule {
    sampler: Arc<dyn Sampler>,
    spec: EpochSpec,
    identity: Identity,
    resumed: Resumed,
    /// The sampler actor and the trainer both need each pass, and a plan may cost a sort.
    recent: Mutex<VecDeque<(Cursor, CachedPass)>>,
}

impl Schedule {
    pub(crate) fn new(
        sampler: Arc<dyn Sampler>,
        spec: EpochSpec,
        hashes: Hashes,
        resumed: Option<&State>,
    ) -> Result<Self> {
        let identity = Identity {
            seed: spec.seed(),
            len: spec.dataset_len(),
            hashes,
            sampler: shorten(sampler.describe()),
            layout: None,
            carry: Vec::new(),
        };
        let recent = Mutex::default();
        let mut schedule = Self { sampler, spec, identity, resumed: Resumed::default(), recent };
        if let Some(saved) = resumed {
            schedule.resume(saved)?;
        }
        Ok(schedule)
    }

    fn resume(&mut self, State { cursor, identity: saved, .. }: &State) -> Result<()> {
        self.identity.check_resumes(saved)?;
        let (layout, mid_step) = saved.layout.as_deref().map_or((None, None), MidStep::split);
        self.resumed =
            Resumed { cursor: *cursor, layout: layout.map(Into::into), mid_step, old_carry: None };
        self.identity.carry = saved.carry.clone();
        if !saved.carry.is_empty() && !self.keeps_saved_carry() {
            self.reweight()?;
        }
        Ok(())
    }

    /// Whether the sampler still makes the saved records. A wrapper may give each epoch a mix of
    /// its own, and the state after an epoch's last batch holds that epoch's.
    fn keeps_saved_carry(&self) -> bool {
        let (cursor, saved) = (self.resumed.cursor, &self.identity.carry);
        let ended = cursor.epoch.checked_sub(1).filter(|_| cursor.position == 0);
        let ended = ended.map(|epoch| Cursor { epoch, position: u64::MAX });
        [cursor].into_iter().chain(ended).any(|from| {
            self.plan(from, saved, OtherSettings::Ignore).is_ok_and(|(_, carry)| carry == *saved)
        })
    }

    /// Lets the sampler take over records that were saved under other weights.
    fn reweight(&mut self) -> Result<()> {
        let (cursor, saved) = (self.resumed.cursor, std::mem::take(&mut self.identity.carry));
        let plan;
        (plan, self.identity.carry) = self.plan(cursor, &saved, OtherSettings::TakeOver)?;
        if cursor.position > 0 && !plan.is_mix() {
            tracing::warn!(
                "the mix's new weights apply from the next epoch, because the sampler around it \
                 builds a plan of its own"
            );
            (_, self.identity.carry) =
                self.plan(cursor.next_epoch(), &saved, OtherSettings::TakeOver)?;
            self.resumed.old_carry = Some(saved);
        } else if self.resumed.mid_step.is_some() {
            let message = "cannot change the mix's weights in the middle of an optimizer step: \
                           resume from a batch that ends one";
            return Err(Error::new(ErrorKind::Mismatch, message));
        }
        Ok(())
    }

    /// The same schedule over a dataset that has changed between epochs.
    pub(crate) fn for_dataset(&self, len: u64, hashes: Hashes) -> Self {
        Self {
            sampler: Arc::clone(&self.sampler),
            spec: self.spec.clone().with_dataset_len(len),
            identity: Identity { len, hashes, ..self.identity.clone() },
            resumed: self.resumed.clone(),
            recent: Mutex::default(),
        }
    }

    /// The same schedule under a sampler around this one's.
    #[cfg(feature = "burn")]
    pub(crate) fn wrapped(&self, wrap: impl FnOnce(Arc<dyn Sampler>) -> Arc<dyn Sampler>) -> Self {
        let same = self.for_dataset(self.identity.len, self.identity.hashes);
        Self { sampler: wrap(same.sampler), ..same }
    }

    pub(crate) fn spec(&self) -> &EpochSpec {
        &self.spec
    }

    /// The state at the start of an epoch that has not been planned.
    pub(crate) fn state_at(&self, cursor: Cursor) -> State {
        State { cursor, identity: Arc::new(self.identity.clone()), stream: None }
    }

    pub(crate) fn pass(&self, from: Cursor) -> Result<Arc<Pass>> {
        let mut recent = self.recent.locked();
        let cached = match recent.iter().find(|(cursor, _)| *cursor == from) {
            Some((_, cached)) => Arc::clone(cached),
            None => {
                recent.truncate(CACHED_PASSES - 1);
                let cached = CachedPass::default();
                recent.push_front((from, Arc::clone(&cached)));
                cached
            }
        };
        drop(recent);
        cached.get_or_init(|| self.make_pass(from).map(Arc::new)).clone()
    }

    /// Where dealing goes on from: the start of an optimizer step, and any point within it.
    fn step_start(&self, from: Cursor) -> Result<(u64, Option<MidStep>)> {
        match self.resumed.mid_step.filter(|_| from == self.resumed.cursor) {
            Some(mid_step) => Ok((mid_step.step_start(from.position)?, Some(mid_step))),
            None => Ok((from.position, None)),
        }
    }

    /// The sampler's plan for the whole epoch, and what it keeps in that epoch's states.
    fn plan(&self, from: Cursor, saved: &[u64], rule: OtherSettings) -> Result<(Plan, Vec<u64>)> {
        let carry = Arc::new(Carry::new(saved, rule));
        let mut spec = self.spec.clone().with_epoch(from.epoch);
        (spec.carry, spec.resume_position) = (Some(Arc::clone(&carry)), self.step_start(from)?.0);
        let plan = catch(|| Ok(self.sampler.plan(&spec)?))
            .map_err(|cause| Error::wrap(format!("planning epoch {}", from.epoch), cause))?;
        Ok((plan, carry.to_save()))
    }

    fn make_pass(&self, from: Cursor) -> Result<Pass> {
        let (mut plan, carry) = match &self.resumed.old_carry {
            Some(old) if from.epoch == self.resumed.cursor.epoch => {
                self.plan(from, old, OtherSettings::Follow)?
            }
            _ => self.plan(from, &self.identity.carry, OtherSettings::Ignore)?,
        };
        plan.check_accumulation(self.spec.accumulation())
            .map_err(|error| error.context(&self.identity.sampler))?;
        if plan.remaining().is_empty() {
            return Err(self.no_batch());
        }
        let (position, mid_step) = self.step_start(from)?;
        if from.position > 0 {
            self.check_layout(&plan)?;
            plan.skip_to(position, mid_step)?;
        }
        let layout = plan.layout().map(Into::into);
        let identity = Arc::new(Identity { layout, carry, ..self.identity.clone() });
        let spec = self.spec.clone().with_epoch(from.epoch);
        Ok(Pass { spec, plan, start: state(from, &identity, mid_step), identity })
    }

    fn no_batch(&self) -> Error {
        let tail = if self.spec.drop_last() { ", with the last short batch dropped" } else { "" };
        let accumulating = (self.spec.accumulation())
            .map_or(String::new(), |batches| format!(" that each accumulate {batches} batch(es)"));
        Error::config(format!(
            "{} samples give no batch under {} on {} rank(s){accumulating} at \
             batch size {}{tail}",
            self.identity.len,
            self.identity.sampler,
            self.spec.topology().world_size(),
            self.spec.batch_size(),
        ))
    }

    fn check_layout(&self, plan: &Plan) -> Result<()> {
        let (then, now) = (self.resumed.layout.as_deref(), plan.layout());
        if then == now {
            return Ok(());
        }
        let message = format!(
            "cannot resume mid-epoch: the batches of {} depend on the layout, which was {} and is \
             now {}; keep the layout, or resume from a state saved at the end of an epoch",
            self.identity.sampler,
            then.unwrap_or("free"),
            now.unwrap_or("free"),
        );
        Err(Error::new(ErrorKind::Mismatch, message))
    }
}

fn shorten(description: String) -> String {
    if description.len() <= MAX_DESCRIPTION_BYTES {
        return description;
    }
    let hash = xxhash_rust::xxh3::xxh3_64(description.as_bytes());
    format!("{}... {hash:016x}", &description[..description.floor_char_boundary(100)])
}
