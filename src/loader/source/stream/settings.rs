//! What a builder collects for a stream, and the checks on it.

use std::sync::Arc;

use super::stages::CountStage;
use super::vote::Ranks;
use crate::loader::source::job::BadSamples;
use crate::{Error, Result};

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
    /// The first that is set of those about a lane's window.
    fn of_window(&self) -> Option<&'static str> {
        self.window.map(|_| "shuffle_window").or(self.window_bytes.map(|_| "shuffle_bytes"))
    }

    /// The first that is set of those that a mix's sources have, and the mix has not.
    pub(crate) fn of_one_stream(&self) -> Option<&'static str> {
        self.stages.first().map(|stage| stage.name).or(self.of_window())
    }

    /// A dataset takes none of them.
    pub(crate) fn refuse(&self) -> Result<()> {
        let of_order = (self.lanes.map(|_| "lanes").or(self.of_window()))
            .or(self.steps.map(|_| "steps_per_epoch"))
            .or(self.ranks.as_ref().map(|_| "single_pass"));
        let (name, advice) = match (self.stages.first(), of_order) {
            (Some(stage), _) => (stage.name, "`loader::filter_map` and `text::Packed` prepare one"),
            (None, Some(name)) => (name, "its `sampler` sets its order"),
            (None, None) => return Ok(()),
        };
        Err(Error::config(format!("`{name}` is for a stream, and this is a dataset; {advice}")))
    }

    pub(super) fn check_end(&self, ranks: u32, bad_samples: BadSamples) -> Result<()> {
        Err(Error::config(match (self.steps, &self.ranks) {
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
            (None, _) if matches!(bad_samples, BadSamples::Share(_)) => {
                "a pass of unknown length has no `skip_bad_share`; use `skip_bad_samples`".into()
            }
            _ => return Ok(()),
        }))
    }

    /// A live source has no shards.
    pub(super) fn check_lanes(&self, shards: u64) -> Result<()> {
        let packs_at = self.stages.iter().position(|stage| stage.name == "pack_tokens");
        Err(Error::config(match self.lanes {
            lanes
                if shards == 0
                    && let Some(name) = lanes.map(|_| "lanes").or(self.of_window()) =>
            {
                format!("`{name}` is for shards; a live source is read in its order")
            }
            Some(lanes) if !(1..=shards).contains(&lanes) => {
                format!("`lanes` is {lanes}, not from 1 to the number of shards, which is {shards}")
            }
            _ if self.window_bytes == Some(0) => "`shuffle_bytes` must be at least 1".into(),
            _ if let Some(len) = self.row_len.filter(|&len| !(1..=1 << 28).contains(&len)) => {
                format!("a row cannot hold {len} tokens")
            }
            _ if let Some(later) = packs_at.and_then(|at| self.stages.get(at + 1)) => {
                format!("`{}` must come before `pack_tokens`", later.name)
            }
            _ => return Ok(()),
        }))
    }
}
