//! How an order without an end is cut into epochs and steps, and the states between those.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use crate::batch::{Cursor, Identity, Place, StreamState};
use crate::loader::source::job::{BadSamples, Label, Outline, Progress};
use crate::sampler::EpochSpec;
use crate::sys::lock::Lock;
use crate::{Error, ErrorKind, Result, State};

pub(crate) struct Calendar {
    pub spec: EpochSpec,
    /// The batches in an epoch; `None` for a single pass.
    pub steps: Option<u64>,
    /// The state that the run starts from.
    pub first: State,
    bad_samples: BadSamples,
    /// Between two optimizer steps, and within one.
    identities: [Arc<Identity>; 2],
    /// What all states have.
    constant: StreamState,
    /// After the latest batch. Its hints may be of use to the next pass.
    delivered: Mutex<Arc<StreamState>>,
}

pub(crate) fn cannot_resume(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Mismatch, format!("cannot resume from this state: {why}"))
}

impl Calendar {
    pub fn new(
        spec: EpochSpec,
        steps: Option<u64>,
        bad_samples: BadSamples,
        between: Identity,
        constant: StreamState,
    ) -> Result<Self> {
        let (ranks, batch_size) = (spec.topology().world_size(), spec.batch_size());
        let accumulation = spec.accumulation().unwrap_or(1);
        if let Some(steps) = steps.filter(|&it| it == 0 || !it.is_multiple_of(accumulation as u64))
        {
            return Err(Error::config(format!(
                "`steps_per_epoch` counts batches, and {steps} is no positive multiple of the \
                 {accumulation} in an optimizer step"
            )));
        }
        crate::sampler::check_rows(batch_size as u64)?;
        let layout = format!("{ranks} ranks, batch size {batch_size}, accumulation {accumulation}");
        let identities =
            [between.clone(), Identity { layout: Some(layout), ..between }].map(Arc::new);
        let stream = Some(Arc::new(constant.clone()));
        let first = State { cursor: Cursor::default(), identity: identities[0].clone(), stream };
        Ok(Self {
            spec,
            steps,
            first,
            bad_samples,
            identities,
            constant,
            delivered: Mutex::default(),
        })
    }

    pub fn resume(&mut self, saved: &State, stream: &StreamState) -> Result<()> {
        let [between, within] = &self.identities;
        between.check_resumes(&saved.identity)?;
        if stream.mid_step > 0 && saved.identity.layout != within.layout {
            let layout = saved.identity.layout.as_deref().unwrap_or_default();
            let why = format!("it is from the middle of an optimizer step, which needs {layout}");
            return Err(cannot_resume(why));
        } else if stream.mid_step >= self.accumulation() {
            return Err(cannot_resume("it is damaged"));
        }
        let StreamState { shards, mix, .. } = self.constant.clone();
        let stream = Arc::new(StreamState { shards, mix, ..stream.clone() });
        self.first = State { stream: Some(Arc::clone(&stream)), ..saved.clone() };
        self.delivered = Mutex::new(stream);
        Ok(())
    }

    /// What all ranks must have in common.
    pub fn describe(&self) -> String {
        format!("{:?} {}", self.identities[1], self.spec.drop_last())
    }

    pub fn accumulation(&self) -> u64 {
        self.spec.accumulation().unwrap_or(1) as u64
    }

    /// The positions in one step of all ranks.
    pub fn step_len(&self) -> u64 {
        self.spec.batch_size() as u64 * u64::from(self.spec.topology().world_size())
    }

    /// The steps from `cursor` on, numbered as if the epoch had always had this layout.
    fn steps_from(&self, cursor: Cursor) -> Range<u64> {
        let stream = self.first.stream.as_ref().filter(|_| cursor == self.first.cursor);
        let (mid_step, end) = (stream.map_or(0, |it| it.mid_step), self.steps.unwrap_or(u64::MAX));
        let whole = (cursor.position / self.step_len()).saturating_sub(mid_step);
        (whole - whole % self.accumulation() + mid_step).min(end)..end
    }

    /// The positions of an endless order before `epoch`.
    pub fn start_of(&self, epoch: u64) -> u64 {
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

    fn state(&self, cursor: Cursor, stream: StreamState) -> State {
        let identity = Arc::clone(&self.identities[usize::from(stream.mid_step > 0)]);
        let (StreamState { shards, mix, .. }, start) =
            (self.constant.clone(), self.start_of(cursor.epoch));
        State {
            cursor,
            identity,
            stream: Some(Arc::new(StreamState { shards, mix, start, ..stream })),
        }
    }

    pub fn note_delivered(&self, label: &Label) {
        *self.delivered.locked() = label.state_after.stream.clone().unwrap_or_default();
    }

    pub fn state_at(&self, cursor: Cursor) -> State {
        let hints = match self.steps {
            _ if cursor == self.first.cursor => return self.first.clone(),
            Some(_) => self.delivered.locked().hints.clone(),
            None => Vec::new(),
        };
        self.state(cursor, StreamState { hints, ..StreamState::default() })
    }

    pub fn outline(&self, from: Cursor) -> Outline {
        let start = self.state_at(from);
        let rows = self.steps.unwrap_or(0).saturating_mul(self.spec.batch_size() as u64);
        let (steps, dealing) = (self.steps_from(start.cursor), self.spec.dealing());
        Outline { start, steps, skip_budget: self.bad_samples.of(rows), dealing }
    }

    /// The label of the batch at `cursor`, which then moves past it.
    pub fn label(
        &self,
        cursor: &mut Cursor,
        step: u64,
        stream: StreamState,
        progress: Progress,
    ) -> Label {
        let Cursor { epoch, position } = *cursor;
        cursor.position = position.saturating_add(self.step_len());
        let (mid_step, ends_pass) =
            ((step + 1) % self.accumulation(), Some(step + 1) == self.steps);
        let after = if ends_pass { cursor.next_epoch() } else { *cursor };
        Label {
            place: Place { epoch, step, position },
            state_after: self.state(after, StreamState { mid_step, ..stream }),
            ends_optimizer_step: mid_step == 0,
            ends_pass,
            progress: Some(Box::new(progress)),
        }
    }
}
