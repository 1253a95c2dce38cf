//! A sampler bound to a loader: the pass that starts at any cursor, and the states along it.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::sealed::Resumed;
use super::{EpochSpec, Plan, Sampler};
use crate::batch::{Cursor, Identity};
use crate::error::catch;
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
}

impl Pass {
    pub(crate) fn state_after(&self, step: u64) -> State {
        let start = self.start.cursor;
        let cursor = match step + 1 == self.plan.steps() {
            true => start.next_epoch(),
            false => Cursor { position: self.plan.position_after(step), ..start },
        };
        State { cursor, identity: Arc::clone(&self.start.identity) }
    }
}

type CachedPass = Arc<OnceLock<Result<Arc<Pass>>>>;

pub(crate) struct Schedule {
    sampler: Arc<dyn Sampler>,
    spec: EpochSpec,
    identity: Identity,
    saved_layout: Option<String>,
    rows: Option<Range<u64>>,
    /// The sampler actor and the trainer both need each pass, and a plan may cost a sort.
    recent: Mutex<VecDeque<(Cursor, CachedPass)>>,
}

impl Schedule {
    pub(crate) fn new(
        sampler: Arc<dyn Sampler>,
        mut spec: EpochSpec,
        fingerprint: Option<u64>,
        digest: Option<u64>,
        resumed: Option<&State>,
    ) -> Result<Self> {
        let mut identity = Identity {
            seed: spec.seed(),
            len: spec.dataset_len(),
            fingerprint,
            digest,
            sampler: shorten(sampler.describe()),
            layout: None,
            carry: Vec::new(),
        };
        if let Some(saved) = resumed {
            identity.check_resumes(&saved.identity)?;
        }
        identity.carry = sampler.carry(Resumed(resumed))?;
        spec.carry = Some(identity.carry.clone());
        let saved_layout = resumed.and_then(|saved| saved.identity.layout.clone());
        Ok(Self { sampler, spec, identity, saved_layout, rows: None, recent: Mutex::default() })
    }

    /// Narrows every pass to a range of the rows that it has now.
    pub(crate) fn sliced(&self, rows: Range<u64>) -> Self {
        let outer = self.rows.clone().unwrap_or(0..u64::MAX);
        let within = |row: u64| outer.start.saturating_add(row).min(outer.end);
        Self {
            sampler: Arc::clone(&self.sampler),
            spec: self.spec.clone(),
            identity: self.identity.clone(),
            saved_layout: self.saved_layout.clone(),
            rows: Some(within(rows.start)..within(rows.end)),
            recent: Mutex::default(),
        }
    }

    pub(crate) fn pass(&self, from: Cursor) -> Result<Arc<Pass>> {
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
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

    fn make_pass(&self, from: Cursor) -> Result<Pass> {
        let mut spec = self.spec.clone().with_epoch(from.epoch);
        spec.resume_position = from.position;
        let mut plan = catch(|| Ok(self.sampler.plan(&spec)?))
            .map_err(|cause| Error::wrap(format!("planning epoch {}", from.epoch), cause))?;
        if plan.steps() == 0 {
            return Err(self.no_batch());
        }
        if from.position > 0 {
            self.check_layout(&plan)?;
            plan.skip_to(from.position)?;
        }
        if let Some(rows) = &self.rows {
            plan.keep_rows(rows)?;
            if from.position == 0 && plan.remaining().is_empty() {
                return Err(self.no_batch().context(format_args!("rows {rows:?}")));
            }
        }
        let identity = Identity { layout: plan.layout().map(Into::into), ..self.identity.clone() };
        Ok(Pass { spec, plan, start: State { cursor: from, identity: Arc::new(identity) } })
    }

    fn no_batch(&self) -> Error {
        let tail = if self.spec.drop_last() { ", with the last short batch dropped" } else { "" };
        Error::config(format!(
            "{} samples give no batch under {} on {} rank(s) at batch size {}{tail}",
            self.identity.len,
            self.identity.sampler,
            self.spec.topology().world_size(),
            self.spec.batch_size(),
        ))
    }

    fn check_layout(&self, plan: &Plan) -> Result<()> {
        let (then, now) = (self.saved_layout.as_deref(), plan.layout());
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
